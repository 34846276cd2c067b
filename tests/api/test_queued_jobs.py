"""What holds while jobs wait, on both databases. There is no worker, so they wait for good."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from cmdpkit_app.store.sql.schema import chunks
from tests.api import inputs
from tests.api.inputs import log_rows, problem, refusal, upload
from tests.harness.api_only import ApiOnly
from tests.harness.processes import wait_until


@pytest.fixture
def api(tmp_path, database_url):
    with ApiOnly(tmp_path, database_url=database_url, max_queued_jobs=5) as started:
        yield started


def test_nothing_that_a_queued_job_needs_can_be_deleted(api):
    ids = {
        "problems": api.add_problem(inputs.QUESTION),
        "datasets": upload(api, "datasets", log_rows(0))["id"],
        "policies": upload(api, "policies", inputs.ALWAYS_SLOW)["id"],
    }
    job_id = api.submit(
        algorithm="evaluate",
        problem_id=ids["problems"],
        dataset_id=ids["datasets"],
        policy_id=ids["policies"],
    )
    paths = [f"/v1/{kind}/{each}" for kind, each in (ids | {"jobs": job_id}).items()]

    for path in paths:
        assert job_id in refusal(api.http.delete(path), 409)["detail"]
        assert api.http.get(path).status_code == 200

    api.http.post(f"/v1/jobs/{job_id}/cancel")
    assert [api.http.delete(path).status_code for path in paths] == [204] * 4
    with api.database.read() as connection:
        assert connection.scalar(select(func.count()).select_from(chunks)) == 0


def test_of_a_submission_and_a_deletion_at_once_only_one_succeeds(api):
    with ThreadPoolExecutor(2) as pool:
        for _ in range(15):
            problem_id = api.add_problem(problem())
            submitted = pool.submit(
                api.http.post, "/v1/jobs", json={"algorithm": "plan", "problem_id": problem_id}
            )
            deleted = pool.submit(api.http.delete, f"/v1/problems/{problem_id}")
            assert (submitted.result().status_code, deleted.result().status_code) in [(202, 409), (422, 204)]
            if submitted.result().is_success:
                api.http.post(submitted.result().headers["Location"] + "/cancel")


def test_a_full_queue_refuses_until_there_is_room(api):
    request = {"algorithm": "plan", "problem_id": api.add_problem(problem())}
    ids = [api.submit(**request) for _ in range(5)]

    reply = api.http.post("/v1/jobs", json=request)

    assert "limit of 5 jobs" in refusal(reply, 429)["detail"]
    assert int(reply.headers["Retry-After"]) > 0
    api.http.post(f"/v1/jobs/{ids[0]}/cancel")
    assert api.submit(**request)


def test_more_waiters_than_threads_block_nobody_and_each_wakes_for_its_own_job(api):
    request = {"algorithm": "plan", "problem_id": api.add_problem(problem())}
    first, second = api.submit(**request), api.submit(**request)

    def wait(job_id):
        return api.http.get(f"/v1/jobs/{job_id}", headers={"Prefer": "wait=300"}).json()["state"]

    with ThreadPoolExecutor(60) as pool:
        on_first, on_second = ([pool.submit(wait, each) for _ in range(30)] for each in (first, second))
        wait_until(lambda: len(api.app.state.service.waiter._waiting) == 60, "every client to wait")
        api.http.post(f"/v1/jobs/{first}/cancel")
        assert {each.result() for each in on_first} == {"cancelled"}
        assert not any(each.done() for each in on_second)
        api.http.post(f"/v1/jobs/{second}/cancel")
        assert {each.result() for each in on_second} == {"cancelled"}


def test_polling_fetches_a_job_only_when_it_has_changed(api):
    job_id = api.submit(algorithm="plan", problem_id=api.add_problem(problem()))
    tags = {path: api.http.get(path).headers["ETag"] for path in ("/v1/jobs", f"/v1/jobs/{job_id}")}

    def poll():
        return {api.http.get(path, headers={"If-None-Match": tag}).status_code for path, tag in tags.items()}

    assert poll() == {304}
    api.http.post(f"/v1/jobs/{job_id}/cancel")
    assert poll() == {200}


def test_readiness_and_metrics_tell_that_nothing_will_run(api):
    api.submit(algorithm="plan", problem_id=api.add_problem(problem()))

    assert api.http.get("/healthz").status_code == 200
    assert "no worker" in refusal(api.http.get("/readyz"), 503)["detail"]
    metrics = dict(line.rsplit(" ", 1) for line in api.http.get("/metrics").text.splitlines())
    assert metrics['cmdpkit_jobs{state="queued"}'] == "1.0"
    assert metrics["cmdpkit_worker_slots"] == "0.0"
    assert float(metrics["cmdpkit_longest_wait_seconds"]) > 0
    assert metrics['cmdpkit_request_seconds_count{route="submit_job",status="202"}'] == "1.0"
