"""The improvement step of policy iteration on a large model."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cmdpkit.common.arrays import Floats
from cmdpkit.markov.krylov import Indices, Matrix


@njit(cache=True, nogil=True, fastmath={"contract"})
def sweep(
    first: NDArray[np.uint64],
    matrix: Matrix,
    discount: float,
    reward: Floats,
    margin: tuple[float, float],
    values: Floats,
    choice: Indices,
    backward: bool,
    occupancy: Floats,
) -> tuple[int, float, float, float]:
    """Update `values` and `choice` in place, a state at a time, so that an improvement travels far.

    A change must pass the `margin`: a share of the value, plus an amount. Returns how many states changed
    their pair, the greatest rise and fall beyond the margin, and the changes in value weighed by `occupancy`.
    """
    entries, column, probability = matrix
    changes, rise, fall, added = 0, 0.0, 0.0, 0.0
    for count in range(len(values)):
        state = np.uint64(len(values) - 1 - count if backward else count)
        chosen = best_pair = choice[state]
        present = best = -np.inf
        for pair in range(first[state], first[state + np.uint64(1)]):
            ahead = 0.0
            for entry in range(entries[pair], entries[pair + np.uint64(1)]):
                ahead += probability[entry] * values[column[entry]]
            worth = reward[pair] + discount * ahead
            present = worth if pair == chosen else present
            best_pair = np.uint32(pair) if worth > best else best_pair
            best = worth if worth > best else best
        least = margin[0] * abs(values[state]) + margin[1]
        if best > present + least:
            choice[state], present, changes = best_pair, best, changes + 1
        change, values[state] = present - values[state], present
        rise, fall = max(rise, change - least), max(fall, -change - least)
        added += occupancy[state] * abs(change)
    return changes, rise, fall, added
