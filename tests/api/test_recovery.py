"""The API through a kill, and through an outage of its database."""

from cmdpkit_app.api import service as service_module
from tests.api import inputs
from tests.api.inputs import get, log_rows, problem, refusal, upload
from tests.harness.api_only import ApiOnly
from tests.harness.processes import wait_until
from tests.harness.servers import Postgres, running
from tests.harness.services import Embedded


def test_inputs_and_results_are_still_there_after_a_kill(tmp_path):
    with Embedded(tmp_path, workers=1) as service:
        request = {
            "algorithm": "dpdl",
            "problem_id": service.add_problem(problem()),
            "dataset_id": upload(service, "datasets", log_rows(0))["id"],
        }
        upload(service, "policies", inputs.ALWAYS_SLOW)
        job = service.run(**request)
        paths = ["problems", "datasets", "policies", "jobs"]
        paths += [f"jobs/{job['id']}{part}" for part in ("", "/policy", "/certificate", "/curves")]
        before = [get(service, path) for path in paths]

        service.api.restart()

        assert [get(service, path) for path in paths] == before
        assert service.run(**request)["result"] == job["result"]


def test_the_api_answers_503_while_the_database_is_down_and_recovers_by_itself(tmp_path, monkeypatch):
    with (
        running(Postgres(tmp_path)) as postgres,
        ApiOnly(tmp_path, database_url=postgres.new_database()) as api,
    ):
        request = {"algorithm": "plan", "problem_id": api.add_problem(problem())}
        job_id = api.submit(**request)

        for harm, heal in ((postgres.kill, postgres.restart), (postgres.freeze, postgres.thaw)):
            with monkeypatch.context() as impatient:
                impatient.setattr(service_module, "LOOK_UP_SECONDS", 0.3)
                harm()
                for reply in (api.http.get("/readyz"), api.http.post("/v1/jobs", json=request)):
                    assert "database" in refusal(reply, 503)["detail"]
                    assert int(reply.headers["Retry-After"]) > 0
            assert api.http.get("/healthz").status_code == 200
            heal()
            wait_until(lambda: api.http.get("/v1/jobs").is_success, "the API to recover")
            assert [job["id"] for job in get(api, "jobs")["items"]] == [job_id]
