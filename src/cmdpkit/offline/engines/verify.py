"""VERIFY (Algorithm 3 of Chen, Zhang and Wen), and what the paper's theorems ask of a run."""

from dataclasses import dataclass
from math import log

import numpy as np

from cmdpkit.common.arrays import Floats, shares_of
from cmdpkit.offline.engines.deviation import Flow, Payoffs


@dataclass(frozen=True, kw_only=True)
class Theorem:
    """The constants of Theorem 4.1 and Propositions 4.3 and G.1, for one round."""

    flow: Flow
    payoffs: Payoffs
    psi: float
    epsilon: float
    """On the paper's scale, where a step's reward is in [−1, 1]."""
    delta: float

    @property
    def margin(self) -> Floats:
        """(I,) κ = 5φε, in the goal's units."""
        return 5 * self.payoffs.slater * self.epsilon * self.payoffs.cost_units

    @property
    def reference_floor(self) -> float:
        """ς, the least that μ̂ may be on a pair that is used."""
        return (
            self.payoffs.slater * self.epsilon / 100 / (2 * self._support * self.psi * self.flow.horizon**2)
        )

    @property
    def reference_rows(self) -> float:
        """N_e, the rows that must estimate μ̂."""
        confidence = log(6 * len(self.flow.reference) / self.delta)
        return 512 * self._support * confidence * self._rows_for(self.epsilon / 100)

    @property
    def verify_rows(self) -> float:
        """N_v, the rows that VERIFY must see."""
        states = len(self.flow.initial)
        confidence = 4 * log(40 * states * max(len(self.payoffs.limits), 1) / self.delta)
        return 64 * states * confidence * self._rows_for(self.epsilon / 10)

    def holds(self, *, reference_rows: int, verify_rows: int, as_assumed: bool) -> bool:
        """Whether a pass proves the policy safe.

        `as_assumed` is what only the caller knows: the rows are independent, φ and the units are known
        rather than estimated, and the limits were tightened by `margin`.
        """
        return (
            as_assumed
            and self.flow.discount < 1
            and self.epsilon <= (1 - self.flow.discount) ** -1 / 50
            and reference_rows >= self.reference_rows
            and verify_rows >= self.verify_rows
            and bool((self.flow.reference[self.flow.usable] >= self.reference_floor).all())
        )

    @property
    def _support(self) -> int:
        return min(len(self.flow.reference), len(self.flow.initial) + len(self.payoffs.limits))

    def _rows_for(self, accuracy: float) -> float:
        return self.psi * self.flow.horizon**4 / (self.payoffs.slater * accuracy) ** 2


@dataclass(frozen=True, kw_only=True)
class Verification:
    smallest_epsilon: float
    """VERIFY passes at this ε and above, on the paper's scale."""
    flow_residual: float
    objective: float
    """Ĵ, in the goal's units."""

    def passes(self, epsilon: float) -> bool:
        return epsilon >= self.smallest_epsilon


def verify(flow: Flow, occupancy: Floats, fresh_flow: Flow, fresh_payoffs: Payoffs) -> Verification:
    """Check an occupancy that was learned on `flow` against rows that played no part in it.

    `fresh_flow` and `fresh_payoffs` hold those rows' shares and means, with the round's limits, units and φ.
    """
    weight = shares_of(occupancy, flow.reference)
    reweighted = weight * fresh_flow.reference
    residual = float(np.abs(fresh_flow.imbalance(reweighted)).sum())
    overspend = (fresh_payoffs.costs @ reweighted - fresh_payoffs.limits) / fresh_payoffs.cost_units
    return Verification(
        smallest_epsilon=max(residual * flow.horizon / 1.5, float(overspend.max(initial=0)) / 3)
        / fresh_payoffs.slater,
        flow_residual=residual,
        objective=float(fresh_payoffs.reward @ reweighted),
    )
