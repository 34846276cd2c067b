"""Estimates of the budget, or the data, that would lead to a certificate."""

from math import ceil

import numpy as np
from scipy.special import ndtri

from cmdpkit.common.arrays import Floats
from cmdpkit.data.spec import Budget, Constraint
from cmdpkit.limits import MAX_MAGNITUDE
from cmdpkit.offline.judging.evidence import Evidence
from cmdpkit.offline.judging.judgement import Judgement
from cmdpkit.offline.study.protocols import Estimate, P
from cmdpkit.results.offline import Advice

# The estimated size should suffice this often.
POWER = 0.8
# The forecast is for a policy in hand. Learning one as good takes about this many times the rows.
ROOM_TO_LEARN = 1.5
# A looser budget leads to other candidates, whose bounds differ by a part of the margin.
EXTRA_MARGIN = 0.3
# A log that would have to grow by more than 2 to this power is past advice.
MOST_DOUBLINGS = 20
# A policy this likely to take a pair that was never logged needs other data, and not just more.
MOST_UNSUPPORTED = 0.2


def advise(failed: Judgement[P], rows: int, cautious: Estimate | None = None) -> Advice:
    """`failed` is about the candidate with the best chance, and `cautious` a policy like the one returned."""
    evidence, estimates = failed.evidence, [failed.estimate, *filter(None, [cautious])]
    # A larger log need certify only one of them, and either may by chance sit right at a budget.
    needed = [rows_needed(evidence, each, rows, is_learned=cautious is not None) for each in estimates]
    return Advice(
        estimated_certifiable_budgets=_certifiable_budgets(failed),
        estimated_rows_needed=min(filter(None, needed), default=None)
        if failed.verdict == "not_certified"
        else None,
        thin_pairs=[] if evidence.refutation else estimates[-1].thin_pairs(evidence.sides),
    )


def rows_needed(
    evidence: Evidence[P],
    estimate: Estimate,
    rows: int,
    *,
    is_learned: bool,
    least_slack: Floats | float = 0.0,
) -> int | None:
    """The size of a log like this one that would certify the policy, if it costs what is now estimated."""
    sides = evidence.sides
    costs = estimate.value(sides)
    slack, error = np.maximum(sides.limit - costs, least_slack), estimate.moments(sides).error
    if (
        estimate.unsupported_mass > MOST_UNSUPPORTED
        or not evidence.boundable(sides).all()
        or (slack <= 0).any()
    ):
        return None

    def suffices(doublings: float) -> bool:
        margin = evidence.upper(estimate, sides, evidence.delta, 2**doublings) - costs
        return bool((margin + ndtri(POWER) * error / 2 ** (doublings / 2) <= slack).all())

    # A log that is only a little larger would fail about as often, so it must at least double.
    low, high = 1.0, float(MOST_DOUBLINGS)
    if not suffices(high):
        return None
    while high - low > 0.25:
        middle = (low + high) / 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return ceil((ROOM_TO_LEARN if is_learned else 1) * 2**high * rows)


def _certifiable_budgets(failed: Judgement[P]) -> list[Constraint] | None:
    if not (np.abs(failed.upper) <= MAX_MAGNITUDE).all():
        return None
    margin = np.nan_to_num(failed.upper - failed.costs).clip(min=0)
    limits = np.maximum(failed.upper + EXTRA_MARGIN * margin, failed.evidence.sides.limit)
    return [
        Constraint(**Budget(budget.signal, budget.sign, budget.sign * limit).as_fields())
        for budget, limit in zip(failed.evidence.budgets, limits.tolist(), strict=True)
    ]
