from dataclasses import replace

import numpy as np
import pytest

from cmdpkit.offline.engines.exact.engine import CountsEngine
from cmdpkit.offline.engines.verify import Theorem, verify
from tests.offline.engines.problems import draw_log, random_problem


def test_it_matches_algorithm_3_summed_row_by_row():
    truth = random_problem(6)
    flow, goal, _ = draw_log(*truth, 3_000)
    x = CountsEngine(flow).solve(goal, 16).occupancy
    fresh_flow, fresh_goal, rows = draw_log(*truth, 1_000, seed=1)
    residual, objective = -flow.initial, 0
    for pair, successor, noise in zip(rows.pair, rows.next_state, rows.noise, strict=True):
        weight = x[pair] / flow.reference[pair] / 1_000
        residual[flow.pair_state[pair]] += weight
        residual[successor] -= flow.discount * weight
        objective += weight * (fresh_goal.reward[pair] + noise[0])

    found = verify(flow, x, fresh_flow, fresh_goal)
    assert found.flow_residual == pytest.approx(np.abs(residual).sum())
    assert found.objective == pytest.approx(objective)
    threshold = 1.5 * fresh_goal.slater * (1 - flow.discount) * found.smallest_epsilon
    assert threshold == pytest.approx(found.flow_residual)
    assert found.passes(found.smallest_epsilon) and not found.passes(0.99 * found.smallest_epsilon)


def test_a_slack_limit_passes_and_a_broken_one_fails():
    flow, goal = random_problem(6, constraints=1)
    solution = CountsEngine(flow).solve(goal, 100)
    slack, broken = (replace(goal, limits=solution.spent + room) for room in (5, -0.3))
    assert verify(flow, solution.occupancy, flow, slack).passes(1e-6)
    needed = verify(flow, solution.occupancy, flow, broken).smallest_epsilon
    assert 3 * goal.slater * needed == pytest.approx(0.3 / goal.cost_units[0])


def test_the_guarantee_needs_every_condition():
    flow, goal = random_problem(50)
    goal = replace(goal, slater=0.5, cost_units=np.array([1.0, 10.0]))
    theorem = Theorem(flow=flow, payoffs=goal, psi=4, epsilon=0.2, delta=0.05)
    assert theorem.margin == pytest.approx([0.5, 5])
    assert theorem.reference_floor == pytest.approx(0.5 * 0.05**2 * 0.002 / (2 * 52 * 4))
    assert theorem.reference_rows == pytest.approx(
        512 * 52 * 4 * np.log(24_000) / (0.5 * 0.05**2 * 0.002) ** 2
    )
    assert theorem.verify_rows == pytest.approx(
        64 * 50 * 4 * 4 * np.log(80_000) / (0.5 * 0.05**2 * 0.02) ** 2
    )

    enough = {"reference_rows": 10**18, "verify_rows": 10**16, "as_assumed": True}
    assert theorem.holds(**enough)
    for lacking in ({"reference_rows": 10**17}, {"verify_rows": 10**14}, {"as_assumed": False}):
        assert not theorem.holds(**enough | lacking)
    rare = np.append(theorem.reference_floor / 2, flow.reference[1:])
    assert not replace(theorem, flow=replace(flow, reference=rare)).holds(**enough)
    assert not replace(theorem, epsilon=0.41).holds(**enough)
    assert not replace(theorem, flow=replace(flow, discount=1)).holds(**enough)
