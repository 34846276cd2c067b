"""The service behind a real PgBouncer in transaction mode."""

from contextlib import closing

import pytest

from cmdpkit_app.settings import Settings
from cmdpkit_app.store.sql.database import Database
from tests.harness.servers import PgBouncer, running
from tests.harness.services import Embedded, run_smoke_test


@pytest.fixture(scope="module")
def pooler(tmp_path_factory, postgres):
    with running(PgBouncer(tmp_path_factory.mktemp("pgbouncer"), postgres)) as started:
        yield started


def test_the_smoke_test_passes_with_a_hosted_databases_url(pooler, tmp_path):
    url = pooler.new_database().replace("postgresql://", "postgres://")
    with Embedded(tmp_path, database_url=url) as service:
        run_smoke_test(service.url, service.key)
        assert '"level": "error"' not in service.api.output()
        assert "database" not in service.api.output()


def test_a_frozen_transaction_still_times_out_and_the_shared_session_is_left_as_it_was(pooler):
    show = "SHOW idle_in_transaction_session_timeout"
    with closing(Database(Settings(database_url=pooler.new_database()))) as database:
        with database.write() as connection:
            assert connection.exec_driver_sql(show).scalar() == "10s"
        with database.read() as connection:
            assert {connection.exec_driver_sql(show).scalar() for _ in range(20)} == {"0"}
