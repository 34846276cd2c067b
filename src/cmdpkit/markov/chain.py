"""Values and occupancy of a Markov chain that ends or is discounted: the solutions of (I − γP)x = b.

A small chain has dense factors. A large one has sparse factors that follow its structure or, if it is so well
mixed that they would fill in, is solved iteratively. When a method fails, the next takes over for good.
"""

from collections.abc import Callable
from functools import cached_property
from math import isqrt
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import lgmres, splu

from cmdpkit.common.arrays import Codes, Flags, Floats

if TYPE_CHECKING:
    from cmdpkit.markov.krylov import Indices, Matrix, System
    from cmdpkit.markov.ordering import Ordering

Tick = Callable[[], None]
"""Called often during long work. It may raise, to stop it."""

# Up to this many states, dense factors are as quick as anything, and Numba need not be loaded.
SMALL = 150
# Sparse factors hold dense blocks about as wide as the chain's band.
WIDEST_BAND = 4_000
# Iterations to give a method before the next is tried, and to spend when none is left.
STEPS, LAST_STEPS, LAST_RUNS = 100, 1_000, 20
# A second solve cuts what is left of the residual by this much.
REFINEMENT = 1e-12
# The relative rounding error allowed for in each probability and in each residual.
ROUNDING = 4 * np.finfo(np.float64).eps
# Below this, rounding is no longer relative.
UNDERFLOW = 1e-290


def no_tick() -> None:
    """For a caller that does not watch."""


class Chain:
    """P is `successors`, or the given `rows` of it. From each state, γP must lose all its mass in time.

    Only speed depends on `start`: a state from which the chain sets out, or None if the states are already
    numbered as `Ordering` would place them. A small chain's `successors` may be a dense array.
    """

    def __init__(
        self,
        successors: csr_array | Floats,
        discount: float = 1.0,
        *,
        rows: Codes | None = None,
        start: int | None = 0,
        refines: bool = False,
        tick: Tick = no_tick,
    ) -> None:
        self._successors, self._discount, self._tick = successors, float(discount), tick
        self._size = successors.shape[1]
        self._rows, self._start = rows, start
        self._is_factorised = False
        self._fronts: Ordering | None = None
        """Set once a chain in order proves to be one wide component, whatever few states lie outside it."""
        self._was_well_mixed = False
        """Whether the last solve, of this chain or of the policy before, found it so."""
        self._failed = 0
        """How many of the methods for a large chain have."""
        self.is_exact = False
        """Whether the last solve was by exact factors, which keep even the rarest entries."""
        self.refines = refines
        """Whether to solve twice, so that entries far below the largest are accurate too."""

    def with_rows(self, rows: Codes) -> "Chain":
        """Another policy's chain on the same model. It starts from what this one has shown of its shape."""
        chain = Chain(
            self._successors,
            self._discount,
            rows=rows,
            start=self._start,
            refines=self.refines,
            tick=self._tick,
        )
        chain._fronts, chain._was_well_mixed = self._fronts, self._was_well_mixed
        return chain

    def values(self, reward: Floats, guess: Floats | None = None, reduction: float = 0.0) -> Floats:
        """(S,) The expected sum of `reward` from each state.

        Exact to rounding, unless it is enough to cut the residual of `guess` by `reduction`.
        """
        return self._solve(reward, guess, reduction, transposed=False)

    def occupancy(self, initial: Floats, guess: Floats | None = None, reduction: float = 0.0) -> Floats:
        """(S,) The expected, discounted number of visits to each state."""
        return np.maximum(self._solve(initial, guess, reduction, transposed=True), 0)

    def occupancy_error(self, initial: Floats, occupancy: Floats) -> Floats:
        """(S,) A bound on the error of each entry, however `occupancy` was found. Infinite if there is none.

        (I − γPᵀ)⁻¹ has no negative entry, so any e with (I − γPᵀ)e ≥ |residual| bounds the error.
        """

        def outflow(visits: Floats) -> Floats:
            return visits - self._discount * (visits @ self._matrix)

        residual = np.abs(initial - outflow(occupancy)) + ROUNDING * occupancy
        if not residual.any():
            return residual
        # An iterative solve is accurate only beside the largest entries, so none may be far smaller.
        floor = (REFINEMENT if self.refines else 1e-3) * residual.mean()
        residual += UNDERFLOW if self.is_exact else floor
        error = self.occupancy(residual)
        covered = ((outflow(error) - ROUNDING * error) / residual).min()
        return error / covered if covered > 0 else np.full(self._size, np.inf)

    def factorise(self) -> bool:
        """Solve by factors from now on, which keeps even the rarest entries. False if they would not fit."""
        if not self.is_exact and (self._size <= SMALL or _band(self._matrix) <= WIDEST_BAND):
            self._is_factorised = self.is_exact = True
        return self.is_exact

    def longest_stay(self) -> float:
        """A bound on the expected, discounted number of steps from any state. Infinite if there is none."""
        steps = None
        for reduction in (0.1 / self._size**0.5, 0.0):
            steps = self.values(np.ones(self._size), steps, reduction)
            with np.errstate(invalid="ignore"):
                covered = (steps - self._discount * (self._matrix @ steps) - ROUNDING * steps).min()
            if covered > 0.5 and steps.min() > 0:
                return float(steps.max() / covered)
        return np.inf

    def is_sure_to_end(self, can_end: Flags) -> bool:
        """Whether it has no closed class. `can_end` marks the rows of `successors` that may end."""
        if self._size <= SMALL:
            ends, count = can_end if self._rows is None else can_end[self._rows], 0
            while count < (count := int(ends.sum())) < self._size:
                ends = ends | (self._matrix @ ends > 0)
            return count == self._size
        from cmdpkit.markov.ordering import is_sure_to_end

        return is_sure_to_end(*self._for_kernels, can_end)

    def _solve(self, right: Floats, guess: Floats | None, reduction: float, *, transposed: bool) -> Floats:
        solution = self._solve_once(right, guess, reduction, transposed)
        if not self.refines or reduction or self.is_exact:
            return solution
        matrix = self._matrix.T if transposed else self._matrix
        residual = right - solution + self._discount * (matrix @ solution)
        # The rounding error of the large entries would drown what the small ones still lack.
        residual[np.abs(residual) <= ROUNDING * (np.abs(right) + matrix @ np.abs(solution))] = 0
        return solution + self._solve_once(residual, None, REFINEMENT, transposed)

    def _solve_once(self, right: Floats, guess: Floats | None, reduction: float, transposed: bool) -> Floats:
        if not right.any():
            return np.zeros(self._size)
        with np.errstate(all="ignore"):  # a chain that is singular to rounding gives NaN
            while self._size > SMALL and not self._is_factorised:
                self._tick()
                if self._failed == 2:
                    return self._last_resort(right, guess, reduction, transposed)
                # A well-mixed chain is split first, and any other second.
                if system := self._split if self._is_well_mixed != bool(self._failed) else self._factored:
                    guess, solved = system.solve(
                        right, guess, transposed=transposed, reduction=reduction, steps=STEPS
                    )
                    if solved:
                        self.is_exact = system.is_exact
                        self._was_well_mixed = system.is_split and not self._failed
                        return guess
                self._failed += 1
                if self._failed == 2:
                    self.factorise()
            return self._whole_factors(right, transposed)

    def _last_resort(self, right: Floats, guess: Floats | None, reduction: float, transposed: bool) -> Floats:
        """BiCGSTAB for longer and, if that breaks down, LGMRES, whose residual never grows."""
        guess = np.zeros(self._size) if guess is None else guess
        for _ in range(LAST_RUNS):
            self._tick()
            better, solved = self._split.solve(
                right, guess, transposed=transposed, reduction=reduction, steps=LAST_STEPS
            )
            if solved or not np.isfinite(right).all():
                return better
            if np.allclose(better, guess, rtol=ROUNDING, atol=0):
                break
            guess = better
        system = eye_array(self._size) - self._discount * (self._matrix.T if transposed else self._matrix)
        settings = {"rtol": ROUNDING, "maxiter": LAST_RUNS, "callback": lambda _: self._tick()}
        return lgmres(system, right, guess, **settings)[0]

    @cached_property
    def _matrix(self) -> csr_array:
        matrix = self._successors if self._rows is None else self._successors[self._rows]
        return matrix.toarray() if self._size <= SMALL and not isinstance(matrix, np.ndarray) else matrix

    @cached_property
    def _for_kernels(self) -> "tuple[Matrix, Indices]":
        from cmdpkit.markov.krylov import for_kernels

        rows = np.arange(self._size, dtype=np.int32) if self._rows is None else self._rows
        return for_kernels(compact(self._successors)), rows.astype(np.int32, copy=False).view(np.uint32)

    @cached_property
    def _is_well_mixed(self) -> bool:
        from cmdpkit.markov.ordering import is_well_mixed

        if self._was_well_mixed:
            return True
        return self._start is not None and is_well_mixed(*self._for_kernels, self._start)

    @cached_property
    def _factored(self) -> "System | None":
        from cmdpkit.markov.factors import factorise
        from cmdpkit.markov.ordering import Ordering

        ordering = self._fronts or Ordering.of(*self._for_kernels, self._start)
        if self._start is None and not self._fronts and ordering.is_mostly_wide:
            self._fronts = Ordering.as_numbered(self._size)
        return factorise(*self._for_kernels, self._discount, ordering)

    @cached_property
    def _split(self) -> "System":
        from cmdpkit.markov.krylov import System

        return System.split(*self._for_kernels, self._discount)

    @cached_property
    def _whole_factors(self) -> Callable[[Floats, bool], Floats]:
        if self._size <= SMALL:
            factors, pivots, _ = dgetrf(np.eye(self._size) - self._discount * self._matrix)
            return lambda right, transposed: dgetrs(factors, pivots, right, trans=transposed)[0]
        try:
            # The diagonal dominates, so it needs no pivoting.
            sparse = splu(
                (eye_array(self._size) - self._discount * self._matrix).tocsc(), diag_pivot_thresh=0
            )
        except RuntimeError:
            return lambda right, transposed: np.full(self._size, np.nan)
        return lambda right, transposed: sparse.solve(right, "T" if transposed else "N")


def compact(matrix: csr_array) -> csr_array:
    """The same matrix with 32-bit indices, which the kernels expect."""
    if matrix.indices.dtype == matrix.indptr.dtype == np.int32:
        return matrix
    indices, first = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return csr_array((matrix.data, indices, first), shape=matrix.shape)


def warm_up() -> None:
    """Compile the kernels of each method, which no small problem reaches."""
    ones = np.ones(SMALL + 1)
    chain = Chain(eye_array(len(ones), format="csr"), 0.5)
    chain.values(ones)
    chain._last_resort(ones, None, 0.0, transposed=False)
    chain.is_sure_to_end(ones < 0)


def _band(matrix: csr_array) -> int:
    """How far apart linked states lie in a good order. A few hubs, such as a restart, do not count."""
    links = (matrix + matrix.T).tocsr()
    ordinary = np.diff(links.indptr) <= 10 * isqrt(links.shape[0])
    links = links[ordinary][:, ordinary]
    if not links.nnz:
        return int((~ordinary).sum())
    rank = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    rows, columns = links.nonzero()
    return int(np.abs(rank[rows] - rank[columns]).max() + (~ordinary).sum())
