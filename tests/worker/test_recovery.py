"""What happens to a running job when one part of the service goes away."""

import os
import signal
import time

import pytest

from tests.harness.processes import wait_until
from tests.harness.services import Distributed, Embedded, status_of
from tests.worker.scripted import ENV, SPEC, ScriptedJob, plan_succeeds, wait_for_death

LEASE = 6


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recovery")
    with Embedded(folder, env=ENV, workers=2, lease_seconds=LEASE, shutdown_seconds=3) as started:
        yield started


@pytest.fixture(scope="module")
def distributed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recovery")
    with Distributed(folder, env=ENV, workers=1, lease_seconds=LEASE, log_level="debug") as started:
        yield started


def test_a_killed_service_leaves_no_process_and_loses_nothing(embedded):
    done = ScriptedJob(embedded, "wait").finish()
    policy = embedded.http.get(f"/v1/jobs/{done['id']}/policy").json()
    job = ScriptedJob(embedded, "wait")
    job.process()
    wait_until(job.iterations, "the first points")

    parent, *descendants = embedded.api.family()
    parent.kill()
    for process in descendants:
        wait_for_death(process)
    embedded.api.restart()

    assert embedded.job(done["id"]) == done
    assert embedded.http.get(f"/v1/jobs/{done['id']}/policy").json() == policy
    assert (job.finish()["state"], job.read()["attempt"]) == ("succeeded", 2)
    assert job.iterations() == list(range(10))


def test_stopping_lets_one_job_finish_and_returns_another_to_the_queue(embedded):
    quick, slow = ScriptedJob(embedded, "wait"), ScriptedJob(embedded, "block")
    quick.process(), slow.process()
    family = embedded.api.family()

    os.killpg(embedded.api.process.pid, signal.SIGTERM)
    wait_until(lambda: status_of(f"{embedded.url}/healthz") is None, "the port to close")
    (quick.folder / "finish").touch()
    assert embedded.api.process.wait() == 0
    assert "Traceback" not in embedded.api.output()
    for process in family:
        wait_for_death(process)
    embedded.api.restart()

    assert (quick.read()["state"], quick.read()["attempt"]) == ("succeeded", 1)
    slow.process(attempt=2)
    lines = [line for line in embedded.api.output().splitlines() if slow.id in line]
    assert not any("crashed" in line or "lost its worker" in line for line in lines)
    slow.cancel()


def test_a_frozen_workers_job_moves_on_and_the_thawed_worker_lets_it_go(distributed):
    job = ScriptedJob(distributed, "wait")
    stale = job.process()
    first = distributed.workers[0]
    first.freeze()
    wait_until(lambda: status_of(f"{distributed.url}/readyz") == 503, "readiness to tell the truth")
    second = distributed.add_worker()
    job.process(attempt=2)
    first.thaw()
    wait_for_death(stale)

    assert (job.finish()["state"], job.read()["attempt"]) == ("succeeded", 2)
    assert job.iterations() == list(range(10))
    second.stop()
    assert second.process.returncode == 0


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_jobs_run_without_redis_and_wake_ups_resume_with_it(distributed, fault):
    server = distributed.redis
    getattr(server, fault)()
    assert plan_succeeds(distributed)
    server.restart()

    def wake_ups():
        return distributed.workers[0].output().count("woken by the broker")

    before = wake_ups()
    wait_until(lambda: plan_succeeds(distributed) and wake_ups() > before + 1, "wake-ups to resume")


def test_a_running_job_outlasts_a_database_that_is_down_for_longer_than_its_lease(distributed):
    job, finishing = ScriptedJob(distributed, "wait"), ScriptedJob(distributed, "wait")
    job.process(), finishing.process()
    distributed.postgres.kill()
    (finishing.folder / "finish").touch()

    refused = distributed.http.post("/v1/problems", json=SPEC)
    assert (refused.status_code, "Retry-After" in refused.headers) == (503, True)
    assert status_of(f"{distributed.url}/readyz") == 503
    time.sleep(LEASE)
    distributed.postgres.restart()
    distributed.wait_until_ready()

    assert (finishing.wait()["state"], finishing.read()["attempt"]) == ("succeeded", 1)
    assert (job.finish()["state"], job.read()["attempt"]) == ("succeeded", 1)
    assert job.iterations() == finishing.iterations() == list(range(10))
