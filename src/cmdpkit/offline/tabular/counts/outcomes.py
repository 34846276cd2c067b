"""From a log's rows to the counts of any part of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Self

import numpy as np

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.data.space import NO_PAIR, pair_keys
from cmdpkit.data.transitions import Log
from cmdpkit.offline.study.promises import price_table
from cmdpkit.offline.tabular.counts.propensities import inverse_weights, lacks_overlap, states_by_file
from cmdpkit.offline.tabular.counts.sufficient import Counts
from cmdpkit.tasks.instance import Instance

# Rows whose weights differ by more than this factor are separate outcomes, so that each has its own leverage.
WEIGHT_RATIO = 1.2


@dataclass(frozen=True, eq=False, repr=False)
class OutcomeIndex:
    """A log's rows sorted into outcomes once, so that any part of it is quick to count."""

    instance: Instance
    log: Log
    pair_state: Codes
    """(K,)"""
    outcome_of_row: Offsets
    pair: Offsets
    """(O,) Of each outcome, as is the next. NO_PAIR for one that is left out."""
    next_state: Offsets
    weights: Floats | None = None
    """Of each row, where the propensity varies within a state and action."""
    without_overlap: int = 0
    """The rows that are left out because their action was impossible in other cases of their state."""

    @classmethod
    def by_pair(cls, instance: Instance) -> Self:
        """Leaves out the rows whose action is not allowed."""
        log, space = instance.log, instance.space
        assert log is not None
        pair = space.find(log.state, log.action)
        if log.propensity is None:
            return cls._of(instance, space.pair_state, pair)
        state = states_by_file(log)
        group = np.unique(pair_keys(state, log.action, space.actions), return_inverse=True)[1]
        selected = lacks_overlap(log, state, group) & (pair != NO_PAIR)
        outcomes = cls._of(
            instance, space.pair_state, np.where(selected, NO_PAIR, pair), inverse_weights(log, group)
        )
        return replace(outcomes, without_overlap=int(selected.sum()))

    @cached_property
    def by_state(self) -> Self:
        """The logged behaviour as one action in each state, made of all that it did there."""
        acting = self.instance.space.has_actions
        pair = np.where(acting, np.cumsum(acting) - 1, NO_PAIR)[self.log.state]
        return self._of(self.instance, np.flatnonzero(acting).astype(np.int32), pair)

    @classmethod
    def _of(cls, instance: Instance, pair_state: Codes, pair: Codes, weights: Floats | None = None) -> Self:
        log, states = instance.log, len(instance.space.states)
        assert log is not None
        next_state = np.where(log.terminated, states, np.where(log.censored, states + 1, log.next_state))
        level = 0 if weights is None else (np.log(weights) / np.log(WEIGHT_RATIO)).astype(np.int64)
        shape = len(pair_state) + 1, states + 2, np.max(level) + 1
        keys = np.ravel_multi_index((pair - NO_PAIR, next_state, level), shape)
        keys, outcome_of_row = np.unique(keys, return_inverse=True)
        pairs, next_states, _ = np.unravel_index(keys, shape)
        return cls(instance, log, pair_state, outcome_of_row, pairs + NO_PAIR, next_states, weights)

    @property
    def pair_of_row(self) -> Offsets:
        return self.pair[self.outcome_of_row]

    @cached_property
    def whole(self) -> Counts:
        return self.count(np.ones(len(self.log), np.bool_))

    def count(self, part: Flags) -> Counts:
        """The counts of the flagged rows."""
        counted = np.flatnonzero(part & (self.pair != NO_PAIR)[self.outcome_of_row])
        outcome, weights = (
            self.outcome_of_row[counted],
            None if self.weights is None else self.weights[counted],
        )
        mass = np.bincount(outcome, weights, len(self.pair))
        seen = mass > 0
        outcome, mass, pair = (np.cumsum(seen) - 1)[outcome], mass[seen], self.pair[seen]

        def mean(values: Floats) -> Floats:
            return np.bincount(outcome, values if weights is None else weights * values, len(mass)) / mass

        pairs, names = len(self.pair_state), self.instance.spec.signals
        signals, noise, noise_skew = np.empty((3, len(mass), len(names)))
        for column, name in enumerate(names):
            values = self.log.signals[name][counted]
            signals[:, column] = mean(values)
            values -= signals[:, column][outcome]
            squares = values**2
            noise[:, column], noise_skew[:, column] = mean(squares), mean(squares * values)
        total = np.bincount(pair, mass, pairs).astype(np.float64)
        probability = mass / total[pair]
        weight = np.ones(len(mass)) if weights is None else mean(weights)
        typical = (
            np.ones(pairs) if weights is None else np.bincount(pair, probability * weight, pairs).clip(1)
        )
        initial, starts = self._initial(part)
        counts = Counts(
            discount=self.instance.spec.discount,
            pair_state=self.pair_state,
            rows=total / typical,
            prices=self._prices,
            final=self.pair_state >= self._first_final_state,
            pair=pair,
            next_state=self.next_state[seen],
            probability=probability,
            leverage=weight / typical[pair],
            signals=signals,
            noise=noise,
            noise_skew=noise_skew,
            initial=initial,
            starts=starts,
        )
        silent = ((counts.censored > 0) & (counts.followed == 0)) | (
            (counts.rows > 0) & (counts.telling_rows == 0)
        )
        return counts.without(silent) if silent.any() else counts

    @property
    def _first_final_state(self) -> int:
        states, horizon = len(self.instance.space.states), self.instance.spec.horizon
        return states - states // horizon if horizon else states

    @cached_property
    def _prices(self) -> Floats:
        """The logged behaviour, as one action in each state, has none."""
        space, by_action = self.instance.space, price_table(self.instance)
        if self.pair_state is space.pair_state:
            return by_action[space.pair_action]
        return np.full((len(self.pair_state), by_action.shape[1]), np.nan)

    def resampled(self, part: Flags, counts: Counts) -> Offsets:
        """Rows that need no weights and are not censored, in proportion to the counts of the flagged ones."""
        rows = np.flatnonzero(part & ~self.log.censored)
        pair = self.pair_of_row[rows]
        weights = np.where(self.log.terminated[rows], 1, counts.stands_for[pair])
        if self.weights is not None:
            weights *= self.weights[rows]
        weights *= counts.rows[pair] / np.bincount(pair, weights)[pair]
        return np.repeat(rows, np.diff(np.rint(np.cumsum(weights)), prepend=0).astype(np.int64))

    def _initial(self, part: Flags) -> tuple[Floats, float]:
        log = self.log
        if self.instance.spec.initial or log.episode_first is None:
            return self.instance.initial, inf
        first = log.first_states[part[log.episode_first[:-1]]]
        if not len(first):
            return self.instance.initial, 0
        return np.bincount(first, minlength=len(log.states)) / len(first), len(first)
