"""The large-sample bound on a fixed policy's cost: a normal interval, widened for what the rows may hide.

With occupancy ν, n rows of each pair, w = ν/n and cost-to-go V, the estimate J has the variance

    σ² = Σ w·ν·Var(cost + γV(s′)),  plus that of an estimated initial distribution.

An outcome that was never seen can still have the probability log(1/δ)/n, which moves J by at most

    R = log(1/δ)·max w·(worst outcome − mean outcome).

The bound is

    J + ((zσ/(1 − c))ᵖ + Rᵖ)^(1/p) + (2z² + 1)/6 · κ₃/σ².

The last term is Edgeworth's correction for a studentised mean with the third cumulant κ₃. The feedback c
corrects for errors that raise the occupancy of the very pairs that they are in, as when the way out of a
costly state was seen only a few times. R is all of the margin when σ is 0, and fades as σ grows. The power p
is 4, or 3 at a very high confidence: the tests work out that the bound then holds for a normal error plus a
rare outcome of any rate.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np
from scipy.special import ndtri

from cmdpkit.common.arrays import Flags, Floats, shares_of
from cmdpkit.offline.counts.plug_in import Estimate
from cmdpkit.offline.counts.sufficient import Counts
from cmdpkit.offline.study.sides import Sides

# The normal quantile is taken at this share of δ. The rest is left for what the approximation misses.
NORMAL_SHARE = 0.6
# In `pair_errors`, the log's typical variance counts as this many of a pair's rows.
PRIOR_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Spread:
    """How uncertain the estimate of each of I sides is."""

    estimate: Estimate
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
        weight = self.estimate.weight * self.estimate.counts.rows / np.maximum(counts.rows, 1)
        worst = self.sides.worst_return(self.estimate.counts.discount, ceiling)
        return weight[:, None] * (worst - self._returns[0])

    def largest_jump(self, ceiling: Floats, counts: Counts) -> Floats:
        """(I,) The same for the pair, or the start of an episode, where it is largest."""
        at_start = (ceiling - self.value) / max(counts.starts, 1)
        return np.maximum(self.jumps(ceiling, counts).max(axis=0, initial=0), at_start)

    def margin(self, jump: Floats, delta: float) -> Floats:
        """(I,) The bound less J."""
        return margin(self.error, jump, self._skew, self._feedback, delta)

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


def margin(error: Floats, jump: Floats, skew: Floats, feedback: Floats, delta: float) -> Floats:
    """The bound less J, from σ, the largest jump, κ₃/σ² and c."""
    z, power = -ndtri(NORMAL_SHARE * delta), 4 if delta >= 0.001 else 3
    damping = 1 - z * feedback
    normal = shares_of(z * error, damping, np.inf)
    return (normal**power + (log(1 / delta) * jump) ** power) ** (1 / power) + (2 * z**2 + 1) / 6 * skew


def large_sample_bound(spread: Spread, whole: Counts | None, known: Flags, delta: float) -> Floats:
    """(I,) `spread.unknown` is the worst that a cost-to-go can be.

    An unseen outcome leads to one of the `known` states. If there may be others, it can also lead to one of
    those, but only so seldom that the `whole` log could have missed it.
    """
    estimate, counts = spread.estimate, spread.estimate.counts
    # A state with few rows may be far worse than they show, so give each pair one more row, at the worst.
    doubt = counts.grouping @ (estimate.policy / (counts.rows + 1))
    doubted = spread.to_go + doubt[:, None] * (spread.unknown - spread.to_go).clip(min=0)
    jump = spread.largest_jump(doubted[known].max(axis=0, initial=0), counts)
    if whole is not None:
        jump = np.maximum(jump, spread.largest_jump(spread.unknown, whole))
    return spread.value + spread.margin(jump, delta)
