"""What some rows can prove about a policy that does not depend on them, on either basis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmdpkit.arrays import Flags, Floats
from cmdpkit.offline.counts import Counts
from cmdpkit.offline.estimate import Estimate, estimate_policy
from cmdpkit.offline.finite_sample import finite_sample_bound
from cmdpkit.offline.large_sample import Spread, large_sample_bound
from cmdpkit.offline.loops import enters_loop, has_trap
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
    """All of the log. It only tells which states exist, and how long episodes can go on."""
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
        return whole.entered | (whole.state_rows + whole.initial > 0)

    @cached_property
    def may_hide_states(self) -> bool:
        """Whether there may be a state of which the log shows nothing."""
        return self.spec.states is None or not self.known[self.whole.pair_state].all()

    @property
    def lacks_length(self) -> bool:
        return self.options.basis == "finite_sample" and not self._most_steps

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
        counts, most = self.counts, sides.worst_sum(self._most_steps or 1)
        if self.options.basis == "finite_sample":
            closed = self.spec.states is not None
            bound = finite_sample_bound(
                counts, estimate.policy, sides, most, closed=closed, delta=delta, tick=self.tick
            )
        else:
            spread = Spread(estimate, sides, self._unknown(estimate, sides))
            bound = large_sample_bound(
                spread, self.whole if self.may_hide_states else None, self.known, delta
            )
            most = most if self._most_steps else np.where(sides.worst > 0, np.inf, 0)
        # An episode that starts in a terminal state costs nothing, which may be more than `most`.
        return np.minimum(bound if counts.starts else np.inf, most.clip(min=0))

    def may_never_end(self, policy: Floats) -> bool:
        """Whether nothing limits how long an episode goes on. An unseen outcome may lead to any trap."""
        if self._most_steps:
            return False
        # A way out that only the training rows show does not tell the judging rows how long a loop lasts.
        return self._has_trap or any(enters_loop(counts, policy) for counts in {self.counts, self.whole})

    @cached_property
    def _has_trap(self) -> bool:
        return has_trap(self.whole)

    @property
    def _most_steps(self) -> float | None:
        """The most discounted steps that an episode can have, if that is known."""
        return self.counts.horizon if self.counts.discount < 1 else self.options.max_episode_length

    def _unknown(self, estimate: Estimate, sides: Sides) -> Floats:
        """(I,) The price of what the rows do not show. The training rows can raise it, which is safe."""
        if self._most_steps:
            return sides.worst_sum(self._most_steps)
        worst = estimate.worst(sides)
        if self.whole is self.counts:
            return worst
        return np.maximum(worst, estimate_policy(self.whole, estimate.policy, self.tick).worst(sides))

    def _length_is_in_doubt(self, estimate: Estimate) -> bool:
        """A guess at the length of an episode may price only what is rare."""
        guessed = not self._most_steps and estimate.blindness > MOST_GUESSED
        return guessed or self.may_never_end(estimate.policy)

    def lower(self, estimate: Estimate) -> Floats:
        """(I,) Bounds from below on all the budgets' costs at once, since any one of them can convict."""
        return -self.upper(estimate, self.sides.flipped(), self.delta / max(len(self.sides), 1))
