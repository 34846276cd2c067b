"""Branch and bound over the actions of the states in which the best policy would randomise.

The problem is NP-hard (Feinberg, 2000). A node either holds a state to its likeliest action or forbids that
action. The search dives along the first kind, and then goes on from the open node with the best bound.

HiGHS's own MILP needs a big-M row for each pair, and no M is known under `total` or `average`. Where one is,
on inventory and random models of 20 to 200 states, it took from 4 to over 100 times as long as this.
"""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets, group_offsets
from cmdpkit.data.space import best_in_groups
from cmdpkit.planning.choice import ScoredPolicy, score
from cmdpkit.planning.criteria.pricer import Column
from cmdpkit.planning.deterministic.relaxations import Relaxed, relaxation_of
from cmdpkit.planning.mixture.search import LEEWAY
from cmdpkit.planning.optimisation import Plan
from cmdpkit.tasks.instance import Instance

# A node that takes more work than this counts as several iterations. The default is then some ten seconds.
WORK_PER_ITERATION, FEWEST_NODES = 25_000, 4
# A policy that seems to miss a budget by less than this, in its scale, is given the exact verdict.
NEARLY = 1e-6
# A state randomises if its other actions have more than this share of its flow.
RANDOMISES = 1e-9


@dataclass(frozen=True, eq=False)
class Deterministic:
    best: ScoredPolicy | None
    """The best that was found to keep the budgets."""
    nearest: ScoredPolicy | None
    """If there is none, the one that came nearest."""
    bound: float
    """No deterministic policy that keeps the budgets is worth more. Minus infinity if there is none."""
    nodes: int
    is_proved: bool


@dataclass(frozen=True, order=True)
class _Node:
    priority: float
    """Minus a bound on its policies."""
    banned: tuple[Offsets, ...] = field(compare=False, default=())
    starts: Sequence[Codes] = field(compare=False, default=())


class Tree:
    def __init__(self, instance: Instance, found: Plan) -> None:
        self._instance, self._found, self._goal = instance, found, found.goal
        self._pricer, self._tick = found.search.pricer, found.search.tick
        self._owner, self._default = self._pricer.owners(), self._pricer.last_choice()
        self._first = group_offsets(self._owner, len(self._default))
        self._usable = self._pricer.usable
        self._best: ScoredPolicy | None = None
        self._nearest: Column | None = None
        self._seen: set[int] = set()

    def search(self, iterations: int, advance: Callable[[float], None]) -> Deterministic:
        """`advance` is told the share of the allowance that is spent."""
        relaxation, relaxed = relaxation_of(self._found)
        allowance = min(iterations, max(FEWEST_NODES, int(iterations * WORK_PER_ITERATION / relaxation.work)))
        waiting: list[_Node] = []
        node, nodes = _Node(-self._found.optimum.bound), 1
        while True:
            held = None
            if children := self._expand(node, relaxed):
                held, forbidden = children
                heapq.heappush(waiting, forbidden)
            if held and nodes >= allowance:
                heapq.heappush(waiting, held)
            if nodes >= allowance or not (held or (waiting and -waiting[0].priority > self._to_beat())):
                break
            node, nodes = held or heapq.heappop(waiting), nodes + 1
            advance(nodes / allowance)
            relaxed = relaxation.solve(
                self._usable & np.tile(self._allowed(node), self._pricer.blocks), node.starts
            )
        still_open = -waiting[0].priority if waiting else -np.inf
        nearest = self._score(self._nearest) if self._nearest and not self._best else None
        bound = max(still_open, self._best.worth if self._best else -np.inf)
        return Deterministic(self._best, nearest, bound, nodes, still_open <= self._to_beat())

    def cheapest(self) -> ScoredPolicy | None:
        """Where not even a policy that randomises keeps the budgets: a deterministic one that comes near."""
        goal, search = self._goal, self._found.search
        for column in (
            *self._found.optimum.tried,
            search.price(-(1 / goal.scales) @ goal.rows, search.tolerance),
        ):
            self._consider(column)
        self._consider(self._pricer.column_of(self._pricer.last_choice()))
        return self._best or (self._score(self._nearest) if self._nearest else None)

    def _expand(self, node: _Node, relaxed: Relaxed) -> list[_Node]:
        """Its two children, or none if it holds no better policy than the best that is known."""
        for column in relaxed.columns:
            self._consider(column)
        bound, allowed = min(relaxed.bound, -node.priority), self._allowed(node)
        if bound <= self._to_beat():
            return []
        flows = np.zeros(len(allowed))
        for block in () if relaxed.flows is None else relaxed.flows[::-1]:
            flows = np.where(self._per_state(block)[self._owner] > 0, block, flows)
        preference = np.where(flows > 0, flows, -1.0)
        preference[self._default] = flows[self._default]
        choice = best_in_groups(np.where(allowed, preference, -np.inf), self._first[:-1], self._owner)
        if hash(choice.tobytes()) not in self._seen:
            self._seen.add(hash(choice.tobytes()))
            self._consider(self._pricer.column_of(choice))
            if bound <= self._to_beat():
                return []

        total, is_free = self._per_state(flows), self._per_state(allowed) > 1
        others = is_free * (total - flows[choice])
        if not (others > RANDOMISES * total).any():
            # The flows are not this policy's: they fall into parts, or it has a risk that they do not show.
            is_free &= self._pricer.reached_by(choice)
            if not is_free.any():
                return []
            others = np.where(is_free, total, -1)
        state = others.argmax()
        rest = np.setdiff1d(np.arange(*self._first[state : state + 2]), choice[state])
        starts = relaxed.starts or node.starts
        return [
            _Node(-bound, (*node.banned, banned), starts)
            for banned in (rest, choice[[state]].astype(np.int64))
        ]

    def _consider(self, column: Column | None) -> None:
        if not column or not column.choice or column.is_loop or not np.isfinite(column.values).all():
            return
        goal, excess = self._goal, self._goal.excess(column.values).sum()
        if not self._nearest or excess < goal.excess(self._nearest.values).sum():
            self._nearest = column
        if excess < NEARLY and (not self._best or goal.objective @ column.values > self._best.worth):
            scored = self._score(column)
            if scored.keeps_budgets and (not self._best or scored.worth > self._best.worth):
                self._best = scored

    def _score(self, column: Column) -> ScoredPolicy:
        assert column.choice
        choice = column.choice()
        return score(
            self._instance, self._pricer.policy_of(choice, choice[:0], np.empty(0)), np.inf, self._tick
        )

    def _to_beat(self) -> float:
        if not self._best:
            return -np.inf
        values = np.nan_to_num([self._best.values.value[signal] for signal in self._instance.spec.signals])
        return self._best.worth + LEEWAY / 2 * self._found.search.tolerance * self._goal.scale_of(values)

    def _allowed(self, node: _Node) -> Flags:
        allowed = self._pricer.in_any_block(self._usable)
        if node.banned:
            allowed[np.concatenate(node.banned)] = False
        return allowed

    def _per_state(self, by_variable: Floats | Flags) -> Floats:
        return np.bincount(self._owner, by_variable, len(self._default)).astype(np.float64)
