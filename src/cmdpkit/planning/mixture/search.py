"""The best mixture of policies within the budgets, with its prices and a dual bound.

Column generation (Dantzig and Wolfe, 1960) mixes the policies found so far by a small LP, whose duals put a
price on each budget. The best policy at those prices either improves the mixture or proves it optimal. The
number of rounds grows with the number of budgets, so with many of them the occupancy LP is solved whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.markov.chain import Tick
from cmdpkit.planning.criteria.pricer import Column, Pricer
from cmdpkit.planning.mixture.goal import NEGLIGIBLE_EXCESS, Goal, Optimum, Status
from cmdpkit.planning.mixture.occupancy_lp import OccupancyLP
from cmdpkit.planning.mixture.program import Program, Vertex

Method = Literal["column_generation", "linear_program"]

# Rounding may leave a gap of this many times the tolerance, and the answer is still called optimal.
LEEWAY = 10
# Each priced policy is found to this share of the gap that is allowed.
PRICING_SHARE = 0.1
# How closely the least excess over the budgets is found, in their scales.
EXCESS_TOLERANCE = NEGLIGIBLE_EXCESS / 50
# At a corner of the frontier two prices are valid. Loosening the budgets by this picks the one for loosening.
PERTURBATION = 2e-9


def choose_method(budgets: int, equations: int) -> Method:
    return "linear_program" if budgets > 10 and equations <= budgets**2 else "column_generation"


@dataclass(eq=False)
class MixtureSearch:
    pricer: Pricer
    method: Method
    tolerance: float
    """The gap at which to stop, as a share of the objective."""
    most_rounds: int
    """For each goal."""
    tick: Tick
    rounds: int = 0

    def optimise(
        self, goal: Goal, starts: Sequence[Column] = (), watch: Callable[[Optimum], None] | None = None
    ) -> Optimum:
        """`starts` are policies to begin with, and `watch` sees each mixture that keeps the budgets."""
        finest = self.tolerance * goal.scale_of(0 * goal.typical)
        first = self.price(goal.objective, finest)
        values = first.values
        gap = first.bound - goal.objective @ values
        if gap <= self.tolerance * goal.scale_of(values) and not goal.excess(values).any():
            return Optimum("optimal", [(1.0, first)], np.zeros(len(goal.limits)), first.bound)
        if self.method == "linear_program":
            whole = OccupancyLP(self.pricer, goal, goal.scale_of(values), self.tick)
            if optimum := whole.solve(lambda weights: self.price(weights, finest)):
                return optimum
        columns = [first, *starts]
        if all(column.is_loop for column in columns):
            columns.append(self.price(0 * goal.objective, np.inf))
        return _ColumnGeneration(self, goal, columns, first.bound, watch).run()

    def optimise_near(
        self, goal: Goal, starts: Sequence[Column], watch: Callable[[Optimum], None] | None = None
    ) -> Optimum:
        """For starts that are nearly best. Pricing without the budgets first would lead the pricer away."""
        if self.method == "linear_program" or not len(goal.limits):
            return self.optimise(goal, starts, watch)
        return _ColumnGeneration(self, goal, list(starts), np.inf, watch).run()

    def optimise_between(self, goal: Goal, starts: Sequence[Column]) -> Optimum:
        """For a point of a frontier, whose neighbours keep the budgets, and whose prices do not matter."""
        if self.method == "column_generation" and len(goal.limits):
            optimum = _ColumnGeneration(self, goal, list(starts), np.inf, None).run_within_budgets()
            if optimum.status == "optimal":
                return optimum
        return self.optimise_near(goal, starts)

    def price(self, weights: Floats, gap: float, to_beat: float = np.inf) -> Column:
        self.rounds += 1
        self.tick()
        return self.pricer.best(weights, PRICING_SHARE * gap, to_beat)


class _ColumnGeneration:
    """One run of column generation: to the least excess over the budgets, then to the best objective."""

    def __init__(
        self,
        search: MixtureSearch,
        goal: Goal,
        columns: list[Column],
        bound: float,
        watch: Callable[[Optimum], None] | None,
    ) -> None:
        self._search, self._goal, self._bound, self._watch = search, goal, bound, watch
        self._last_round = search.rounds - 1 + search.most_rounds
        self._program = Program(goal, goal.scale_of(columns[0].values))
        self._columns: list[Column] = []
        self._mixture = [(1.0, next(column for column in columns if not column.is_loop))]
        self._add(*columns)

    def run(self) -> Optimum:
        nearest, converged = self._converge()
        if not isinstance(nearest, Vertex):
            return self._answer("limit_reached")
        if nearest.excess.max(initial=0) > NEGLIGIBLE_EXCESS:
            return self._answer("infeasible" if converged else "limit_reached")
        self._program.seek_objective(nearest.excess + PERTURBATION)
        loosened, _ = self._converge()
        # Budgets that can only just be met may seem to the LP, by rounding, to be just out of reach.
        for room in (0, PERTURBATION / 10, PERTURBATION):
            self._program.seek_objective(nearest.excess + room)
            vertex, converged = self._converge(trust_bound=True)
            if vertex not in ("infeasible", "failed"):
                break
        if vertex == "unbounded":
            return self._answer("unbounded")
        prices = next((each.prices for each in (loosened, vertex) if isinstance(each, Vertex)), None)
        return self._answer("optimal" if converged else "limit_reached", prices)

    def run_within_budgets(self) -> Optimum:
        self._program.seek_objective(np.zeros(len(self._goal.limits)))
        _, converged = self._converge(trust_bound=True)
        return self._answer("optimal" if converged else "limit_reached")

    def _converge(self, *, trust_bound: bool = False) -> tuple[Vertex | str, bool]:
        """Add columns until the mixture's own prices prove it best or, if that is trusted, the bound does."""
        search, goal, seeks_objective = self._search, self._goal, self._program.seeks_objective
        priced, ceiling = np.full(len(goal.objective), np.nan), np.inf
        while isinstance(vertex := self._program.solve(), Vertex):
            so_far = self._mix(vertex)
            if seeks_objective:
                allowed = search.tolerance * goal.scale_of(so_far.values)
            else:
                allowed = EXCESS_TOLERANCE * max(1, vertex.excess.sum())
            if (trust_bound and self._bound - vertex.level <= allowed) or not (
                seeks_objective or vertex.excess.any()
            ):
                return vertex, True
            if self._watch and seeks_objective:
                self._watch(so_far)
            weights = seeks_objective * goal.objective - vertex.prices @ goal.rows
            to_beat = float(weights @ so_far.values)
            repeated = np.array_equal(weights, priced)
            if repeated and ceiling - to_beat <= allowed:
                return vertex, True
            if repeated and self._columns[-1] not in so_far.columns:
                # The LP cannot tell the last column from those that it had.
                return vertex, ceiling - to_beat <= LEEWAY * allowed
            if search.rounds >= self._last_round:
                break
            column = search.price(weights, allowed, to_beat)
            priced, ceiling = weights, column.bound
            if seeks_objective:
                self._bound = min(self._bound, column.bound + float(vertex.prices @ goal.limits))
            if ceiling - to_beat <= allowed:
                return vertex, True
            self._add(column)
        return vertex, False

    def _mix(self, vertex: Vertex) -> Optimum:
        self._mixture = [(vertex.variables[at], self._columns[at]) for at in np.flatnonzero(vertex.variables)]
        return self._answer("limit_reached", vertex.prices)

    def _add(self, *columns: Column) -> None:
        if usable := [column for column in columns if np.isfinite(column.values).all()]:
            self._columns += usable
            shares = np.array([0.0 if column.is_loop else 1.0 for column in usable])
            self._program.add_policies(np.array([column.values for column in usable]), shares)

    def _answer(self, status: Status, prices: Floats | None = None) -> Optimum:
        return Optimum(status, self._mixture, prices, self._bound, self._columns)
