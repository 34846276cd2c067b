"""Small requests that could cost the API dearly, and a gauge of what they do cost. For Linux.

Each case stores what it needs, and returns the status to expect and a function that sends its n-th request.
"""

import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from sqlalchemy import update

from cmdpkit.policies.table import Policy
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.encoding.chunks import replace_chunks
from cmdpkit_app.store.encoding.policy_blocks import pack_for_reading
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.schema import jobs
from tests.api.inputs import log_rows, post, problem, upload

JSON = {"Content-Type": "application/json"}


def memory_mb(pid, field):
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def growth_mb(service, send, copies):
    """The replies, and how far the API's resident memory rose: at its peak, and for good."""
    pid = service.api.process.pid
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # forgets the peak so far
    before = memory_mb(pid, "VmRSS")
    with ThreadPoolExecutor(copies) as pool:
        replies = list(pool.map(send, range(copies)))
    return replies, memory_mb(pid, "VmHWM") - before, memory_mb(pid, "VmRSS") - before


def spec(states, actions, horizon):
    return {
        "states": states,
        "actions": actions,
        "criterion": {"type": "finite_horizon", "horizon": horizon},
        "initial": {"0": 1},
        "maximize": "pay",
        "constraints": [{"signal": "risk", "at_most": 1}],
    }


def large_policy(states, steps):
    rng, rows = np.random.default_rng(0), states * (steps or 1)
    return Policy(
        states=tuple(f"state {at}" for at in range(states)),
        actions=("a", "b", "c", "d"),
        step=np.repeat(np.arange(steps, dtype=np.int32), states) if steps else None,
        state=np.tile(np.arange(states, dtype=np.int32), steps or 1),
        action=rng.integers(4, size=rows, dtype=np.int32),
        probability=np.ones(rows),
    )


def job_with(service, policy, pack=pack_for_reading):
    """The id of a finished job whose policy has been swapped for this one."""
    job_id = service.run(algorithm="plan", problem_id=service.add_problem(problem()))["id"]
    packed = pack(policy)
    with (
        closing(Database(Settings(database_url=service.database_url))) as database,
        database.write() as connection,
    ):
        replace_chunks(connection, job_id, packed)
        connection.execute(update(jobs).filter_by(id=job_id).values(policy_rows=len(policy)))
    return job_id


def vast_spec(service):
    return 201, lambda _: service.http.post("/v1/problems", json=spec(5_000_000, 10, 2))


def learner_on_vast_spec(service):
    request = {"problem_id": service.add_problem(spec(5_000_000, 10, 2))}
    return 413, lambda _: service.http.post("/v1/learners", json=request)


def job_on_a_wide_spec(service):
    rows = [row | {"state": 0, "action": 0, "next_state": 1} for row in log_rows(0, 10)]
    wide = spec(100_000, 100, 1) | {"criterion": {"type": "discounted", "gamma": 0.5}}
    request = {
        "algorithm": "dpdl",
        "problem_id": service.add_problem(wide),
        "dataset_id": upload(service, "datasets", rows)["id"],
        "limits": {"seconds": 0.001},
    }
    return 202, lambda _: service.http.post("/v1/jobs", json=request)


def page_of_a_long_plan(service, pack=pack_for_reading):
    job_id = job_with(service, large_policy(1000, 10_000), pack)
    return 200, lambda at: service.http.get(f"/v1/jobs/{job_id}/policy?limit=50&cursor={600_000 * at}")


def search_of_a_million_states(service):
    job_id = job_with(service, large_policy(1_000_000, 0))
    return 200, lambda at: service.http.get(f"/v1/jobs/{job_id}/policy?limit=50&search=77{at}")


def _batches(service, episodes, states=2500, horizon=100, learners=8):
    """To several learners, since the batches of one take turns anyway."""
    request = {"problem_id": service.add_problem(spec(states, 4, horizon))}
    paths = [f"/v1/learners/{post(service, 'learners', request)['id']}/episodes" for _ in range(learners)]
    text = json.dumps(episodes, separators=(",", ":")).encode()
    return lambda at: service.http.post(
        paths[at % learners], content=b'{"id":"b%d","episodes":%b}' % (at, text), headers=JSON
    )


def _episode(steps, **changes):
    rng = np.random.default_rng(0)
    states, actions = rng.integers(2500, size=steps + 1).tolist(), rng.integers(4, size=steps).tolist()
    return {
        "states": states,
        "actions": actions,
        "signals": {"pay": [1] * steps, "risk": [0] * steps},
    } | changes


def null_signals(service, episodes=6000):
    return 422, _batches(service, [_episode(100, signals={"pay": [None] * 100})] * episodes, 10)


def null_states(service, count=1_200_000):
    return 422, _batches(service, [_episode(1, states=[None] * count)], 10)


def unknown_fields(service):
    body = json.dumps({f"{at:x}": 0 for at in range(250_000)}).encode()
    return 422, lambda _: service.http.post("/v1/jobs", content=body, headers=JSON)


def empty_lists(service):
    body = b'{"name":[%b[]]}' % (b"[]," * 1_000_000)
    return 422, lambda _: service.http.post("/v1/keys", content=body, headers=JSON)


def list_of_long_problems(service):
    long = spec(2, 2, 2) | {"constraints": [{"signal": f"c{at}", "at_most": 1} for at in range(2000)]}
    for _ in range(30):
        service.add_problem(long)
    return 200, lambda _: service.http.get("/v1/problems?limit=30")


def valid_batch(service, episodes=6400):
    return 200, _batches(service, [_episode(100)] * episodes)


def one_episode(service):
    return 200, _batches(service, [_episode(100)], learners=1)


def packed_parquet(service, rows=30_000_000):
    zeros = np.zeros(rows, np.int8)
    file = io.BytesIO()
    parquet.write_table(pa.table(dict.fromkeys(["state", "action", "next_state", "pay"], zeros)), file)
    return 201, lambda _: service.http.post("/v1/datasets", files={"file": file.getvalue()})
