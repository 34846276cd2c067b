"""The corners of the best objective as one limit varies.

The best objective is concave and piecewise linear in the limit. Pricing the signal at the slope of the chord
between two known points either finds a corner above the chord or shows that there is none (Aneja and Nair,
1979). The chord that may hide the most is tried first, so a frontier that is cut short is still close.
"""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.planning.criteria.pricer import Column
from cmdpkit.planning.mixture.goal import LEAST_SCALE, Goal, Optimum
from cmdpkit.planning.mixture.search import MixtureSearch

# A frontier's end can be so steep that rounding stops the search. It is then put this share further in.
STEPS_INSIDE = (0, 1e-8, 1e-6, 1e-4)
# Chords that may hide within this factor of the most are tried from left to right, so that each search for
# a policy starts from a similar one. Splitting a chord divides what it may hide by about as much.
BATCH_RANGE = 4
# A point keeps this many of the policies that were tried on the way to it.
MOST_KEPT = 4


@dataclass(frozen=True, order=True)
class Tangent:
    """A point of the frontier, with the limit as a cost and the objective as a reward."""

    cost: float
    reward: float
    slope: float
    """Of a line through the point that the frontier never rises above."""
    columns: Sequence[Column] = field(compare=False)
    """The policies that mix to it."""
    tried: Sequence[Column] = field(compare=False, default=())
    """Others that were met on the way. The search for a point nearby starts from both."""


class NoFrontierError(Exception):
    """A point of the frontier has no optimum, or it was not reached."""


class Tracer:
    """The limit on row·values varies, and `others` holds the objective and the budgets that stay."""

    def __init__(self, search: MixtureSearch, others: Goal, row: Floats) -> None:
        self._search, self._others, self._row = search, others, row
        self._starts: list[Optimum] = []
        self.notes: list[str] = []

    def ends(self, tightest: float, loosest: float, own: float) -> tuple[Tangent, Tangent]:
        """The tightest limit that can be met and one that no longer binds, within the range that is asked.

        Where neither the range nor the frontier has an end, it stops a little past the problem's `own` limit.
        """
        search, others, row = self._search, self._others, self._row
        best = search.optimise(others)
        # A rare risk is measured against the most of it that the frontier spans.
        if size := max(abs(float(row @ best.values)), abs(own)):
            sizes = np.where(row == 0, np.inf, size)
            if size < LEAST_SCALE * np.abs(row) @ others.typical and self._has_one_sign():
                others = self._others = replace(others, typical=np.minimum(others.typical, sizes))
        cheapest = search.optimise(replace(others, objective=-row))
        reach = max(abs(own), 1)
        if cheapest.status != "unbounded":
            tightest = max(tightest, float(row @ self._keep(cheapest).values))
        elif np.isinf(tightest):
            tightest = min(own, loosest) - reach
            self.notes.append("Any budget can be met, however tight. Set lowest and highest to see more.")
        if best.status != "unbounded":
            loosest = min(loosest, float(row @ self._keep(best).values))
        elif np.isinf(loosest):
            loosest = max(own, tightest) + reach
            self.notes.append("The objective improves without end. Set lowest and highest to see more.")
        loosest = max(tightest, loosest)
        return self._at_end(tightest, loosest), self._at_end(loosest, tightest)

    def trace(
        self, left: Tangent, right: Tangent, most: int, advance: Callable[[float], None]
    ) -> tuple[list[Tangent], float]:
        """The corners from left to right, and how far the frontier may rise above their chords."""
        size = max(self._others.scale_of(each.values) for each in self._starts)
        negligible = self._search.tolerance * size
        points, chords = {left, right}, [(-_room(left, right), left, right)]
        while chords and -chords[0][0] > negligible:
            if len(points) >= most:
                return _corners(sorted(points), negligible), -chords[0][0]
            batch: list[tuple[Tangent, Tangent]] = []
            least = max(negligible, -chords[0][0] / BATCH_RANGE)
            while chords and -chords[0][0] > least and len(points) + len(batch) < most:
                batch.append(heapq.heappop(chords)[1:])
            for left, right in sorted(batch):
                point = self._between(left, right)
                if left.cost < point.cost < right.cost and _height(left, point, right) > negligible:
                    points.add(point)
                    heapq.heappush(chords, (-_room(left, point), left, point))
                    heapq.heappush(chords, (-_room(point, right), point, right))
                    advance(len(points) / most)
        return _corners(sorted(points), negligible), 0.0

    def optimum_at(self, limit: float) -> tuple[Goal, Optimum]:
        goal = self._others.with_row(self._row, limit)
        return goal, self._search.optimise(
            goal, [column for start in self._starts for column in start.columns]
        )

    def _has_one_sign(self) -> bool:
        signal = self._row @ self._search.pricer.signals
        return not signal.min() < 0 < signal.max()

    def _at_end(self, end: float, other_end: float) -> Tangent:
        for share in STEPS_INSIDE:
            limit = end + share * (other_end - end)
            _, optimum = self.optimum_at(limit)
            if optimum.status != "limit_reached":
                break
        self._keep(optimum)
        assert optimum.prices is not None
        if limit == 0 and self._has_one_sign():  # a cost too small for the search to see may have bought much
            limit = max(limit, float(self._row @ self._search.pricer.flow_signals() @ optimum.flows()))
        return Tangent(
            limit, float(self._others.objective @ optimum.values), optimum.prices[-1], optimum.columns
        )

    def _between(self, left: Tangent, right: Tangent) -> Tangent:
        """The point that stands highest above the chord."""
        others, slope = self._others, _slope(left, right)
        tilted = replace(others, objective=others.objective - slope * self._row)
        starts = [*left.columns, *right.columns, *left.tried, *right.tried]
        optimum = _solved(self._search.optimise_between(tilted, starts))
        # A column's flows are as large as the model, and no corner needs them.
        columns = [column.without_flows() for column in optimum.columns]
        others_tried = (each for each in optimum.tried[len(starts) :] if each not in optimum.columns)
        tried = [column.without_flows() for column in others_tried][-MOST_KEPT:]
        values = optimum.values
        return Tangent(float(self._row @ values), float(others.objective @ values), slope, columns, tried)

    def _keep(self, optimum: Optimum) -> Optimum:
        self._starts.append(replace(_solved(optimum), tried=[]))
        return optimum


def _solved(optimum: Optimum) -> Optimum:
    causes = {
        "infeasible": "the other budgets cannot be met",
        "unbounded": "the objective has no bound at any budget",
        "limit_reached": "the search for one of its points stopped short",
    }
    if optimum.status != "optimal":
        raise NoFrontierError(causes[optimum.status])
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
    if min(steeper, flatter) > 0:
        return (right.cost - left.cost) * steeper * flatter / (steeper + flatter)
    return 0.0


def _corners(points: list[Tangent], negligible: float) -> list[Tangent]:
    """Drop the points that lie along an edge, and a last one that gains nothing."""
    corners = points[:1]
    for point, following in pairwise(points[1:]):
        if _height(corners[-1], point, following) > negligible / 100:
            corners.append(point)
    return [*corners, points[-1]] if points[-1].reward - corners[-1].reward > negligible / 100 else corners
