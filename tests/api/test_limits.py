"""Input past each stated limit is refused by name, by a server that has little memory and time to spare."""

import gzip
import json

import psutil
import pytest

from cmdpkit import limits
from cmdpkit_app.settings import MB
from tests.api import inputs
from tests.api.inputs import log_rows, newest, problem, refusal, to_csv, upload
from tests.harness.services import Embedded

SPARE_MEMORY = 400 * MB
# Processor time, which a crowded machine does not stretch. The kernel kills a server that takes longer.
SPARE_SECONDS = 5
JSON = {"Content-Type": "application/json"}
HEADER = b"state,action,next_state,pay\n"


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if not hasattr(psutil, "RLIMIT_DATA"):
        pytest.skip("this system cannot cap another process")
    settings = {"workers": 1, "max_upload_mb": 4, "max_table_mb": 16, "max_json_mb": 2, "job_seconds": 60}
    with Embedded(tmp_path_factory.mktemp("capped"), **settings) as service:
        # Threads and allocators set their address space aside on first use.
        upload(service, "datasets", log_rows(0))
        service.problem_id = service.add_problem(problem())
        yield service


@pytest.fixture
def refused(capped):
    server = psutil.Process(capped.api.process.pid)
    for resource, cap in (
        (psutil.RLIMIT_DATA, server.memory_info().data + SPARE_MEMORY),
        (psutil.RLIMIT_CPU, round(sum(server.cpu_times()[:2])) + SPARE_SECONDS),
    ):
        server.rlimit(resource, (cap, server.rlimit(resource)[1]))

    def detail(path, status=413, **request):
        before = newest(capped)
        details = refusal(capped.http.post(f"/v1/{path}", **request), status)
        assert newest(capped) == before
        return details["detail"].replace(",", "")

    return detail


def horizon(steps):
    return {"criterion": {"type": "finite_horizon", "horizon": steps}}


@pytest.mark.parametrize(
    ("changes", "status", "limit"),
    [
        ({"states": 10**12}, 422, limits.MAX_STATES),
        ({"actions": 10**12}, 422, limits.MAX_ACTIONS),
        ({"states": 10**5, "actions": 10**5}, 413, limits.MAX_PAIRS),
        ({"constraints": [{"signal": "risk", "at_most": 1}] * 20_000}, 422, limits.MAX_CONSTRAINTS),
        (horizon(10**12), 422, limits.MAX_HORIZON),
        (horizon(10**5) | {"states": 10**4, "actions": 10}, 413, limits.MAX_PAIR_STEPS),
        ({"states": ["x" * 10**6]}, 422, limits.MAX_LABEL_LENGTH),
    ],
    ids=["states", "actions", "pairs", "constraints", "horizon", "steps", "label"],
)
def test_the_size_of_a_problem(refused, changes, status, limit):
    spec = inputs.QUESTION | {"initial": {"0": 1}} | changes
    assert str(limit) in refused("problems", status, json=spec)


def test_the_pairs_that_a_log_implies(capped, refused):
    rows = [{"state": at, "action": at, "next_state": at, "pay": 0, "risk": 0} for at in range(50_000)]
    request = {
        "algorithm": "dpdl",
        "problem_id": capped.add_problem(inputs.QUESTION),
        "dataset_id": upload(capped, "datasets", rows)["id"],
    }
    assert str(limits.MAX_PAIRS) in refused("jobs", json=request)


@pytest.mark.parametrize("path", ["problems", "jobs", "keys"])
@pytest.mark.parametrize("depth", [150, 500_000])
def test_nesting(refused, path, depth):
    assert "nest" in refused(path, content=b'{"options":' + b"[" * depth + b"]" * depth + b"}", headers=JSON)


def test_the_size_of_an_upload(refused):
    table = HEADER + b"a,b,a,1\n" * 600_000
    assert "4 MB on an upload" in refused("datasets", files={"file": table})


def test_the_size_of_an_upload_that_does_not_declare_it(refused):
    start = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    body = iter([start, *[b"0" * MB] * 6])
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    assert "4 MB on an upload" in refused("datasets", content=body, headers=headers)


@pytest.mark.parametrize("path", ["datasets", "datasets/preview", "policies", "problems"])
def test_the_size_after_decompression(refused, path):
    two_gigabytes = gzip.compress(HEADER) + gzip.compress(b"a,b,a,1\n" * MB) * 256
    files = {"file": two_gigabytes}
    if path == "problems":
        files = {"spec": json.dumps(inputs.QUESTION), "transitions": two_gigabytes}
    assert "limit of 16" in refused(path, files=files)


def test_the_size_of_json(refused):
    spec = json.dumps(problem()) + " " * 2 * MB
    assert "2 MB on a spec" in refused("problems", content=spec, headers=JSON)
    assert "2 MB on a spec" in refused("problems", files={"spec": spec, "transitions": to_csv(inputs.MODEL)})
    assert "8 MB on a request" in refused("jobs", content=b" " * 9 * MB, headers=JSON)


@pytest.mark.parametrize(("name", "limit"), [("seconds", "60"), ("memory_mb", "8192")])
def test_what_a_job_may_ask_for(capped, refused, name, limit):
    request = {"algorithm": "plan", "problem_id": capped.problem_id, "limits": {name: 10**20}}
    assert f"limits.{name} is past the limit of {limit}" in refused("jobs", json=request)
