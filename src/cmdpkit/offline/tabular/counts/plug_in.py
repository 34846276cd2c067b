"""A policy evaluated on the model that some counts show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from cmdpkit.common.arrays import Floats, shares_of
from cmdpkit.markov.chain import Chain, Tick, no_tick
from cmdpkit.markov.recurrence import policy_matrix, reachable
from cmdpkit.offline.study.sides import Sides
from cmdpkit.offline.tabular.counts.sufficient import Counts

# A solve that loses or makes more probability than this has failed.
LOST_MASS = 1e-6


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PlugIn:
    """The sums stop at the first pair with no rows. What follows it is for the caller to price."""

    counts: Counts
    """Without the pairs of any loop that never ends."""
    policy: Floats
    """(K,)"""
    chain: Chain
    occupancy: Floats
    """(K,)"""
    sums: Floats
    """(S, J) The expected sum of each signal from each state."""
    unsupported: Floats
    """(S,) The discounted probability of taking a pair with no rows."""

    open_ended: Floats
    """(S,) The same, but for pairs on the last step of a finite horizon."""

    def exposure(self, sides: Sides) -> Floats:
        """(S, I) The weight of the unknown in each cost-to-go. With prices, the step itself is known."""
        after_the_step = self.counts.discount * self.open_ended[:, None]
        return np.where(self.counts.is_priced[sides.signal], after_the_step, self.unsupported[:, None])

    def to_go(self, sides: Sides, unknown: Floats) -> Floats:
        """(S, I) The cost-to-go, where what the rows do not show has the cost-to-go `unknown`."""
        return sides.of(self.sums) + self.exposure(sides) * unknown

    def typical(self, sides: Sides) -> Floats:
        """(I,) The mean cost-to-go where the policy spends its time: a neutral guess for an unknown one."""
        visits = self.counts.grouping @ self.occupancy
        return visits @ sides.of(self.sums) / max(visits @ (1 - self.unsupported), LOST_MASS)

    def value(self, sides: Sides) -> Floats:
        """(I,)"""
        return self.counts.initial @ self.to_go(sides, self.typical(sides))

    @cached_property
    def unsupported_mass(self) -> float:
        return float(self.counts.initial @ self.unsupported)

    @cached_property
    def weight(self) -> Floats:
        """(K,) The occupancy that each of a pair's rows stands for."""
        return shares_of(self.occupancy, self.counts.rows)


def loop_rows(counts: Counts, policy: Floats) -> Floats:
    """(S,) The policy's rows in the endless loop that each state is caught in, and 0 where it can get out."""
    found = np.zeros(counts.states)
    if counts.discount < 1:
        return found
    average = policy_matrix(counts.pair_state, policy, counts.states)
    links = average @ counts.successors
    stops = (average @ ((counts.ending > 0) | (counts.rows == 0)) > 0) | (np.diff(average.indptr) == 0)
    if (endless := ~reachable(links.T.tocsr(), stops)).any():
        _, loop = connected_components(links[endless][:, endless], directed=False)
        found[endless] = np.bincount(loop, (counts.grouping @ (counts.rows * (policy > 0)))[endless])[loop]
    return found


def estimate_policy(counts: Counts, policy: Floats, tick: Tick = no_tick) -> PlugIn:
    if (loops := loop_rows(counts, policy)).any():
        counts = counts.without((loops > 0)[counts.pair_state])
    average = policy_matrix(counts.pair_state, policy, counts.states)
    chain = Chain(average @ counts.successors, counts.discount, tick=tick)
    visits = chain.occupancy(counts.initial)
    sums = np.column_stack([chain.values(mean) for mean in (average @ counts.means).T.copy()])
    stops = average @ np.where(counts.rows > 0, 1 - counts.discount * (1 - counts.ending), 1)
    started = counts.initial[np.diff(average.indptr) > 0].sum()
    if not (
        np.isfinite(visits).all() and np.isfinite(sums).all() and abs(visits @ stops - started) < LOST_MASS
    ):
        # The chain is so near to endless that floating point cannot sum it, so the rows tell nothing.
        return estimate_policy(counts.without(counts.rows > 0), policy, tick)
    unseen = counts.rows == 0
    unsupported = chain.values(average @ unseen)
    return PlugIn(
        counts=counts,
        policy=policy,
        chain=chain,
        occupancy=visits[counts.pair_state] * policy,
        sums=sums,
        unsupported=unsupported,
        open_ended=chain.values(average @ (unseen & ~counts.final)) if counts.final.any() else unsupported,
    )
