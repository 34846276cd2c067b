"""Rare risks, tiny objectives and long chains: where an absolute tolerance would give a wrong answer."""

import numpy as np
import pytest
from pytest import approx

from cmdpkit.algorithms import prepare
from cmdpkit.examples.grid import grid
from tests.planning.models import END, at_most, respecified, run, written
from tests.planning.oracle import Tables

KINDS = ["discounted", "finite_horizon", "fading", "total", "average"]


def shortcut(kind, risk):
    """The shortcut pays more, but may end in a crash."""
    after = END if kind == "total" else "s"
    rows = [
        ("s", "shortcut", after, 1 - risk, 2, 0),
        ("s", "shortcut", "crash", risk, 2, 0),
        ("s", "detour", after, 1, 1, 0),
        ("crash", "detour", after, 1, 0, 1),
    ]
    return written(rows, kind, constraints=at_most(0))


@pytest.mark.parametrize("method", ["column_generation", "linear_program"])
@pytest.mark.parametrize("risk", [1e-11, 1e-20])
@pytest.mark.parametrize("kind", KINDS)
def test_a_budget_of_zero_admits_no_risk_however_small(kind, risk, method):
    result = run(shortcut(kind, risk), method=method).result
    assert (result.outcome, result.certificate.constraints[0].value) == ("optimal", 0)


def test_a_budget_of_zero_does_not_flatten_its_own_frontier():
    rows = [("s", "leave", END, 1, 0, 0), ("s", "sail", "i", 1, 0, 1e-14), ("i", "leave", END, 1, 1, 0)]
    problem = written([*rows, ("s", "fly", END, 1, 5, 1), ("s", "jet", END, 1, 6, 3)], constraints=at_most(0))
    result = run(problem, "frontier").result
    assert result.certificate.constraints[0].value == 0
    assert result.frontier.corners[-1].objective == approx(6)


@pytest.mark.parametrize("states", [10, 300])
def test_a_budget_on_a_rare_disaster_is_planned_as_one_on_its_chance(states):
    rng = np.random.default_rng(1)
    (pay, danger), ahead = rng.random((2, states, 2)), rng.integers(states, size=(states, 2, 2)).tolist()
    pairs = [
        (state, bold, pay[state, bold], bold * danger[state, bold]) for state, bold in np.ndindex(states, 2)
    ]
    plain = [(s, a, after, 0.5, reward, 0.9 * risk) for s, a, reward, risk in pairs for after in ahead[s][a]]
    rare = [(*row[:5], 0) for row in plain] + [("ruin", 0, END, 1, 0, 1)]
    rare += [(s, a, "ruin", 1e-12 * risk, reward, 0) for s, a, reward, risk in pairs]
    expected = run(written(plain, "discounted", constraints=at_most(0.5))).result
    result = run(written(rare, "discounted", constraints=at_most(0.5e-12))).result
    assert (result.outcome, result.objective.value) == ("optimal", approx(expected.objective.value, rel=1e-7))
    prices = [each.certificate.constraints[0].shadow_price for each in (result, expected)]
    assert prices[0] == approx(1e12 * prices[1], rel=1e-4)


@pytest.mark.parametrize("size", [12, 30])
def test_a_far_off_prize_is_found_to_its_own_size(size):
    """Value iteration only adds and multiplies positive numbers, so it is accurate in every state."""
    problem = grid(size, gamma=1e-14 ** (1 / (2 * size)))
    result = run(problem).result
    assert result.outcome == "optimal"
    assert result.plan.gap <= 1e-6 * result.objective.value < 1e-19

    tables, values = Tables(problem), np.zeros(size * size)
    for _ in range(40 * size):
        worth = tables.means[0]["reward"] + problem.spec.discount * (tables.moves[0] @ values)
        values = worth.reshape(tables.shape).max(axis=1)
    free = run(respecified(problem, constraints=[])).result.objective.value
    assert free == approx(values[0], rel=1e-6, abs=0)
    assert result.objective.value <= free * (1 + 1e-6)


@pytest.mark.parametrize("states", [5, 400])
def test_an_episode_that_ends_once_in_a_trillion_steps_is_planned_exactly(states):
    rows = [
        (state, action, after, chance, 1 + action, action)
        for state, action in np.ndindex(states, 2)
        for after, chance in (((state + 1) % states, 1 - 1e-12), (END, 1e-12))
    ]
    result = run(written(rows, "total", constraints=at_most(0.3e12))).result
    assert (result.outcome, result.objective.value) == ("optimal", approx(1.3e12))


def test_rough_evaluations_do_not_send_the_search_round_in_circles():
    rng, states = np.random.default_rng(4), 200
    rows = [(state, 0, state, 1, rng.integers(4), 0) for state in range(states)]
    for state, action in np.ndindex(states - 2, 2):
        reward, (first, second) = rng.integers(4), rng.integers(states, size=2).tolist()
        for after in (max(first, state - 1), second if rng.random() < 0.5 else state + 1):
            rows.append((state, 1 + action, after, 0.5, reward, 0))
    calls = iter(range(20_000))
    task = prepare("plan", written(rows, "average"))
    assert task.run(progress=lambda *_: next(calls)).result.outcome == "optimal"


def test_the_nearest_budget_holds_no_rounding_error_of_large_units():
    rng = np.random.default_rng(0)
    rows = [(0, "idle", 0, 1, 0, 0)] + [
        (state, "work", after, chance, 1e9 * rng.random(), 1)
        for state in range(12)
        for after, chance in enumerate(rng.dirichlet(np.ones(12)))
    ]
    problem = written(rows, "patient", constraints=[*at_most(0), {"signal": "reward", "at_least": 1e12}])
    nearest = run(problem).result.plan.nearest_budgets
    assert [each.model_dump() for each in nearest] == [*at_most(0), {"signal": "reward", "at_least": 0}]
