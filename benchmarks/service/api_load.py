"""The latency of reading and listing jobs, idle and beside 200 long polls, with 100,000 jobs stored.

The waiting clients ask again as soon as each `Prefer: wait` runs out, as real ones do.
"""

import asyncio
import random
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import insert, select, text

from benchmarks.measure import print_table
from benchmarks.service.services import started
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.schema import jobs, new_id
from tests.api.inputs import problem
from tests.harness.services import Embedded

STORED_JOBS = 100_000
CLIENTS = 200
WAIT_SECONDS = 5
ROUND_SECONDS = 3
ROUNDS = 2


def fill(service: Embedded) -> tuple[list[str], list[str]]:
    """Copy one real job many times. Returns the ids of finished jobs, and of some that never finish."""
    service.run(algorithm="plan", problem_id=service.add_problem(problem()))
    database = Database(Settings(**service.settings))
    with database.write() as connection:
        done = dict(connection.execute(select(jobs)).mappings().one())
        del done["number"]
    # A long lease keeps the workers away, so that no solver competes for the processor.
    held = done | {
        "state": "running",
        "finished_at": None,
        "lease_expires_at": time.time() + 3600,
        "result": None,
    }
    finished = [done | {"id": new_id()} for _ in range(STORED_JOBS - CLIENTS)]
    running = [held | {"id": new_id()} for _ in range(CLIENTS)]
    rows = finished + running
    for start in range(0, len(rows), 5000):
        with database.write() as connection:
            connection.execute(insert(jobs), rows[start : start + 5000])
    if database.file is None:
        with database.write() as connection:
            connection.execute(text("ANALYZE"))
    database.close()
    return [job["id"] for job in finished], [job["id"] for job in running]


async def long_poll(service: Embedded, job_id: str) -> None:
    """On a bare socket, since a full client would take more of the processor than the server does."""
    await asyncio.sleep(random.random())
    reader, writer = await asyncio.open_connection("127.0.0.1", service.port)
    head = f"GET /v1/jobs/{job_id} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {service.key}\r\n"
    seconds = random.uniform(0.1, WAIT_SECONDS)
    try:
        while True:
            writer.write(f"{head}Prefer: wait={seconds:.2f}\r\n\r\n".encode())
            reply = await reader.readuntil(b'"result":null}')
            assert reply.startswith(b"HTTP/1.1 200")
            seconds = WAIT_SECONDS
    finally:
        writer.close()


@contextmanager
def clients_waiting(service: Embedded, job_ids: list[str]) -> Iterator[None]:
    loop = asyncio.new_event_loop()
    polls = asyncio.gather(*(loop.create_task(long_poll(service, each)) for each in job_ids))

    def run() -> None:
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(polls)

    thread = threading.Thread(target=run)
    thread.start()
    time.sleep(1.5)
    yield
    assert not polls.done(), "a waiting client failed"
    loop.call_soon_threadsafe(polls.cancel)
    thread.join()
    loop.close()


def sample(service: Embedded, finished: list[str], seconds: dict[str, list[float]]) -> None:
    stop = time.perf_counter() + ROUND_SECONDS
    while time.perf_counter() < stop:
        for name, path in {
            "read a job": f"/v1/jobs/{random.choice(finished)}",
            "list 50": "/v1/jobs",
            "list 50, filtered, deep": "/v1/jobs?state=succeeded&verdict=certified&cursor=20000",
        }.items():
            start = time.perf_counter()
            service.http.get(path).raise_for_status()
            seconds.setdefault(name, []).append(time.perf_counter() - start)


def measure(backend: str, service: Embedded) -> Iterator[dict[str, object]]:
    finished, running = fill(service)
    idle: dict[str, list[float]] = {}
    loaded: dict[str, list[float]] = {}
    for _ in range(ROUNDS):
        sample(service, finished, idle)
        with clients_waiting(service, running):
            sample(service, finished, loaded)
        time.sleep(WAIT_SECONDS)
    for name in idle:
        before, after = (statistics.quantiles(each[name], n=20) for each in (idle, loaded))
        yield {
            "Database": backend,
            "Request": name,
            "Idle median (ms)": 1000 * before[9],
            "Loaded median (ms)": 1000 * after[9],
            "Ratio": after[9] / before[9],
            "Ratio at the 95th percentile": after[18] / before[18],
        }


def rows() -> Iterator[dict[str, object]]:
    for backend, host in (("SQLite", "embedded"), ("PostgreSQL", "Celery")):
        with started(host, workers=1) as service:
            yield from measure(backend, service)


def main() -> None:
    print_table(f"{CLIENTS} long polls beside {STORED_JOBS:,} stored jobs", rows())


if __name__ == "__main__":
    main()
