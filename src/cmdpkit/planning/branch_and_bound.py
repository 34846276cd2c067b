"""Stationary policies for a long-run mean whose optimum both stays in a closed class and passes through it.

A stationary policy must do one or the other. Finding the best is NP-hard (Feinberg, 2000), so this is a short
branch-and-bound search over that choice, with the occupancy LP as the bound.
"""

import heapq
from collections.abc import Iterator
from itertools import count

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.markov.chain import Tick
from cmdpkit.planning.criteria.average import AveragePricer
from cmdpkit.planning.mixture.goal import Goal, Optimum
from cmdpkit.planning.mixture.program import Program, Vertex

# The search solves no more LPs than this, and fewer when they are large.
MOST_PROGRAMS, MOST_EQUATIONS_IN_ALL = 200, 20_000


def stationary_flows(pricer: AveragePricer, goal: Goal, optimum: Optimum, tick: Tick) -> Iterator[Floats]:
    """Flows within the budgets, best first, until one is that of a stationary policy."""
    allowance = min(MOST_PROGRAMS, MOST_EQUATIONS_IN_ALL // pricer.equations)
    if not allowance:
        return
    equations, supply = pricer.flow_equations()
    program = Program(goal, goal.scale_of(optimum.values), supply)
    program.add_flows(pricer.flow_signals(), equations, tick)
    program.seek_objective(np.zeros(len(goal.limits)))
    solved = count()
    nodes: list[tuple[float, int, Flags, Floats]] = []

    def explore(usable: Flags) -> None:
        if (number := next(solved)) < allowance:
            program.allow_only(usable)
            if isinstance(vertex := program.solve(), Vertex):
                heapq.heappush(nodes, (-vertex.level, -number, usable, vertex.variables))

    explore(pricer.usable)
    while nodes:
        _, _, usable, flows = heapq.heappop(nodes)
        yield flows
        branches = pricer.branches(flows)
        if not branches:
            return
        for ruled_out in branches:
            explore(usable & ~ruled_out)
