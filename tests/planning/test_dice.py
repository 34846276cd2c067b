"""Plans that randomise little, and plans that never do, against the LP and against every pure policy."""

from itertools import product

import numpy as np
import pytest
from pytest import approx
from scipy.stats import poisson

from cmdpkit.examples.grid import grid
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.planning.deterministic import relaxations
from tests.planning.models import CRITERIA, END, at_most, awkward, respecified, run, written
from tests.planning.oracle import pure_policy_values, solve_lp, values_of

STEADY = ["discounted", "finite_horizon", "fading", "total", "average"]


def extra_actions(policy):
    return len(policy) - len(np.unique(policy.situations()))


def corridor(kind, length, budgets):
    """Each state offers the same trades, so at the optimal prices every action ties with another."""
    costs = [f"cost_{index}" for index in range(budgets)]
    last = END if kind == "total" else 0
    rows = [
        (state, action, after, chance, action > 0, *(action == 1 + np.arange(budgets)))
        for state, action in product(range(length), range(1 + budgets))
        for after, chance in (
            (state + 1 if state + 1 < length else last, 0.7),
            (state // 2, 0.01),
            (state, 0.29),
        )
    ]
    criterion = {"type": kind, "horizon": 40} if kind == "finite_horizon" else kind
    problem = written(rows, criterion, signals=("reward", *costs))
    steps = run(problem).result.objective.value
    shares = (0.31, 0.23, 0.17)
    limits = [{"signal": cost, "at_most": share * steps} for cost, share in zip(costs, shares, strict=False)]
    return respecified(problem, constraints=limits), steps * sum(shares[:budgets])


@pytest.mark.parametrize("budgets", [1, 2, 3])
@pytest.mark.parametrize("length", [30, 200])
@pytest.mark.parametrize("kind", ["discounted", "finite_horizon", "total", "average"])
def test_where_every_state_is_tied_only_one_randomises_for_each_budget(kind, length, budgets):
    problem, optimum = corridor(kind, length, budgets)
    output = run(problem)
    values = values_of(problem, output.policy)
    assert (output.result.outcome, values["reward"]) == ("optimal", approx(optimum))
    assert all(values[each.signal] <= each.limit * (1 + 1e-9) for each in problem.spec.budgets)
    assert extra_actions(output.policy) <= budgets


@pytest.mark.parametrize("kind", [kind for kind in CRITERIA if kind not in ("total", "average")])
def test_an_awkward_plan_randomises_no_more_than_its_constraints(kind):
    for seed, method in product(range(40), ["column_generation", "linear_program"]):
        problem = awkward(kind, seed)
        if policy := run(problem, method=method).policy:
            assert extra_actions(policy) <= len(problem.spec.constraints), seed


@pytest.mark.parametrize("gamma", [0.99, None])
def test_a_plan_on_a_grid_randomises_in_two_states(gamma):
    output = run(grid(40, gamma=gamma), tolerance=1e-5)
    assert (output.result.outcome, extra_actions(output.policy)) == ("optimal", 2)


def best_pure_value(problem):
    spec = problem.spec
    return max(
        (
            spec.objective_sign * values[spec.objective]
            for values in pure_policy_values(problem)
            if all(
                each.excess(values[each.signal]) <= 1e-9 * max(1, abs(each.limit)) for each in spec.budgets
            )
        ),
        default=None,
    )


def assert_matches_enumeration(problem, label):
    expected, output = best_pure_value(problem), run(problem, deterministic=True)
    result, sign = output.result, problem.spec.objective_sign
    assert result.outcome == ("infeasible" if expected is None else "optimal"), label
    if expected is None:
        if nearest := result.plan.nearest_budgets:
            relaxed = respecified(problem, constraints=[each.model_dump() for each in nearest])
            assert run(relaxed, deterministic=True).result.outcome == "optimal", label
        return False
    assert (result.certificate.verdict, extra_actions(output.policy)) == ("certified", 0), label
    found = (
        values_of(problem, output.policy)["reward"],
        result.objective.value,
        result.plan.deterministic_bound,
    )
    assert found == approx((sign * expected,) * 3, rel=1e-6, abs=1e-8), label
    return result.plan.gap is None or result.plan.gap > 1e-6


@pytest.mark.parametrize("kind", CRITERIA)
def test_a_deterministic_plan_is_the_best_of_all_pure_policies(kind):
    most_states = {"finite_horizon": 2, "changing": 2, "fading": 2}.get(kind, 5)
    problems = [awkward(kind, seed, most_states=most_states) for seed in range(60)]
    if kind in ("finite_horizon", "fading"):
        problems = [respecified(each, criterion=CRITERIA[kind] | {"horizon": 3}) for each in problems]
    costs_something = [assert_matches_enumeration(problem, seed) for seed, problem in enumerate(problems)]
    assert sum(costs_something) >= 3


@pytest.mark.parametrize("most_equations", [0, 500])
@pytest.mark.parametrize("kind", ["discounted", "finite_horizon", "total", "average"])
def test_both_bounds_lead_to_the_best_pure_policy(kind, most_equations, monkeypatch):
    monkeypatch.setattr(relaxations, "MOST_EQUATIONS", most_equations)
    states, criterion = (3, {"type": kind, "horizon": 2}) if kind == "finite_horizon" else (6, CRITERIA[kind])
    for seed in range(3):
        problem = random_cmdp(states, 3, successors=3, constraints=2, criterion=criterion, seed=seed)
        assert_matches_enumeration(problem, seed)


def test_a_deterministic_plan_keeps_every_service_level_where_rounding_does_not():
    demand = poisson.pmf(np.arange(12), 3) / poisson.cdf(11, 3)
    rows = [
        (stock, order, left, chance, 4 * (order > 0) + 0.3 * left, sold > stock + order)
        for stock in range(13)
        for order in range(13 - stock)
        for sold, chance in enumerate(demand)
        for left in [max(stock + order - sold, 0)]
    ]
    broken = 0
    for level in np.linspace(0.05, 1.5, 30):
        problem = written(rows, "discounted", minimize="reward", constraints=at_most(level))
        output, mixed = run(problem, deterministic=True), run(problem)
        assert (output.result.outcome, extra_actions(output.policy)) == ("optimal", 0)
        assert values_of(problem, output.policy)["cost"] <= level
        assert output.result.plan.gap == approx(
            output.result.objective.value - mixed.result.objective.value, abs=1e-6
        )
        broken += (
            run(problem, "evaluate", policy=mixed.policy).result.rounded.certificate.verdict == "violated"
        )
    assert broken > 5


def test_a_large_deterministic_plan_that_is_cut_short_keeps_the_budgets_and_brackets_the_best():
    problem = grid(25)
    output = run(problem, deterministic=True, iterations=100)
    result, report = output.result, output.result.plan
    assert (result.outcome, result.certificate.verdict, extra_actions(output.policy)) == (
        "limit_reached",
        "certified",
        0,
    )
    assert (
        result.objective.value
        < report.deterministic_bound
        <= report.dual_bound
        == approx(solve_lp(problem).value)
    )
    assert report.gap < 1e-2 * report.dual_bound
    assert "The search for a deterministic policy stopped" in result.notes[0]


def test_a_band_that_only_dice_can_meet_is_infeasible_and_says_so():
    band = [{"signal": "cost", "at_least": 0.2, "at_most": 0.3}]
    problem = written([("s", "walk", END, 1, 1, 0), ("s", "ride", END, 1, 4, 1)], constraints=band)
    result = run(problem, deterministic=True).result
    assert (result.outcome, result.plan.nearest_budgets[0].at_least) == ("infeasible", 0)
    assert "A policy that randomises may keep them" in result.certificate.reason


def test_a_frontier_with_a_deterministic_plan_calls_its_line_a_bound():
    output = run(random_cmdp(8, 3), "frontier", deterministic=True)
    assert (output.result.frontier.is_bound, extra_actions(output.policy)) == (True, 0)
