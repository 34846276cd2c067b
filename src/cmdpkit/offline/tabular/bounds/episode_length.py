"""Whether some counts refute a promise about the length of an episode."""

import numpy as np

from cmdpkit.markov.chain import Tick
from cmdpkit.offline.study.promises import FALSE_ALARM
from cmdpkit.offline.tabular.bounds.finite_sample import kl_radius, worst_mean
from cmdpkit.offline.tabular.counts.sufficient import Counts

MOST_ITERATIONS = 5_000


def outlasts(counts: Counts, steps: float, tick: Tick) -> bool:
    """Whether the counts show that some way of acting goes on for more than this many steps on average.

    It takes the least mean that each pair's rows allow, so it errs towards short episodes.
    """
    seen = counts.rows > 0
    radius = kl_radius((counts.rows * (1 - counts.censored))[seen], FALSE_ALARM / seen.sum())
    left = np.zeros((counts.states, 1))
    for _ in range(MOST_ITERATIONS):
        tick()
        after = counts.at_next_state(left)[:, 0]
        mean = counts.averaging @ after
        variance = counts.averaging @ (after - mean[counts.pair]) ** 2
        last, left = left, np.zeros_like(left)
        least = -worst_mean(-mean[seen], variance[seen], np.zeros(1), radius)
        np.maximum.at(left[:, 0], counts.pair_state[seen], 1 + least)
        if left.max() > steps or (left - last).max() < 1e-2:
            break
    return bool(left.max() > steps)
