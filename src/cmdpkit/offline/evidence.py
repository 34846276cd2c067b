"""What some rows can prove about a policy that does not depend on them, on either basis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmdpkit.arrays import Flags, Floats
from cmdpkit.offline.counts import Counts
from cmdpkit.offline.estimate import Estimate, estimate_policy, may_never_end
from cmdpkit.offline.finite_sample import finite_sample_bound
from cmdpkit.offline.large_sample import Spread, large_sample_bound
from cmdpkit.offline.options import CertificateOptions
from cmdpkit.offline.sides import Sides
from cmdpkit.planning.chain import Tick
from cmdpkit.spec import Spec

# With no discount, a policy that is likelier than this to take a pair with no rows has no bound.
MOST_GUESSED = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    spec: Spec
    options: CertificateOptions
    counts: Counts
    """The rows that judge."""
    whole: Counts
    """All of the log. It only tells which states exist, and which loops have a way out."""
    tick: Tick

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
        arrivals = np.bincount(whole.next_state, minlength=whole.states + 1)[:-1]
        return whole.grouping @ whole.rows + arrivals + whole.initial > 0

    @cached_property
    def may_hide_states(self) -> bool:
        """Whether there may be a state of which the log shows nothing."""
        return self.spec.states is None or not self.known[self.whole.pair_state].all()

    @property
    def lacks_length(self) -> bool:
        finite = self.options.basis == "finite_sample"
        return finite and self.counts.discount == 1 and self.options.max_episode_length is None

    def boundable(self, sides: Sides) -> Flags:
        """(I,) Whether enough was declared for any bound at all."""
        return sides.declared & ~(self.lacks_length & (sides.worst > 0))

    def estimate(self, policy: Floats) -> Estimate:
        self.tick()
        return estimate_policy(self.counts, policy, self.tick)

    def upper(self, estimate: Estimate, sides: Sides, delta: float) -> Floats:
        """(I,) Each cost is at most this with probability 1 − δ. Infinite where there is no bound."""
        bounded = self.boundable(sides) & ~((sides.worst > 0) & self._length_is_in_doubt(estimate))
        return np.where(bounded, self.formula(estimate, sides, delta) if bounded.any() else np.inf, np.inf)

    def formula(self, estimate: Estimate, sides: Sides, delta: float) -> Floats:
        """(I,) The basis's bound, whether or not its conditions hold."""
        counts = self.counts
        if self.options.basis == "finite_sample":
            most = sides.worst_sum(
                counts.horizon if counts.discount < 1 else self.options.max_episode_length or 1
            )
            closed = self.spec.states is not None
            bound = finite_sample_bound(
                counts, estimate.policy, sides, most, closed=closed, delta=delta, tick=self.tick
            )
        else:
            whole = self.whole if self.may_hide_states else None
            bound = large_sample_bound(
                Spread(estimate, sides, estimate.worst(sides)), whole, self.known, delta
            )
            most = (
                sides.worst_sum(counts.horizon)
                if counts.discount < 1
                else np.where(sides.worst > 0, np.inf, 0)
            )
        # An episode that starts in a terminal state costs nothing, which may be more than `most`.
        return np.minimum(bound if counts.starts else np.inf, most.clip(min=0))

    def _length_is_in_doubt(self, estimate: Estimate) -> bool:
        """With no discount, a guess at the length of an episode may price only what is rare."""
        if self.counts.discount < 1:
            return False
        guessed = self.options.basis == "large_sample" and estimate.blindness > MOST_GUESSED
        return guessed or may_never_end(self.whole, estimate.policy)

    def lower(self, estimate: Estimate) -> Floats:
        """(I,) Bounds from below on all the budgets' costs at once, since any one of them can convict."""
        return -self.upper(estimate, self.sides.flipped(), self.delta / max(len(self.sides), 1))
