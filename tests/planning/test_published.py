import pytest
from pytest import approx

from tests.planning.models import run
from tests.planning.oracle import values_of
from tests.planning.published import PUBLISHED


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_returned_policy_reaches_the_known_optimum(name):
    build, optimum = PUBLISHED[name]
    problem = build()
    output = run(problem)
    assert (output.result.outcome, output.result.certificate.verdict) == ("optimal", "certified")
    assert output.result.objective.value == approx(optimum, rel=1e-7)
    values = values_of(problem, output.policy)
    assert values[problem.spec.objective] == approx(optimum, rel=1e-7)
    for budget in problem.spec.budgets:
        assert values[budget.signal] <= budget.limit + 1e-7 * budget.limit


@pytest.mark.parametrize("method", ["column_generation", "linear_program"])
def test_of_the_quickest_walks_along_the_cliff_it_takes_one_that_never_falls(method):
    problem = PUBLISHED["Cliff, with a tie"][0]()
    assert values_of(problem, run(problem, method=method).policy)["falls"] == 0
