"""An iterative solver for (I − γP)x = b and its transpose, in time linear in the size of P.

The method is BiCGSTAB (van der Vorst, 1992), with one of two preconditioners. A well-mixed chain is split:
with its rows divided by pivots, the matrix is D − L − U, and Eisenstat's trick (1981) applies (I − L)(I − U)
for the price of one product. Any other has sparse factors, which are often exact and then need no iteration.

SciPy's `bicgstab` would serve, but it took 1.08 s on a grid where this took 0.21 s.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import sqrt

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cmdpkit.common.arrays import Floats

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
# One pass of sparse factors cuts a residual by about this much.
ONE_PASS = 1e-2
# A state with more outcomes than this is too unlikely to be returned to at once for that to count.
FEW_OUTCOMES = 16


def for_kernels(matrix: csr_array) -> Matrix:
    """A view of a matrix that has 32-bit indices."""
    return matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32), matrix.data


class System(ABC):
    """I − γP, with its rows multiplied by `scale`, and a preconditioner that is held in two triangles."""

    is_exact = False
    """Whether the preconditioner is the inverse, so that even the rarest entries are accurate."""
    _is_split: bool
    _scale: Floats
    _triangles: tuple[Triangle, Triangle]

    def solve(
        self,
        right: Floats,
        guess: Floats | None,
        *,
        transposed: bool,
        reduction: float,
        steps: int,
        tick: Callable[[], None],
    ) -> tuple[Floats, bool]:
        """The best solution found, and whether it cut the residual by `reduction` or down to rounding."""
        right = right.copy() if transposed else right * self._scale
        if self.is_exact:
            _accumulate(self._triangles[0], transposed, right, right)
            return right * self._scale if transposed else right, True
        if guess is None:
            solution, residual = np.zeros(len(right)), right
        else:
            solution = guess / self._scale if transposed else guess
            residual = self._residual(right, solution, transposed)
        size = _norm(residual)
        wanted = reduction * size
        if reduction >= ONE_PASS and not self._is_split:
            # A pass mends entries far below the largest too, though the norm cannot show that.
            candidate = residual.copy()
            _accumulate(self._triangles[0], transposed, candidate, candidate)
            candidate += solution
            left = self._residual(right, candidate, transposed)
            if (smaller := _norm(left)) < size or smaller <= 10 * self._rounding(candidate):
                solution, residual, size = candidate, left, smaller
        while steps > 0 and size > wanted and size > (enough := max(wanted, self._rounding(solution))):
            share = max(enough / size / 2, REDUCTION_PER_RUN)
            correction, used = self._bicgstab(residual / size, transposed, share, steps, tick)
            steps -= used
            candidate = solution + size * correction
            residual = self._residual(right, candidate, transposed)
            if not (smaller := _norm(residual)) < size:
                break
            solution, size = candidate, smaller
        solved = size <= wanted or size <= 10 * self._rounding(solution)
        return solution * self._scale if transposed else solution, bool(solved)

    @abstractmethod
    def _rounding(self, solution: Floats) -> float: ...

    @abstractmethod
    def _residual(self, right: Floats, solution: Floats, transposed: bool) -> Floats: ...

    @abstractmethod
    def _bicgstab(
        self, right: Floats, transposed: bool, reduction: float, steps: int, tick: Callable[[], None]
    ) -> tuple[Floats, int]: ...

    def _iterate(
        self,
        right: Floats,
        spare: Floats,
        transposed: bool,
        wanted: float,
        steps: int,
        tick: Callable[[], None],
    ) -> tuple[Floats, int]:
        """Solve the preconditioned system, until the squared residual is as `wanted`."""
        work = np.empty((7, len(right)))
        work[0] = work[1] = right
        # The usual shadow vector, the first residual, is often a single state, and the method breaks down.
        work[2], work[3], used = right + _norm(right) / len(right), 0, 0
        while used < steps:
            used += 1
            tick()
            if not _bicgstab_step(*self._triangles, self._is_split, transposed, spare, work, wanted) > wanted:
                break
        return work[3], used


class SplitSystem(System):
    """P is the given rows of the matrix."""

    _is_split = True

    def __init__(self, matrix: Matrix, rows: Indices, discount: float) -> None:
        first = matrix[0]
        size, entries = len(rows), int((first[1:][rows] - first[rows]).sum())
        split = np.empty(entries, np.uint32), np.empty(entries, np.uint32), np.empty(entries)
        pivot, self._diagonal = np.ones(size), np.ones(size)
        lower, upper = _split(matrix, rows, discount, pivot, self._diagonal, split)
        self._scale = 1 / pivot
        self._triangles = (
            (split[0][:lower], split[1][:lower], split[2][:lower]),
            (split[0][upper:], split[1][upper:], split[2][upper:]),
        )

    def _rounding(self, solution: Floats) -> float:
        return ROUNDING * _norm(self._diagonal * solution)

    def _residual(self, right: Floats, solution: Floats, transposed: bool) -> Floats:
        residual = right - self._diagonal * solution
        for triangle in self._triangles:
            _accumulate(triangle, transposed, solution, residual)
        return residual

    def _bicgstab(
        self, right: Floats, transposed: bool, reduction: float, steps: int, tick: Callable[[], None]
    ) -> tuple[Floats, int]:
        _accumulate(self._triangles[0], transposed, right, right)
        wanted = reduction**2 * _dot(right, right)
        solution, used = self._iterate(right, 2 - self._diagonal, transposed, wanted, steps, tick)
        _accumulate(self._triangles[1], transposed, solution, solution)
        return solution, used


class FactoredSystem(System):
    """The scaled matrix is M − R. Substituting by `steps` applies M⁻¹, and R holds what was `dropped`."""

    _is_split = False

    def __init__(
        self,
        matrix: Matrix,
        rows: Indices,
        discount: float,
        scale: Floats,
        steps: Triangle,
        dropped: Triangle,
    ) -> None:
        self._chain, self._scale, self._triangles = (matrix, rows, discount), scale, (steps, dropped)
        self.is_exact = not len(dropped[0])

    def _rounding(self, solution: Floats) -> float:
        return ROUNDING * _norm(self._scale * solution)

    def _residual(self, right: Floats, solution: Floats, transposed: bool) -> Floats:
        return _scaled_residual(*self._chain, self._scale, transposed, right, solution)

    def _bicgstab(
        self, right: Floats, transposed: bool, reduction: float, steps: int, tick: Callable[[], None]
    ) -> tuple[Floats, int]:
        _accumulate(self._triangles[0], transposed, right, right)
        return self._iterate(right, self._scale, transposed, reduction**2 * _dot(right, right), steps, tick)


def _norm(vector: Floats) -> float:
    """BLAS would sum in an order that depends on the number of threads."""
    return sqrt(_dot(vector, vector))


@njit(cache=True, nogil=True, fastmath={"contract"})
def _scaled_residual(
    matrix: Matrix,
    rows: Indices,
    discount: float,
    scale: Floats,
    transposed: bool,
    right: Floats,
    solution: Floats,
) -> Floats:
    (first, column, probability), residual = matrix, right.copy()
    for state in range(len(rows)):
        start, stop = first[rows[state]], first[rows[state] + 1]
        if transposed:
            visits = scale[state] * solution[state]
            residual[state] -= visits
            for entry in range(start, stop):
                residual[column[entry]] += discount * visits * probability[entry]
        else:
            ahead = 0.0
            for entry in range(start, stop):
                ahead += probability[entry] * solution[column[entry]]
            residual[state] -= scale[state] * (solution[state] - discount * ahead)
    return residual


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
    lower: Triangle,
    upper: Triangle,
    is_split: bool,
    transposed: bool,
    twice_less_diagonal: Floats,
    vector: Floats,
    spare: Floats,
    image: Floats,
) -> None:
    """image = (I − L)⁻¹(D − L − U)(I − U)⁻¹·vector if it is split, and otherwise (I − M⁻¹R)·vector."""
    if is_split:
        for state in range(len(vector)):
            spare[state] = vector[state]
        _accumulate(upper, transposed, spare, spare)
        for state in range(len(vector)):
            image[state] = vector[state] - twice_less_diagonal[state] * spare[state]
        _accumulate(lower, transposed, image, image)
        for state in range(len(vector)):
            image[state] += spare[state]
    else:
        image[:] = 0.0
        _accumulate(upper, transposed, vector, image)
        _accumulate(lower, transposed, image, image)
        for state in range(len(vector)):
            image[state] = vector[state] - image[state]


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for state in range(len(left)):
        total += left[state] * right[state]
    return total


@njit(cache=True, nogil=True, error_model="numpy")
def _bicgstab_step(
    lower: Triangle,
    upper: Triangle,
    is_split: bool,
    transposed: bool,
    twice_less_diagonal: Floats,
    work: Floats,
    wanted: float,
) -> float:
    """Advance by one step. Returns the squared residual, or NaN after a breakdown."""
    residual, direction, shadow, solution = work[0], work[1], work[2], work[3]
    moved, bent = work[4], work[5]
    rho = _dot(shadow, residual)
    _apply(lower, upper, is_split, transposed, twice_less_diagonal, direction, work[6], moved)
    alpha = rho / _dot(shadow, moved)
    if alpha == 0 or not np.isfinite(alpha):
        return np.nan
    for state in range(len(residual)):
        solution[state] += alpha * direction[state]
        residual[state] -= alpha * moved[state]
    size = _dot(residual, residual)
    if size <= wanted:
        return size
    _apply(lower, upper, is_split, transposed, twice_less_diagonal, residual, work[6], bent)
    omega = _dot(bent, residual) / _dot(bent, bent)
    for state in range(len(residual)):
        solution[state] += omega * residual[state]
        residual[state] -= omega * bent[state]
    beta = _dot(shadow, residual) / rho * alpha / omega
    for state in range(len(residual)):
        direction[state] = residual[state] + beta * (direction[state] - omega * moved[state])
    return _dot(residual, residual)
