"""Seeded random problems, against the occupancy LP and a dense evaluation of the returned policy."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from cmdpkit.data.problem import Problem
from cmdpkit.examples.grid import grid
from cmdpkit.examples.random_cmdp import random_cmdp
from tests.planning.models import CRITERIA, at_most, awkward, respecified, run
from tests.planning.oracle import Tables, solve_lp, values_of

STEADY = ["discounted", "patient", "finite_horizon", "fading", "total", "average"]


def close(value):
    return approx(value, rel=1e-7, abs=1e-7)


def assert_is_honest(problem, output):
    """Each reported value is the returned policy's own, and the verdict follows from them."""
    result, values = output.result, values_of(problem, output.policy)
    assert result.objective.value == close(values[problem.spec.objective])
    for report, budget in zip(result.certificate.constraints, problem.spec.budgets, strict=True):
        assert report.value == close(values[budget.signal])
        slack = budget.sign * (budget.limit - values[budget.signal])
        assert (report.verdict == "certified") == (slack >= -max(1e-7 * abs(budget.limit), 1e-9))


def assert_is_optimal(problem, output):
    assert (output.result.outcome, output.result.certificate.verdict) == ("optimal", "certified")
    assert output.result.objective.value == close(solve_lp(problem).value)
    assert_is_honest(problem, output)


@pytest.mark.parametrize("kind", CRITERIA)
def test_both_methods_agree_with_the_lp_on_awkward_problems(kind):
    outcomes = Counter()
    for seed in range(50):
        problem = awkward(kind, seed)
        if kind == "total" and not Tables(problem).can_always_end():
            continue
        expected = solve_lp(problem)
        for method in ("column_generation", "linear_program"):
            output = run(problem, method=method)
            result = output.result
            outcomes[result.outcome] += 1
            if result.outcome == "limit_reached":
                assert kind in ("total", "average"), seed
                assert "No stationary policy" in result.notes[0], seed
            else:
                assert result.outcome == expected.outcome, seed
            if expected.outcome == "optimal":
                assert result.plan.dual_bound == close(expected.value), seed
                assert_is_honest(problem, output)
            if result.outcome == "optimal":
                assert result.objective.value == close(expected.value), seed
                assert result.certificate.verdict == "certified", seed
            if result.outcome == "infeasible":
                nearest = [each.model_dump() for each in result.plan.nearest_budgets]
                relaxed = respecified(problem, constraints=nearest)
                again = run(relaxed, method=method)
                assert again.result.outcome != "infeasible", seed
                if again.policy:
                    assert_is_honest(relaxed, again)
    assert outcomes["optimal"] > 30
    assert outcomes["infeasible"] > 10
    assert outcomes["limit_reached"] < 10


@pytest.mark.parametrize("kind", STEADY)
def test_a_model_large_enough_to_be_solved_iteratively_agrees_with_the_lp(kind):
    problem = random_cmdp(200, 3, constraints=2, criterion=CRITERIA[kind], seed=3)
    output = run(problem)
    assert_is_optimal(problem, output)
    assert all(report.shadow_price > 0 for report in output.result.certificate.constraints)


@pytest.mark.parametrize("gamma", [0.99, None])
def test_a_grid_agrees_with_the_lp(gamma):
    problem = grid(14, gamma=gamma)
    assert_is_optimal(problem, run(problem))


@pytest.mark.parametrize("kind", STEADY)
def test_many_budgets_go_to_the_linear_program(kind):
    problem = random_cmdp(15, 4, constraints=40, criterion=CRITERIA[kind], seed=1)
    output = run(problem)
    assert output.options.method == output.result.plan.method == "linear_program"
    assert_is_optimal(problem, output)


@pytest.mark.parametrize("method", ["column_generation", "linear_program"])
@pytest.mark.parametrize("kind", STEADY)
def test_a_shadow_price_is_what_loosening_the_budget_gains(kind, method):
    problem = random_cmdp(12, 4, constraints=2, criterion=CRITERIA[kind], seed=5)
    first, second = (each.model_dump() for each in problem.spec.constraints)
    step = 1e-5 * first["at_most"]
    looser = respecified(problem, constraints=[*at_most(first["at_most"] + step, "cost_1"), second])
    gain = (solve_lp(looser).value - solve_lp(problem).value) / step
    assert gain > 0
    assert run(problem, method=method).result.certificate.constraints[0].shadow_price == approx(
        gain, rel=1e-4
    )


@pytest.mark.parametrize(("reward_unit", "cost_unit"), [(1e9, 1e-9), (1e-9, 1e9), (-1, -1)])
@pytest.mark.parametrize("kind", STEADY)
def test_the_units_and_signs_of_the_signals_change_no_policy(kind, reward_unit, cost_unit):
    problem = random_cmdp(12, 4, criterion=CRITERIA[kind], seed=2)
    table, limit = problem.transitions, problem.spec.constraints[0].at_most
    signals = {"reward": reward_unit * table.signals["reward"], "cost_1": cost_unit * table.signals["cost_1"]}
    changes = {
        "maximize": None,
        "maximize" if reward_unit > 0 else "minimize": "reward",
        "constraints": [{"signal": "cost_1", "at_most" if cost_unit > 0 else "at_least": cost_unit * limit}],
        "ranges": None,
    }
    spec = problem.spec.parse(problem.spec.model_dump() | changes)
    before, after = run(problem), run(Problem(spec, replace(table, signals=signals)))
    assert after.result.outcome == "optimal"
    assert np.array_equal(after.policy.action, before.policy.action)
    assert after.policy.probability == approx(before.policy.probability)
    prices = [each.result.certificate.constraints[0].shadow_price for each in (before, after)]
    assert prices[1] == approx(prices[0] * abs(reward_unit / cost_unit), rel=1e-6, abs=0)
