"""An iterative solver for (I − γP)x = b and its transpose, in time linear in the size of P.

The method is BiCGSTAB (van der Vorst, 1992), with one of two preconditioners. A well-mixed chain is split:
with its rows divided by pivots, the matrix is D − L − U, and Eisenstat's trick (1981) applies (I − L)(I − U)
for the price of one product. Any other has sparse factors, which are often exact and then need no iteration.

SciPy's `bicgstab` would serve, but it took 1.08 s on a grid where this took 0.21 s.
"""

from typing import NamedTuple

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


class System(NamedTuple):
    """I − γP with its rows multiplied by `scale`, where P is the given rows of `matrix`.

    If it is split, it is `diagonal` − `first` − `second`. Otherwise it is M − R, where substituting by the
    steps of `first` applies M⁻¹, and `second` is R: what the factors dropped.
    """

    matrix: Matrix
    rows: Indices
    discount: float
    scale: Floats
    is_split: bool
    diagonal: Floats
    first: Triangle
    second: Triangle

    @classmethod
    def split(cls, matrix: Matrix, rows: Indices, discount: float) -> "System":
        scale, diagonal, lower, upper = _split(matrix, rows, discount)
        return cls(matrix, rows, discount, scale, True, diagonal, lower, upper)

    @property
    def is_exact(self) -> bool:
        """Whether it needs no iteration, so that even the rarest entries are accurate."""
        return not self.is_split and not len(self.second[0])

    def solve(
        self, right: Floats, guess: Floats | None, *, transposed: bool, reduction: float, steps: int
    ) -> tuple[Floats, bool]:
        """The best solution found, and whether it cut the residual by `reduction` or down to rounding."""
        # Copies, since the kernel works in place and is compiled for one kind of array.
        start = np.empty(0) if guess is None or self.is_exact else np.array(guess, np.float64)
        return _solve(self, np.array(right, np.float64), start, transposed, float(reduction), steps)


@njit(cache=True, nogil=True, error_model="numpy")
def _solve(
    system: System, right: Floats, solution: Floats, transposed: bool, reduction: float, steps: int
) -> tuple[Floats, bool]:
    if not transposed:
        right *= system.scale
    if not system.is_split and not len(system.second[0]):
        _accumulate(system.first, transposed, right, right)
        solution, solved = right, True
    else:
        if not len(solution):
            solution = np.zeros(len(right))
        elif transposed:
            solution /= system.scale
        solution, solved = _improve(system, right, solution, transposed, reduction, steps)
    if transposed:
        solution *= system.scale
    return solution, solved


@njit(cache=True, nogil=True, error_model="numpy")
def _improve(
    system: System, right: Floats, solution: Floats, transposed: bool, reduction: float, steps: int
) -> tuple[Floats, bool]:
    """Runs of BiCGSTAB, each from the true residual, for as long as they help."""
    residual, candidate = np.empty(len(right)), np.empty(len(right))
    size, rounding = _residual(system, right, solution, transposed, residual)
    wanted = reduction * size
    # A pass of the factors mends entries far below the largest too, though no norm can show that.
    is_one_pass = reduction >= ONE_PASS and not system.is_split
    while steps > 0 and (is_one_pass or size > max(wanted, rounding)):
        unit = 1.0 if is_one_pass else size
        residual /= unit
        _accumulate(system.first, transposed, residual, residual)
        if not is_one_pass:
            share = max(max(wanted, rounding) / size / 2, REDUCTION_PER_RUN)
            steps -= _bicgstab(system, transposed, residual, share, steps)
        if system.is_split:
            _accumulate(system.second, transposed, residual, residual)
        for state in range(len(right)):
            candidate[state] = solution[state] + unit * residual[state]
        smaller, least = _residual(system, right, candidate, transposed, residual)
        if smaller < size or (is_one_pass and smaller <= 10 * least):
            solution, candidate, size, rounding = candidate, solution, smaller, least
        elif is_one_pass:
            _residual(system, right, solution, transposed, residual)
        else:
            break
        is_one_pass = False
    return solution, size <= max(wanted, 10 * rounding)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _residual(
    system: System, right: Floats, solution: Floats, transposed: bool, residual: Floats
) -> tuple[float, float]:
    """Fill `residual`. Returns its norm, and the norm that rounding alone would leave."""
    for state in range(len(right)):
        residual[state] = system.diagonal[state] * solution[state]
    rounding = ROUNDING * np.sqrt(_dot(residual, residual))
    for state in range(len(right)):
        residual[state] = right[state] - residual[state]
    if system.is_split:
        _accumulate(system.first, transposed, solution, residual)
        _accumulate(system.second, transposed, solution, residual)
    else:
        (first, column, probability), rows, scale = system.matrix, system.rows, system.scale
        for state in range(len(rows)):
            start, stop, weight = first[rows[state]], first[rows[state] + 1], system.discount * scale[state]
            if transposed:
                weight *= solution[state]
                for entry in range(start, stop):
                    residual[column[entry]] += weight * probability[entry]
            else:
                ahead = 0.0
                for entry in range(start, stop):
                    ahead += probability[entry] * solution[column[entry]]
                residual[state] += weight * ahead
    return np.sqrt(_dot(residual, residual)), rounding


@njit(cache=True, nogil=True, error_model="numpy")
def _split(matrix: Matrix, rows: Indices, discount: float) -> tuple[Floats, Floats, Triangle, Triangle]:
    """One over each pivot, then D, L and U. The pivots are those of an incomplete factorisation."""
    (first, column, probability), upper = matrix, np.int64(0)
    for row in rows:
        upper += np.int64(first[row + 1] - first[row])
    # L fills these from the front, and U from the back.
    targets, sources, weights = np.empty(upper, np.uint32), np.empty(upper, np.uint32), np.empty(upper)
    pivot, diagonal, lower = np.ones(len(rows)), np.ones(len(rows)), 0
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
    below = targets[:lower], sources[:lower], weights[:lower]
    return 1 / pivot, diagonal, below, (targets[upper:], sources[upper:], weights[upper:])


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
def _apply(system: System, transposed: bool, vector: Floats, spare: Floats, image: Floats) -> None:
    """image = (I − L)⁻¹(D − L − U)(I − U)⁻¹·vector if it is split, and otherwise (I − M⁻¹R)·vector."""
    if system.is_split:
        for state in range(len(vector)):
            spare[state] = vector[state]
        _accumulate(system.second, transposed, spare, spare)
        for state in range(len(vector)):
            image[state] = vector[state] - (2 - system.diagonal[state]) * spare[state]
        _accumulate(system.first, transposed, image, image)
        for state in range(len(vector)):
            image[state] += spare[state]
    else:
        image[:] = 0.0
        _accumulate(system.second, transposed, vector, image)
        _accumulate(system.first, transposed, image, image)
        for state in range(len(vector)):
            image[state] = vector[state] - image[state]


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _dot(left: Floats, right: Floats) -> float:
    """BLAS would sum in an order that depends on the number of threads."""
    total = 0.0
    for state in range(len(left)):
        total += left[state] * right[state]
    return total


@njit(cache=True, nogil=True, error_model="numpy")
def _bicgstab(system: System, transposed: bool, vector: Floats, reduction: float, steps: int) -> int:
    """Solve the preconditioned system in place, as far as it gets. Returns the steps that it took."""
    work, size = np.empty((6, len(vector))), _dot(vector, vector)
    residual, direction, shadow, moved, bent, spare = work[0], work[1], work[2], work[3], work[4], work[5]
    # The usual shadow vector, the first residual, is often a single state, and the method breaks down.
    spread, wanted = np.sqrt(size) / len(vector), reduction**2 * size
    for state in range(len(vector)):
        residual[state] = direction[state] = vector[state]
        shadow[state], vector[state] = vector[state] + spread, 0.0
    rho = _dot(shadow, residual)
    for step in range(1, steps + 1):
        _apply(system, transposed, direction, spare, moved)
        alpha = rho / _dot(shadow, moved)
        if alpha == 0 or not np.isfinite(alpha):
            return step
        for state in range(len(vector)):
            vector[state] += alpha * direction[state]
            residual[state] -= alpha * moved[state]
        if _dot(residual, residual) <= wanted:
            return step
        _apply(system, transposed, residual, spare, bent)
        omega = _dot(bent, residual) / _dot(bent, bent)
        for state in range(len(vector)):
            vector[state] += omega * residual[state]
            residual[state] -= omega * bent[state]
        if not _dot(residual, residual) > wanted:
            return step
        before, rho = rho, _dot(shadow, residual)
        beta = rho / before * alpha / omega
        for state in range(len(vector)):
            direction[state] = residual[state] + beta * (direction[state] - omega * moved[state])
    return steps
