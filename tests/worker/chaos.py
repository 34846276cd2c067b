"""Put jobs through kills and freezes, and compare what comes out with undisturbed runs of the library."""

import itertools
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
from sqlalchemy import NullPool, create_engine

from cmdpkit.algorithms import prepare
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.markov.sampling import sample_log
from tests.harness.inputs import store_inputs
from tests.harness.processes import wait_until
from tests.harness.services import Distributed

LEASE = 3
# Long enough for a frozen worker to lose its jobs.
FREEZE_SECONDS = 1.5 * LEASE

# The database itself counts the commits, so that a kill cannot hide one.
_ON_COMMIT = "CREATE TRIGGER audit AFTER UPDATE OF state ON jobs FOR EACH ROW WHEN (NEW.state = 'succeeded')"
_RECORD = "BEGIN INSERT INTO commits VALUES (NEW.id);"
AUDIT = {
    "sqlite": [f"{_ON_COMMIT} {_RECORD} END"],
    "postgresql": [
        f"CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ {_RECORD} RETURN NEW; END $$",
        f"{_ON_COMMIT} EXECUTE FUNCTION audit()",
    ],
}


def freeze(program):
    program.freeze()
    time.sleep(FREEZE_SECONDS)
    program.thaw()


def restart(program):
    program.restart()


def kill_group(program):
    os.killpg(program.process.pid, signal.SIGKILL)
    program.process.wait()
    program.restart()


def faults_of(service):
    if not isinstance(service, Distributed):
        return [(kill_group, service.api), (kill_group, service.api), (freeze, service.api)]
    targets = [*service.workers, service.postgres, service.api, service.redis]
    return list(itertools.product([restart, freeze], targets))


class Workload:
    """Offline, online and planning jobs in turn, each with its own seed."""

    def __init__(self, service, episodes):
        discounted = random_cmdp(20, 3, seed=1)
        episodic = random_cmdp(10, 3, criterion={"type": "finite_horizon", "horizon": 5}, seed=2)
        self.kinds = [
            ("uopt-rpgpd", episodic, None, {"episodes": episodes}),
            ("dpdl", discounted, sample_log(discounted, episodes=200, max_steps=50), {}),
            ("uopt-rpgpd", episodic, None, {"episodes": 2 * episodes}),
            ("plan", discounted, None, {}),
        ]
        self.inputs = [store_inputs(service, problem, log) for _, problem, log, _ in self.kinds]

    def request(self, seed):
        kind = seed % len(self.kinds)
        algorithm, _, _, options = self.kinds[kind]
        return {"algorithm": algorithm, "options": options, "seed": seed, **self.inputs[kind]}

    def undisturbed(self, seed):
        algorithm, problem, log, options = self.kinds[seed % len(self.kinds)]
        points = []

        def keep_point(fraction, point=None):
            if point is not None:
                points.append({"index": len(points), **point})

        output = prepare(algorithm, problem, log=log, options=options).run(seed, keep_point)
        return output.result.model_dump(mode="json"), list(output.policy.rows()), points


def submit_until_accepted(service, request):
    """As a careful client does: the same request under the same key, until it has an answer."""

    def attempt():
        with suppress(httpx.TransportError):
            reply = service.http.post(
                "/v1/jobs", json=request, headers={"Idempotency-Key": str(request["seed"])}
            )
            return reply.status_code != 503 and reply.raise_for_status().json()["id"]

    return wait_until(attempt, "the job to be accepted")


def stored_output(service, job):
    path = f"/v1/jobs/{job['id']}"
    rows, points = (service.http.get(f"{path}/{part}").json() for part in ("policy", "curves"))
    return job["result"], rows.get("rows"), points.get("points")


def run_chaos(service, *, jobs, faults, episodes, seed=0):
    """Each fault strikes while one job runs and others are being submitted. Returns the counts."""
    rng = random.Random(seed)
    workload = Workload(service, episodes)
    expected = [workload.undisturbed(number) for number in range(jobs)]
    engine = create_engine(service.database_url, isolation_level="AUTOCOMMIT", poolclass=NullPool)

    def sql(statement):
        with engine.connect() as connection:
            result = connection.exec_driver_sql(statement)
            return result.scalars().all() if result.returns_rows else None

    def submit(numbers):
        ids = []
        for number in numbers:
            ids.append(submit_until_accepted(service, workload.request(number)))
            time.sleep(0.03)
        return ids

    for statement in ["CREATE TABLE commits (job_id TEXT)", *AUDIT[engine.name]]:
        sql(statement)
    kinds = faults_of(service)
    schedule = list(itertools.islice(itertools.cycle(rng.sample(kinds, len(kinds))), faults))
    ids = []
    with ThreadPoolExecutor(1) as client:
        for turn, (fault, target) in enumerate(schedule):
            batch = client.submit(submit, range(turn * jobs // faults, (turn + 1) * jobs // faults))
            wait_until(
                lambda batch=batch: batch.done() or sql("SELECT id FROM jobs WHERE state = 'running'"),
                "a job",
            )
            time.sleep(rng.uniform(0, 0.2))
            fault(target)
            ids += batch.result()
            # Otherwise one innocent job could meet five faults, and rightly be given up.
            service.wait_until_ready()
            wait_until(lambda: not sql("SELECT id FROM jobs WHERE finished_at IS NULL"), "the jobs to end")

    finished = [service.job(job_id) for job_id in ids]
    commits = sql("SELECT job_id FROM commits")
    return {
        "jobs stored": len(sql("SELECT id FROM jobs")),
        "faults": len(schedule),
        "started again": sum(job["attempt"] > 1 for job in finished),
        "lost or failed": len(set(ids) - set(commits)),
        "committed twice": len(commits) - len(set(commits)),
        "unlike the undisturbed run": sum(
            stored_output(service, job) != output for job, output in zip(finished, expected, strict=True)
        ),
    }
