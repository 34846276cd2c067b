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
# Luck in the chosen pairs adds up, while the standard error averages out. With more pairs than this, it can
# outgrow the margin that the path of candidates spans.
MANY_PAIRS = 1_000
# Far more than any pair is ever used, without the digits that the greatest ψ would cost.
UNLIMITED = 1e4


@dataclass(frozen=True)
class Caution:
    pessimism: float = PESSIMISM
    most_psi: float = MAX_PSI
    """0 where nothing was found to beat the logged behaviour."""


def choose_caution(searches: Sequence[CandidateSearch], every_row: CountsEstimator) -> tuple[Caution, Floats]:
    """The best setting, and its optimism about each cost.

    Each search leaves out one fold of the rows, and aims straight at the budgets.
    """
    firsts = [
        replace(each, pessimism=0).solve(UNLIMITED * each.least_psi, each.logged).fit for each in searches
    ]
    prices = np.median([each.prices for each in firsts], axis=0)

    loss, sides, optimism = searches[0].loss, searches[0].aim.sides, {}
    has_many_pairs = np.count_nonzero(every_row.counts.rows) > MANY_PAIRS

    def tried(caution: Caution) -> Floats:
        fits = (
            firsts
            if caution == Caution(0.0)
            else [_fit(*each, caution) for each in zip(searches, firsts, strict=True)]
        )
        estimates = [every_row.estimate(fit.policy) for fit in fits]
        costs = np.array([fit.costs for fit in fits])
        rise = FOLDS * (np.array([each.value(sides) for each in estimates]) - costs)
        error = estimates[0].moments(sides).error * FOLDS / ((FOLDS - 1) * len(fits)) ** 0.5
        optimism[caution] = (rise.mean(axis=0).clip(min=0) + error) * has_many_pairs
        claimed, shown = np.array(
            [(fit.reward, -each.value(loss)[0]) for fit, each in zip(fits, estimates, strict=True)]
        ).T
        return claimed + FOLDS * (shown - claimed) - (costs + rise) @ prices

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
    chosen = best(found | {Caution(PESSIMISM, 0): tried(Caution(PESSIMISM, 0))})
    return chosen, optimism[chosen]


def _fit(search: CandidateSearch, first: Fit, caution: Caution) -> Fit:
    if not caution.most_psi:
        return search.logged
    psi = min(caution.most_psi, UNLIMITED * search.least_psi)
    return replace(search, pessimism=caution.pessimism).solve(psi, first).fit
