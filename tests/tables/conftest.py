import pytest

from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.problems import read_problem
from tests.tables.helpers import SPEC, saved


@pytest.fixture
def log_from(tmp_path):
    return lambda content, **options: read_log(saved(tmp_path, content), **options)


@pytest.fixture
def problem_from(tmp_path):
    return lambda content, **fields: read_problem(SPEC | fields, saved(tmp_path, content))
