"""A linear program of the one shape that planning needs, held by HiGHS so that each solve starts warm.

    maximise objective·(values z) subject to equations z = supply, rows·(values z) − excess ≤ limits, z ≥ 0

The variables z are the flows of the occupancy LP, or the weights of a mixture of policies. The program either
seeks the least excess, or holds the excess fixed and seeks the best objective.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from highspy import HighsBasis, HighsBasisStatus, HighsCallbackEvent, HighsModelStatus
from scipy.sparse import csc_array, vstack

from cmdpkit.common.arrays import Flags, Floats, Offsets
from cmdpkit.common.highs import new_highs
from cmdpkit.markov.chain import Tick
from cmdpkit.planning.mixture.goal import Goal

# The tightest that HiGHS accepts.
TOLERANCE, SMALLEST_ENTRY = 1e-10, 1e-12
# HiGHS gives no verdict on a solution that just misses so tight a tolerance. Within this, it will do.
NEAR = 1e-8
# A weight below this is what rounding leaves of zero.
NOTHING = 1e-13
DECIDED = (HighsModelStatus.kOptimal, HighsModelStatus.kInfeasible, HighsModelStatus.kUnbounded)

Options = dict[str, str | float]
OPTIONS: Options = {
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": TOLERANCE,
    "small_matrix_value": SMALLEST_ENTRY,
    "large_matrix_value": np.inf,
}
# Tried in turn while HiGHS reaches no verdict. No result rests on them: each is checked on the model.
FALLBACKS: tuple[Options, ...] = (
    {"presolve": "on"},
    {"presolve": "off", "simplex_scale_strategy": 0, "primal_feasibility_tolerance": NEAR},
)


@dataclass(frozen=True, eq=False)
class Vertex:
    variables: Floats
    excess: Floats
    """In each budget's scale."""
    prices: Floats
    """In the user's units."""
    level: float
    """The optimal value: the objective, or minus the sum of the excess."""


class Program:
    def __init__(self, goal: Goal, scale: float, supply: Floats | None = None) -> None:
        """`scale` is the size of the objective. The program starts out seeking the least excess.

        Without a `supply`, it is a mixture: its one equation says that the shares sum to 1.
        """
        self._goal, self._scales, self._scale = goal, goal.scales, scale
        self._rows = goal.rows / self._scales[:, None]
        self._budgets = budgets = len(goal.limits)
        self._costs = np.empty(0)
        self._raised: list[BaseException] = []
        self.seeks_objective = False
        self._highs = highs = new_highs()
        self._set(OPTIONS)
        self._limits = goal.limits / self._scales
        upper = np.append(np.zeros(budgets), 1) if supply is None else np.append(self._limits, supply)
        lower = np.append(np.full(budgets, -np.inf), upper[budgets:])
        highs.addRows(len(lower), lower, upper, 0, [], [], [])
        self._add(np.ones(budgets), np.arange(budgets), np.arange(budgets), -np.ones(budgets))

    def add_flows(self, values: Floats, equations: csc_array, tick: Tick) -> None:
        """`values` is (signals, V), and `equations` has V columns. So large an LP ticks as it solves."""
        matrix = vstack((csc_array(csc_array(self._rows) @ values), equations), format="csc")
        self._add(self._cost_of(values), matrix.indptr[:-1], matrix.indices, matrix.data)
        raised = self._raised

        def on_iteration(event: HighsCallbackEvent) -> None:
            try:
                tick()
            except BaseException as error:  # it would crash HiGHS, so it waits until HiGHS has stopped
                raised.append(error)
            event.interrupt(bool(raised))

        self._highs.cbSimplexInterrupt.subscribe(on_iteration)

    def add_policies(self, values: Floats, shares: Floats) -> None:
        """`values` is (policies, signals). Measured from the limits, those near them are still told apart."""
        entries = np.empty((len(values), self._budgets + 1))
        entries[:, :-1], entries[:, -1] = values @ self._rows.T - shares[:, None] * self._limits, shares
        places = np.arange(entries.size)
        self._add(
            self._cost_of(values.T),
            places[:: self._budgets + 1],
            places % (self._budgets + 1),
            entries.ravel(),
        )

    def seek_objective(self, excess: Floats) -> None:
        """Allow each budget this excess, in its scale."""
        budgets = np.arange(self._budgets, dtype=np.int32)
        self._highs.changeColsBounds(len(budgets), budgets, excess, excess)
        if not self.seeks_objective:
            self.seeks_objective = True
            costs = np.concatenate((np.zeros(len(budgets)), self._costs))
            self._highs.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), costs)

    def allow_only(self, usable: Flags) -> None:
        """Hold the other variables at zero."""
        variables = self._budgets + np.arange(len(usable), dtype=np.int32)
        self._highs.changeColsBounds(
            len(usable), variables, np.zeros(len(usable)), np.where(usable, np.inf, 0)
        )

    def start_from(self, basic: Offsets) -> None:
        """Start the simplex method with these variables. The budgets' slacks are numbered last."""
        budgets, variables = self._budgets, len(self._costs)
        status = np.full(variables + budgets, HighsBasisStatus.kLower)
        status[variables:] = HighsBasisStatus.kUpper
        status[basic] = HighsBasisStatus.kBasic
        basis = HighsBasis()
        basis.col_status = [HighsBasisStatus.kLower] * budgets + status[:variables].tolist()
        basis.row_status = status[variables:].tolist() + [HighsBasisStatus.kLower] * (len(basic) - budgets)
        self._highs.setBasis(basis)

    def solve(self) -> Vertex | Literal["infeasible", "unbounded", "failed"]:
        highs = self._highs
        status = self._run()
        for fallback in FALLBACKS:
            if status not in DECIDED:
                highs.clearSolver()  # a warm start can be too ill-conditioned to finish from
                self._set(fallback)
                status = self._run()
        if status == HighsModelStatus.kInfeasible:
            return "infeasible"
        if status == HighsModelStatus.kUnbounded:
            return "unbounded"
        solution = highs.getSolution()
        if status != HighsModelStatus.kOptimal:
            info = highs.getInfo()
            if not (
                solution.dual_valid and max(info.max_primal_infeasibility, info.max_dual_infeasibility) < NEAR
            ):
                return "failed"
        point = np.array(solution.col_value)
        point[point < NOTHING] = 0
        scale = self._scale if self.seeks_objective else 1.0
        return Vertex(
            variables=point[self._budgets :],
            excess=point[: self._budgets],
            prices=scale * np.maximum(-np.array(solution.row_dual[: self._budgets]), 0) / self._scales,
            level=-scale * highs.getObjectiveValue(),
        )

    def _set(self, options: Options) -> None:
        for option, value in options.items():
            self._highs.setOptionValue(option, value)

    def _run(self) -> HighsModelStatus:
        self._highs.run()
        if self._raised:
            raise self._raised[0]
        return self._highs.getModelStatus()

    def _cost_of(self, values: Floats) -> Floats:
        """HiGHS minimises."""
        costs = -(self._goal.objective @ values) / self._scale
        self._costs = np.concatenate((self._costs, costs))
        return costs * self.seeks_objective

    def _add(self, costs: Floats, starts: Offsets, rows: Offsets, entries: Floats) -> None:
        count = len(costs)
        bounds = np.zeros(count), np.full(count, np.inf)
        self._highs.addCols(
            count, costs, *bounds, len(entries), starts.astype(np.int32), rows.astype(np.int32), entries
        )
