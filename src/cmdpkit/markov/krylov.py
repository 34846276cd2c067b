"""An iterative solver for (I − γP)x = b and its transpose, in time linear in the size of P.

With its rows divided by pivots, the matrix is D − L − U. The method is BiCGSTAB (van der Vorst, 1992), with
(I − L)(I − U) as the preconditioner, which Eisenstat's trick (1981) applies for the price of one product.
The pivots are those of an incomplete factorisation, which is exact for a queue.

SciPy's `bicgstab` would serve, but it took 1.08 s on a grid where this took 0.21 s.
"""

from collections.abc import Callable

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cmdpkit.common.arrays import Codes, Floats

# Unsigned, so that Numba does not test each index for a negative value.
Indices = NDArray[np.uint32]
Triangle = tuple[Indices, Indices, Floats]
"""Rows, columns and weights, in the order of substitution."""
Matrix = tuple[Indices, Indices, Floats]
"""Where each row starts, then the columns and the entries."""

# A residual this small beside the solution is rounding error.
ROUNDING = 4e-16
# Beyond this reduction, the residual that BiCGSTAB carries drifts from the true one.
REDUCTION_PER_RUN = 1e-13
# A state with more outcomes than this is too unlikely to be returned to at once for that to count.
FEW_OUTCOMES = 16


def for_kernels(matrix: csr_array) -> Matrix:
    """A view of a matrix that has 32-bit indices."""
    return matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32), matrix.data


class SplitSystem:
    """I − γP, where P is the given rows of `successors`."""

    def __init__(self, successors: csr_array, rows: Codes, discount: float) -> None:
        first = successors.indptr
        size, entries = len(rows), int((first[rows + 1] - first[rows]).sum())
        split = np.empty(entries, np.uint32), np.empty(entries, np.uint32), np.empty(entries)
        self._pivot, self._diagonal = np.ones(size), np.ones(size)
        chosen = for_kernels(successors), rows.view(np.uint32)
        lower, upper = _split(*chosen, discount, self._pivot, self._diagonal, split)
        self._lower = split[0][:lower], split[1][:lower], split[2][:lower]
        self._upper = split[0][upper:], split[1][upper:], split[2][upper:]

    def solve(
        self,
        right: Floats,
        guess: Floats,
        *,
        transposed: bool,
        reduction: float,
        steps: int,
        tick: Callable[[], None],
    ) -> tuple[Floats, bool]:
        """The best solution found, and whether it cut the residual by `reduction` or down to rounding."""
        right = right if transposed else right / self._pivot
        solution = guess * self._pivot if transposed else guess
        residual = self._residual(right, solution, transposed)
        size = np.linalg.norm(residual)
        wanted = reduction * size
        while steps > 0 and size > (enough := max(wanted, self._rounding(solution))):
            share = max(enough / size / 2, REDUCTION_PER_RUN)
            correction, used = self._bicgstab(residual / size, transposed, share, steps, tick)
            steps -= used
            candidate = solution + size * correction
            residual = self._residual(right, candidate, transposed)
            if not (smaller := np.linalg.norm(residual)) < size:
                break
            solution, size = candidate, smaller
        solved = size <= max(wanted, 10 * self._rounding(solution))
        return solution / self._pivot if transposed else solution, bool(solved)

    def _rounding(self, solution: Floats) -> float:
        return ROUNDING * float(np.linalg.norm(self._diagonal * solution))

    def _residual(self, right: Floats, solution: Floats, transposed: bool) -> Floats:
        residual = right - self._diagonal * solution
        _accumulate(self._lower, transposed, solution, residual)
        _accumulate(self._upper, transposed, solution, residual)
        return residual

    def _bicgstab(
        self, right: Floats, transposed: bool, reduction: float, steps: int, tick: Callable[[], None]
    ) -> tuple[Floats, int]:
        _accumulate(self._lower, transposed, right, right)
        work = np.zeros((8, len(right)))
        work[7] = 2 - self._diagonal  # Eisenstat's correction
        work[0] = work[1] = right
        # The usual shadow vector, the first residual, is often a single state, and the method breaks down.
        work[2] = right + np.linalg.norm(right) / len(right)
        wanted, used = reduction**2 * float(right @ right), 0
        while used < steps:
            used += 1
            tick()
            if not _bicgstab_step(self._lower, self._upper, transposed, work, wanted) > wanted:
                break
        _accumulate(self._upper, transposed, work[3], work[3])
        return work[3], used


@njit(cache=True, nogil=True, error_model="numpy")
def _split(
    matrix: Matrix,
    rows: Indices,
    discount: float,
    pivot: Floats,
    diagonal: Floats,
    split: Triangle,
) -> tuple[int, int]:
    """Fill `split` with L from the front and U from the back. Returns where L ends and U starts.

    `pivot` and `diagonal` come in as ones, and are filled too.
    """
    (first, column, probability), (targets, sources, weights) = matrix, split
    lower, upper = 0, len(weights)
    near = int(2 * len(rows) ** 0.5)  # a far state seldom leads straight back, and is slow to look up
    for state in range(len(rows)):
        start, stop = first[rows[state]], first[rows[state] + 1]
        returning = 0.0
        for entry in range(start, stop):
            other = column[entry]
            if other == state:
                diagonal[state] -= discount * probability[entry]
            elif state - near <= other < state and stop - start <= FEW_OUTCOMES:
                for back in range(first[rows[other]], first[rows[other] + 1]):
                    if column[back] == state:
                        returning += probability[entry] * probability[back] / pivot[other]
        pivot[state] = diagonal[state] - discount * discount * returning
        diagonal[state] /= pivot[state]
        scale = discount / pivot[state]
        for entry in range(start, stop):
            if column[entry] != state:
                earlier = column[entry] < state
                at = np.uint64(lower if earlier else upper - 1)
                targets[at], sources[at], weights[at] = state, column[entry], scale * probability[entry]
                lower += earlier
                upper -= 1 - earlier
    return lower, upper


@njit(cache=True, nogil=True, fastmath={"contract"})
def _accumulate(triangle: Triangle, transposed: bool, source: Floats, target: Floats) -> None:
    """Add T·source to target. When they are one array, this solves (I − T)x = source in place."""
    rows, columns, weights = triangle
    if transposed:
        for count in range(len(weights)):
            entry = np.uint64(len(weights) - 1 - count)
            target[columns[entry]] += weights[entry] * source[rows[entry]]
    else:
        for count in range(len(weights)):
            target[rows[count]] += weights[count] * source[columns[count]]


@njit(cache=True, nogil=True)
def _apply(
    lower: Triangle, upper: Triangle, transposed: bool, vector: Floats, work: Floats, image: Floats
) -> None:
    """image = (I − L)⁻¹(D − L − U)(I − U)⁻¹·vector"""
    spare, twice_less_diagonal = work[6], work[7]
    for state in range(len(vector)):
        spare[state] = vector[state]
    _accumulate(upper, transposed, spare, spare)
    for state in range(len(vector)):
        image[state] = vector[state] - twice_less_diagonal[state] * spare[state]
    _accumulate(lower, transposed, image, image)
    for state in range(len(vector)):
        image[state] += spare[state]


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for state in range(len(left)):
        total += left[state] * right[state]
    return total


@njit(cache=True, nogil=True, error_model="numpy")
def _bicgstab_step(lower: Triangle, upper: Triangle, transposed: bool, work: Floats, wanted: float) -> float:
    """Advance by one step. Returns the squared residual, or NaN after a breakdown."""
    residual, direction, shadow, solution = work[0], work[1], work[2], work[3]
    moved, bent = work[4], work[5]
    rho = _dot(shadow, residual)
    _apply(lower, upper, transposed, direction, work, moved)
    alpha = rho / _dot(shadow, moved)
    if alpha == 0 or not np.isfinite(alpha):
        return np.nan
    for state in range(len(residual)):
        solution[state] += alpha * direction[state]
        residual[state] -= alpha * moved[state]
    size = _dot(residual, residual)
    if size <= wanted:
        return size
    _apply(lower, upper, transposed, residual, work, bent)
    omega = _dot(bent, residual) / _dot(bent, bent)
    for state in range(len(residual)):
        solution[state] += omega * residual[state]
        residual[state] -= omega * bent[state]
    beta = _dot(shadow, residual) / rho * alpha / omega
    for state in range(len(residual)):
        direction[state] = residual[state] + beta * (direction[state] - omega * moved[state])
    return _dot(residual, residual)
