"""Tests of what a frozen policy's certificate assumes, on the episodes that it rests on.

Each gives the logarithm of a wealth that is a fair bet while the assumption holds, so it may be carried from
batch to batch: by Ville's inequality it ever reaches 1/α with probability at most α.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import gammaln

from cmdpkit.certificates.betting import STAKES
from cmdpkit.certificates.model import round_policy
from cmdpkit.common.arrays import Floats
from cmdpkit.data.episodes import Episodes
from cmdpkit.online.learners.experience import EpisodeBatch, Setting

# The chance that a test withholds a certificate whose assumption holds.
FALSE_ALARM = 1e-3
# The shares of the steps in which another policy may have been played.
DEPARTURES = np.array([0.9, 0.5, 0.05, 0.005])
# A policy is taken to use an action to which it gives more than this.
IN_USE = 0.01


def refutes(log_wealth: Floats, false_alarm: float = FALSE_ALARM) -> bool:
    """Whether any of several bets has won, when they share the chance of a false alarm."""
    return bool(len(log_wealth) and log_wealth.max() > math.log(len(log_wealth) / false_alarm))


def against_policy(setting: Setting, policy: Floats, batch: EpisodeBatch) -> Floats:
    """Likelihood ratios of policies with more randomness than this one, and of some with none."""
    step = Episodes(batch.first).step
    used, rank = policy > IN_USE, np.arange(1.0, policy.shape[1] + 1)
    pure = [round_policy(setting.space, weights) for weights in (policy, used / rank, used * rank)]
    chance = policy[step, batch.pair]
    if not chance.all():
        return np.full(1, np.inf)
    ratios = [other[step, batch.pair] / chance for other in (setting.uniform_policy, *pure)]
    return np.array([np.log1p(share * (ratio - 1)).sum() for ratio in ratios for share in DEPARTURES])


def against_initial(initial: Mapping[str, float], starts: Mapping[str, int]) -> Floats:
    """The likelihood ratio of a Dirichlet mixture, centred on `initial`, for these counts of first states."""
    chance = np.array([initial.get(state, 0.0) for state in starts]) / sum(initial.values())
    if not chance.all():
        return np.full(1, np.inf)
    count, weight = np.array(list(starts.values())), len(initial)
    by_state = gammaln(weight * chance + count) - gammaln(weight * chance) - count * np.log(chance)
    return np.array([by_state.sum() + gammaln(weight) - gammaln(weight + count.sum())])


def against_budget(totals: Floats, least: float, limit: float) -> Floats:
    """Bets that totals, which are never below `least`, have a mean above the limit."""
    if limit <= least:
        return np.zeros(len(STAKES))
    return np.log1p(STAKES[:, None] * np.maximum((totals - limit) / (limit - least), -1)).sum(axis=1)
