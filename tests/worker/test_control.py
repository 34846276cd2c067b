"""Cancelling, limits, crashes and fairness, on a service that runs one job at a time."""

import json

import pytest

from tests.harness.processes import wait_until
from tests.harness.services import Distributed, Embedded
from tests.worker.scripted import ENV, ScriptedJob, plan_succeeds, wait_for_death


@pytest.fixture(scope="module", params=[Embedded, Distributed])
def service(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("control"), env=ENV, workers=1) as started:
        yield started


def test_cancelling_ends_a_job_inside_a_native_call(service):
    job = ScriptedJob(service, "block")
    process = job.process()
    job.cancel()
    wait_for_death(process)
    assert plan_succeeds(service)
    assert (job.read()["state"], job.read()["result"], len(job.starts())) == ("cancelled", None, 1)


@pytest.mark.parametrize(
    ("act", "limits", "error"),
    [
        ("block", {"seconds": 0.5}, "time limit of 0.5 s"),
        ("hog", {"memory_mb": 200}, "memory limit of 200 MB"),
        ("raise", {}, "ZeroDivisionError('on purpose')"),
    ],
)
def test_a_job_fails_alone_with_its_reason_and_is_not_tried_again(service, act, limits, error):
    failed = ScriptedJob(service, act, limits=limits).wait()
    assert (failed["state"], failed["attempt"]) == ("failed", 1)
    assert error in failed["error"]
    assert plan_succeeds(service)


def test_a_job_that_keeps_killing_its_process_fails_after_five_attempts(service):
    job = ScriptedJob(service, "crash")
    failed = job.wait()
    assert (failed["state"], len(job.starts())) == ("failed", 5)
    assert "5 attempts" in failed["error"]
    assert "killed" in failed["error"]
    assert plan_succeeds(service)


def test_progress_and_curves_show_while_a_job_runs(service):
    job = ScriptedJob(service, "wait")
    assert wait_until(job.iterations, "the first points") == list(range(5))
    assert (job.read()["state"], job.read()["progress"]) == ("running", 0.5)
    assert job.finish()["progress"] == 1
    assert job.iterations() == list(range(10))


def test_a_short_job_passes_long_ones_that_fill_every_slot_and_the_queue(service):
    running = ScriptedJob(service, "wait")
    running.process()
    alike = [service.submit(**running.request, seed=seed) for seed in range(1, 4)]
    other = ScriptedJob(service, "spin")
    on_a_slice = other.process()

    assert plan_succeeds(service)

    wait_for_death(on_a_slice)
    assert (running.read()["state"], running.read()["attempt"]) == ("running", 1)
    assert [service.job(job_id)["attempt"] for job_id in alike] == [0, 0, 0]
    assert running.finish()["state"] == other.finish()["state"] == "succeeded"
    assert other.iterations() == list(range(10))
    starts = [service.wait(job_id)["started_at"] for job_id in alike]
    assert starts == sorted(starts)


def test_a_process_that_dies_while_idle_costs_no_job_an_attempt(service):
    job = ScriptedJob(service, "wait")
    process = job.process()
    job.finish()
    process.kill()
    wait_for_death(process)
    assert ScriptedJob(service, "wait").finish()["attempt"] == 1


def test_the_log_follows_a_job_by_its_id(service):
    job_id = ScriptedJob(service, "wait").finish()["id"]
    host = service.workers[0] if isinstance(service, Distributed) else service.api

    def events():
        lines = [json.loads(line) for line in host.output().splitlines() if line.startswith("{")]
        return {line["message"] for line in lines if line.get("job_id") == job_id}

    wait_until(lambda: {"job started", "job succeeded"} <= events(), "both lines")
