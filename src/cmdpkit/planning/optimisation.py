"""One problem, set up for planning: the pricer of its criterion, its goal, and its optimum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cmdpkit import limits
from cmdpkit.certificates.model import finding_of
from cmdpkit.common.record import Record
from cmdpkit.data.spec import Constraint, Spec
from cmdpkit.markov.policy_values import VALUATIONS, PolicyValues, policy_values
from cmdpkit.planning.criteria.pricer import Column, Pricer
from cmdpkit.planning.criteria.zero_budgets import zero_budgets_of
from cmdpkit.planning.mixture.goal import Goal, Optimum
from cmdpkit.planning.mixture.search import LEEWAY, MixtureSearch, choose_method
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Point, Progress, curve_point

# Each module defines `build_pricer(instance, zeros, tick)`, which leaves out what the budgets of zero rule
# out, and gives None if no policy is left. It is imported on first use, since some load Numba.
PRICERS = {
    "discounted": "cmdpkit.planning.criteria.discounted",
    "finite_horizon": "cmdpkit.planning.criteria.horizon",
    "total": "cmdpkit.planning.criteria.total",
    "average": "cmdpkit.planning.criteria.average",
}


class PlanOptions(Record):
    """The best policy for a known model."""

    constraints: Annotated[list[Constraint], Field(max_length=limits.MAX_CONSTRAINTS)] | None = None
    """Budgets to use in place of the problem's, on signals that the problem names."""
    method: Literal["auto", "column_generation", "linear_program"] = "auto"
    """`auto` takes the linear program when the budgets are many beside the states."""
    tolerance: Annotated[float, Field(ge=1e-9, le=1e-2)] = 1e-8
    """Stop once the objective is within this share of the dual bound."""
    iterations: Annotated[int, Field(ge=1, le=100_000)] = 10_000
    """The most rounds of column generation, and the most branches in a search for a deterministic policy."""
    deterministic: bool = False
    """Give the best policy that takes one action in each state."""


@dataclass(eq=False)
class PlanProgress:
    """Turns the search's state into a job's progress, which never goes back."""

    progress: Progress
    fraction: float = 0.0
    span: float = 0.9
    """The share of the job that closing the gap stands for."""

    def tick(self) -> None:
        self.progress(self.fraction)

    def advance(self, fraction: float, point: Point | None = None) -> None:
        self.fraction = max(self.fraction, fraction)
        self.progress(self.fraction, point)


@dataclass(frozen=True, eq=False)
class Plan:
    search: MixtureSearch
    goal: Goal
    optimum: Optimum
    is_restricted: bool = False
    """Whether the pairs that budgets of zero rule out were left out, so that those budgets have no price."""

    def may_be_disconnected(self, columns: Sequence[Column]) -> bool:
        from_whole_lp = self.search.method == "linear_program"
        return self.search.pricer.may_be_disconnected(columns, from_whole_lp=from_whole_lp)


def find_optimum(
    instance: Instance, options: PlanOptions, reporter: PlanProgress, lenient: str | None = None
) -> Plan | None:
    """None if the criterion needs a policy that is sure to end the episode, and there is none.

    A budget of zero on the `lenient` signal rules out no pair, so the search can be asked about looser ones.
    The others then do so even if this optimum would keep them anyway.
    """
    build_pricer = import_module(PRICERS[instance.spec.criterion.type]).build_pricer
    pricer = build_pricer(instance, None, reporter.tick)
    if pricer is None:
        return None
    found = _search(instance.spec, pricer, options, reporter)
    optimum, zeros = found.optimum, zero_budgets_of(instance, but_for=lenient)
    if not zeros or (optimum.status == "infeasible" and lenient is None):
        return found

    # The search cannot see a tiny risk, nor that a budget of zero shuts the way into a loop.
    is_sound = optimum.status == "optimal" and not any(each.is_loop for each in optimum.columns)
    policy = pricer.policy(optimum.flows()) if is_sound else None
    if policy is not None and lenient is None:
        possible = VALUATIONS[instance.spec.criterion.type](instance, policy, reporter.tick).possible()
        if not (possible & zeros.costly).any():
            return found
    if restricted := build_pricer(instance, zeros, reporter.tick):
        strict = replace(_search(instance.spec, restricted, options, reporter), is_restricted=True)
        if policy is None or lenient or strict.optimum.status != "infeasible":
            return strict
    # No policy keeps the budgets of zero. The nearest budgets are those of the least risk.
    if policy is not None:
        found = rescaled_search(instance.spec, found, policy_values(instance, policy, reporter.tick)) or found
    return replace(found, optimum=replace(found.optimum, status="infeasible"))


def rescaled_search(spec: Spec, found: Plan, values: PolicyValues) -> Plan | None:
    """Search again, if a budget, or the excess of a policy with these values, was too small to be seen."""
    sizes = np.full(len(spec.signals), np.inf)
    for budget in spec.budgets:
        each = values.sums[budget.signal]
        if (budget.limit or finding_of(budget, values).verdict != "certified") and math.isfinite(each.value):
            sizes[spec.signals.index(budget.signal)] = max(each.gains + each.losses, abs(budget.limit))
    if (finer := found.goal.at_sizes(sizes)) is None:
        return None
    # The whole LP holds its flows only to an absolute tolerance.
    search = replace(found.search, method="column_generation")
    optimum = search.optimise(finer)
    is_settled = optimum.status in ("optimal", "infeasible")
    return replace(found, search=search, goal=finer, optimum=optimum) if is_settled else None


def _search(spec: Spec, pricer: Pricer, options: PlanOptions, reporter: PlanProgress) -> Plan:
    goal = Goal.of(spec, pricer.signals)
    method = choose_method(len(goal.limits), pricer.equations) if options.method == "auto" else options.method
    search = MixtureSearch(pricer, method, options.tolerance, options.iterations, reporter.tick)

    def watch(so_far: Optimum) -> None:
        values = so_far.values
        point = curve_point(spec, float(search.rounds), float(values[0]), value=np.abs(goal.rows) @ values)
        if math.isfinite(so_far.bound):
            point["dual_bound"] = float(spec.objective_sign * so_far.bound)
        gap = np.clip((so_far.bound - goal.objective @ values) / goal.scale_of(values), options.tolerance, 1)
        reporter.advance(reporter.span * math.log(gap, options.tolerance), point)

    optimum = search.optimise(goal, watch=watch)
    if optimum.status == "optimal" and (finer := goal.at_size_of(optimum, pricer)):
        closer = search.optimise_near(finer, optimum.tried or optimum.columns, watch)
        gap = abs(closer.bound - finer.objective @ closer.values)
        if closer.status == "optimal" and gap <= LEEWAY * search.tolerance * finer.scale_of(closer.values):
            return Plan(search, finer, closer)
    return Plan(search, goal, optimum)


def with_constraints(instance: Instance, constraints: list[Constraint] | None) -> Instance:
    if constraints is None:
        return instance
    return replace(instance, spec=instance.spec.model_copy(update={"constraints": constraints}))
