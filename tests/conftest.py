"""Fixtures for several folders. Services and servers are shared, so a test that harms one starts its own."""

import signal

import pytest

import cmdpkit
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.sql.database import Database
from tests.harness.servers import Postgres, running
from tests.harness.services import Distributed, Embedded
from tests.tables.helpers import SPEC, saved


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


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'empty.sqlite'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database(database_url):
    database = Database(Settings(database_url=database_url))
    yield database
    database.close()


@pytest.fixture
def scratch(tmp_path_factory):
    """To serve as a temporary folder. It holds sockets, whose paths must be short."""
    return tmp_path_factory.mktemp("t")


@pytest.fixture
def log_from(tmp_path):
    return lambda content, **options: cmdpkit.read_log(saved(tmp_path, content), **options)


@pytest.fixture
def problem_from(tmp_path):
    return lambda content, **fields: cmdpkit.read_problem(SPEC | fields, saved(tmp_path, content))
