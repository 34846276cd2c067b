from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from cmdpkit.offline.engines.deviation import Flow, Payoffs
from cmdpkit.offline.engines.exact import engine, hybrid
from cmdpkit.offline.engines.exact.engine import CountsEngine
from tests.offline.engines.problems import linear_programme, random_problem

CLOSE = {"rel": 3e-4, "abs": 1e-3}


@pytest.fixture(params=["simplex", "hybrid gradient"])
def method(request, monkeypatch):
    if request.param != "simplex":
        monkeypatch.setattr(engine, "SIMPLEX_ROWS", 1)
        monkeypatch.setattr(engine, "RESCUE_ROWS", 0)


def small(successors, reward, *, pair_state, reference, initial, discount=1.0, horizon=2.0):
    flow = Flow(
        pair_state=np.array(pair_state, np.int32),
        successors=sparse.csr_array(np.array(successors, float)),
        discount=discount,
        initial=np.array(initial, float),
        reference=np.array(reference, float),
        horizon=horizon,
    )
    return flow, Payoffs.on(flow, np.array(reward, float), np.zeros((0, len(reward))), np.zeros(0))


@pytest.mark.parametrize("psi", [5, 200])
@pytest.mark.parametrize(
    "kind",
    [{}, {"constraints": 0}, {"discount": 0.99}, {"discount": 1, "ending": 0.1}, {"ending": 0.05}],
    ids=str,
)
def test_the_optimum_and_its_prices_match_a_plain_linear_programme(method, kind, psi):
    flow, goal = random_problem(60, **kind)
    solution, expected = CountsEngine(flow).solve(goal, psi), linear_programme(flow, goal, psi)
    assert solution.converged
    assert solution.objective == pytest.approx(-expected.fun, **CLOSE)
    assert solution.multipliers == pytest.approx(-expected.ineqlin.marginals[:-1], abs=0.02)
    assert solution.leak < 1e-3
    assert (solution.spent <= goal.limits * (1 + 3e-4)).all()
    assert (solution.occupancy >= 0).all() and (solution.occupancy <= flow.caps(psi)).all()


def test_a_problem_past_the_simplex_size_converges_at_a_discount_near_one(monkeypatch):
    monkeypatch.setattr(engine, "RESCUE_ROWS", 0)
    flow, goal = random_problem(400, discount=0.999)
    solution = CountsEngine(flow).solve(goal, 16)
    assert solution.converged
    assert solution.objective == pytest.approx(-linear_programme(flow, goal, 16).fun, **CLOSE)


def test_a_warm_solve_follows_each_change_of_the_goal(method):
    flow, goal = random_problem(60)
    warm = CountsEngine(flow)
    changes = [
        (goal, 2),
        (goal, 8),
        (replace(goal, limits=0.95 * goal.limits), 8),
        (replace(goal, reward=goal.reward[::-1]), 32),
        (replace(goal, costs=goal.costs[:, ::-1]), 6),
    ]
    for changed, psi in changes:
        cold = CountsEngine(flow).solve(changed, psi)
        assert warm.solve(changed, psi).objective == pytest.approx(cold.objective, rel=1e-3)
    assert warm.solve(changed, psi).iterations == 0 < cold.iterations


def test_psi_binds_exactly_while_doubling_it_pays(method):
    flow, goal = random_problem(60)
    solver = CountsEngine(flow)
    tight, loose, looser = (solver.solve(goal, psi) for psi in (5, 500, 1000))
    assert tight.binds and tight.objective < loose.objective - 0.1
    assert not loose.binds and loose.objective == pytest.approx(looser.objective, **CLOSE)


@pytest.mark.parametrize("kind", [{"discount": 0.9999}, {"discount": 1, "ending": 0.02}], ids=str)
def test_an_enormous_psi_costs_no_accuracy(kind):
    for seed in range(10):
        flow, goal = random_problem(20, successors=2, seed=seed, **kind)
        solver = CountsEngine(flow)
        ample, enormous = solver.solve(goal, 1e5), solver.solve(goal, 1e12)
        assert enormous.converged and enormous.objective == pytest.approx(ample.objective)


def test_flow_gives_way_when_psi_is_too_small(method):
    flow, goal = random_problem(60)
    assert not linear_programme(flow, goal, 2).success
    solution = CountsEngine(flow).solve(goal, 2)
    assert solution.converged and solution.binds and solution.leak > 0.1


def test_a_limit_that_cannot_be_met_is_passed_by_the_least_amount(method):
    flow, goal = random_problem(60, constraints=1)
    least = linear_programme(flow, replace(goal, reward=-goal.costs[0]), 200).fun
    solution = CountsEngine(flow).solve(Payoffs.on(flow, goal.reward, goal.costs, np.array([least / 4])), 200)
    assert solution.spent[0] == pytest.approx(least, rel=1e-3)
    assert solution.leak < 1e-3


def test_the_units_of_the_signals_change_nothing(method):
    flow, goal = random_problem(60)
    scales = np.array([1e-6, 1e9])
    scaled = Payoffs.on(flow, goal.reward * 1e7, goal.costs * scales[:, None], goal.limits * scales)
    plain, other = CountsEngine(flow).solve(goal, 16), CountsEngine(flow).solve(scaled, 16)
    assert other.objective == pytest.approx(plain.objective * 1e7, **CLOSE)
    assert other.multipliers * scales / 1e7 == pytest.approx(plain.multipliers, abs=0.02)


def test_flow_ends_in_a_state_with_no_usable_pair(method):
    flow, goal = small(
        [[0, 1], [0, 0], [0, 1]], [2, 1, 9], pair_state=[0, 0, 1], reference=[0.5, 0.5, 0], initial=[1, 0]
    )
    solution = CountsEngine(flow).solve(goal, 8)
    assert solution.occupancy == pytest.approx([1, 0, 0], **CLOSE)
    assert solution.leak < 1e-3


def test_a_loop_that_never_ends_is_held_by_its_cap(method):
    flow, goal = small([[1], [0]], [1, 0], pair_state=[0, 0], reference=[0.5, 0.5], initial=[1])
    solution = CountsEngine(flow).solve(goal, 8)
    assert solution.binds
    assert solution.occupancy == pytest.approx([7, 1], **CLOSE)


def test_a_log_with_no_usable_pair_gives_no_occupancy(method):
    flow, goal = small([[1], [0]], [1, 0], pair_state=[0, 0], reference=[0, 0], initial=[1])
    assert not CountsEngine(flow).solve(goal, 8).occupancy.any()


def test_the_simplex_method_takes_over_where_gradients_stall(monkeypatch):
    monkeypatch.setattr(hybrid, "MAX_ITERATIONS", 50)
    flow, goal = random_problem(320)
    solution = CountsEngine(flow).solve(goal, 16)
    assert solution.converged
    assert solution.objective == pytest.approx(-linear_programme(flow, goal, 16).fun)

    monkeypatch.setattr(engine, "RESCUE_ROWS", 0)
    assert not CountsEngine(flow).solve(goal, 16).converged


def test_a_watcher_can_stop_a_long_solve(method):
    def stop(fraction, solution):
        raise InterruptedError

    flow, goal = random_problem(280)
    with pytest.raises(InterruptedError):
        CountsEngine(flow).solve(goal, 4, stop)
