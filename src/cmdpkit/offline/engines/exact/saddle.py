"""The saddle problem as one matrix between two boxes, which is the form that both methods take."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array, hstack, safely_cast_index_arrays

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.engines.deviation import Flow, Payoffs, Watch


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Saddle:
    """max over 0 ≤ x ≤ caps, min over lower ≤ y ≤ upper, of reward·x + y·(bounds − x matrix).

    It is on the paper's scale. x covers the usable pairs. y is V on the live states, then λ, then the
    multiplier of Σ x/μ̂. The limit on Σ x is left out: the flow implies it, or with no discount the caps do.
    """

    matrix: csr_array
    reward: Floats
    caps: Floats
    bounds: Floats
    lower: Floats
    upper: Floats

    def advantage(self, y: Floats) -> Floats:
        """The gradient in x."""
        return self.reward - self.matrix @ y


@dataclass(frozen=True, eq=False, repr=False)
class SaddlePoint:
    x: Floats
    y: Floats
    iterations: int
    converged: bool


class Method(Protocol):
    def solve(self, saddle: Saddle, watch: Watch) -> SaddlePoint:
        """Start from the answer to the saddle problem before, which had the same shape."""


def constraint_matrix(flow: Flow, payoffs: Payoffs) -> csr_array:
    pairs, states = flow.successors.shape
    leaving = csr_array((np.ones(pairs), flow.pair_state, np.arange(pairs + 1)), shape=(pairs, states))
    balance = (leaving - flow.discount * flow.successors)[flow.usable][:, flow.live]
    costs = payoffs.costs[:, flow.usable] / payoffs.cost_units[:, None]
    matrix = hstack((balance, csr_array(np.vstack((costs, _spread_column(flow, payoffs))).T)), format="csr")
    matrix.indices, matrix.indptr = safely_cast_index_arrays(matrix, np.int32)
    return matrix


def build_saddle(flow: Flow, payoffs: Payoffs, psi: float, matrix: csr_array) -> Saddle:
    sizes = [int(flow.live.sum()), len(payoffs.limits), 1]
    value_bound = payoffs.value_bound(max(flow.horizon, flow.longest))
    caps = np.minimum(flow.caps(psi), flow.mass_limit(psi))[flow.usable]
    # A bound far past what the caps allow would change nothing, and would cost digits.
    spread = min(psi * flow.horizon, 2 * caps @ _spread_column(flow, payoffs))
    return Saddle(
        matrix=matrix,
        reward=payoffs.reward[flow.usable] / payoffs.reward_unit,
        caps=caps,
        bounds=np.concatenate((flow.initial[flow.live], payoffs.limits / payoffs.cost_units, [spread])),
        lower=np.repeat([-value_bound, 0, 0], sizes),
        upper=np.repeat([value_bound, payoffs.multiplier_bound, np.inf], sizes),
    )


def _spread_column(flow: Flow, payoffs: Payoffs) -> Floats:
    return 1 / (flow.reference[flow.usable] * flow.support(len(payoffs.limits)))
