import pytest

from cmdpkit_app.settings import Settings
from cmdpkit_app.store.sql.database import Database
from tests.api.bare import Bare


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
def bare(tmp_path, database_url):
    with Bare(tmp_path, database_url=database_url, max_queued_jobs=5) as api:
        yield api
