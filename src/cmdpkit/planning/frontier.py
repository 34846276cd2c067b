"""`frontier`: the best objective as one budget varies, and the plan at the problem's own budget."""

from dataclasses import replace
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import Field

from cmdpkit.data.spec import Budget, Constraint
from cmdpkit.limits import MAX_MAGNITUDE
from cmdpkit.planning.choice import choose_policy
from cmdpkit.planning.criteria.zero_budgets import zero_budgets_of
from cmdpkit.planning.optimisation import Plan, PlanOptions, PlanProgress, find_optimum, with_constraints
from cmdpkit.planning.plan import OUT_OF_REACH, check_constraints, check_signal, plan_and_keep
from cmdpkit.planning.tracing import NoFrontierError, Tangent, Tracer
from cmdpkit.results.planning import Corner, Frontier
from cmdpkit.results.result import Result
from cmdpkit.tasks.frontier_options import VariedBudget
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Algorithm, Answer, Progress

# The share of the job that the plan at the problem's own budget stands for.
PLAN_SHARE = 0.1
# Where a policy may not reach the line, a plan is made at no more than this many budgets to see.
MOST_CHECKS = 16


class FrontierOptions(VariedBudget, PlanOptions):
    """The best objective as one budget varies while the others hold."""

    max_corners: Annotated[int, Field(ge=2, le=20_000)] = 1_000
    """A frontier with more is cut short, and reports its gap."""


def frontier(
    instance: Instance, options: FrontierOptions, rng: np.random.Generator, progress: Progress
) -> Answer:
    instance = with_constraints(instance, options.constraints)
    signal, side = options.varied(instance.spec)
    options = options.model_copy(update={"signal": signal, "side": side})
    reporter = PlanProgress(progress, span=PLAN_SHARE)
    answer, found = plan_and_keep(instance, options, reporter)
    if found is None:
        return answer
    # The varied budget must rule out no pair, and any other of zero must hold at every point.
    if found.is_restricted or zero_budgets_of(instance, but_for=signal):
        found = find_optimum(instance, options, reporter, lenient=signal) or found
    traced: Frontier | None
    try:
        traced, notes = _trace(instance, found, options, reporter, answer.result)
    except NoFrontierError as cause:
        traced, notes = None, [f"There is no frontier to show: {cause}."]
    result = answer.result
    falls_short = result.outcome == "optimal" and (traced is None or traced.gap > 0)
    outcome = "limit_reached" if falls_short else result.outcome
    update = {"outcome": outcome, "frontier": traced, "notes": result.notes + notes}
    return replace(answer, result=result.model_copy(update=update))


def _trace(
    instance: Instance, found: Plan, options: FrontierOptions, reporter: PlanProgress, own: Result
) -> tuple[Frontier, list[str]]:
    spec = instance.spec
    signal, side = options.varied(spec)
    sign = 1 if side == "at_most" else -1
    row = sign * np.eye(len(spec.signals))[spec.signals.index(signal)]
    goal, varies = found.goal, (found.goal.rows == row).all(axis=1)
    tightest, loosest = options.cost_range(sign)

    tracer = Tracer(found.search, replace(goal, rows=goal.rows[~varies], limits=goal.limits[~varies]), row)
    left, right = tracer.ends(tightest, loosest, own=min(goal.limits[varies], default=0.0))
    points, gap = tracer.trace(
        left, right, options.max_corners, lambda done: reporter.advance(PLAN_SHARE + (1 - PLAN_SHARE) * done)
    )
    corners = [
        Corner(budget=sign * each.cost + 0.0, objective=spec.objective_sign * each.reward + 0.0)
        for each in points
    ]
    cut_short = [f"The frontier was cut short at {len(corners):,} corners, which are within {gap:.3g} of it."]
    others = [budget for budget, is_varied in zip(spec.budgets, varies, strict=True) if not is_varied]

    def is_reached(cost: float) -> bool:
        budgets = *others, Budget(signal, sign, sign * cost)
        there = with_constraints(instance, [Constraint(**each.as_fields()) for each in budgets])
        if there.spec.signals != spec.signals:  # the search numbers the signals in their first order
            loose = [Constraint(signal=name, at_most=MAX_MAGNITUDE) for name in spec.signals[1:]]
            there = with_constraints(instance, loose + there.spec.constraints)
        return choose_policy(there, found.search, *tracer.optimum_at(cost)).reaches_optimum

    doubtful = _doubtful_costs(points, found)
    falls_short = bool(doubtful) and own.plan is not None and own.plan.stopped_early is False
    why = None
    if options.deterministic:
        why = "Between its corners, and at them if another budget binds, it takes a policy that randomises."
    elif falls_short or not all(map(is_reached, doubtful[:MOST_CHECKS])):
        why = f"At some budgets no stationary policy was found that reaches it, {OUT_OF_REACH}."
    elif len(doubtful) > MOST_CHECKS:
        why = f"Not every budget was checked for a stationary policy that reaches it, {OUT_OF_REACH}."
    notes = tracer.notes + (cut_short if gap else [])
    if why:
        notes.append(f"The frontier's line is a bound, which no policy beats. {why}")
    return Frontier(signal=signal, side=side, corners=corners[::sign], gap=gap, is_bound=bool(why)), notes


def _doubtful_costs(points: list[Tangent], found: Plan) -> list[float]:
    """The middles of the edges, and the corners, that mix policies whose flows may not meet."""
    return [
        sum(end.cost for end in ends) / len(ends)
        for ends in (*pairwise(points), *zip(points, strict=True))
        if found.may_be_disconnected([column for end in ends for column in end.columns])
    ]


def check(instance: Instance, options: FrontierOptions) -> None:
    check_constraints(instance, options)
    instance = with_constraints(instance, options.constraints)
    check_signal(instance, options.varied(instance.spec)[0], field="options.signal")


ALGORITHM = Algorithm(options=FrontierOptions, solve=frontier, needs="model", check=check)
