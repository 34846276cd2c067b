"""Tests of what a trial's certificate assumes, on the episodes that it rests on.

Each gives the logarithm of a wealth that is a fair bet while the assumption holds, so it may be carried from
batch to batch: by Ville's inequality it ever reaches 1/α with probability at most α.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import gammaln, logsumexp

from cmdpkit.certificates.betting import STAKES
from cmdpkit.common.arrays import Floats
from cmdpkit.data.space import best_in_groups
from cmdpkit.online.trials.played import Conduct

# The chance that a test withholds a certificate whose assumption holds.
FALSE_ALARM = 1e-3
# The shares of the steps in which another policy may have been played.
DEPARTURES = np.array([0.9, 0.5, 0.05, 0.005])
# A policy is taken to use an action to which it gives more than this.
IN_USE = 0.01


def refutes(log_wealth: Floats, false_alarm: float = FALSE_ALARM) -> bool:
    """Whether any of several bets has won, when they share the chance of a false alarm."""
    return bool(len(log_wealth) and log_wealth.max() > math.log(len(log_wealth) / false_alarm))


def against_policy(conduct: Conduct) -> Floats:
    """Likelihood ratios of policies with more randomness than this one, and of some with none.

    They leave out the steps whose action the policy never takes.
    """
    matrix, case, taken = conduct.chances.matrix, conduct.case, np.flatnonzero(conduct.taken)
    used, rank, first = matrix.data > IN_USE, matrix.indices + 1.0, matrix.indptr[:-1]
    others = [1 / np.diff(matrix.indptr)[case[taken]]] + [
        best_in_groups(weights, first, case.astype(np.int32))[case[taken]] == taken
        for weights in (matrix.data, used / rank, used * rank)
    ]
    ratios = [other / matrix.data[taken].clip(min=1e-300) for other in others]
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
    if not -math.inf < least < limit:
        return np.zeros(len(STAKES))
    return np.log1p(STAKES[:, None] * np.maximum((totals - limit) / (limit - least), -1)).sum(axis=1)


def from_any_batch(log_wealth: Floats, bets: Floats, batch: int) -> Floats:
    """Each batch, counted from 0, opens new bets with its own share of a capital of 1.

    So a change that starts late is not hidden by all that went before, and the chance of a false alarm stays
    bounded for ever. The shares fall about as 1/(n ln² n), which is nearly as slowly as their sum allows.
    """
    share = 1 / math.log(batch + math.e) - 1 / math.log(batch + math.e + 1)
    return np.logaddexp(log_wealth, math.log(share)) + bets


def has_won(log_wealth: Floats, risk: float) -> bool:
    """Whether the mean wealth of several bets has reached 1/risk."""
    return bool(logsumexp(log_wealth) >= math.log(len(log_wealth) / risk))
