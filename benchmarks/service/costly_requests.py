"""What small but costly requests do to the API's memory and to /healthz, and how fast a large policy is read.

Usage: python -m benchmarks.service.costly_requests [WORD ...], for the rows whose name has one of the words.
Each row has a new service, whose API may take 1 GB more than it had when idle. For Linux.
"""

import multiprocessing
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection
from typing import Any

import numpy as np
import psutil

from benchmarks.measure import print_table, timed
from benchmarks.service.services import HOSTS, started
from cmdpkit_app.settings import MB, Settings
from cmdpkit_app.store.encoding.records import pack_policy
from cmdpkit_app.store.jobs import get_job
from cmdpkit_app.store.policy_parts import policy_for
from cmdpkit_app.store.sql.database import Database
from tests.api import costly

CAP = 1024 * MB
CASES = {
    "A spec of 5,000,000 states and 10 actions": (costly.vast_spec, 8),
    "A learner on it": (costly.learner_on_vast_spec, 8),
    "A job on 10 rows and 10,000,000 pairs": (costly.job_on_a_wide_spec, 8),
    "50 rows of a plan of 10,000,000": (costly.page_of_a_long_plan, 16),
    "50 rows of one that 0.1.0 stored": (partial(costly.page_of_a_long_plan, pack=pack_policy), 16),
    "A search of 1,000,000 states": (costly.search_of_a_million_states, 8),
    "A 7 MB batch with null signals": (costly.null_signals, 8),
    "A 6 MB batch with null states": (costly.null_states, 8),
    "3 MB of unknown fields": (costly.unknown_fields, 8),
    "3 MB of empty lists": (costly.empty_lists, 8),
    "A list of 30 problems of 2,000 budgets": (costly.list_of_long_problems, 8),
    "A valid 7 MB batch": (costly.valid_batch, 8),
    "One episode, to a learner of 2,500 states": (costly.one_episode, 60),
    "Parquet of 30,000,000 rows": (costly.packed_parquet, 8),
}


def watch(port: int, api_pid: int, workers: list[int], stop: Any, results: Any) -> None:
    """In a process of its own, so that the clients' threads do not delay it."""
    api, connection = psutil.Process(api_pid), HTTPConnection("127.0.0.1", port)
    slowest, beside = 0.0, 0
    results.send(None)
    while True:
        start = time.perf_counter()
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        slowest = max(slowest, time.perf_counter() - start)
        with suppress(psutil.NoSuchProcess):
            others = [each for each in api.children(recursive=True) if each.pid not in workers]
            beside = max(beside, sum(each.memory_full_info().uss for each in others))
        if stop.wait(0.02):
            return results.send((slowest, beside / MB))


def measure(name: str, copies: int) -> dict[str, object]:
    context = multiprocessing.get_context("spawn")
    stop, (ours, theirs) = context.Event(), context.Pipe()
    with started("embedded", workers=1) as service:
        api = psutil.Process(service.api.process.pid)
        workers = [each.pid for each in api.children(recursive=True)]
        api.rlimit(psutil.RLIMIT_DATA, (api.memory_info().data + CAP, psutil.RLIM_INFINITY))
        status, send = CASES[name][0](service)
        watcher = context.Process(
            target=watch, args=(service.port, api.pid, workers, stop, theirs), daemon=True
        )
        watcher.start()
        ours.recv()
        seconds, (replies, peak, kept) = timed(partial(costly.growth_mb, service, send, copies))
        stop.set()
        slowest, beside = ours.recv()
    assert {reply.status_code for reply in replies} == {status}, replies[0].text
    return {
        "Request": name,
        "At once": copies,
        "Time (s)": seconds,
        "API's growth (MB)": round(peak),
        "Kept (MB)": round(kept),
        "In a process of its own (MB)": round(beside),
        "Slowest /healthz (ms)": round(1000 * slowest),
    }


def reading_a_policy() -> Iterator[dict[str, object]]:
    rng, policy = np.random.default_rng(0), costly.large_policy(1_000_000, 0)
    for host in HOSTS:
        with started(host, workers=1) as service:
            job_id = costly.job_with(service, policy)
            with closing(Database(Settings(database_url=service.database_url))) as database:

                def decide(database: Database = database, job_id: str = job_id) -> None:
                    cases = [{"state": policy.states[rng.integers(len(policy))]}]
                    policy_for(database, job_id, cases).predict_proba(cases)

                path = f"/v1/jobs/{job_id}"
                times = {
                    "A job, by HTTP": partial(service.http.get, path),
                    "50 rows, by HTTP": partial(service.http.get, f"{path}/policy?limit=50&cursor=500000"),
                    "A job, in the store": partial(get_job, database, job_id),
                    "One state's action, in the store": decide,
                }
                yield {"Host": host} | {name: 1000 * timed(work, 300)[0] for name, work in times.items()}


def main() -> None:
    words = sys.argv[1:] or [""]
    names = [name for name in CASES if any(word in name for word in words)]
    print_table(
        "Costly requests", (measure(name, copies) for name in names for copies in (1, CASES[name][1]))
    )
    if any(word in "policy" for word in words):
        print_table("Reading from a policy of 1,000,000 states, in ms", reading_a_policy())


if __name__ == "__main__":
    main()
