"""From upload to download, on both backends."""

import gzip
import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from cmdpkit.algorithms import prepare
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.problems import read_problem
from tests.api import inputs
from tests.api.inputs import from_csv, get, log_rows, problem, refusal, to_csv, upload
from tests.harness.processes import wait_until


def test_a_plan_is_submitted_awaited_and_downloaded(any_service):
    request = {"algorithm": "plan", "problem_id": any_service.add_problem(problem())}
    reply = any_service.http.post("/v1/jobs", json=request, headers={"Prefer": "respond-async, wait=170"})

    job = reply.json()
    assert (reply.status_code, job["state"], job["progress"], job["error"]) == (202, "succeeded", 1, None)
    assert any_service.http.get(reply.headers["Location"]).json() == job
    assert job["result"]["objective"]["value"] == pytest.approx(inputs.OPTIMUM)
    assert get(any_service, f"jobs/{job['id']}/certificate") == job["result"]["certificate"]
    rows = get(any_service, f"jobs/{job['id']}/policy")["rows"]
    assert {(row["state"], row["action"]): row["probability"] for row in rows} == pytest.approx(
        {("dry", "fast"): 0.6, ("dry", "slow"): 0.4, ("wet", "slow"): 1}
    )
    table = from_csv(any_service.http.get(f"/v1/jobs/{job['id']}/policy?format=csv").text)
    assert [row | {"probability": float(row["probability"])} for row in table] == rows


def test_a_job_on_a_log_gives_exactly_what_the_library_gives(any_service, tmp_path):
    (path := tmp_path / "log.csv").write_bytes(to_csv(log_rows(1)))
    points = []
    expected = prepare("adaptive-dpdl", read_problem(inputs.QUESTION), log=read_log(path)).run(
        7, lambda _, point=None: points.append(point)
    )

    job = any_service.run(
        algorithm="adaptive-dpdl",
        problem_id=any_service.add_problem(inputs.QUESTION),
        dataset_id=upload(any_service, "datasets", gzip.compress(path.read_bytes()))["id"],
        seed=7,
    )

    assert job["result"] == expected.result.model_dump(mode="json")
    assert job["options"] == expected.options.model_dump(mode="json")
    assert get(any_service, f"jobs/{job['id']}/policy")["rows"] == list(expected.policy.rows())
    curves = get(any_service, f"jobs/{job['id']}/curves")["points"]
    assert curves
    assert curves == [{"index": index, **point} for index, point in enumerate(filter(None, points))]
    table = from_csv(any_service.http.get(f"/v1/jobs/{job['id']}/curves?format=csv&after=0").text)
    assert [{name: float(cell) for name, cell in row.items() if cell} for row in table] == curves[1:]


def test_a_dataset_is_described_in_the_users_own_terms(any_service):
    table = b"unit,obs,action,cost,remark\n1,a,go,1,x\n1,b,go,2,y\n1,c,stay,9,z\n2,a,stay,6,x\n2,a,go,9,y\n"
    columns = json.dumps({"episode": "unit", "state": "obs"})

    dataset = upload(any_service, "datasets", table, columns=columns, last_row="truncated")

    assert [dataset[name] for name in ("rows", "episodes", "states", "actions")] == [5, 2, 3, 2]
    assert dataset["signals"] == {"cost": {"min": 1, "max": 9, "mean": 5.4}}
    assert dataset["first_states"] == {"a": 2}
    assert list(dataset["unusable_columns"]) == ["remark"]
    assert get(any_service, f"datasets/{dataset['id']}") == dataset


def test_a_preview_stores_nothing(any_service):
    before = inputs.newest(any_service)
    reply = any_service.http.post("/v1/datasets/preview", files={"file": to_csv(log_rows(0, 5))})
    assert reply.json()["columns"] == ["state", "action", "next_state", "pay", "risk"]
    assert inputs.newest(any_service) == before


@pytest.mark.parametrize("spec_as", ["files", "data"])
def test_a_problem_comes_as_a_spec_and_a_table(any_service, spec_as):
    table = to_csv(inputs.MODEL).replace(b"probability", b"how likely")
    form = {"files": {"transitions": table}, "data": {}}
    form[spec_as] |= {"spec": json.dumps(inputs.QUESTION), "columns": '{"probability": "how likely"}'}

    reply = any_service.http.post("/v1/problems", **form)

    assert reply.status_code == 201, reply.text
    assert [reply.json()[name] for name in ("name", "states", "actions", "transitions")] == ["road", 2, 2, 8]
    assert get(any_service, f"problems/{reply.json()['id']}/spec") == inputs.QUESTION


def test_an_infeasible_problem_is_a_job_that_succeeded(any_service):
    impossible = problem(constraints=[{"signal": "risk", "at_least": 11}])
    job = any_service.run(algorithm="plan", problem_id=any_service.add_problem(impossible))
    assert (job["state"], job["result"]["outcome"]) == ("succeeded", "infeasible")


def test_pages_of_a_policy_join_up_and_can_be_searched(any_service):
    job = any_service.run(
        algorithm="plan",
        problem_id=any_service.add_problem(
            problem(**inputs.FINITE, constraints=[{"signal": "risk", "at_most": 1.3}])
        ),
    )
    path = f"jobs/{job['id']}/policy"
    rows = get(any_service, path)["rows"]

    pages = [get(any_service, path, limit=3)]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(get(any_service, path, limit=3, cursor=cursor))

    assert [row for page in pages for row in page["rows"]] == rows
    assert {page["total"] for page in pages} == {len(rows)} == {job["policy_rows"]}
    assert sum(len({(row["step"], row["state"]) for row in page["rows"]}) for page in pages) == 12
    found = get(any_service, path, search="DR", step=2)["rows"]
    assert found == [row for row in rows if (row["state"], row["step"]) == ("dry", 2)]
    assert get(any_service, path, search="nowhere") == {"rows": [], "total": 0, "next_cursor": None}


def test_hostile_labels_stay_text_and_survive_a_round_trip(any_service):
    names = {"dry": '=1+1,"é"', "wet": "'; DROP TABLE jobs; --", "slow": "@SUM(A1)", "road": "a\r\nX-Sent: 1"}
    text = json.dumps(problem())
    for old, new in names.items():
        text = text.replace(json.dumps(old), json.dumps(new))
    problem_id = any_service.add_problem(json.loads(text))
    job = any_service.run(algorithm="plan", problem_id=problem_id)

    download = any_service.http.get(f"/v1/jobs/{job['id']}/policy?format=csv")
    policy_id = upload(any_service, "policies", download.content)["id"]
    again = any_service.run(algorithm="evaluate", problem_id=problem_id, policy_id=policy_id)

    assert job["problem_name"] == names["road"]
    assert "X-Sent" not in download.headers
    assert not any(cell.startswith(("=", "@")) for row in from_csv(download.text) for cell in row.values())
    assert again["result"]["objective"]["value"] == pytest.approx(inputs.OPTIMUM)


def test_a_running_job_shows_its_curves_holds_its_inputs_and_can_be_cancelled(any_service):
    http, problem_id = any_service.http, any_service.add_problem(problem(**inputs.FINITE))
    job_id = any_service.submit(algorithm="uopt-rpgpd", problem_id=problem_id, options={"episodes": 10**8})
    try:
        wait_until(lambda: get(any_service, f"jobs/{job_id}/curves")["points"], "the first point")
        assert http.get(f"/v1/jobs/{job_id}", headers={"Prefer": "wait=0.1"}).json()["state"] == "running"
        refusal(http.get(f"/v1/jobs/{job_id}/policy"), 409)
        refusal(http.delete(f"/v1/jobs/{job_id}"), 409)
        assert job_id in refusal(http.delete(f"/v1/problems/{problem_id}"), 409)["detail"]
    finally:
        assert http.post(f"/v1/jobs/{job_id}/cancel").json()["state"] == "cancelled"

    assert http.delete(f"/v1/problems/{problem_id}").status_code == 204
    assert any_service.job(job_id)["problem_name"] == "road"
    assert http.delete(f"/v1/jobs/{job_id}").status_code == 204
    for path in (f"problems/{problem_id}", f"jobs/{job_id}", f"jobs/{job_id}/curves"):
        refusal(http.get(f"/v1/{path}"), 404)


def test_cancelling_a_finished_job_changes_nothing(any_service):
    job = any_service.run(algorithm="plan", problem_id=any_service.add_problem(problem()))
    assert any_service.http.post(f"/v1/jobs/{job['id']}/cancel").json() == job


def test_an_idempotency_key_gives_one_job_however_it_is_repeated(any_service):
    request = {"algorithm": "plan", "problem_id": any_service.add_problem(problem())}
    headers = {"Idempotency-Key": secrets.token_hex()}

    def send(body):
        return any_service.http.post("/v1/jobs", json=body, headers=headers)

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(send, [request] * 8))

    [job] = get(any_service, "jobs", problem_id=request["problem_id"])["items"]
    assert {(reply.status_code, reply.json()["id"]) for reply in replies} == {(202, job["id"])}
    assert refusal(send(request | {"seed": 1}), 422)["field"] == "Idempotency-Key"


def test_jobs_are_listed_newest_first_by_page_and_filter(any_service):
    problem_id = any_service.add_problem(problem())
    ids = [any_service.run(algorithm="plan", problem_id=problem_id, seed=seed)["id"] for seed in range(3)]

    first = get(any_service, "jobs", problem_id=problem_id, limit=2)
    second = get(any_service, "jobs", problem_id=problem_id, limit=2, cursor=first["next_cursor"])

    assert [job["id"] for job in first["items"] + second["items"]] == ids[::-1]
    assert second["next_cursor"] is None
    assert first["items"][0]["objective"]["value"] == pytest.approx(inputs.OPTIMUM)
    for name, hit, miss in [
        ("state", "succeeded", "failed"),
        ("verdict", "certified", "violated"),
        ("algorithm", "plan", "dpdl"),
    ]:
        assert len(get(any_service, "jobs", problem_id=problem_id, **{name: hit})["items"]) == 3
        assert not get(any_service, "jobs", problem_id=problem_id, **{name: miss})["items"]
