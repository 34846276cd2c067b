"""How soon the service reacts, at its default settings: to a cancel, a short job and a dead worker."""

import time

from benchmarks.measure import print_table, timed
from benchmarks.service.services import HOSTS, started
from tests.harness.processes import wait_until
from tests.harness.services import Distributed
from tests.worker.scripted import ENV, ScriptedJob, plan_succeeds, wait_for_death

QUEUED_LONG_JOBS = 20


def cancel_in_native_call(service):
    job = ScriptedJob(service, "block")
    process = job.process()
    return timed(lambda: (job.cancel(), wait_for_death(process)))[0]


def short_job_behind_long_ones(service):
    """Each long job has its own options, so none can be judged by another, and one has a time slice."""
    long_jobs = [ScriptedJob(service, "spin") for _ in range(1 + QUEUED_LONG_JOBS)]
    wait_until(lambda: sum(bool(job.starts()) for job in long_jobs) > 1, "a time slice")
    seconds, succeeded = timed(lambda: plan_succeeds(service))
    assert succeeded
    for job in reversed(long_jobs):
        job.cancel()
    return seconds


def restart_after_kill(service):
    """From the kill until the job runs again, on a host that is started in its place."""
    job = ScriptedJob(service, "wait")
    job.process()
    start = time.perf_counter()
    (service.workers[0] if isinstance(service, Distributed) else service.api).restart()
    job.process(attempt=2)
    return time.perf_counter() - start


def reactions(host):
    with started(host, env=ENV, workers=1) as service:
        assert plan_succeeds(service)
        return {
            "host": host,
            "cancel inside a native call, worst of 5, s": max(
                cancel_in_native_call(service) for _ in range(5)
            ),
            f"a short job behind {QUEUED_LONG_JOBS} long ones, s": short_job_behind_long_ones(service),
            "a killed worker's job runs again, s": restart_after_kill(service),
        }


def main():
    print_table("Reaction times", map(reactions, HOSTS))


if __name__ == "__main__":
    main()
