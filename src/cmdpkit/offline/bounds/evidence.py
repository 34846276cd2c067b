"""What some rows can prove about a policy that does not depend on them, on either basis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.spec import Spec
from cmdpkit.markov.chain import Tick
from cmdpkit.offline.bounds.finite_sample import finite_sample_bound
from cmdpkit.offline.bounds.large_sample import Spread, large_sample_bound
from cmdpkit.offline.counts.plug_in import Estimate, estimate_policy
from cmdpkit.offline.counts.sufficient import Counts
from cmdpkit.offline.study.options import CertificateOptions
from cmdpkit.offline.study.sides import Sides


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    spec: Spec
    options: CertificateOptions
    counts: Counts
    """The rows that judge."""
    whole: Counts
    """All of the log. It only tells which states exist."""
    tick: Tick
    refutation: str | None = None
    """What the log refutes of the assumptions. There is then no bound."""
    allowance: Floats | None = None
    """(J,) What each signal's bound adds for a negligible departure from the Markov assumption."""

    @property
    def delta(self) -> float:
        return 1 - self.options.confidence

    @cached_property
    def sides(self) -> Sides:
        """The problem's budgets."""
        return Sides.of_budgets(self.spec, self.spec.budgets, self.counts.signals)

    @cached_property
    def loss(self) -> Sides:
        return Sides.of_loss(self.spec, self.counts.signals)

    @cached_property
    def known(self) -> Flags:
        """(S,) The states in which the log shows an episode going on, or in which one can start."""
        whole = self.whole
        return whole.entered | (whole.state_rows + whole.initial > 0)

    @cached_property
    def may_hide_states(self) -> bool:
        """Whether there may be a state of which the log shows nothing."""
        return self.spec.states is None or not self.known[self.whole.pair_state].all()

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
        return sides.declared & np.isfinite(self.worst(sides)) & (self.refutation is None)

    def estimate(self, policy: Floats) -> Estimate:
        self.tick()
        return estimate_policy(self.counts, policy, self.tick)

    def upper(self, estimate: Estimate, sides: Sides, delta: float) -> Floats:
        """(I,) Each cost is at most this with probability 1 − δ. Infinite where there is no bound."""
        counts, bounded = self.counts, self.boundable(sides)
        if not (bounded.any() and counts.starts):
            return np.full(len(sides), np.inf)
        most = np.where(bounded, self.worst(sides), sides.worst)
        bound = BOUNDS[self.options.basis](self, estimate, sides, most, delta)
        bound += 0 if self.allowance is None else self.allowance[sides.signal]
        # An estimate past the promised range is evidence against the promise.
        most = np.where(estimate.value(sides) > sides.worst_rest, np.inf, most)
        # An episode that starts in a terminal state costs nothing, which may be more than `most`.
        return np.where(bounded, np.minimum(bound, most.clip(min=0)), np.inf)

    def lower(self, estimate: Estimate) -> Floats:
        """(I,) Bounds from below on all the budgets' costs at once, since any one of them can convict."""
        return -self.upper(estimate, self.sides.flipped(), self.delta / max(len(self.sides), 1))


def _large_sample(evidence: Evidence, estimate: Estimate, sides: Sides, most: Floats, delta: float) -> Floats:
    whole = evidence.whole if evidence.may_hide_states else None
    return large_sample_bound(Spread(estimate, sides, most), whole, evidence.known, delta)


def _finite_sample(
    evidence: Evidence, estimate: Estimate, sides: Sides, most: Floats, delta: float
) -> Floats:
    closed = evidence.spec.states is not None
    return finite_sample_bound(
        evidence.counts, estimate.policy, sides, most, closed=closed, delta=delta, tick=evidence.tick
    )


BOUNDS = {"large_sample": _large_sample, "finite_sample": _finite_sample}
