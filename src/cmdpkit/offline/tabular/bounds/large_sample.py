"""How uncertain the plug-in estimate of a fixed policy's cost is.

With occupancy ν, n rows of each pair, w = ν/n and cost-to-go V, the estimate has the variance

    σ² = Σ w·ν·Var(cost + γV(s′)),  plus that of an estimated initial distribution,

and one more row would move it by at most w·(worst outcome − mean outcome).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmdpkit.certificates.large_sample import Moments
from cmdpkit.common.arrays import Floats, shares_of
from cmdpkit.offline.study.sides import Sides
from cmdpkit.offline.tabular.counts.plug_in import PlugIn
from cmdpkit.offline.tabular.counts.sufficient import Counts

# In `pair_errors`, the log's typical variance counts as this many of a pair's rows.
PRIOR_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Spread:
    """How uncertain the estimate of each of I sides is."""

    estimate: PlugIn
    sides: Sides
    unknown: Floats
    """(I,) The cost-to-go of a pair with no rows."""

    @cached_property
    def to_go(self) -> Floats:
        """(S, I)"""
        return self.estimate.to_go(self.sides, self.unknown)

    @cached_property
    def value(self) -> Floats:
        """(I,) J"""
        return self.estimate.counts.initial @ self.to_go

    @cached_property
    def variance(self) -> Floats:
        """(K, I) Of one row's cost + γV(s′)."""
        mean, variance, _ = self._returns
        rows = self.estimate.counts.rows[:, None]
        # One row shows no variance. Its distance from the typical row overstates it, which is safe.
        alone = (mean - self.estimate.typical(self.sides)) ** 2
        return np.where(
            rows >= 2, variance * rows / np.maximum(rows - 1, 1), np.maximum(alone, variance) * rows
        )

    @cached_property
    def by_pair(self) -> Floats:
        """(K, I) Each pair's part of σ²."""
        return (self.estimate.weight * self.estimate.occupancy)[:, None] * self.variance

    @cached_property
    def error(self) -> Floats:
        """(I,) σ"""
        counts = self.estimate.counts
        at_start = counts.initial @ (self.to_go - self.value) ** 2 / max(counts.starts - 1, 1)
        return np.sqrt(self.by_pair.sum(axis=0) + at_start)

    @cached_property
    def pair_errors(self) -> Floats:
        """(K, I) A guess at the standard error of each pair's cost-to-go. No bound uses it."""
        rows = self.estimate.counts.rows[:, None]
        total = rows * self.variance
        typical = total.sum(axis=0) / max(rows.sum(), 1)
        return np.sqrt((total + PRIOR_ROWS * typical) / (rows + PRIOR_ROWS) / np.maximum(rows, 1))

    def jumps(self, ceiling: Floats, counts: Counts) -> Floats:
        """(K, I) What one more row among `counts` would add to J, with the worst cost and this cost-to-go."""
        weight = self.estimate.weight * self.estimate.counts.rows / (counts.rows + 1)
        worst = self.estimate.counts.worst_returns(self.sides, ceiling)
        return weight[:, None] * (worst - self._returns[0])

    def largest_jump(self, ceiling: Floats, counts: Counts) -> Floats:
        """(I,) The same for the pair, or the start of an episode, where it is largest."""
        at_start = (np.minimum(ceiling, self.sides.worst_rest) - self.value) / max(counts.starts, 1)
        return np.maximum(self.jumps(ceiling, counts).max(axis=0, initial=0), at_start)

    def moments(self, jump: Floats) -> Moments:
        value = self.estimate.value(self.sides)
        return Moments(
            value=value,
            allowance=self.value - value,
            error=self.error,
            jump=jump,
            skew=self._skew,
            feedback=self._feedback,
        )

    @cached_property
    def _returns(self) -> tuple[Floats, Floats, Floats]:
        counts = self.estimate.counts
        return counts.returns(self.sides, counts.at_next_state(self.to_go))

    @cached_property
    def _skew(self) -> Floats:
        """(I,) J's third cumulant over σ², where it is positive."""
        estimate, counts, deviation = self.estimate, self.estimate.counts, self._returns[2]
        noise, noise_skew = counts.noise[:, self.sides.signal], self.sides.of(counts.noise_skew)
        cubes = deviation * (deviation**2 + 3 * noise) + noise_skew
        by_pair = counts.averaging @ (counts.leverage[:, None] ** 2 * cubes)
        at_start = counts.initial @ (self.to_go - self.value) ** 3 / max(counts.starts, 1) ** 2
        return shares_of((estimate.weight**2 * estimate.occupancy) @ by_pair + at_start, self.error**2).clip(
            min=0
        )

    @cached_property
    def _feedback(self) -> Floats:
        """(I,) J's second-order rise over its first, as the model tilts one standard error its way."""
        estimate, counts = self.estimate, self.estimate.counts
        _, variance, deviation = self._returns
        per_step = counts.grouping @ ((estimate.policy * estimate.weight)[:, None] * variance)
        rise = np.array([estimate.chain.values(each) for each in per_step.T.copy()]).reshape(
            -1, counts.states
        )
        covariance = counts.averaging @ (counts.leverage[:, None] * deviation * counts.at_next_state(rise.T))
        second_order = counts.discount * (estimate.weight * estimate.occupancy) @ covariance
        return shares_of(second_order, self.error**3).clip(min=0)
