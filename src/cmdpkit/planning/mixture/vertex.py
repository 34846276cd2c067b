"""From an optimal mixture to a policy with its values that randomises in at most one state for each budget.

Such a policy is a vertex of the occupancy LP (Ross, 1989). Where actions tie, the policies of a mixture can
disagree in thousands of states. So two of them are crossed, and their hybrid takes the place of one, which
halves the disagreement. For the last few states, flow is moved between actions until all but a few have none.
A state here is whatever a policy chooses for: under a finite horizon, a state at a step.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from cmdpkit.common.arrays import Codes, Floats, Offsets
from cmdpkit.markov.chain import Tick
from cmdpkit.planning.criteria.pricer import Column, Pricer
from cmdpkit.planning.mixture.goal import Goal, Optimum

# A budget with less room than this, in its scale, binds.
BINDS = 1e-8
# In scaled units: what rounding leaves of a change in one number, and of a whole direction.
NO_CHANGE, NO_DIRECTION = 1e-13, 1e-8
# Moving flow takes one evaluation for each action too many, and dense algebra on them all.
MOST_MOVES = 2_000


@dataclass(frozen=True, eq=False)
class _Member:
    options: Codes
    """(D,) Its variable in each contested state."""
    column: Column


@dataclass(frozen=True, eq=False)
class SparsePolicy:
    choice: Codes
    """Each state's variable. In the states that the rest is about, it is one of theirs."""
    states: Offsets
    variables: Codes
    chances: Floats
    """These three list the actions of the states that randomise."""

    def on_problem(self, pricer: Pricer) -> Floats:
        return pricer.policy_of(self.choice, self.variables, self.chances)


def sparse_policy(
    pricer: Pricer, goal: Goal, optimum: Optimum, least: float, tick: Tick
) -> SparsePolicy | None:
    """Its objective is to be no less than `least`. None if the mixture is not one of pure policies."""
    if any(column.choice is None for column in optimum.columns):
        return None
    if len(optimum.mixture) == 1 and np.array_equal(
        choice := _choice_of(optimum.columns[0]), pricer.last_choice()
    ):
        return SparsePolicy(choice, np.empty(0, np.int64), choice[:0], np.empty(0))
    return _Reduction(pricer, goal, optimum, tick).run(least)


class _Reduction:
    def __init__(self, pricer: Pricer, goal: Goal, optimum: Optimum, tick: Tick) -> None:
        self._pricer, self._goal, self._tick = pricer, goal, tick
        self._weights = np.array([weight for weight, _ in optimum.mixture])
        choices = np.array([_choice_of(column) for column in optimum.columns])
        visits = np.array([pricer.log_visits(*each) for each in zip(optimum.columns, choices, strict=True)])
        # Under a long-run mean, the visits on the way to a class count only where none stay.
        block = (visits > -np.inf).any(axis=0).argmax(axis=0)
        visits = np.take_along_axis(visits, block[None, None], axis=1)[:, 0]
        visited, weighted = visits > -np.inf, visits + np.log(self._weights)[:, None]
        commonest = np.take_along_axis(choices, weighted.argmax(axis=0)[None], axis=0)[0]
        self._base = np.where(visited.any(axis=0), commonest, pricer.last_choice()).astype(np.int32)
        self._contested = contested = np.flatnonzero((visited & (choices != self._base)).any(axis=0))
        self._block = block[contested]
        options = np.where(visited[:, contested], choices[:, contested], self._base[contested])
        self._members = [_Member(*each) for each in zip(options, optimum.columns, strict=True)]
        self._log_visits = dict(zip(self._members, visits[:, contested], strict=True))
        self._first_options, self._first_visits = options, weighted[:, contested]

    def run(self, least: float) -> SparsePolicy:
        if not any(member.column.is_loop for member in self._members):
            self._cross(least)
        members, options = self._members, self._options
        mixed = np.flatnonzero((options != options[0]).any(axis=0))
        variables, first, at = np.unique(options[:, mixed], return_index=True, return_inverse=True)
        state = first % max(len(mixed), 1)
        visits = np.array([self._visits(each)[mixed] for each in members]) + np.log(self._weights)[:, None]
        # Each state's flows are measured against its own, which may be past the range of a float.
        unit = np.nan_to_num(visits.max(axis=0), neginf=0.0)
        flows = np.bincount(at.ravel(), np.exp(visits - unit).ravel(), len(variables)).astype(np.float64)
        if len(members) <= len(variables) - len(mixed) <= MOST_MOVES:
            flows = self._move_flow(mixed, unit, variables, state, flows)
        return self._policy(mixed[state], variables, flows)

    def _cross(self, least: float) -> None:
        """Until the hybrids that did not help have cost half as much as it would to move flow."""
        tried: set[tuple[_Member, _Member]] = set()
        fewest, wasted = np.inf, 0
        while (spare := self._spare()) >= len(self._members) and 2 * wasted < spare:
            fewest, wasted = min(fewest, spare), wasted + (spare >= fewest)
            pairs = (each for each in combinations(self._members, 2) if each not in tried)
            pair = max(
                pairs, key=lambda each: np.count_nonzero(each[0].options != each[1].options), default=None
            )
            if pair is None or len(differ := np.flatnonzero(pair[0].options != pair[1].options)) < 2:
                return
            tried.add(pair)
            for half in self._halves(*pair, differ):
                options = pair[0].options.copy()
                options[half] = pair[1].options[half]
                if (hybrid := self._evaluate(options)) and self._admit(hybrid, least):
                    break

    def _halves(self, first: _Member, second: _Member, differ: Offsets) -> list[Offsets]:
        """The states in which a hybrid might follow the second policy."""
        flows = self._log_flow(first.options, differ), self._log_flow(second.options, differ)
        if len(self._members) == 2:  # any hybrid helps, so each keeps the states in which it is the likelier
            return np.array_split(differ[np.argsort(flows[0] - flows[1], kind="stable")], 2)
        # One that differs from either in the rarer states alone is close to it, and so tends to replace it.
        # Failing that, one that shares the busy states alike lies between them.
        ranked = differ[np.argsort(-np.logaddexp(*flows))]
        turn = (np.arange(len(ranked)) + 1) // 2 % 2 == 1
        return [*np.array_split(ranked, 2)[::-1], ranked[turn], ranked[~turn]]

    def _admit(self, hybrid: _Member, least: float) -> bool:
        """Give it all the weight that the budgets allow, unless the objective would suffer."""
        members, count = [*self._members, hybrid], len(self._members) + 1
        values = np.array([member.column.values for member in members]).T
        weights, shifts = np.append(self._weights, 0), np.eye(count)[:, 1:] - np.eye(count)[:, :1]
        weights = self._to_vertex(weights, shifts, values @ weights, values @ shifts, shifts[-1])
        if not weights[-1] or self._goal.objective @ values @ weights < least:
            return False
        self._members = [members[at] for at in np.flatnonzero(weights)]
        self._weights = weights[weights > 0] / weights.sum()
        return True

    def _move_flow(
        self, mixed: Offsets, unit: Floats, variables: Codes, state: Offsets, flows: Floats
    ) -> Floats:
        """Along the directions to the members, and to those that differ from a member in one state."""
        policies = [each for each in self._members if not each.column.is_loop]
        busiest = np.argmax([self._visits(each)[mixed] for each in policies], axis=0)
        values = np.array([each.column.values for each in self._members]).T @ self._weights

        def direction(member: _Member) -> Floats:
            own = np.exp((self._visits(member)[mixed] - unit)[state].clip(max=-np.log(NO_CHANGE)))
            point = np.append(own * (member.options[mixed[state]] == variables), member.column.values)
            return point if member.column.is_loop else point - np.append(flows, values)

        directions = [direction(member) for member in self._members]
        for variable, at in zip(variables, state, strict=True):
            options = policies[busiest[at]].options.copy()
            if options[mixed[at]] != variable:
                options[mixed[at]] = variable
                if neighbour := self._evaluate(options):
                    directions.append(direction(neighbour))
                    del self._log_visits[neighbour]
        shifts, changes = np.split(np.array(directions).T, [len(flows)])
        return self._to_vertex(flows, shifts, values, changes, self._goal.objective @ changes)

    def _to_vertex(
        self, amounts: Floats, shifts: Floats, values: Floats, changes: Floats, gains: Floats
    ) -> Floats:
        """Move the amounts, which stay at least 0, until no direction is left that keeps the budgets.

        Each column is a direction: what it shifts, how it changes the values, and what it gains.
        """
        goal, count = self._goal, len(amounts)
        room = (goal.limits - goal.rows @ values) / goal.scales
        point = np.append(amounts, room.clip(min=0))
        moves = np.vstack((shifts, -(goal.rows @ changes) / goal.scales[:, None], gains))
        for row in count + np.flatnonzero(room < BINDS):
            moves = _holding(moves, int(row))
        while (sizes := np.abs(moves[:count]).max(axis=0, initial=0)).max(initial=0) > NO_DIRECTION:
            self._tick()
            move = moves[:, sizes.argmax()]
            move = move[:-1] * (-1 if move[-1] < 0 else 1)
            if not (move < -NO_CHANGE).any():  # a loop that can be gone round without end
                move = -move
            falling = np.flatnonzero(move < -NO_CHANGE)
            row = falling[(point[falling] / -move[falling]).argmin()]
            point = (point - point[row] / move[row] * move).clip(min=0)
            point[row], moves = 0, _holding(moves, row)
        return np.where(point > NO_CHANGE * np.append(amounts, room), point, 0)[:count]

    def _policy(self, at: Offsets, variables: Codes, flows: Floats) -> SparsePolicy:
        """`at` is each variable's place among the contested states."""
        choice, states = self._base.copy(), self._contested[at]
        choice[self._contested] = self._members[self._weights.argmax()].options
        used = np.flatnonzero(flows)[np.argsort(flows[flows > 0])]
        choice[states[used]] = variables[used]
        used = used[np.bincount(at[used])[at[used]] > 1]
        chances = flows[used] / np.bincount(at[used], flows[used])[at[used]]
        return SparsePolicy(choice, states[used], variables[used], chances)

    @property
    def _options(self) -> Codes:
        return np.array([member.options for member in self._members])

    def _spare(self) -> int:
        """How many more actions the members take than one for each state."""
        return len(np.unique(self._options)) - len(self._contested)

    def _log_flow(self, options: Codes, among: Offsets) -> Floats:
        """Of these variables, in the mixture as it first was."""
        takes = self._first_options[:, among] == options[among]
        return np.logaddexp.reduce(np.where(takes, self._first_visits[:, among], -np.inf), axis=0)

    def _visits(self, member: _Member) -> Floats:
        """(D,) As logarithms."""
        if member not in self._log_visits:
            visits = self._pricer.log_visits(member.column, _choice_of(member.column), self._contested)
            self._log_visits[member] = visits[self._block, np.arange(len(self._contested))]
        return self._log_visits[member]

    def _evaluate(self, options: Codes) -> _Member | None:
        self._tick()
        choice = self._base.copy()
        choice[self._contested] = options
        column = self._pricer.column_of(choice)
        return _Member(options, column) if column and np.isfinite(column.values).all() else None


def _choice_of(column: Column) -> Codes:
    assert column.choice is not None
    return column.choice()


def _holding(moves: Floats, row: int) -> Floats:
    """The combinations of the directions that leave this row as it is."""
    if np.abs(moves[row]).max(initial=0) > NO_CHANGE:
        pivot = np.abs(moves[row]).argmax()
        moves = np.delete(moves - np.outer(moves[:, pivot], moves[row] / moves[row, pivot]), pivot, axis=1)
    moves[row] = 0
    return moves
