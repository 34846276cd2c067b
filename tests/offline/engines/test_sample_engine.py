from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from cmdpkit.offline.engines.exact.engine import CountsEngine
from cmdpkit.offline.engines.sampled import descent
from cmdpkit.offline.engines.sampled.descent import Samples, Steps
from cmdpkit.offline.engines.sampled.engine import (
    SampleEngine,
    build_deviation_set,
    build_lagrangian,
    theorem_start,
    theorem_steps,
)
from cmdpkit.offline.engines.sampled.rows import Stream
from cmdpkit.offline.engines.sampled.run import Descent
from tests.offline.engines import literal
from tests.offline.engines.problems import draw_log, occupancy_of, random_problem

STEPS = 400


def tight_run(occupancy_step, **kind):
    """A run in which every bound of the paper's sets is met now and then."""
    flow, goal, rows = draw_log(*random_problem(5, actions=3, **kind), 2_000)
    lagrangian = build_lagrangian(flow, goal)._replace(value_bound=0.6, multiplier_bound=1.5)
    allowed = build_deviation_set(flow, goal, 3)
    allowed = allowed._replace(mass_limit=allowed.spread_limit / len(allowed.caps))
    start = theorem_start(flow, replace(goal, slater=1))
    samples = Stream(flow, rows, np.random.default_rng(0), STEPS).peek(STEPS)
    return lagrangian, allowed, Steps(0.004, 0.01, occupancy_step), start._replace(x=2.5 * start.x), samples


@pytest.mark.parametrize("occupancy_step", [0.005, 0.15], ids=["by series", "by full passes"])
@pytest.mark.parametrize("kind", [{}, {"constraints": 0}, {"discount": 1, "ending": 0.05}], ids=str)
def test_every_step_matches_the_algorithm_as_printed(kind, occupancy_step):
    *setup, samples = tight_run(occupancy_step, **kind)
    expected, cases = zip(*literal.iterates(*setup, samples), strict=True)
    assert len(set(cases)) == 4
    sums = [np.cumsum(part, axis=0) for part in zip(*expected, strict=True)]
    for count in range(1, STEPS + 1):
        run = Descent(*setup)
        run.advance(Samples(*(column[:count] for column in samples)))
        for average, summed in zip(run.average(), sums, strict=True):
            np.testing.assert_allclose(average * count, summed[count - 1], rtol=1e-7, atol=1e-8)


def test_a_run_that_pauses_for_progress_takes_the_same_steps():
    *setup, samples = tight_run(0.005)
    whole, paused = Descent(*setup), Descent(*setup)
    whole.advance(samples)
    for first in range(0, STEPS, 7):
        paused.advance(Samples(*(column[first : first + 7] for column in samples)))
    for one, other in zip(whole.average(), paused.average(), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-9)


def test_the_projection_matches_a_general_solver():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(150):
        x, reference = rng.uniform(0.2, 1, 6), rng.uniform(0.05, 1, 6)
        caps = x * rng.uniform(1, 5, 6)
        proposed = x * np.exp(np.eye(6)[0] * rng.uniform(-0.5, 2.5))
        weights = np.array([np.ones(6), 1 / reference])
        # Limits near a projection of the proposal, since random ones would seldom be tight together.
        near = np.minimum(proposed * np.exp(-rng.uniform(0, 0.05, 2) @ weights), caps)
        limits = np.maximum(weights @ x, weights @ near * rng.choice([1, 1, 1.2], 2))
        expected = minimize(
            lambda y, to=proposed: (y @ np.log(y / to) - y.sum(), np.log(y / to)),
            x,
            jac=True,
            method="SLSQP",
            bounds=[(1e-9, cap) for cap in caps],
            constraints={"type": "ineq", "fun": lambda y, a=weights, b=limits: b - a @ y},
            tol=1e-14,
        ).x

        pairs, totals = descent.hold(x, reference, caps, *limits)
        if not descent.move_if_inside(pairs[0], totals, x[0], proposed[0]):
            descent.project(pairs, pairs[0], totals, x[0], proposed[0])
        descent.settle(pairs, totals, False)
        np.testing.assert_allclose(pairs["stored"], expected, atol=1e-5)
        seen.add((*np.isclose(weights @ expected, limits), np.isclose(expected[0], caps[0])))
    assert len(seen) == 8, "each constraint must have been both slack and tight, with each other"


def test_the_theorem_preset_is_one_run_with_the_printed_constants():
    flow, goal, rows = draw_log(*random_problem(5, actions=3, constraints=3), 2_000)
    psi, phi, horizon = 8, goal.slater, 20
    alphas = [
        phi * np.sqrt(psi / 5),
        horizon * np.sqrt(psi / np.log(3)),
        horizon / phi * np.sqrt((5 + 3) * psi / np.log(psi)),
    ]
    steps = Steps(*(1 / np.sqrt(STEPS) / alpha for alpha in alphas))
    assert theorem_steps(flow, goal, psi, STEPS) == pytest.approx(steps)

    start = np.zeros(5), np.full(3, 1 / (3 * phi)), 8 / 15 * horizon * flow.reference
    samples = Stream(flow, rows, np.random.default_rng(0), STEPS).peek(STEPS)
    expected = literal.iterates(
        build_lagrangian(flow, goal), build_deviation_set(flow, goal, psi), steps, start, samples
    )
    solution = SampleEngine(flow, rows, np.random.default_rng(0), STEPS, "theorem").solve(goal, psi)
    assert solution.occupancy == pytest.approx(np.mean([x for (_, _, x), _ in expected], axis=0))


@pytest.mark.parametrize(
    "kind", [{}, {"constraints": 0}, {"discount": 1, "ending": 0.1}, {"ending": 0.05}], ids=str
)
def test_default_steps_come_close_to_the_exact_answer(kind):
    flow, goal, rows = draw_log(*random_problem(20, **kind), 100_000)
    exact = CountsEngine(flow).solve(goal, 32)
    solution = SampleEngine(flow, rows, np.random.default_rng(0), 3_000_000).solve(goal, 32)
    learned, uniform = occupancy_of(flow, solution.occupancy), occupancy_of(flow, np.ones(80))
    assert (learned - uniform) @ goal.reward > 0.9 * (exact.objective - uniform @ goal.reward)
    assert (goal.costs @ learned < 1.01 * goal.limits).all()
    dual_value = flow.initial @ solution.values + solution.multipliers @ goal.limits
    assert dual_value == pytest.approx(exact.objective, rel=0.1)


def test_psi_binds_only_when_it_is_small():
    flow, goal, rows = draw_log(*random_problem(20), 20_000)
    engine = SampleEngine(flow, rows, np.random.default_rng(0), 500_000)
    assert engine.solve(goal, 3).binds
    assert not engine.solve(goal, 500).binds


def test_a_trajectory_is_replayed_in_order_and_other_rows_are_shuffled():
    flow, _, rows = draw_log(*random_problem(5), 500)
    for in_order in (True, False):
        stream = Stream(flow, replace(rows, in_order=in_order), np.random.default_rng(0), 500)
        stream.skip(500)
        drawn = stream.peek(500)
        assert np.array_equal(drawn.pair, rows.pair) == in_order
        assert np.array_equal(np.sort(drawn.pair), np.sort(rows.pair))
        assert np.bincount(drawn.start, minlength=5) == pytest.approx(500 * flow.initial, abs=1)


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("iterations", [1, 7, 20_000])
@pytest.mark.parametrize("psi", [1, 1e12])
def test_a_thin_log_gives_a_finite_answer_inside_the_set(rows, iterations, psi):
    flow, goal, rows = draw_log(*random_problem(20, discount=1, ending=0.05), rows)
    solution = SampleEngine(flow, rows, np.random.default_rng(0), iterations).solve(goal, psi)
    assert np.isfinite([*solution.values, *solution.multipliers, solution.leak]).all()
    assert (solution.occupancy >= 0).all() and (solution.occupancy <= flow.caps(psi) * (1 + 1e-9)).all()


def test_a_log_with_no_usable_pair_gives_no_occupancy():
    flow, goal, rows = draw_log(*random_problem(5), 10)
    empty = replace(flow, reference=np.zeros(20))
    assert not SampleEngine(empty, rows, np.random.default_rng(0), 100).solve(goal, 4).occupancy.any()


def test_the_curve_ends_at_the_answer_and_the_seed_fixes_it():
    flow, goal, rows = draw_log(*random_problem(5), 2_000)
    reports = []
    watched = SampleEngine(flow, rows, np.random.default_rng(1), 10_000).solve(
        goal, 8, lambda fraction, solution: reports.append((fraction, solution))
    )
    points = [solution for _, solution in reports if solution]
    assert [point.iterations for point in points] == list(range(100, 10_001, 100))
    assert reports[-1][0] == 1
    again = SampleEngine(flow, rows, np.random.default_rng(1), 10_000).solve(goal, 8)
    assert points[-1].objective == watched.objective == again.objective


def test_slow_steps_hand_control_back_early():
    flow, goal, rows = draw_log(*random_problem(5_000, constraints=0), 50_000)
    flow = replace(flow, reference=flow.reference.clip(min=1e-12))  # each projection now needs a full pass
    allowed, start = build_deviation_set(flow, goal, 1), theorem_start(flow, goal)
    run = Descent(
        build_lagrangian(flow, goal), allowed, Steps(0, 0, 1), start._replace(x=start.x * (1 - 1e-9))
    )
    used = run.advance(Stream(flow, rows, np.random.default_rng(0), 50_000).peek(50_000))
    assert 0 < used < 50_000
