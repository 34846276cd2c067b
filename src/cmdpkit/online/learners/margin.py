"""What a learner expects of its policy, and how far below that the truth may lie.

A margin is some standard errors of the estimate, plus a term in 1/n for outcomes not yet seen and for the
luck that an optimiser picks out. A pair never tried counts as the worst. This steers learning and certifies
nothing: a verdict comes from the model, or from fresh episodes of a frozen policy.
"""

import math
from dataclasses import dataclass

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.online.learners.experience import Experience, Iterate
from cmdpkit.online.learners.kernels import kernel

NEGLIGIBLE_FLOW = 1e-13


@dataclass(frozen=True, eq=False)
class ValueForecast:
    reach: Floats
    """(H, S) The chance of being in each state."""
    value: Floats
    """(J,) Each utility's expected total on the empirical model, without any bonus."""
    error: Floats
    """(J,) The standard error of `value`."""
    thin_data: Floats
    """(J,) How far `value` would fall with one more outcome for each pair, worse by the totals' spread."""


def estimate(data: Experience, iterate: Iterate) -> ValueForecast:
    """For the policy that was last evaluated."""
    reach, flow, spread, unknown_steps = _follow(data, iterate)
    share = 1 / data.visits.clip(min=1)
    start, first_values = data.starts / data.played, iterate.v[0]
    start_variance = (first_values - (first_values @ start)[:, None]) ** 2 @ start / data.played
    return ValueForecast(
        reach=reach,
        value=np.einsum("lk,ljk->j", flow, data.mean) + unknown_steps * data.step_range[0],
        error=np.sqrt(np.einsum("lk,ljk->j", share, spread**2) + start_variance),
        thin_data=np.vdot(flow, share) * len(reach) * iterate.unit,
    )


@kernel
def _follow(data: Experience, iterate: Iterate) -> tuple[Floats, Floats, Floats, float]:
    """Push the first states through the empirical model.

    Gives `reach`, each pair's expected visits, those visits weighted by a bound on the standard deviation of
    what follows, and the expected number of steps from the first untried pair to the horizon.
    """
    horizon, state_first = len(iterate.policy), iterate.state_first
    reach = np.zeros((horizon + 1, len(data.starts)))
    flow, spread, unknown_steps = np.zeros(data.visits.shape), np.zeros(data.mean.shape), 0.0
    for state in range(len(data.starts)):
        reach[0, state] = data.starts[state] / data.episodes[0]
    for step in range(horizon):
        layer = min(step, len(data.visits) - 1)
        for state in range(len(data.starts)):
            for pair in range(state_first[state], state_first[state + 1]):
                mass, visits = reach[step, state] * iterate.policy[step, pair], data.visits[layer, pair]
                if visits == 0:
                    unknown_steps += mass * (horizon - step)
                elif mass > NEGLIGIBLE_FLOW:
                    flow[layer, pair] += mass
                    place = np.uint64(data.place[layer, pair])
                    successors = range(place, place + data.successors[layer, pair])
                    for at in successors:
                        reach[step + 1, data.successor[at]] += mass / visits * data.times[at]
                    for j in range(len(iterate.unit)):
                        total = squares = 0.0
                        for at in successors:
                            value = iterate.v[step + 1, j, data.successor[at]]
                            total += data.times[at] * value
                            squares += data.times[at] * value * value
                        now = math.sqrt(max(data.scatter[layer, j, pair], 0.0) / visits)
                        later = math.sqrt(max(squares - total * total / visits, 0.0) / visits)
                        spread[layer, j, pair] += mass * (now + later)
    return reach[:horizon], flow, spread, unknown_steps
