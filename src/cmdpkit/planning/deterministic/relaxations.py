"""The best policy that may still randomise, among the actions that a node of the search has left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Protocol

import numpy as np

from cmdpkit.common.arrays import Codes, Flags, Floats
from cmdpkit.planning.criteria.pricer import Column
from cmdpkit.planning.mixture.goal import Optimum
from cmdpkit.planning.mixture.program import Program, Vertex
from cmdpkit.planning.mixture.vertex import sparse_policy
from cmdpkit.planning.optimisation import Plan

# Up to this many flow equations, a warm simplex method is quicker than column generation.
MOST_EQUATIONS = 500
# The LP holds flows only to an absolute tolerance. It is used if it finds the optimum to this share.
AGREEMENT = 1e-7
# Column generation takes about as long for each variable as the LP does for this many entries.
WORK_PER_VARIABLE = 100
MOST_ROUNDINGS = 8


@dataclass(frozen=True, eq=False)
class Relaxed:
    bound: float
    """Minus infinity if no policy keeps the budgets, and infinity if nothing is known."""
    flows: Floats | None = None
    """(blocks, variables) Or anything in proportion to them within each state."""
    columns: Sequence[Column] = ()
    """Policies that were met on the way."""
    starts: Sequence[Codes] = ()
    """Choices from which to search the node's children."""


class Relaxation(Protocol):
    work: float
    """For one node, in entries of an LP."""

    def solve(self, usable: Flags, starts: Sequence[Codes]) -> Relaxed: ...


def relaxation_of(found: Plan) -> tuple[Relaxation, Relaxed]:
    """The one that suits the model, and its answer for the whole of it."""
    pricer, optimum = found.search.pricer, found.optimum
    if pricer.equations <= MOST_EQUATIONS:
        whole = WholeProgram(found)
        root = whole.solve(pricer.usable, ())
        bound, allowed = optimum.bound, AGREEMENT * found.goal.scale_of(optimum.values)
        if optimum.status != "optimal" or abs(root.bound - bound) <= allowed:
            return whole, replace(root, columns=optimum.tried)
    generated = GeneratedColumns(found)
    return generated, generated.relaxed(optimum)


class WholeProgram:
    def __init__(self, found: Plan) -> None:
        goal, pricer = found.goal, found.search.pricer
        equations, supply = pricer.flow_equations()
        self._program, self._blocks = (
            Program(goal, goal.scale_of(found.optimum.values), supply),
            pricer.blocks,
        )
        self._program.add_flows(pricer.flow_signals(), equations, found.search.tick)
        self._program.seek_objective(np.zeros(len(goal.limits)))
        self.work = equations.nnz + pricer.equations**2 / 4

    def solve(self, usable: Flags, starts: Sequence[Codes]) -> Relaxed:
        self._program.allow_only(usable)
        vertex = self._program.solve()
        if isinstance(vertex, Vertex):
            return Relaxed(vertex.level, vertex.variables.reshape(self._blocks, -1))
        return Relaxed(-np.inf if vertex == "infeasible" else np.inf)


class GeneratedColumns:
    def __init__(self, found: Plan) -> None:
        self._goal, self._search = found.goal, replace(found.search, method="column_generation")
        self._pricer = found.search.pricer
        self.work = float(WORK_PER_VARIABLE * len(self._pricer.usable))

    def solve(self, usable: Flags, starts: Sequence[Codes]) -> Relaxed:
        pricer, before = self._pricer, self._pricer.usable
        if not pricer.restrict(usable):
            return Relaxed(np.inf)
        allowed, last = pricer.in_any_block(usable), pricer.last_choice()
        columns = (pricer.column_of(np.where(allowed[each], each, last)) for each in starts)
        near = [column for column in columns if column and np.isfinite(column.values).all()]
        search = self._search.optimise_near if near else self._search.optimise
        relaxed = self.relaxed(search(self._goal, near))
        pricer.usable = before
        return relaxed

    def relaxed(self, optimum: Optimum) -> Relaxed:
        pricer, goal, search = self._pricer, self._goal, self._search
        if optimum.status in ("infeasible", "unbounded"):
            return Relaxed(-np.inf if optimum.status == "infeasible" else np.inf, columns=optimum.tried)
        least = float(goal.objective @ optimum.values) - search.tolerance * goal.scale_of(optimum.values)
        if not (sparse := sparse_policy(pricer, goal, optimum, least, search.tick)):
            return Relaxed(optimum.bound, optimum.flows().reshape(pricer.blocks, -1), optimum.tried)
        flows = np.zeros((1, len(pricer.usable) // pricer.blocks))
        flows[0, sparse.choice], flows[0, sparse.variables] = 1, sparse.chances
        states, roundings = np.unique(sparse.states), []
        for variables in islice(
            product(*(sparse.variables[sparse.states == each] for each in states)), MOST_ROUNDINGS
        ):
            roundings.append(sparse.choice.copy())
            roundings[-1][states] = variables
        columns = [column for choice in roundings if (column := pricer.column_of(choice))]
        return Relaxed(optimum.bound, flows, [*optimum.tried, *optimum.columns, *columns], roundings)
