"""The inner loop of the primal-dual hybrid gradient method."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cmdpkit.common.arrays import Floats

# Newton's method on a piecewise linear function ends in a step or two. Its fallback, bisection, needs more.
MAX_ROOT_STEPS = 60
ROOT_TOLERANCE = 1e-10


class Metric(NamedTuple):
    """The size of a step: Σ Δx²/weights in x, and in y = (V, λ) the least over a level c of

        Σ diagonal (ΔV − c)² + level (c + slopes·Δλ)² + Σ diagonal Δλ².

    Adding c to every V changes each advantage by only (1 − γ)c. With a diagonal metric that direction
    makes γ near 1 slow, so it gets a step size of its own. `slopes` takes the same direction out of costs.
    """

    weights: Floats
    diagonal: Floats
    level: float
    slopes: Floats


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def halpern_steps(
    matrix: tuple[NDArray[np.uint32], NDArray[np.uint32], Floats],
    primal: tuple[Floats, Floats],
    dual: tuple[Floats, Floats, Floats],
    metric: Metric,
    anchor: tuple[Floats, Floats],
    iterate: tuple[Floats, Floats],
    stepped: tuple[Floats, Floats],
    moving: NDArray[np.uint32],
    done: int,
    count: int,
) -> None:
    """Step, reflect, and pull towards the anchor, `count` times. `stepped` is left with the last step.

    A pair that is not among `moving` must be at 0, and stays there.
    """
    first, column, entry = matrix
    reward, caps = primal
    bounds, lower, upper = dual
    (anchor_x, anchor_y), (x, y), (next_x, next_y) = anchor, iterate, stepped
    weights = metric.weights
    gradient = np.empty(len(y))
    for step in range(done, done + count):
        pull = 1 / (step + 2)
        for row in range(len(y)):
            gradient[row] = bounds[row]
        for pair in moving:
            advantage = reward[pair]
            for at in range(first[pair], first[pair + 1]):
                advantage -= entry[at] * y[column[at]]
            next_x[pair] = min(max(x[pair] + weights[pair] * advantage, 0.0), caps[pair])
            reflected = 2 * next_x[pair] - x[pair]
            x[pair] = reflected + pull * (anchor_x[pair] - reflected)
            if reflected != 0:
                for at in range(first[pair], first[pair + 1]):
                    gradient[column[at]] -= entry[at] * reflected
        _descend(y, gradient, lower, upper, metric, next_y)
        for row in range(len(y)):
            y[row] = (1 - pull) * (2 * next_y[row] - y[row]) + pull * anchor_y[row]


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _descend(y: Floats, gradient: Floats, lower: Floats, upper: Floats, metric: Metric, out: Floats) -> None:
    """The projected step in y, found through the one unknown force = level (c + slopes·Δλ)."""
    _, diagonal, level, slopes = metric
    states = len(y) - len(slopes)
    free_force, size = 0.0, 0.0
    for row in range(states):
        free_force -= gradient[row]
        size += abs(gradient[row])
    force, low, high = free_force, -np.inf, np.inf
    for _ in range(MAX_ROOT_STEPS):
        shift, shift_rate = force / level, 1 / level
        for row in range(states, len(y)):
            slope = slopes[row - states]
            free = y[row] - (gradient[row] + force * slope) / diagonal[row]
            out[row] = min(max(free, lower[row]), upper[row])
            shift -= slope * (out[row] - y[row])
            shift_rate += (out[row] == free) * slope**2 / diagonal[row]
        excess, held = force - free_force, 0.0
        for row in range(states):
            free = y[row] + shift - gradient[row] / diagonal[row]
            out[row] = min(max(free, lower[row]), upper[row])
            excess += diagonal[row] * (free - out[row])
            held += (out[row] != free) * diagonal[row]
        if abs(excess) <= ROOT_TOLERANCE * size:
            return
        # The excess grows at least as fast as the force, which brackets the root.
        low, high = max(low, min(force, force - excess)), min(high, max(force, force - excess))
        force -= excess / (1 + held * shift_rate)
        if not low < force < high:
            force = (low + high) / 2


def warm_up() -> None:
    """Compile the kernel, which only a large problem reaches."""
    index, empty = np.zeros(1, np.uint32), np.zeros(0)
    pair = (empty, empty)
    metric = Metric(empty, empty, 1.0, empty)
    halpern_steps((index, index, empty), pair, (empty, empty, empty), metric, pair, pair, pair, index, 0, 0)
