"""The finite-sample bound on a fixed policy's cost: robust evaluation over time-uniform confidence sets.

The policy does not depend on the rows, so its true cost-to-go V is a fixed function, and each pair needs a
bound on just one mean: that of cost + γV(s′), which is at most some b. A gambler who bets on that mean with
the universal portfolio of Cover and Ordentlich ends within a factor 2√(n + 1) of the best fixed bet. By
Ville's inequality, then, with probability 1 − δ and for every n at once, some distribution below b has at
least the true mean and lies within a KL divergence of log(2√(n + 1)/δ)/n of the n rows. This holds however
the number of rows came about, and it does not grow with the number of successors.

So V ≤ TV, where T takes the worst mean within each of these balls. T is monotone, so each step of value
iteration from above is again a bound on V.

Where some of a pair's rows are censored, the others first bound the mean of V given that the episode goes on.
That bound then stands for V(s′) in every row that goes on.
"""

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.markov.chain import Tick
from cmdpkit.offline.study.sides import Sides
from cmdpkit.offline.tabular.counts.sufficient import Counts

# Stopping early only loosens the bound. It stops when a step gains less than this share of one step's range.
NEGLIGIBLE_GAIN = 1e-5
MAX_STEPS = 20_000


def finite_sample_bound(
    counts: Counts, policy: Floats, sides: Sides, most: Floats, *, closed: bool, delta: float, tick: Tick
) -> Floats:
    """(I,) No cost-to-go is above `most`. `closed` says that there are no states but those of the counts."""
    counts = counts.without(policy == 0)
    seen, acting = counts.rows > 0, counts.grouping @ policy > 0
    estimated_start = np.isfinite(counts.starts)
    # A pair is bounded in one way or, if it has censored rows, in two others.
    delta /= (policy > 0).sum() * (3 if counts.censored.any() else 1) + estimated_start
    radius = kl_radius(counts.rows[seen, None], delta)

    def ceiling(to_go: Floats) -> Floats:
        return (to_go.max(axis=0) if closed else most).clip(min=0)

    to_go, by_pair = acting[:, None] * most, np.tile(most, (len(policy), 1))
    for _ in range(MAX_STEPS):
        tick()
        mean, variance, _ = counts.returns(sides, _after(counts, to_go, ceiling(to_go), delta))
        worst = counts.worst_steps(sides) + counts.discount * ~counts.final[:, None] * ceiling(to_go)
        worst[seen] = worst_mean(mean[seen], variance[seen], worst[seen], radius)
        by_pair = np.minimum(by_pair, worst)
        last, to_go = to_go, counts.grouping @ (policy[:, None] * by_pair)
        if (last - to_go <= NEGLIGIBLE_GAIN * (sides.worst - sides.best)).all():
            break
    value = counts.initial @ to_go
    if not estimated_start:
        return value
    variance = counts.initial @ (to_go - value) ** 2
    return worst_mean(value, variance, ceiling(to_go), kl_radius(np.array([max(counts.starts, 1)]), delta))


def _after(counts: Counts, to_go: Floats, ceiling: Floats, delta: float) -> Floats:
    """(O, I) The cost-to-go after each outcome or, for a pair with censored rows, a bound on its mean."""
    after = counts.at_next_state(to_go)
    if counts.censored.any():
        followed = counts.next_state < counts.states
        share = np.where(counts.followed > 0, counts.followed, 1)[:, None]
        shown = to_go[counts.next_state * followed] * followed[:, None]
        mean = counts.averaging @ shown / share
        variance = counts.averaging @ (followed[:, None] * (shown - mean[counts.pair]) ** 2) / share
        most = worst_mean(
            mean, variance, ceiling, kl_radius((counts.rows[:, None] * share).clip(min=1), delta)
        )
        at = (counts.censored > 0)[counts.pair] & (counts.next_state != counts.states)
        after[at] = most[counts.pair[at]]
    return after


def worst_mean(mean: Floats, variance: Floats, ceiling: Floats, radius: Floats) -> Floats:
    """A bound on the mean of any distribution below `ceiling`, within `radius` of rows with these moments.

    As in Bennett's inequality, the worst such rows take two values, one of them the ceiling. Its probability
    p can then rise by no more than the ε of Massart's ε² ≤ 2·radius·(p + 2ε/3)(1 − p − 2ε/3).
    """
    gap = ceiling - mean
    room = gap > 0
    gap = np.where(room, gap, 1)
    p = variance / (variance + gap**2)
    square, linear = 1 + 8 * radius / 9, 2 * radius * (1 - 2 * p) / 3
    rise = (linear + np.sqrt(linear**2 + 2 * square * radius * p * (1 - p))) / square
    return np.minimum(mean + room * rise * (gap + variance / gap), ceiling)


def kl_radius(rows: Floats, delta: float) -> Floats:
    return np.log(2 * np.sqrt(rows + 1) / delta) / rows
