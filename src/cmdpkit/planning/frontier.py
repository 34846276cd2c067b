"""`frontier`: the best objective as one budget varies, and the plan at the problem's own budget.

The best objective is concave and piecewise linear in the limit. Pricing the signal at the slope of the chord
between two known points either finds a corner above the chord or shows that there is none (Aneja and Nair,
1979). The chord that may hide the most is tried first, so a frontier that is cut short is still close.
"""

import heapq
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cmdpkit.arrays import Floats
from cmdpkit.errors import InputError
from cmdpkit.instance import Instance
from cmdpkit.planning.goal import Goal, Optimum
from cmdpkit.planning.plan import check_constraints, check_signal, plan_and_keep
from cmdpkit.planning.planner import PlanOptions, Reporter, with_constraints
from cmdpkit.planning.search import Search
from cmdpkit.results.planning import Corner, Frontier
from cmdpkit.solver import Algorithm, Answer, Progress
from cmdpkit.spec import Number, Spec

# The share of the job that the plan at the problem's own budget stands for.
PLAN_SHARE = 0.1


class FrontierOptions(PlanOptions):
    """The best objective as one budget varies while the others hold."""

    signal: str | None = None
    """The signal whose budget varies. By default, that of the first constraint."""
    side: Literal["at_most", "at_least"] | None = None
    """By default, the side that the problem limits."""
    lowest: Number | None = None
    """Leave out the budgets below this."""
    highest: Number | None = None
    """Leave out the budgets above this."""
    max_corners: Annotated[int, Field(ge=2, le=20_000)] = 1_000
    """A frontier with more is cut short, and reports its gap."""

    @model_validator(mode="after")
    def _range_is_ordered(self) -> Self:
        if self.lowest is not None and self.highest is not None and self.lowest > self.highest:
            raise ValueError(f"lowest ({self.lowest:g}) is above highest ({self.highest:g})")
        return self


@dataclass(frozen=True, order=True)
class Tangent:
    """A point of the frontier, with the limit as a cost and the objective as a reward."""

    cost: float
    reward: float
    slope: float
    """Of a line through the point that the frontier never rises above."""


class _StoppedError(Exception):
    """A point of the frontier has no optimum, or it was not reached."""


def frontier(
    instance: Instance, options: FrontierOptions, rng: np.random.Generator, progress: Progress
) -> Answer:
    instance = with_constraints(instance, options.constraints)
    spec, reporter = instance.spec, Reporter(progress, span=PLAN_SHARE)
    signal, side = _varied(spec, options)
    answer, found = plan_and_keep(instance, options, reporter)
    options = options.model_copy(
        update={"signal": signal, "side": side, "method": answer.options.model_dump()["method"]}
    )
    if found is None:
        return replace(answer, options=options)

    sign = 1 if side == "at_most" else -1
    row = sign * (np.array(spec.signals) == signal).astype(np.float64)
    varies = (found.goal.rows == row).all(axis=1)
    own = min(found.goal.limits[varies], default=0.0)
    tracer = _Tracer(found.search, found.goal.with_only(~varies), row, reporter)
    ends = [None if end is None else sign * end for end in (options.lowest, options.highest)][::sign]
    result, notes = answer.result, answer.result.notes
    try:
        points, gap = tracer.trace(*tracer.ends(*ends, own), options.max_corners)
    except _StoppedError as stop:
        outcome = "limit_reached" if result.outcome == "optimal" else result.outcome
        update = {"outcome": outcome, "notes": [*notes, f"There is no frontier to show: {stop}."]}
        return Answer(result.model_copy(update=update), answer.policy, options)

    corners = [
        Corner(budget=sign * each.cost + 0.0, objective=spec.objective_sign * each.reward) for each in points
    ]
    notes = notes + tracer.notes
    if gap:
        notes.append(
            f"The frontier has more than {options.max_corners:,} corners; these are within {gap:.3g} of it."
        )
    update = {
        "outcome": "limit_reached" if gap and result.outcome == "optimal" else result.outcome,
        "frontier": Frontier(signal=signal, side=side, corners=corners[::sign], gap=gap),
        "notes": notes,
    }
    return Answer(result.model_copy(update=update), answer.policy, options)


class _Tracer:
    def __init__(self, search: Search, others: Goal, row: Floats, reporter: Reporter) -> None:
        self._search, self._others, self._row, self._reporter = search, others, row, reporter
        self._seeds: list[Optimum] = []
        self.notes: list[str] = []

    def ends(self, tightest: float | None, loosest: float | None, own: float) -> tuple[Tangent, Tangent]:
        """The tightest limit that can be met and one that no longer binds, within the range that is asked."""
        search, others, row = self._search, self._others, self._row
        cheapest, best = search.optimise(replace(others, objective=-row)), search.optimise(others)
        reach = max(abs(own), 1)
        if cheapest.status != "unbounded":
            least = row @ self._keep(cheapest).values
            tightest = least if tightest is None else max(tightest, least)
        elif tightest is None:
            tightest = min(own, own if loosest is None else loosest) - reach
            self.notes.append("Any budget can be met, however tight. Set lowest and highest to see more.")
        if best.status != "unbounded":
            most = row @ self._keep(best).values
            loosest = most if loosest is None else min(loosest, most)
        elif loosest is None:
            loosest = max(own, tightest) + reach
            self.notes.append("The objective improves without end. Set lowest and highest to see more.")
        return self._at_limit(tightest), self._at_limit(max(tightest, loosest))

    def trace(self, left: Tangent, right: Tangent, most: int) -> tuple[list[Tangent], float]:
        """The corners from left to right, and how far the frontier may rise above their chords."""
        size = max(self._others.scale_of(each.values) for each in self._seeds)
        negligible = self._search.tolerance * size
        points, chords = {left, right}, [(-_room(left, right), left, right)]
        while chords and -chords[0][0] > negligible:
            if len(points) >= most:
                return _corners(sorted(points), negligible), -chords[0][0]
            _, left, right = heapq.heappop(chords)
            point = self._at_slope(_slope(left, right))
            if left.cost < point.cost < right.cost and _height(left, point, right) > negligible:
                points.add(point)
                heapq.heappush(chords, (-_room(left, point), left, point))
                heapq.heappush(chords, (-_room(point, right), point, right))
                self._reporter.advance(PLAN_SHARE + (1 - PLAN_SHARE) * len(points) / most)
        return _corners(sorted(points), negligible), 0.0

    def _at_limit(self, limit: float) -> Tangent:
        optimum = self._keep(self._optimise(self._others.with_row(self._row, limit)))
        assert optimum.prices is not None
        return Tangent(limit, self._others.objective @ optimum.values, optimum.prices[-1])

    def _at_slope(self, slope: float) -> Tangent:
        others = self._others
        values = _solved(
            self._optimise(replace(others, objective=others.objective - slope * self._row))
        ).values
        return Tangent(self._row @ values, others.objective @ values, slope)

    def _optimise(self, goal: Goal) -> Optimum:
        return self._search.optimise(goal, [column for seed in self._seeds for column in seed.columns])

    def _keep(self, optimum: Optimum) -> Optimum:
        self._seeds.append(replace(_solved(optimum), tried=[]))
        return optimum


def _solved(optimum: Optimum) -> Optimum:
    causes = {
        "infeasible": "the other budgets cannot be met",
        "unbounded": "the objective has no bound at any budget",
        "limit_reached": "the search for one of its points stopped short",
    }
    if optimum.status != "optimal":
        raise _StoppedError(causes[optimum.status])
    return optimum


def _slope(left: Tangent, right: Tangent) -> float:
    return (right.reward - left.reward) / (right.cost - left.cost)


def _height(left: Tangent, middle: Tangent, right: Tangent) -> float:
    return middle.reward - left.reward - _slope(left, right) * (middle.cost - left.cost)


def _room(left: Tangent, right: Tangent) -> float:
    """The height of the triangle between a chord and the tangents at its ends."""
    if right.cost <= left.cost:
        return 0.0
    steeper, flatter = left.slope - _slope(left, right), _slope(left, right) - right.slope
    return (
        (right.cost - left.cost) * steeper * flatter / (steeper + flatter)
        if min(steeper, flatter) > 0
        else 0.0
    )


def _corners(points: list[Tangent], negligible: float) -> list[Tangent]:
    """Drop the points that lie along an edge, and a last one that gains nothing."""
    corners = points[:1]
    for point, following in pairwise(points[1:]):
        if _height(corners[-1], point, following) > negligible / 100:
            corners.append(point)
    return [*corners, points[-1]] if points[-1].reward - corners[-1].reward > negligible / 100 else corners


def _varied(spec: Spec, options: FrontierOptions) -> tuple[str, Literal["at_most", "at_least"]]:
    if options.signal is None and not spec.constraints:
        raise InputError("frontier needs a constraint whose budget can vary", field="options.signal")
    signal = spec.constraints[0].signal if options.signal is None else options.signal
    sign = next((budget.sign for budget in spec.budgets if budget.signal == signal), 1)
    return signal, options.side or ("at_most" if sign > 0 else "at_least")


def check(instance: Instance, options: FrontierOptions) -> None:
    check_constraints(instance, options)
    instance = with_constraints(instance, options.constraints)
    check_signal(instance, _varied(instance.spec, options)[0], field="options.signal")


ALGORITHM = Algorithm(options=FrontierOptions, solve=frontier, needs="model", check=check)
