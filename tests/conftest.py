"""Services and servers that are started once and shared. A test that harms one starts its own."""

import signal

import pytest

from tests.harness.servers import Postgres, running
from tests.harness.services import Distributed, Embedded


def pytest_configure():
    # Unwinding stops the servers, which would otherwise outlive a run that is terminated.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with Embedded(tmp_path_factory.mktemp("embedded")) as started:
        yield started


@pytest.fixture(scope="session")
def distributed_service(tmp_path_factory):
    with Distributed(tmp_path_factory.mktemp("distributed")) as started:
        yield started


@pytest.fixture(scope="session", params=["service", "distributed_service"], ids=["embedded", "celery"])
def any_service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with running(Postgres(tmp_path_factory.mktemp("postgres"))) as server:
        yield server
