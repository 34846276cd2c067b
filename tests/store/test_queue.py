"""The queue's protocol, on SQLite and on PostgreSQL."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cmdpkit.algorithms import prepare
from cmdpkit.examples.machine import machine
from cmdpkit.results.http_records import JobRequest
from cmdpkit_app.settings import Settings
from cmdpkit_app.store import jobs, queue
from cmdpkit_app.store.curves import load_curves
from cmdpkit_app.store.inputs import add_problem
from cmdpkit_app.store.outputs import pack_output
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.migrate import migrate
from cmdpkit_worker import heartbeat
from cmdpkit_worker.heartbeat import Heartbeat

LONG, EXPIRED = 600, -1


class Store:
    def __init__(self, settings):
        self.settings = settings
        self.database = Database(settings)
        migrate(self.database)
        self.problem_id = add_problem(self.database, machine()).id

    def submit(self, **fields):
        request = JobRequest(algorithm="plan", problem_id=self.problem_id, **fields)
        return jobs.submit(self.database, self.settings, request).id

    def job(self, job_id):
        return jobs.get_job(self.database, job_id)

    def __call__(self, function, *arguments):
        with self.database.write() as connection:
            return function(connection, *arguments)


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    store = Store(Settings(data_dir=tmp_path, database_url=url))
    yield store
    store.database.close()


@pytest.fixture(scope="module")
def output():
    task = prepare("plan", machine())
    return pack_output(task, task.run())


def test_workers_that_race_claim_each_job_once(store):
    submitted = [store.submit() for _ in range(30)]

    def claim_all(_):
        return [claim.id for claim in iter(lambda: store(queue.claim, LONG), None)]

    with ThreadPoolExecutor(4) as threads:
        shares = list(threads.map(claim_all, range(4)))
    assert sorted(job_id for share in shares for job_id in share) == sorted(submitted)
    assert all(share == sorted(share, key=submitted.index) for share in shares)


def test_no_write_of_a_superseded_attempt_holds(store, output):
    job_id = store.submit()
    stale = store(queue.claim, EXPIRED)
    store(queue.report, stale, 0.5, 0, [{"iteration": 1}])
    assert store(queue.requeue_expired) == [job_id]
    current = store(queue.claim, LONG)
    before = store.job(job_id)

    store(queue.renew, [stale], EXPIRED)
    store(queue.report, stale, 0.7, 1, [{"iteration": 2}])
    store(queue.fail, stale, "late")
    store(queue.release, stale)
    store(queue.record_crash, stale, "late")
    assert not store(queue.succeed, stale, output, 1, [{"iteration": 3}])

    assert store(queue.requeue_expired) == []
    assert store.job(job_id) == before
    assert store(load_curves, job_id).points == []
    assert store(queue.lost, [stale, current]) == [stale]


def test_a_commit_or_a_report_that_is_repeated_counts_once(store, output):
    job_id = store.submit()
    claim = store(queue.claim, LONG)
    for _ in range(2):
        store(queue.report, claim, 0.5, 0, [{"iteration": 1}])
    assert [store(queue.succeed, claim, output, 1, [{"iteration": 2}]) for _ in range(2)] == [True, False]
    assert [point["iteration"] for point in store(load_curves, job_id).points] == [1, 2]
    assert store(queue.lost, [claim]) == []


def test_a_cancelled_job_cannot_succeed(store, output):
    job_id = store.submit()
    claim = store(queue.claim, LONG)
    jobs.cancel_job(store.database, job_id)
    assert store(queue.lost, [claim]) == [claim]
    assert not store(queue.succeed, claim, output, 0, [])
    assert store.job(job_id).state == "cancelled"


def test_only_crashes_count_towards_the_five_attempts(store):
    job_id = store.submit()
    for _ in range(6):
        store(queue.release, store(queue.claim, LONG))
    states = []
    for _ in range(5):
        store(queue.claim, EXPIRED)
        store(queue.requeue_expired)
        states.append(store.job(job_id).state)
    assert states == ["queued"] * 4 + ["failed"]
    assert "stopped answering" in store.job(job_id).error


def test_an_outlasted_slice_speaks_for_jobs_that_differ_only_in_their_seed(store):
    other = store.submit(limits={"seconds": 1})
    alike = [store.submit(seed=seed) for seed in range(3)]
    time.sleep(queue.SLICE_DELAY_SECONDS + 0.01)
    assert store(queue.likeliest_short_job, 1, []) == alike[-1]

    claim = store(queue.claim, LONG, alike[-1])
    assert store(queue.likeliest_short_job, 1, [claim.kind]) == other
    store(queue.end_slice, claim, 2)
    assert store(queue.likeliest_short_job, 8, []) == other

    jobs.cancel_job(store.database, other)
    assert store(queue.likeliest_short_job, 1, []) is None
    assert store(queue.likeliest_short_job, 8, []) == alike[-1]
    assert store(queue.claim, LONG).id == alike[0]


def test_after_an_outage_no_job_is_requeued_before_live_workers_can_renew(store, monkeypatch):
    beat = Heartbeat(store.database, store.settings, "test")

    def beat_at(*seconds):
        for second in seconds:
            monkeypatch.setattr(heartbeat, "monotonic", lambda now=second: now)
            beat.beat_if_due([], warm=True)

    beat_at(0, 2, 4, 6, 8)
    job_id = store.submit()
    store(queue.claim, EXPIRED)
    beat_at(60, 62, 64)
    assert store.job(job_id).state == "running"
    beat_at(66)
    assert store.job(job_id).state == "queued"
