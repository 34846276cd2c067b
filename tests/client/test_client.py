import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pandas as pd
import pytest

import cmdpkit
from cmdpkit.examples.machine import machine
from tests.harness.files import GAMBLE, LOG, PROBLEM
from tests.harness.processes import free_port

LONG_RUN = GAMBLE | {"criterion": {"type": "finite_horizon", "horizon": 500}}


@pytest.fixture
def client(service):
    with cmdpkit.Client(service.url, service.key) as opened:
        yield opened


@contextmanager
def faulty_proxy(service, *faults):
    """A client behind a proxy whose first requests fail: `busy` before the service, `lost` after it."""
    remaining = list(faults)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            fault = remaining.pop(0) if remaining else None
            reply = (
                httpx.Response(503)
                if fault == "busy"
                else service.http.post(self.path, content=body, headers=dict(self.headers))
            )
            if fault != "lost":
                self.send_response(reply.status_code)
                self.end_headers()
                self.wfile.write(reply.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with cmdpkit.Client(f"http://127.0.0.1:{server.server_port}", service.key) as client:
                yield client
        finally:
            server.shutdown()


def test_the_service_gives_what_the_library_gives(client):
    local = cmdpkit.solve(PROBLEM, LOG)
    job = client.submit("adaptive-dpdl", client.upload_problem(PROBLEM).id, client.upload_dataset(LOG).id)
    assert list(client.stream_curves(job.id)) == local.curves
    assert client.wait(job.id) == local.result
    pd.testing.assert_frame_equal(client.policy(job.id).to_frame(), local.policy.to_frame(), rtol=1e-15)


def test_objects_upload_like_files(client):
    problem = machine()
    policy = cmdpkit.solve(problem).policy
    job = client.submit(
        "evaluate", client.upload_problem(problem).id, policy_id=client.upload_policy(policy).id
    )
    assert client.wait(job.id).objective.value == pytest.approx(cmdpkit.solve(problem).result.objective.value)
    frame = pd.read_csv(LOG).rename(columns={"action": "choice"})
    assert client.upload_dataset(frame, columns={"action": "choice"}).rows == len(frame)
    assert client.upload_dataset(cmdpkit.read_log(LOG)).episodes == 400


def test_a_refusal_carries_the_services_message(client):
    with pytest.raises(cmdpkit.ServiceError, match="unknown signal 'gian'") as refusal:
        client.upload_problem(GAMBLE | {"maximize": "gian"})
    assert (refusal.value.status, refusal.value.field) == (422, "maximize")


def test_waiting_ends_at_the_timeout_and_on_a_cancel(client):
    job = client.submit("uopt-rpgpd", client.upload_problem(LONG_RUN).id, options={"episodes": 10**7})
    with pytest.raises(TimeoutError):
        client.wait(job.id, timeout=0)
    assert client.cancel(job.id).state == "cancelled"
    with pytest.raises(cmdpkit.ServiceError, match="was cancelled"):
        client.wait(job.id)
    assert job.id in [each.id for each in client.jobs(state="cancelled")]
    client.delete("jobs", job.id)
    assert job.id not in [each.id for each in client.jobs()]


def test_a_submit_whose_reply_is_lost_makes_one_job(service, client):
    problem_id = client.upload_problem(GAMBLE).id
    with faulty_proxy(service, "lost", "busy", "lost") as unlucky:
        job = unlucky.submit("plan", problem_id)
    assert [each.id for each in client.jobs() if each.problem_id == problem_id] == [job.id]


def test_an_upload_is_sent_again_whole_when_it_was_turned_away(service):
    with faulty_proxy(service, "busy", "busy") as unlucky:
        assert unlucky.upload_dataset(LOG).rows == 20_000


def test_an_upload_that_may_have_been_stored_is_not_sent_again(service):
    with faulty_proxy(service, "lost") as unlucky, pytest.raises(cmdpkit.ServiceError, match="no answer"):
        unlucky.upload_problem(GAMBLE)


def test_a_service_that_is_away_is_named():
    url = f"http://127.0.0.1:{free_port()}"
    with cmdpkit.Client(url, "key", retry_for=0.2) as client, pytest.raises(cmdpkit.ServiceError, match=url):
        client.job("any")
