"""The occupancy LP, solved whole: the method for a problem with many budgets."""

from collections.abc import Callable

import numpy as np

from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.markov.chain import Tick
from cmdpkit.planning.criteria.pricer import Column, Pricer
from cmdpkit.planning.mixture.goal import NEGLIGIBLE_EXCESS, Goal, Optimum
from cmdpkit.planning.mixture.interior import guess_solution
from cmdpkit.planning.mixture.program import Program, Vertex


class OccupancyLP:
    def __init__(self, pricer: Pricer, goal: Goal, scale: float, tick: Tick) -> None:
        """`scale` is the size of the objective. The pricer's last answer is for the objective alone."""
        self._pricer, self._goal, self._scale, self._tick = pricer, goal, scale, tick
        self._usable = usable = pricer.usable
        equations, self._supply = pricer.flow_equations()
        self._signals, self._equations = pricer.flow_signals()[:, usable], equations[:, usable]

    def solve(self, price: Callable[[Floats], Column]) -> Optimum | None:
        """None if HiGHS fails. The bound does not rest on HiGHS, but on the best policy at its prices."""
        goal, program = self._goal, self._program()
        program.seek_objective(np.zeros(len(goal.limits)))
        if (basis := self._first_basis(price)) is not None:
            program.start_from(basis)
        vertex = program.solve()
        if not isinstance(vertex, Vertex):
            program = self._program()
            if not isinstance(nearest := program.solve(), Vertex):
                return None
            if nearest.excess.max(initial=0) > NEGLIGIBLE_EXCESS:
                return Optimum("infeasible", self._mixture(nearest))
            program.seek_objective(nearest.excess)
            if (vertex := program.solve()) == "unbounded":
                return Optimum("unbounded", self._mixture(nearest))
            if not isinstance(vertex, Vertex):
                return None
        bound = price(goal.objective - vertex.prices @ goal.rows).bound + vertex.prices @ goal.limits
        return Optimum("optimal", self._mixture(vertex), vertex.prices, float(bound))

    def _first_basis(self, price: Callable[[Floats], Column]) -> Offsets | None:
        """The best policy at a guess of the prices, and one more variable for each budget."""
        goal, usable = self._goal, self._usable
        budgets, rows = len(goal.limits), goal.rows / goal.scales[:, None]
        reward, limits = goal.objective @ self._signals / self._scale, goal.limits / goal.scales
        guess = guess_solution(
            reward, rows @ self._signals, limits, self._equations, self._supply, self._tick
        )
        if guess is None:
            likeliest = usable.sum() + np.arange(budgets)
        else:
            prices, likeliest = guess
            price(goal.objective - self._scale * prices @ rows)
        policy = self._pricer.basis()
        if policy is None or not usable[policy].all():
            return None if guess is None else likeliest[: budgets + len(self._supply)]
        policy = (np.cumsum(usable) - 1)[policy]
        return np.append(policy, likeliest[~np.isin(likeliest, policy)][:budgets])

    def _program(self) -> Program:
        program = Program(self._goal, self._scale, self._supply)
        program.add_flows(self._signals, self._equations, self._tick)
        return program

    def _mixture(self, vertex: Vertex) -> list[tuple[float, Column]]:
        flows = np.zeros(len(self._usable))
        flows[self._usable] = vertex.variables
        return [(1.0, Column(self._signals @ vertex.variables, flows.copy))]
