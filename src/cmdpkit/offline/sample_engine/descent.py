"""The loop of Algorithm 1: the gradients of equation 9 and the updates of equation 11."""

from math import exp
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmdpkit.arrays import Codes, Floats
from cmdpkit.offline.sample_engine.occupancy import (
    TINY,
    Pairs,
    Record,
    factor,
    kernel,
    move_if_inside,
    project,
    tick,
)

# Any larger factor leaves the set by so much that the projection gives the same point, and it could overflow.
MAX_EXPONENT = 300.0
# The kernel returns early after visiting this many pairs in full passes, so that progress can be reported.
MAX_VISITS = 10_000_000
ENDED = -1
# `lateness` sums each change times the steps before it, so V's average is value − lateness / steps.
VALUE = np.dtype([("value", np.float64), ("lateness", np.float64)], align=True)


class Steps(NamedTuple):
    """η/α for each of the three updates."""

    values: float
    multipliers: float
    occupancy: float


class Lagrangian(NamedTuple):
    """On the paper's scale, over the usable pairs."""

    pair_state: Codes
    inverse_reference: Floats
    signals: Floats
    """(K, 1 + I) The mean reward, and then the utilities."""
    noise_scales: Floats
    """(1 + I,) Brings a sample's noise to the sign and scale of `signals`."""
    discount: float
    value_bound: float
    multiplier_bound: float


class Samples(NamedTuple):
    """One ζ for each step. A state may be ENDED."""

    start: Codes
    pair: Codes
    next_state: Codes
    noise: Floats
    """(n, 1 + I) What the row adds to its pair's signals."""


class Duals(NamedTuple):
    values: NDArray[np.void]
    """(S + 1,) of VALUE. The last stands for the end of the episode, and stays 0."""
    multipliers: Floats
    multipliers_summed: Floats


@kernel
def descend(
    lagrangian: Lagrangian,
    steps: Steps,
    samples: Samples,
    pairs: Pairs,
    totals: Record,
    duals: Duals,
    earlier: int,
) -> int:
    """Take a step for each sample, after `earlier` steps. Returns how many were taken."""
    pair_state, inverse_reference, signals, noise_scales, discount, value_bound, multiplier_bound = lagrangian
    starts, sampled_pairs, next_states, noise = samples
    values, multipliers, multipliers_summed = duals
    totals.passes = 0
    for t in range(len(starts)):
        k, start, next_state = sampled_pairs[t], starts[t], next_states[t]
        pair, state = pairs[k], pair_state[k]
        tick(totals)
        x = pair.stored * factor(pair, totals)
        weight = x * inverse_reference[k]

        advantage = signals[k, 0] + noise[t, 0] * noise_scales[0]
        advantage += discount * values[next_state].value - values[state].value
        norm = 0.0
        for i in range(len(multipliers)):
            utility = signals[k, i + 1] + noise[t, i + 1] * noise_scales[i + 1]
            advantage += multipliers[i] * utility
            multipliers_summed[i] += multipliers[i]
            growth = exp(min(-steps.multipliers * weight * utility, MAX_EXPONENT))
            multipliers[i] = max(multipliers[i] * growth, TINY)
            norm += multipliers[i]
        if norm > multiplier_bound:
            for i in range(len(multipliers)):
                multipliers[i] *= multiplier_bound / norm

        # The three states may coincide, so all of the gradient is applied before any value is clipped.
        now = earlier + t + 1
        _shift(values[start], -steps.values, now)
        _shift(values[state], steps.values * weight, now)
        _shift(values[next_state], -steps.values * discount * weight, now)
        _clip(values[start], value_bound, now)
        _clip(values[state], value_bound, now)
        _clip(values[next_state], value_bound, now)
        values[ENDED].value = 0

        exponent = min(steps.occupancy * advantage * inverse_reference[k], MAX_EXPONENT)
        moved = max(x * exp(exponent), TINY)
        if not move_if_inside(pair, totals, x, moved):
            project(pairs, pair, totals, x, moved)
            if totals.passes * len(pairs) > MAX_VISITS:
                return t + 1
    return len(starts)


@kernel
def _shift(state: Record, change: float, now: int) -> None:
    state.value += change
    state.lateness += change * now


@kernel
def _clip(state: Record, bound: float, now: int) -> None:
    if abs(state.value) > bound:
        _shift(state, min(max(state.value, -bound), bound) - state.value, now)
