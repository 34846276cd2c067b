"""How much of a log must train. Where a little is enough, the rest makes the certificate tighter."""

import numpy as np

from cmdpkit.common.arrays import Flags
from cmdpkit.offline.engines.exact.engine import CountsEngine
from cmdpkit.offline.study.sides import Sides
from cmdpkit.offline.tabular.counts.outcomes import OutcomeIndex
from cmdpkit.offline.tabular.counts.plug_in import estimate_policy
from cmdpkit.offline.tabular.training.caution import UNLIMITED
from cmdpkit.offline.tabular.training.program import empirical_problem

SMALL_SHARE = 0.25
# Rows are enough if their typical pair has this many, and each half of them loses at most this share of its
# gain over the logged behaviour by taking the other half's policy.
ENOUGH_ROWS, MOST_REGRET = 30, 0.1


def is_enough(outcomes: OutcomeIndex, halves: tuple[Flags, Flags]) -> bool:
    """It reads only these rows, so they may go on to train whatever it says."""
    spec, counts = outcomes.instance.spec, [outcomes.count(half) for half in halves]
    rows = counts[0].rows + counts[1].rows
    if not rows.any() or np.median(rows[rows > 0]) < ENOUGH_ROWS or any(each.share for each in spec.budgets):
        return False
    loss, sides = (
        Sides.of_loss(spec, counts[0].signals),
        Sides.of_budgets(spec, spec.budgets, counts[0].signals),
    )
    problems = [empirical_problem(each, outcomes.instance.space.pair_action, loss, sides) for each in counts]
    solutions = [CountsEngine(each.flow, is_rough=True).solve(each.payoffs, UNLIMITED) for each in problems]
    policies = [problem.policy_of(each.occupancy) for problem, each in zip(problems, solutions, strict=True)]
    regret = gain = 0.0
    for own in (0, 1):
        estimates = (
            estimate_policy(counts[own], each)
            for each in (policies[own], policies[1 - own], counts[own].logged_policy)
        )
        best, other, logged = (
            -each.value(loss)[0] - solutions[own].multipliers @ each.value(sides) for each in estimates
        )
        regret, gain = regret + best - other, gain + best - logged
    return bool(regret <= MOST_REGRET * gain)
