"""`rediss://` gives its password only to a server that proves who it is."""

from contextlib import suppress

import pytest
import redis
from kombu.exceptions import OperationalError

from cmdpkit_worker.celery_host import _celery_app
from tests.api.inputs import problem
from tests.harness.processes import Program, wait_until
from tests.harness.servers import TlsRedis, running, self_signed
from tests.harness.services import CMDPKIT, Embedded

PASSWORD = "a-password"


def url_of(server, query=""):
    return f"rediss://:{PASSWORD}@localhost:{server.port}/0{query}"


def passwords_received(server):
    """Before the one with which this asks."""
    with redis.Redis("127.0.0.1", server.port, password=PASSWORD, ssl=True, ssl_cert_reqs="none") as client:
        counts = client.info("commandstats")
    return sum(counts.get(f"cmdstat_{name}", {}).get("calls", 0) for name in ("auth", "hello")) - 1


@pytest.mark.parametrize(
    ("name", "query", "is_accepted"),
    [
        ("localhost", "", False),
        ("localhost", "?ssl_ca_certs={stranger}", False),
        ("other.test", "?ssl_ca_certs={own}", False),
        ("other.test", "?ssl_ca_certs={own}&ssl_cert_reqs=required", False),
        ("localhost", "?ssl_ca_certs={own}", True),
        ("other.test", "?ssl_cert_reqs=none", True),
    ],
)
def test_the_certificate_must_be_trusted_and_name_the_host(tmp_path, name, query, is_accepted):
    files = {"own": self_signed(tmp_path, name), "stranger": self_signed(tmp_path, name)}
    with running(TlsRedis(tmp_path, files["own"], PASSWORD)) as server:
        app = _celery_app(url_of(server, query.format(**files)))
        with suppress(OperationalError), app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
        assert (passwords_received(server) > 0) == is_accepted


def test_the_api_and_a_worker_both_refuse_a_wrong_certificate_and_jobs_still_run(tmp_path):
    class WithWorker(Embedded):
        def _start(self):
            super()._start()
            self.worker = self._launch(Program([*CMDPKIT, "worker"], tmp_path / "worker.log", env=self.env))

    with (
        running(TlsRedis(tmp_path, self_signed(tmp_path, "localhost"), PASSWORD)) as server,
        WithWorker(tmp_path, broker_url=url_of(server), workers=1) as service,
    ):
        assert (
            service.run(algorithm="plan", problem_id=service.add_problem(problem()))["state"] == "succeeded"
        )
        for program in (service.api, service.worker):
            wait_until(lambda each=program: "certificate verify failed" in each.output(), "the refusal")
            assert PASSWORD not in program.output()
        assert passwords_received(server) == 0
