"""The loop of Algorithm 1: the gradients of equation 9, the updates of equation 11, and the exact
projection of appendix A.3, all without a pass over the pairs.

A step changes one coordinate, and the projection then multiplies every xₖ by exp(−α − cₖβ), where cₖ is
proportional to 1/μ̂ₖ. So x is held as

    xₖ = storedₖ · scale · exp(−cₖ · tilt),   0 < cₖ ≤ 1

and a projection changes only `scale` and `tilt`. While the tilt is small, a power series in it gives each
sum over pairs (from `moments`) and each sum over time (from `clock`) to rounding error. `settle` folds both
numbers back into the pairs before that stops being so.
"""

from math import exp, log
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from cmdpkit.common.arrays import Codes, Floats

# The first term that the series leaves out is 0.25¹² / 12!, or 1e-16.
TERMS, MAX_TILT = 12, 0.25
# The running sums lose as many digits as the scale has lost.
MIN_SCALE = 1e-3
# Arithmetic on numbers near underflow is slow, and x could never come back from 0.
TINY = 1e-100
ROOT_TOLERANCE, MAX_ROOT_STEPS = 1e-12, 200
# Any larger factor leaves the set by so much that the projection gives the same point, and it could overflow.
MAX_EXPONENT = 300.0
# The kernel returns early after visiting this many pairs in full passes, so that progress can be reported.
MAX_VISITS = 10_000_000
ENDED = -1
# A step asks for its memory this far ahead. That makes it 1.15 times as fast at 10⁴ states, and 1.5 at 10⁵.
LOOK_AHEAD = 8

# `lateness` sums each change times the steps before it, so V's average is value − lateness / steps.
VALUE = np.dtype([("value", np.float64), ("lateness", np.float64)], align=True)
PAIR = np.dtype([(name, np.float64) for name in ("stored", "summed", "c", "cap")], align=True)
TOTALS = np.dtype(
    [
        *((name, np.float64) for name in ("scale", "tilt", "mass", "spread", "mass_limit", "spread_limit")),
        ("moments", np.float64, TERMS + 2),  # Σ stored cʲ, kept only while `tilted`
        ("clock", np.float64, TERMS),  # the sum over steps of scale (−tilt)ʲ / j!
        ("tilted", np.bool_),
        ("passes", np.int64),  # over all pairs, to measure work by
    ],
    align=True,
)
Pairs = NDArray[np.void]
Record = Any
"""One element of a VALUE, PAIR or TOTALS array, which Numba passes by reference."""

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "arcp"})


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


def hold(x: Floats, reference: Floats, caps: Floats, mass: float, spread: float) -> tuple[Pairs, Record]:
    """Start from an x with x ≤ caps, Σ x ≤ mass and Σ x/reference ≤ spread."""
    pairs, totals = np.zeros(len(x), PAIR), np.zeros(1, TOTALS)[0]
    pairs["stored"], pairs["c"], pairs["cap"] = x, reference.min() / reference, caps
    totals["scale"], totals["mass_limit"], totals["spread_limit"] = 1, mass, spread * reference.min()
    settle(pairs, totals, False)
    return pairs, totals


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
        ahead = min(t + LOOK_AHEAD, len(starts) - 1)
        _prefetch(pairs, sampled_pairs[ahead])
        _prefetch(signals, sampled_pairs[ahead])
        _prefetch(inverse_reference, sampled_pairs[ahead])
        _prefetch(pair_state, sampled_pairs[ahead])
        k, start, next_state = sampled_pairs[t], starts[t], next_states[t]
        pair, state = pairs[k], pair_state[k]
        _tick(totals)
        x = pair.stored * _factor(pair, totals)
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
        # The three states may coincide, so the whole gradient is applied before any value is clipped.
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
def _factor(pair: Record, totals: Record) -> float:
    """x / stored"""
    return totals.scale * exp(-pair.c * totals.tilt) if totals.tilt else totals.scale


@kernel
def _tick(totals: Record) -> None:
    """Add the present x to the running sum."""
    term = totals.scale
    totals.clock[0] += term
    if totals.tilt:
        for j in range(1, TERMS):
            term *= -totals.tilt / j
            totals.clock[j] += term


@kernel
def move_if_inside(pair: Record, totals: Record, now: float, to: float) -> bool:
    """Move one coordinate, unless it takes `project` to stay inside the set."""
    change = min(to, pair.cap) - now
    mass, spread = totals.mass + change, totals.spread + pair.c * change
    if change > 0 and (mass > totals.mass_limit or spread > totals.spread_limit):
        return False
    totals.mass, totals.spread = mass, spread
    _store(pair, totals, pair.stored * min(to, pair.cap) / now)
    return True


@kernel
def project(pairs: Pairs, pair: Record, totals: Record, now: float, to: float) -> None:
    """Move one coordinate, and take the nearest point of the set in KL divergence.

    For a given β the best α has a closed form, which covers the paper's four cases at once. What is left is
    the root of a decreasing function of β, found by Newton's method inside a bracket.
    """
    c = pair.c
    _store(pair, totals, 0.0)
    mass, spread = max(totals.mass - now, TINY), totals.spread - c * now
    shrink, own = _fit_mass(mass, to, pair.cap, totals.mass_limit)
    beta = 0.0
    if shrink * spread + c * own > totals.spread_limit:
        if not totals.tilted:
            settle(pairs, totals, True)
        # At the upper end the moved coordinate is back where it was, so Σ cx is within its limit.
        low, high = 0.0, log(to / now) / c
        for _ in range(MAX_ROOT_STEPS):
            mass, spread, curvature = _sums(pairs, totals, totals.tilt + beta)
            shrink, own = _fit_mass(mass, to * exp(-c * beta), pair.cap, totals.mass_limit)
            excess = shrink * spread + c * own - totals.spread_limit
            if abs(excess) <= ROOT_TOLERANCE * totals.spread_limit:
                break
            low, high = (beta, high) if excess > 0 else (low, beta)
            free = own if own < pair.cap else 0.0
            slope = shrink * curvature + c * c * free
            if shrink < 1:
                slope -= (shrink * spread + c * free) ** 2 / (shrink * mass + free)
            beta += excess / slope
            if not low < beta < high:
                beta = (low + high) / 2
    totals.scale *= shrink
    totals.tilt += beta
    if totals.tilt > MAX_TILT or totals.scale < MIN_SCALE:
        settle(pairs, totals, totals.tilted)
    totals.mass, totals.spread = shrink * mass + own, shrink * spread + c * own
    _store(pair, totals, max(own, TINY) / _factor(pair, totals))


@kernel
def settle(pairs: Pairs, totals: Record, tilted: bool) -> None:
    """Make `stored` equal x and `summed` its running sum, and clear the drift of rounding."""
    totals.passes += 1
    totals.moments[:] = 0
    for pair in pairs:
        pair.summed += pair.stored * _elapsed(pair, totals)
        pair.stored = term = max(pair.stored * _factor(pair, totals), TINY)
        for j in range(TERMS + 2 if tilted else 2):
            totals.moments[j] += term
            term *= pair.c
    totals.clock[:] = 0
    totals.scale, totals.tilt, totals.tilted = 1.0, 0.0, tilted
    totals.mass, totals.spread = totals.moments[0], totals.moments[1]


@kernel
def _fit_mass(others: float, own: float, cap: float, limit: float) -> tuple[float, float]:
    """exp(−α) for the least α ≥ 0 that keeps Σ x within its limit, and the moved coordinate after it."""
    shrink = min(1.0, max(limit / (others + own), (limit - cap) / others))
    return shrink, min(own * shrink, cap)


@kernel
def _sums(pairs: Pairs, totals: Record, tilt: float) -> tuple[float, float, float]:
    """Σ x, Σ cx and Σ c²x at another tilt."""
    mass = spread = curvature = 0.0
    if tilt <= MAX_TILT:
        term = totals.scale
        for j in range(TERMS):
            mass += term * totals.moments[j]
            spread += term * totals.moments[j + 1]
            curvature += term * totals.moments[j + 2]
            term *= -tilt / (j + 1)
    else:
        totals.passes += 1
        for pair in pairs:
            x = pair.stored * totals.scale * exp(-pair.c * tilt)
            mass += x
            spread += x * pair.c
            curvature += x * pair.c**2
    return max(mass, TINY), spread, curvature


@kernel
def _store(pair: Record, totals: Record, stored: float) -> None:
    change = stored - pair.stored
    pair.stored = stored
    pair.summed -= change * _elapsed(pair, totals)
    if totals.tilted:
        for j in range(TERMS + 2):
            totals.moments[j] += change
            change *= pair.c


@kernel
def _elapsed(pair: Record, totals: Record) -> float:
    """The sum of `_factor` over the steps since the last `settle`."""
    if not totals.tilted:
        return totals.clock[0]
    total = 0.0
    for j in range(TERMS - 1, -1, -1):
        total = total * pair.c + totals.clock[j]
    return total


@kernel
def _shift(state: Record, change: float, now: int) -> None:
    state.value += change
    state.lateness += change * now


@kernel
def _clip(state: Record, bound: float, now: int) -> None:
    if abs(state.value) > bound:
        _shift(state, min(max(state.value, -bound), bound) - state.value, now)


def _prefetch_instruction(_: Any, array: Any, row: Any) -> Any:
    """Start loading `array[row]` into the cache."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        view, word = context.make_array(array)(context, builder, arguments[0]), ir.IntType(32)
        stride = builder.extract_value(view.strides, 0)
        offset = builder.mul(stride, context.cast(builder, arguments[1], row, types.intp))
        address = builder.gep(builder.bitcast(view.data, ir.IntType(8).as_pointer()), [offset])
        signature = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], signature)
        builder.call(prefetch, [address, word(0), word(3), word(1)])  # a read, to keep near, of data

    return types.void(array, row), generate


_prefetch: Any = intrinsic(_prefetch_instruction)
