"""The counts of a log: all that the solvers and the bounds need to know of its rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from cmdpkit.arrays import Codes, Flags, Floats, Offsets, group_offsets
from cmdpkit.instance import Instance
from cmdpkit.offline.sides import Sides
from cmdpkit.space import NO_PAIR
from cmdpkit.transitions import Log


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Counts:
    """Some rows of a log, over S states, K pairs, J signals and O outcomes, sorted by pair.

    An outcome is a pair and a next state that were seen together. The next state S ends the episode.
    """

    discount: float
    pair_state: Codes
    """(K,)"""
    rows: Floats
    """(K,)"""
    pair: Offsets
    """(O,)"""
    next_state: Offsets
    """(O,)"""
    probability: Floats
    """(O,) Given the pair."""
    signals: Floats
    """(O, J) The mean on each outcome."""
    noise: Floats
    """(O, J) The variance on each outcome."""
    noise_skew: Floats
    """(O, J) The third central moment on each outcome."""
    initial: Floats
    """(S,)"""
    starts: float
    """The episodes that `initial` was estimated from, and infinite when the problem gives it."""

    @property
    def states(self) -> int:
        return len(self.initial)

    @cached_property
    def averaging(self) -> csr_array:
        """(K, O) Takes a value for each outcome to its mean for each pair."""
        first = group_offsets(self.pair, len(self.rows))
        shape = len(self.rows), len(self.pair)
        return csr_array((self.probability, np.arange(len(self.pair)), first), shape=shape)

    @cached_property
    def grouping(self) -> csr_array:
        """(S, K) Takes a value for each pair to its sum for each state."""
        pairs, first = len(self.rows), group_offsets(self.pair_state, self.states)
        return csr_array((np.ones(pairs), np.arange(pairs), first), shape=(self.states, pairs))

    @cached_property
    def successors(self) -> csr_array:
        """(K, S) A row falls short of 1 where episodes end, and is empty for a pair with no rows."""
        going_on = self.next_state < self.states
        first = group_offsets(self.pair[going_on], len(self.rows)).astype(np.int32)
        entries = self.probability[going_on], self.next_state[going_on].astype(np.int32), first
        return csr_array(entries, shape=(len(self.rows), self.states))

    @cached_property
    def ending(self) -> Floats:
        """(K,) The probability that the episode ends on this step."""
        return self.averaging @ (self.next_state == self.states)

    @cached_property
    def means(self) -> Floats:
        """(K, J)"""
        return self.averaging @ self.signals

    @cached_property
    def state_rows(self) -> Floats:
        """(S,)"""
        return self.grouping @ self.rows

    @cached_property
    def entered(self) -> Flags:
        """(S,) The states in which some row's episode goes on."""
        return np.bincount(self.next_state, minlength=self.states + 1)[:-1] > 0

    @cached_property
    def logged_policy(self) -> Floats:
        """(K,) Each pair's share of its state's rows, and equal shares in a state with none."""
        weight = np.where(self.state_rows[self.pair_state] > 0, self.rows, 1)
        return weight / (self.grouping @ weight)[self.pair_state]

    @cached_property
    def horizon(self) -> float:
        """1/(1 − γ) or, with no discount, the mean length of an episode."""
        if self.discount < 1:
            return 1 / (1 - self.discount)
        return max(float(self.rows.sum() / max(self.rows @ self.ending, 1)), 1)

    def returns(self, sides: Sides, to_go: Floats) -> tuple[Floats, Floats, Floats]:
        """Of cost + γ·to_go(next state): each pair's mean and variance, and each outcome's deviation."""
        outcome = sides.of(self.signals) + self.discount * self.at_next_state(to_go)
        mean = self.averaging @ outcome
        deviation = outcome - mean[self.pair]
        return mean, self.averaging @ (deviation**2 + self.noise[:, sides.signal]), deviation

    def at_next_state(self, values: Floats) -> Floats:
        """(S, I) to (O, I), with 0 where the episode ends."""
        return np.concatenate((values, np.zeros_like(values[:1])))[self.next_state]

    def without(self, pairs: Flags) -> Self:
        """As if these pairs had never been seen."""
        kept = ~pairs[self.pair]
        return replace(
            self,
            rows=self.rows * ~pairs,
            pair=self.pair[kept],
            next_state=self.next_state[kept],
            probability=self.probability[kept],
            signals=self.signals[kept],
            noise=self.noise[kept],
            noise_skew=self.noise_skew[kept],
        )

    def grown(self, factor: float) -> Self:
        """As if the log were larger, and showed the same."""
        return replace(self, rows=self.rows * factor, starts=self.starts * factor)


@dataclass(frozen=True, eq=False, repr=False)
class Tally:
    """A log's rows sorted into outcomes once, so that any part of it is quick to count."""

    instance: Instance
    log: Log
    pair_state: Codes
    """(K,)"""
    outcome_of_row: Offsets
    state: Offsets
    """(O,) Of each outcome, as are the next two."""
    pair: Offsets
    """NO_PAIR for an outcome that is left out."""
    next_state: Offsets

    @classmethod
    def by_pair(cls, instance: Instance) -> Self:
        """Leaves out the rows whose action is not allowed."""
        log, space = instance.log, instance.space
        assert log is not None
        shape = len(space.states), len(space.actions), len(space.states) + 1
        next_state = np.where(log.terminated, len(space.states), log.next_state)
        keys = np.ravel_multi_index((log.state, log.action, next_state), shape)
        keys, outcome_of_row = np.unique(keys, return_inverse=True)
        state, action, next_state = np.unravel_index(keys, shape)
        pair = space.find(state.astype(np.int32), action.astype(np.int32)).astype(np.int64)
        return cls(instance, log, space.pair_state, outcome_of_row, state, pair, next_state)

    def by_state(self) -> Self:
        """The logged behaviour as one action in each state, made of all that it did there."""
        acting = self.instance.space.has_actions
        keys, merged = np.unique(self.state * (len(acting) + 1) + self.next_state, return_inverse=True)
        state, next_state = np.divmod(keys, len(acting) + 1)
        return replace(
            self,
            pair_state=np.flatnonzero(acting).astype(np.int32),
            outcome_of_row=merged[self.outcome_of_row],
            state=state,
            pair=np.where(acting, np.cumsum(acting) - 1, NO_PAIR)[state],
            next_state=next_state,
        )

    @property
    def pair_of_row(self) -> Offsets:
        return self.pair[self.outcome_of_row]

    @cached_property
    def whole(self) -> Counts:
        return self.count(np.ones(len(self.log), np.bool_))

    def count(self, part: Flags) -> Counts:
        """The counts of the flagged rows."""
        counted = np.flatnonzero(part & (self.pair != NO_PAIR)[self.outcome_of_row])
        outcome = self.outcome_of_row[counted]
        times = np.bincount(outcome, minlength=len(self.pair))
        seen = times > 0
        outcome, times, pair = (np.cumsum(seen) - 1)[outcome], times[seen], self.pair[seen]
        pairs, names = len(self.pair_state), self.instance.spec.signals
        rows = np.bincount(pair, times, pairs).astype(np.float64)
        signals, noise, noise_skew = np.empty((3, len(times), len(names)))
        for column, name in enumerate(names):
            values = self.log.signals[name][counted]
            signals[:, column] = np.bincount(outcome, values, len(times)) / times
            values -= signals[:, column][outcome]
            squares = values**2
            noise[:, column] = np.bincount(outcome, squares, len(times)) / times
            noise_skew[:, column] = np.bincount(outcome, squares * values, len(times)) / times
        initial, starts = self._initial(part)
        return Counts(
            discount=self.instance.spec.discount,
            pair_state=self.pair_state,
            rows=rows,
            pair=pair,
            next_state=self.next_state[seen],
            probability=times / rows[pair],
            signals=signals,
            noise=noise,
            noise_skew=noise_skew,
            initial=initial,
            starts=starts,
        )

    def _initial(self, part: Flags) -> tuple[Floats, float]:
        log = self.log
        if self.instance.spec.initial or log.episode_first is None:
            return self.instance.initial, inf
        first = log.first_states[part[log.episode_first[:-1]]]
        if not len(first):
            return self.instance.initial, 0
        return np.bincount(first, minlength=len(log.states)) / len(first), len(first)
