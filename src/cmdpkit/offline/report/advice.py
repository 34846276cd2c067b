"""When nothing is certified: estimates of the budget, or the data, that would be."""

from dataclasses import replace
from math import ceil

import numpy as np
from scipy.special import ndtri

from cmdpkit.common.arrays import Floats
from cmdpkit.data.space import Space
from cmdpkit.data.spec import Budget, Constraint
from cmdpkit.limits import MAX_MAGNITUDE
from cmdpkit.offline.bounds.evidence import Evidence
from cmdpkit.offline.bounds.judgement import Judgement
from cmdpkit.offline.bounds.large_sample import Spread
from cmdpkit.offline.counts.outcomes import OutcomeIndex
from cmdpkit.offline.counts.plug_in import Estimate
from cmdpkit.results.offline import Advice, ThinPair

# The most pairs to name, and the least share of the uncertainty that is worth it.
THIN_PAIRS, LEAST_SHARE = 10, 1e-4
# The estimated size should suffice this often.
POWER = 0.8
# The forecast is for a policy in hand. Learning one as good takes about this many times the rows.
ROOM_TO_LEARN = 2.0
# A log that would have to grow by more than 2 to this power is past advice.
MOST_DOUBLINGS = 20
# A policy this likely to take a pair that was never logged needs other data, and not just more.
MOST_UNSUPPORTED = 0.1


def advise(outcomes: OutcomeIndex, failed: Judgement, policy: Floats) -> Advice:
    """`failed` is about the candidate with the best chance, and `policy` is the one that is returned."""
    evidence = failed.evidence
    estimate = replace(evidence, counts=outcomes.whole).estimate(policy)
    growth, learned = None, evidence.counts is not outcomes.whole
    if failed.verdict == "not_certified":
        # A larger log need certify only one of them, and either may by chance sit right at a budget.
        policies = [policy, failed.estimate.policy] if learned else [policy]
        growths = [_growth_needed(evidence, each) for each in policies]
        growth = min(filter(None, growths), default=None)
    room = ROOM_TO_LEARN if learned else 1
    return Advice(
        estimated_certifiable_budgets=_certifiable_budgets(failed),
        estimated_rows_needed=None if growth is None else ceil(room * growth * len(outcomes.log)),
        thin_pairs=_thin_pairs(outcomes.instance.space, evidence, estimate),
    )


def _certifiable_budgets(failed: Judgement) -> list[Constraint] | None:
    if not (np.abs(failed.upper) <= MAX_MAGNITUDE).all():
        return None
    limits = np.maximum(failed.upper, failed.evidence.sides.limit)
    return [
        Constraint(**Budget(budget.signal, budget.sign, budget.sign * limit).as_fields())
        for budget, limit in zip(failed.evidence.spec.budgets, limits.tolist(), strict=True)
    ]


def _growth_needed(evidence: Evidence, policy: Floats) -> float | None:
    """How many times larger the log must be, if the policy costs what is now estimated."""
    sides, whole = evidence.sides, evidence.whole
    estimate = replace(evidence, counts=whole).estimate(policy)
    if estimate.unsupported_mass > MOST_UNSUPPORTED or not evidence.boundable(sides).all():
        return None
    costs, judging = estimate.value(sides), max(evidence.counts.rows.sum(), 1) / whole.rows.sum()
    error = Spread(estimate, sides, estimate.typical(sides)).error
    unsupported_cost = estimate.unsupported_mass * (evidence.worst(sides) - estimate.typical(sides))
    # Rows that a policy was learned from flatter it.
    optimism_bias = (evidence.estimate(policy).value(sides) - costs).clip(min=0)
    if (costs + optimism_bias >= sides.limit).any():
        return None

    def suffices(growth: float) -> bool:
        size = growth * judging
        larger = replace(evidence, counts=whole.grown(size), whole=whole.grown(growth))
        bound = larger.upper(replace(estimate, counts=estimate.counts.grown(size)), sides, evidence.delta)
        # A larger log also has rows for more of the rare pairs.
        bound += optimism_bias + ndtri(POWER) * error / np.sqrt(size) - unsupported_cost * (1 - 1 / growth)
        return bool((bound <= sides.limit).all())

    # A log that is only a little larger would fail about as often, so it must at least double.
    low, high = 1.0, float(MOST_DOUBLINGS)
    if not suffices(2**high):
        return None
    while high - low > 0.25:
        middle = (low + high) / 2
        low, high = (low, middle) if suffices(2**middle) else (middle, high)
    return 2**high


def _thin_pairs(space: Space, evidence: Evidence, estimate: Estimate) -> list[ThinPair]:
    sides, rows = evidence.sides, estimate.counts.rows
    typical, most = estimate.typical(sides), sides.worst_sum(evidence.whole.horizon)
    spread = Spread(estimate, sides, typical)
    unseen = spread.jumps(spread.to_go.max(axis=0), estimate.counts).clip(min=0)
    doubt = (
        _shares(spread.by_pair) * spread.error
        + _shares(unseen**2) * unseen.max(axis=0)
        + ((rows == 0) * estimate.occupancy)[:, None] * (most - typical).clip(min=0)
    )
    share = _shares(_shares(doubt).sum(axis=1))
    return [
        ThinPair(
            state=space.states[space.pair_state[pair]],
            action=space.actions[space.pair_action[pair]],
            rows=int(evidence.whole.rows[pair]),
            share=float(share[pair]),
        )
        for pair in np.argsort(-share, kind="stable")[:THIN_PAIRS]
        if share[pair] >= LEAST_SHARE
    ]


def _shares(amounts: Floats) -> Floats:
    total = amounts.sum(axis=0)
    return amounts / np.where(total > 0, total, 1)
