from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from cmdpkit.errors import InputError
from cmdpkit.examples.grid import grid
from cmdpkit.examples.random_cmdp import random_cmdp
from tests.planning.models import CRITERIA, END, at_most, respecified, run, written
from tests.planning.oracle import solve_lp

# A taxi lies on the line from walking to riding, and a jet is no better than flying.
MENU = [
    ("s", action, END, 1, reward, cost)
    for action, reward, cost in [
        ("jet", 5, 3),
        ("taxi", 2.5, 0.5),
        ("walk", 1, 0),
        ("ride", 4, 1),
        ("fly", 5, 2),
    ]
]


def corners(problem, **options):
    found = run(problem, "frontier", **options).result.frontier.corners
    return np.array([(corner.budget, corner.objective) for corner in found])


def test_the_frontier_has_its_corners_and_no_other_points():
    assert corners(written(MENU, constraints=at_most(1))) == approx(np.array([(0, 1), (1, 4), (2, 5)]))


def test_a_floor_on_a_signal_while_minimising_reads_in_order_of_budget():
    problem = written(MENU, minimize="cost", constraints=[{"signal": "reward", "at_least": 2}])
    assert corners(problem) == approx(np.array([(1, 0), (4, 1), (5, 2)]))
    assert corners(problem, lowest=2.5, highest=4.5) == approx(np.array([(2.5, 0.5), (4, 1), (4.5, 1.5)]))


@pytest.mark.parametrize("constraints", [1, 2])
@pytest.mark.parametrize("kind", ["discounted", "finite_horizon", "total", "average"])
def test_each_corner_and_each_middle_of_an_edge_is_the_optimum_at_that_budget(kind, constraints):
    problem = random_cmdp(6, 3, constraints=constraints, criterion=CRITERIA[kind], seed=4)
    others = [each.model_dump() for each in problem.spec.constraints[1:]]
    points = corners(problem)
    assert len(points) > 2

    def optimum(budget):
        return solve_lp(respecified(problem, constraints=at_most(float(budget), "cost_1") + others))

    for budget, objective in [*points[1:], *((left + right) / 2 for left, right in pairwise(points))]:
        assert optimum(budget).value == approx(objective, rel=1e-7)
    assert optimum(points[0, 0] - 1e-5).outcome == "infeasible"
    assert optimum(points[-1, 0] + 100).value == approx(points[-1, 1])


def test_any_point_of_the_frontier_gives_its_policy():
    problem = random_cmdp(30, 4, seed=1)
    budgets, objectives = corners(problem).T
    for budget in (budgets[0], budgets[3], budgets.mean(), budgets[-1]):
        result = run(problem, constraints=at_most(float(budget), "cost_1")).result
        assert (result.outcome, result.certificate.verdict) == ("optimal", "certified")
        assert result.objective.value == approx(np.interp(budget, budgets, objectives))


def test_a_frontier_that_is_cut_short_is_within_its_gap():
    problem = random_cmdp(30, 4, seed=1)
    budgets, objectives = corners(problem).T
    result = run(problem, "frontier", max_corners=5).result
    missed = (objectives - np.interp(budgets, *corners(problem, max_corners=5).T)).max()
    assert (result.outcome, len(result.frontier.corners)) == ("limit_reached", 5)
    assert 0 < missed <= result.frontier.gap


def test_a_budget_that_cannot_be_met_still_shows_those_that_can():
    output = run(written(MENU, constraints=at_most(-1)), "frontier")
    assert (output.result.outcome, output.policy) == ("infeasible", None)
    assert output.result.frontier.corners[0].budget == 0


def test_there_is_no_frontier_when_the_other_budgets_cannot_be_met():
    result = run(written(MENU, constraints=at_most(1) + at_most(0, "reward")), "frontier").result
    assert (result.outcome, result.frontier) == ("infeasible", None)
    assert "other budgets" in result.notes[-1]


def test_a_frontier_that_rises_without_end_stops_where_it_is_asked_to():
    problem = written([("s", "loop", "s", 1, 2, 1), ("s", "leave", END, 1, 0, 0)], constraints=at_most(5))
    assert corners(problem, highest=7) == approx(np.array([(0, 0), (7, 14)]))
    assert "without end" in run(problem, "frontier").result.notes[-1]


@pytest.mark.parametrize(
    ("constraints", "options", "message"),
    [
        ([], {}, "needs a constraint"),
        (at_most(1), {"signal": "noise"}, "not one of the signals"),
        (at_most(1), {"lowest": 2, "highest": 1}, "is above highest"),
    ],
)
def test_a_frontier_that_cannot_work_is_refused(constraints, options, message):
    with pytest.raises(InputError, match=message):
        run(written(MENU, constraints=constraints), "frontier", **options)


@pytest.mark.parametrize(
    "build",
    [
        lambda: random_cmdp(1000, 4, constraints=2, seed=140),
        lambda: random_cmdp(
            60, 4, constraints=2, criterion={"type": "finite_horizon", "horizon": 8}, seed=168
        ),
        lambda: grid(15, seed=222),
        lambda: grid(15, seed=228),
    ],
)
def test_rounding_at_the_tightest_budget_does_not_lose_the_frontier(build):
    found = corners(build(), max_corners=6)
    assert len(found) == 6
    assert (np.diff(found, axis=0) > 0).all()


UPGRADE = [
    ("old", "keep", "old", 1, 1, 0),
    ("old", "upgrade", "new", 1, 0, 0),
    ("new", "keep", "new", 1, 5, 1),
]
FAR_LOOP = [
    ("s", "leave", END, 1, 0, 0),
    ("s", "sail", "i", 1, -1e4, 1e-3),
    ("i", "loop", "i", 1, 2, 1),
    ("i", "leave", END, 1, 0, 0),
]


@pytest.mark.parametrize("method", ["column_generation", "linear_program"])
@pytest.mark.parametrize(
    ("rows", "kind", "budget"), [(UPGRADE, "average", 0.5), (UPGRADE, "average", 1), (FAR_LOOP, "total", 5)]
)
def test_a_line_that_no_returned_policy_reaches_is_called_a_bound(rows, kind, budget, method):
    result = run(written(rows, kind, constraints=at_most(budget)), "frontier", method=method).result
    assert "line is a bound" in result.notes[-1]
    assert "toss of a coin" in result.notes[-1]
    assert result.frontier.is_bound
    assert result.outcome == "optimal" if budget == 1 else result.plan.stopped_early is False


def test_a_line_that_is_reached_is_not_called_a_bound():
    fork = [("s", way, way, 1, 0, 0) for way in "xy"] + [("x", "x", "x", 1, 1, 1), ("y", "y", "y", 1, 0, 0)]
    loop = [("s", "loop", "s", 1, 2, 1), ("s", "leave", END, 1, 0, 0)]
    problems = [written(fork, "average", constraints=at_most(0.5)), written(loop, constraints=at_most(5))]
    for problem in problems + [random_cmdp(30, 4, criterion=CRITERIA[kind]) for kind in ("average", "total")]:
        assert not run(problem, "frontier").result.frontier.is_bound


def test_another_budget_of_zero_holds_along_the_whole_frontier():
    menu = {"walk": (1, 0, 0), "ride": (2, 1, 0), "fly": (9, 2, 1e-15), "crash": (0, 0, 1), "burn": (0, 0, 1)}
    rows = [("s", action, END, 1, *signals) for action, signals in menu.items()]
    problem = written(rows, signals=("reward", "cost", "risk"), constraints=at_most(0) + at_most(0, "risk"))
    assert corners(problem) == approx(np.array([(0, 1), (1, 2)]))
