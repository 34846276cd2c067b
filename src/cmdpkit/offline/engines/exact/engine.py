"""The counts engine: solves one log's saddle problem many times, each from the answer before."""

import numpy as np
from scipy.sparse import csr_array

from cmdpkit.offline.engines.deviation import Flow, Payoffs, SaddleSolution, Watch, unwatched
from cmdpkit.offline.engines.exact.saddle import Method, Saddle, SaddlePoint, build_saddle, constraint_matrix
from cmdpkit.offline.engines.exact.simplex import Simplex

# Up to this many states and constraints the simplex method is the quicker, even where its basis fills in.
SIMPLEX_ROWS = 300
# Gradients stall on long chains of states, which are what keeps a basis sparse. Up to this size the simplex
# method takes over from them.
RESCUE_ROWS = 3_000
# It also takes the later solves once gradients have needed this many iterations for each row, unless a pair
# has more entries than this on average.
SLOW_ITERATIONS, FEW_ENTRIES = 4, 9
# A rough solve has this many times the tolerances, except on a chain, whose far end it would miss.
ROUGH = 10
# ψ binds if doubling it could add more than this for each step, on the paper's scale.
NEGLIGIBLE_GAIN = 1e-4


class CountsEngine:
    def __init__(self, flow: Flow, *, is_rough: bool = False) -> None:
        """A rough engine serves to compare settings, and none of its policies is returned."""
        self._flow, self._is_rough = flow, is_rough
        self._method: Method | None = None
        self._built: tuple[Payoffs, csr_array] | None = None

    def solve(self, payoffs: Payoffs, psi: float, watch: Watch = unwatched) -> SaddleSolution:
        flow = self._flow
        saddle = build_saddle(flow, payoffs, psi, self._matrix(payoffs))
        point = self._saddle_point(saddle, watch)
        occupancy, values = np.zeros(len(flow.reference)), np.zeros(len(flow.initial))
        states = int(flow.live.sum())
        occupancy[flow.usable], values[flow.live] = point.x, point.y[:states]
        # The optimum is concave in ψ, so the prices of the caps and of Σ x/μ̂ bound what doubling can add.
        gain = point.x @ saddle.advantage(point.y).clip(min=0) + point.y[-1] * saddle.bounds[-1]
        binds, found = bool(gain > NEGLIGIBLE_GAIN * flow.horizon), (occupancy, values, point.y[states:-1])
        return SaddleSolution(
            flow, payoffs, found, binds=binds, iterations=point.iterations, converged=point.converged
        )

    def _saddle_point(self, saddle: Saddle, watch: Watch) -> SaddlePoint:
        pairs, rows = saddle.matrix.shape
        may_be_chain = rows <= RESCUE_ROWS and saddle.matrix.nnz <= FEW_ENTRIES * pairs
        if self._method is None:
            slack = ROUGH if self._is_rough and not may_be_chain else 1
            self._method = Simplex() if min(pairs, rows) <= SIMPLEX_ROWS else self._hybrid_gradient(slack)
        point = self._method.solve(saddle, watch)
        is_slow = not point.converged or (may_be_chain and point.iterations > SLOW_ITERATIONS * rows)
        if not is_slow or rows > RESCUE_ROWS or isinstance(self._method, Simplex):
            return point
        self._method = Simplex()
        return point if point.converged else self._method.solve(saddle, watch)

    def _hybrid_gradient(self, slack: float) -> Method:
        from cmdpkit.offline.engines.exact.hybrid import HybridGradient  # small jobs do not load Numba

        flow = self._flow
        return HybridGradient(int(flow.live.sum()), flow.horizon * flow.reference[flow.usable], slack)

    def _matrix(self, payoffs: Payoffs) -> csr_array:
        if self._built is not None:
            last, matrix = self._built
            if last.costs is payoffs.costs and last.cost_units is payoffs.cost_units:
                return matrix
        self._built = payoffs, constraint_matrix(self._flow, payoffs)
        return self._built[1]
