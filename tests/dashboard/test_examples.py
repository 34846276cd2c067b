import pytest

from tests.dashboard.inputs import example_job

PROMISES = {
    "rules": lambda result: result["certificate"]["verdict"] == "certified",
    "learn": lambda result: (
        result["certificate"]["verdict"] == "certified" and result["behaviour"]["objective"] == "better"
    ),
    "thin-data": lambda result: (
        result["certificate"]["verdict"] == "not_certified" and result["advice"]["thin_pairs"]
    ),
    "plan": lambda result: (
        result["outcome"] == "optimal"
        and all(each["shadow_price"] > 0 for each in result["certificate"]["constraints"])
    ),
    "frontier": lambda result: len(result["frontier"]["corners"]) >= 3,
    "online": lambda result: result["certificate"]["verdict"] == "certified",
}


def test_every_example_is_listed(service):
    assert [each["name"] for each in service.http.get("/v1/examples").json()["items"]] == list(PROMISES)


@pytest.mark.parametrize("name", PROMISES)
def test_an_example_does_what_its_description_says(service, name):
    job = example_job(service, name)
    assert PROMISES[name](job["result"]), job


def test_an_unknown_example_is_refused_with_the_known_ones(service):
    reply = service.http.post("/v1/examples/none")
    assert reply.status_code == 404
    assert "thin-data" in reply.json()["detail"]
