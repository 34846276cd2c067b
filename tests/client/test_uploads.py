"""What is sent to the service is used or refused, and a log that was read already keeps its meaning."""

import pandas as pd
import pytest

import cmdpkit

LOG = ("log.csv", b"state,other,action,next_state\na,b,x,a\n")


@pytest.mark.parametrize(
    ("path", "parts", "cause"),
    [
        ("datasets/preview", [("file", LOG)], "file was sent more than once"),
        ("datasets", [("columns", (None, '{"state": "other", "state": "state"}'))], "appears twice"),
        ("datasets", [("columns", ("c.json", b'{"state": "other", "state": "state"}'))], "appears twice"),
        ("datasets?last_row=terminated", [], "send last_row as a field"),
    ],
)
def test_no_part_of_an_upload_is_dropped(service, path, parts, cause):
    reply = service.http.post(f"/v1/{path}", files=[("file", LOG), *parts])
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


def test_a_repeated_parameter_of_a_query_is_refused(service):
    reply = service.http.get("/v1/datasets?limit=1&limit=2")
    assert (reply.status_code, reply.json().get("field")) == (422, "limit")


@pytest.mark.parametrize("propensity", ["mu", None])
def test_a_log_uploads_with_its_cut_off_rows_and_its_roles(service, propensity):
    frame = pd.DataFrame({"episode": [1, 1, 2], "state": "a", "action": "x", "mu": 0.5})
    log = cmdpkit.read_log(
        frame.assign(step=7, pscore=3, timeout=9),
        columns={"propensity": propensity, "step": None, "truncated": None},
        last_row="truncated",
    )
    with cmdpkit.Client(service.url, service.key) as client:
        stored = client.upload_dataset(log)
    assert (stored.rows, stored.episodes) == (3, 2)
    means = {name: signal.mean for name, signal in stored.signals.items()}
    assert means == {"step": 7, "pscore": 3, "timeout": 9} | ({} if propensity else {"mu": 0.5})
