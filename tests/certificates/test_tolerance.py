"""A verdict is relative to its budget, a budget of zero means zero, and a plan keeps both."""

from dataclasses import replace

import pytest
from pytest import approx

from cmdpkit.data.problem import Problem
from cmdpkit.examples.random_cmdp import random_cmdp
from tests.planning.models import CRITERIA, END, at_most, evaluated, respecified, run, written
from tests.planning.oracle import solve_lp

KINDS = pytest.mark.parametrize("kind", ["discounted", "finite_horizon", "total", "average"])
METHODS = pytest.mark.parametrize("method", ["column_generation", "linear_program"])


def gamble(kind, constraints, **risks):
    """One decision, whose n-th action pays n. Under each criterion, the cost is the chance of a crash."""
    rows = []
    for pay, (action, risk) in enumerate(risks.items(), 1):
        rows += [("s", action, "home", 1 - risk, 0, 0), ("s", action, "crash", risk, 0, 0)]
        rows[-2:] = [(*row[:2], f"{row[2]} {pay}", *row[3:]) for row in rows[-2:]]
        scale = 1 / 0.9 if kind == "discounted" else 1
        for place, cost in ((f"home {pay}", 0), (f"crash {pay}", scale)):
            rows.append((place, "on", place if kind == "average" else END, 1, scale * pay, cost))
    return written(rows, kind, constraints=constraints)


@KINDS
@pytest.mark.parametrize(
    ("risk", "budget", "verdict"),
    [(5e-8, 1e-9, "violated"), (1.00001e-20, 1e-20, "violated"), (1e-200, 0, "violated")],
)
def test_a_small_risk_is_held_to_its_budget(kind, risk, budget, verdict):
    assert evaluated(gamble(kind, at_most(budget), go=risk)).certificate.verdict == verdict
    assert evaluated(gamble(kind, at_most(risk), go=risk)).certificate.verdict == "certified"
    floor = [{"signal": "cost", "at_least": 2 * risk}]
    assert evaluated(gamble(kind, floor, go=risk)).certificate.verdict == "violated"


@KINDS
def test_a_risk_too_small_for_a_float_still_breaks_a_budget_of_zero(kind):
    rows = [(step, "go", step + 1, 1e-200, 0, 0) for step in (0, 1)] + [(2, "go", 2, 0.5, 0, 1)]
    rows += [(0, "go", END, 1, 0, 0), (1, "go", END, 1, 0, 0)]
    rows += [(2, "go", 2 if kind == "average" else END, 0.5, 0, 1)]
    problem = written(rows, kind, constraints=at_most(0))
    assert "tiny but not zero" in evaluated(problem).certificate.reason
    assert run(problem).result.outcome == "infeasible"


def test_a_cost_on_the_way_is_nothing_in_the_long_run():
    rows = [("s", "go", "t", 1, 0, 9), ("t", "go", "t", 1, 1, 0)]
    result = run(written(rows, "average", constraints=at_most(0))).result
    assert (result.outcome, result.certificate.verdict) == ("optimal", "certified")


@pytest.mark.parametrize(("excess", "verdict"), [(0, "certified"), (1e-10, "violated")])
def test_gains_and_losses_that_cancel_are_forgiven_only_their_rounding(excess, verdict):
    rows = [("s", "go", END, 0.1, 0, 3 + excess), ("s", "go", END, 0.3, 0, -1), ("s", "go", END, 0.6, 0, 0)]
    assert evaluated(written(rows, constraints=at_most(0))).certificate.verdict == verdict


@KINDS
@METHODS
@pytest.mark.parametrize("risk", [5e-8, 1e-15, 1e-22])
def test_a_plan_spends_a_tiny_budget_exactly(kind, risk, method):
    result = run(gamble(kind, at_most(risk / 4), safe=0, bold=risk), method=method).result
    assert (result.outcome, result.certificate.verdict) == ("optimal", "certified")
    assert result.objective.value == approx(1.25)


@KINDS
@METHODS
def test_a_plan_takes_no_tiny_chance_of_a_costly_fate(kind, method):
    result = run(gamble(kind, at_most(0), safe=0, bold=1e-20), method=method).result
    assert (result.outcome, result.objective.value) == ("optimal", approx(1))


@KINDS
@pytest.mark.parametrize("budget", [0, 1e-16])
def test_a_tiny_risk_that_cannot_be_avoided_is_infeasible(kind, budget):
    result = run(gamble(kind, at_most(budget), safer=1e-15, bold=2e-15)).result
    assert result.outcome == "infeasible"
    assert result.plan.nearest_budgets[0].at_most == approx(1e-15, rel=1e-6, abs=0)


@KINDS
def test_the_frontier_of_a_rare_risk_has_its_corners(kind):
    corners = run(gamble(kind, at_most(1e-14), safe=0, bold=1e-13), "frontier").result.frontier.corners
    assert [(1e13 * each.budget, each.objective) for each in corners] == [approx((0, 1)), approx((1, 2))]


@pytest.mark.parametrize("sides", [["at_most"], ["at_most", "at_least"]])
@pytest.mark.parametrize("states", [12, 160])
@pytest.mark.parametrize("kind", ["discounted", "patient", "finite_horizon", "total", "average"])
def test_a_budget_of_zero_on_a_signal_of_mixed_sign_is_met(kind, states, sides):
    plain = respecified(random_cmdp(states, 3, criterion=CRITERIA[kind], seed=1), ranges=None)
    signals = dict(plain.transitions.signals)
    signals["cost_1"] = signals["cost_1"] - signals["cost_1"].mean()
    budget = [{"signal": "cost_1"} | dict.fromkeys(sides, 0)]
    problem = respecified(
        Problem(plain.spec, replace(plain.transitions, signals=signals)), constraints=budget
    )
    result = run(problem).result
    assert (result.outcome, result.certificate.verdict) == ("optimal", "certified")
    assert result.objective.value == approx(solve_lp(problem).value)


@KINDS
def test_a_tiny_excess_on_a_signal_of_mixed_sign_is_earned_back(kind):
    after = END if kind == "total" else "s"
    menu = {"best": (2, 1e-11), "earn": (-5, -1), "waste": (-5, 1), "squander": (-5, 2)}
    rows = [("s", action, after, 1, *signals) for action, signals in menu.items()]
    result = run(written(rows, kind, constraints=at_most(0))).result
    assert result.outcome == "optimal"
    assert result.certificate.constraints[0].value < 1e-20
