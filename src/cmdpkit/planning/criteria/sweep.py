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
    margin: Floats,
    values: Floats,
    choice: Indices,
    backward: bool,
) -> None:
    """Update `values` and `choice` in place, a state at a time, so that an improvement travels far."""
    entries, column, probability = matrix
    for count in range(len(values)):
        state = len(values) - 1 - count if backward else count
        chosen = best_pair = choice[state]
        present = best = -np.inf
        for pair in range(first[state], first[state + 1]):
            ahead = 0.0
            for entry in range(entries[pair], entries[pair + np.uint64(1)]):
                ahead += probability[entry] * values[column[entry]]
            worth = reward[pair] + discount * ahead
            present = worth if pair == chosen else present
            best_pair = np.uint32(pair) if worth > best else best_pair
            best = worth if worth > best else best
        if best > present + margin[state]:
            choice[state], present = best_pair, best
        values[state] = present
