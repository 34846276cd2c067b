from typing import get_args

import pytest
from pytest import approx

from cmdpkit.data.criteria import Criterion, FiniteHorizon
from cmdpkit.data.problem import Problem
from cmdpkit.errors import InputError
from cmdpkit.markov.policy_values import VALUATIONS
from cmdpkit.markov.sampling import sample_log
from cmdpkit.online.live import LiveLearner
from cmdpkit.planning.optimisation import PRICERS
from tests.planning.models import END, at_most, evaluated, run, written

SURVIVAL = [("well", "none", "well", 0.9, 1, 0), ("well", "none", END, 0.1, 1, 0)]


def test_every_criterion_can_be_valued_and_priced():
    kinds = get_args(get_args(Criterion)[0])
    assert (
        {get_args(each.model_fields["type"].annotation)[0] for each in kinds} == {*VALUATIONS} == {*PRICERS}
    )


def test_a_plan_with_no_policy_is_not_certified_even_with_no_budget():
    result = run(written([("a", "idle", "a", 1, 1, 0), ("a", "go", END, 1, 0, 0)])).result
    assert (result.outcome, result.certificate.verdict) == ("unbounded", "not_certified")
    assert "There is no best policy" in result.certificate.reason


def horizon(steps, gamma):
    return {"type": "finite_horizon", "horizon": steps, "gamma": gamma}


@pytest.mark.parametrize("gamma", [0, 0.97, 1 - 1e-15, 1])
def test_a_discounted_horizon_gives_the_geometric_sum(gamma):
    problem = written(SURVIVAL, horizon(10, gamma))
    for result in run(problem).result, evaluated(problem):
        assert result.objective.value == approx(sum((0.9 * gamma) ** step for step in range(10)))
    assert problem.spec.criterion.most_steps == approx(sum(gamma**step for step in range(10)))


def test_a_horizon_with_no_gamma_is_written_as_it_was_read():
    given = {"type": "finite_horizon", "horizon": 3}
    assert FiniteHorizon.parse(given).model_dump() == given


def test_a_risk_that_the_discount_makes_too_small_for_a_float_still_breaks_a_budget_of_zero():
    rows = [(at, "on", at + 1, 1, 1, 0) for at in range(40)] + [(40, "on", END, 1, 0, 1)]
    problem = written(rows, horizon(50, 1e-10), constraints=at_most(0))
    assert (evaluated(problem).certificate.verdict, run(problem).result.outcome) == ("violated", "infeasible")


def test_episodes_of_a_discounted_horizon_run_to_the_horizon():
    problem = written([("s", "go", "s", 1, 1, 0)], horizon(500, 0.5))
    assert len(sample_log(problem, episodes=2)) == 1000


def test_online_learners_refuse_a_discounted_horizon():
    problem = written(SURVIVAL, horizon(10, 0.97), states=["well", END], actions=["none"])
    for attempt in (
        lambda: run(problem, "uopt-rpgpd"),
        lambda: run(problem, "opt-primal-dual"),
        lambda: LiveLearner(Problem(problem.spec)),
    ):
        with pytest.raises(InputError, match="takes no gamma"):
            attempt()


def test_a_discount_of_one_is_pointed_to_the_criteria_that_have_none():
    with pytest.raises(InputError, match=r"use the criterion total .* average"):
        written(SURVIVAL, {"type": "discounted", "gamma": 1})
