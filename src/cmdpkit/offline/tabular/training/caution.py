"""How cautious to be, as rows that the candidates did not learn from decide it.

Each fold's rows are left out in turn, and the rest are solved at several settings. A candidate's score is its
jackknife value: what it claims, plus the change that the left-out rows make to that, scaled up to all of
them. Unlike an estimate from the left-out rows alone, this needs no row of every pair.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.study.options import MAX_PSI
from cmdpkit.offline.study.split import FOLDS
from cmdpkit.offline.tabular.bounds.estimator import CountsEstimator
from cmdpkit.offline.tabular.training.search import CandidateSearch, Fit

PESSIMISM, OTHER_PESSIMISMS = 0.75, (0.0, 2.5)
# ψ is tried at these multiples of the least, and with no limit.
PSI_MULTIPLES = (2, 8)
# A setting must beat the default by this many standard errors of the difference.
CLEAR_GAIN = 0.5
# Far more than any pair is ever used, without the digits that the greatest ψ would cost.
UNLIMITED = 1e4


@dataclass(frozen=True)
class Caution:
    pessimism: float = PESSIMISM
    most_psi: float = MAX_PSI
    """0 where nothing was found to beat the logged behaviour."""


def choose_caution(searches: Sequence[CandidateSearch], every_row: CountsEstimator) -> Caution:
    """Each search leaves out one fold of the rows, and aims straight at the budgets."""
    firsts = [
        replace(each, pessimism=0).solve(UNLIMITED * each.least_psi, each.logged).fit for each in searches
    ]
    prices = np.median([each.prices for each in firsts], axis=0)

    def scores(fits: Sequence[Fit]) -> Floats:
        loss, sides = searches[0].loss, searches[0].aim.sides
        claimed = np.array([fit.reward - prices @ fit.costs for fit in fits])
        estimates = [every_row.estimate(fit.policy) for fit in fits]
        shown = np.array([-each.value(loss)[0] - prices @ each.value(sides) for each in estimates])
        return claimed + FOLDS * (shown - claimed)

    def tried(caution: Caution) -> Floats:
        if caution == Caution(0.0):
            return scores(firsts)
        return scores(
            [
                replace(search, pessimism=caution.pessimism)
                .solve(min(caution.most_psi, UNLIMITED * search.least_psi), first)
                .fit
                for search, first in zip(searches, firsts, strict=True)
            ]
        )

    def best(found: dict[Caution, Floats]) -> Caution:
        def clear_gain(caution: Caution) -> float:
            gain = found[caution] - found[Caution()]
            return gain.mean() - CLEAR_GAIN * (gain.std(ddof=1) / len(gain) ** 0.5 if len(gain) > 1 else 0)

        return max(found, key=clear_gain)

    found = {Caution(): tried(Caution())}
    found |= {
        each: tried(each)
        for each in (Caution(PESSIMISM, times * searches[0].least_psi) for times in PSI_MULTIPLES)
    }
    found |= {
        each: tried(each) for each in (replace(best(found), pessimism=other) for other in OTHER_PESSIMISMS)
    }
    found[Caution(PESSIMISM, 0)] = scores([each.logged for each in searches])
    return best(found)
