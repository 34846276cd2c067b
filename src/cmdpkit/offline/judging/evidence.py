"""What some rows can prove about a policy that does not depend on them, on any basis."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.spec import Budget, Spec
from cmdpkit.offline.study.options import CertificateOptions
from cmdpkit.offline.study.protocols import Estimate, Estimator, P
from cmdpkit.offline.study.sides import Sides


@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Generic[P]):
    spec: Spec
    options: CertificateOptions
    estimator: Estimator[P]
    risk_share: float = 1.0
    """Of the job's risk, where other claims take the rest."""
    refutation: str | None = None
    """What the log refutes of the assumptions. There is then no bound."""
    allowance: Floats | None = None
    """(J,) What each signal's bound adds for a negligible departure from the Markov assumption."""

    @property
    def delta(self) -> float:
        return self.risk_share * (1 - self.options.confidence)

    @cached_property
    def signals(self) -> Sides:
        return Sides.of_signals(self.spec, self.estimator.seen)

    @cached_property
    def budgets(self) -> tuple[Budget, ...]:
        """The problem's, with an estimate for each limit that is a share of the logged behaviour's value."""
        spec = self.spec
        if not any(budget.share for budget in spec.budgets):
            return spec.budgets
        logged = dict(zip(spec.signals, self.estimator.logged.value(self.signals).tolist(), strict=True))
        return tuple(
            replace(each, limit=each.share * logged[each.signal] or each.limit) for each in spec.budgets
        )

    @cached_property
    def sides(self) -> Sides:
        return Sides.of_budgets(self.spec, self.budgets, self.estimator.seen)

    @property
    def most_steps(self) -> float:
        """The most discounted steps that an episode has left on average. Infinite if that is not known."""
        promises = (self.options.max_episode_length, self.options.max_mean_remaining_steps)
        return min([self.spec.criterion.most_steps, *filter(None, promises)])

    def worst(self, sides: Sides) -> Floats:
        """(I,) The worst cost-to-go, and infinite where nothing bounds it."""
        return sides.worst_sum(self.most_steps)

    def boundable(self, sides: Sides) -> Flags:
        """(I,) Whether enough was declared, and nothing refuted, for any bound at all."""
        is_finite = np.isfinite(self.worst(sides) + np.where(sides.share > 0, self.worst(sides.flipped()), 0))
        return sides.declared & is_finite & (self.refutation is None)

    def upper(self, estimate: Estimate, sides: Sides, delta: float, growth: float = 1.0) -> Floats:
        """(I,) Each cost is at most this with probability 1 − δ. Infinite where there is no bound.

        Against the logged behaviour, the bound is on the difference, with the estimated limit added back.
        """
        bounded = self.boundable(sides)
        if not bounded.any():
            return np.full(len(sides), np.inf)
        most = np.where(bounded, self.worst(sides), sides.worst)
        if sides.share.any():
            bound = self._against_logged(estimate, sides, most, delta, growth)
        else:
            bound = estimate.upper(sides, most, delta, growth)
        if self.allowance is not None:
            bound = bound + (1 + sides.share) * self.allowance[sides.signal]
        # An estimate past the promised range is evidence against the promise.
        most = np.where((estimate.value(sides) > sides.worst_rest) | (sides.share > 0), np.inf, most)
        # An episode that starts in a terminal state costs nothing, which may be more than `most`.
        return np.where(bounded, np.fmin(bound, most.clip(min=0)), np.inf)

    def lower(self, estimate: Estimate) -> Floats:
        """(I,) Bounds from below on all the budgets' costs at once, since any one can show a violation."""
        return -self.upper(estimate, self.sides.flipped(), self.delta / max(len(self.sides), 1))

    def _against_logged(
        self, estimate: Estimate, sides: Sides, most: Floats, delta: float, growth: float
    ) -> Floats:
        logged, turned = self.estimator.logged, sides.flipped()
        least = self.worst(turned)
        least, limit = np.where(np.isfinite(least), least, turned.worst), sides.share * logged.value(sides)
        if estimate.is_exact:
            own = estimate.upper(sides, most, delta / 2, growth)
            return own + sides.share * logged.upper(turned, least, delta / 2, growth) + limit
        covariance = -estimate.covariance(logged, sides)
        difference = estimate.moments(sides, most).plus(
            sides.share, logged.moments(turned, least), covariance
        )
        return difference.grown(growth).upper(delta) + limit
