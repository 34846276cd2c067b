"""A request that cannot work is refused at once, with its cause, and stores nothing."""

import json
import math

import pytest

from tests.api import inputs
from tests.api.inputs import MODEL, log_rows, newest, problem, refusal, to_csv, upload

JSON = {"Content-Type": "application/json"}


def refused(service, path, status=422, **request):
    before = newest(service)
    details = refusal(service.http.post(f"/v1/{path}", **request), status)
    assert newest(service) == before
    return details


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (problem(maximize="profit"), "unknown signal 'profit'"),
        (problem(transitions=[MODEL[0] | {"probability": 0.4}, *MODEL[1:]]), "sum to 0.9"),
        (problem(transitions=[MODEL[0] | {"pay": math.nan}, *MODEL[1:]]), "row 1, column 'pay'"),
        (problem(criterion={"type": "discounted", "gamma": 1}), "gamma"),
        (problem(budget=3), "budget"),
        (problem(transitions=__file__), "transitions"),
        (problem(name="\ud800"), ""),
        ([], ""),
    ],
)
def test_a_problem_that_cannot_work_is_refused(any_service, spec, cause):
    assert cause in refused(any_service, "problems", content=json.dumps(spec), headers=JSON)["detail"]


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"algorithm": "guess"}, "algorithm"),
        ({"algorithm": "uopt-rpgpd"}, "algorithm"),
        ({"algorithm": "dpdl"}, "dataset_id"),
        ({"algorithm": "dpdl", "dataset_id": "missing"}, "dataset_id"),
        ({"algorithm": "evaluate", "policy_id": "missing"}, "policy_id"),
        ({"problem_id": "missing"}, "problem_id"),
        ({"problem_id": "\x00"}, "problem_id"),
        ({"algorithm": "dpdl", "options": {"confidence": 2}}, "options.confidence"),
        ({"options": {"speed": "high"}}, "options.speed"),
        ({"seed": -1}, "seed"),
        ({"sead": 1}, "sead"),
    ],
)
def test_a_job_that_cannot_work_is_refused(any_service, changes, field):
    request = {"algorithm": "plan", "problem_id": any_service.add_problem(problem())} | changes
    assert refused(any_service, "jobs", json=request)["field"] == field


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b'{"algorithm": "\xff\xfe"}',
        b'{"algorithm": "plan", "problem_id": "ID", "seed": NaN}',
        b'{"algorithm": "plan", "problem_id": "ID", "options": {"\\ud800": 1}}',
        b'{"algorithm": "plan", "problem_id": "ID", "seed": 1, "seed": 2}',
    ],
)
def test_a_malformed_body_is_refused(any_service, body):
    body = body.replace(b"ID", any_service.add_problem(problem()).encode())
    refused(any_service, "jobs", content=body, headers=JSON)


def test_a_bad_cell_is_named_by_row_and_column(any_service):
    rows = log_rows(0, 100)
    rows[40]["risk"] = ""
    request = {
        "algorithm": "dpdl",
        "problem_id": any_service.add_problem(inputs.QUESTION),
        "dataset_id": upload(any_service, "datasets", rows)["id"],
    }
    details = refused(any_service, "jobs", json=request)
    assert (details["row"], details["column"]) == (42, "risk")


@pytest.mark.parametrize("fields", [{"columns": "{"}, {"last_row": "maybe"}, {"lastrow": "truncated"}])
def test_a_bad_form_field_is_named(any_service, fields):
    details = refused(any_service, "datasets", files={"file": to_csv(log_rows(0, 5))}, data=fields)
    assert [details["field"]] == list(fields)


def test_a_second_table_is_not_dropped_in_silence(any_service):
    logs = [("file", to_csv(log_rows(seed, 5))) for seed in range(2)]
    models = [("spec", json.dumps(inputs.QUESTION)), *[("transitions", to_csv(MODEL))] * 2]
    assert refused(any_service, "datasets", files=logs)["field"] == "file"
    assert refused(any_service, "problems", files=models)["field"] == "transitions"


@pytest.mark.parametrize("kind", ["datasets", "policies"])
@pytest.mark.parametrize(
    "content", [b"", b"\x00\x01\x02\xff" * 99, b"a,b\n1,2\n"], ids=["empty", "binary", "other"]
)
def test_a_file_that_is_not_such_a_table_is_refused(any_service, kind, content):
    assert "/tmp" not in refused(any_service, kind, files={"file": content})["detail"]


def test_a_policy_is_never_judged_on_the_data_that_it_was_learned_from(any_service):
    http, rows = any_service.http, log_rows(11)
    problem_id = any_service.add_problem(inputs.QUESTION)
    seen = upload(any_service, "datasets", rows)["id"]
    job_id = any_service.run(algorithm="dpdl", problem_id=problem_id, dataset_id=seen)["id"]
    shuffled = upload(any_service, "datasets", [row | {"extra": 1} for row in reversed(rows)])["id"]
    fresh = upload(any_service, "datasets", log_rows(12))["id"]
    downloaded = upload(any_service, "policies", http.get(f"/v1/jobs/{job_id}/policy?format=csv").content)[
        "id"
    ]

    def evaluation(policy_id, dataset_id):
        return {
            "algorithm": "evaluate",
            "problem_id": problem_id,
            "policy_id": policy_id,
            "dataset_id": dataset_id,
        }

    for request in (evaluation(job_id, seen), evaluation(job_id, shuffled), evaluation(downloaded, seen)):
        assert "learned this policy" in refused(any_service, "jobs", json=request)["detail"]

    unrelated = upload(any_service, "policies", inputs.ALWAYS_SLOW)["id"]
    for request in (evaluation(job_id, fresh), evaluation(downloaded, fresh), evaluation(unrelated, seen)):
        assert any_service.run(**request)["outcome"] == "evaluated"

    for path in (f"jobs/{job_id}", f"datasets/{seen}"):
        assert http.delete(f"/v1/{path}").status_code == 204
    refused(any_service, "jobs", json=evaluation(downloaded, shuffled))
