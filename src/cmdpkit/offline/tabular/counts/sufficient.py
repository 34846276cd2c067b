"""The counts of a log: all that the solvers and the bounds need to know of its rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets, group_offsets
from cmdpkit.offline.study.sides import Sides

# So many rows that all stay in their state are taken at their word.
ENOUGH_STAYS = 20


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Counts:
    """Some rows of a log, over S states, K pairs, J signals and O outcomes, sorted by pair.

    An outcome is a pair and a next state that were seen together. The next state S ends the episode.
    S + 1 is censored: the episode went on, and is taken to have gone where the pair's other rows went on to.
    """

    discount: float
    pair_state: Codes
    """(K,)"""
    rows: Floats
    """(K,) Where rows are weighted, Kish's effective number of them."""
    prices: Floats
    """(K, J) A signal's declared value on each pair, and NaN for a signal that has none."""
    final: Flags
    """(K,) The pairs on the last step of a finite horizon."""
    pair: Offsets
    """(O,)"""
    next_state: Offsets
    """(O,)"""
    probability: Floats
    """(O,) Given the pair."""
    leverage: Floats
    """(O,) The weight of an outcome's rows over that of its pair's, which is 1 where none are weighted."""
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
        return _summing(self.pair, self.probability, len(self.rows))

    @cached_property
    def grouping(self) -> csr_array:
        """(S, K) Takes a value for each pair to its sum for each state."""
        return _summing(self.pair_state, np.ones(len(self.rows)), self.states)

    @cached_property
    def successors(self) -> csr_array:
        """(K, S) A row falls short of 1 where episodes end, and is empty for a pair with no rows."""
        going_on = self.next_state < self.states
        first = group_offsets(self.pair[going_on], len(self.rows)).astype(np.int32)
        probability = (self.probability * self.stands_for[self.pair])[going_on]
        entries = probability, self.next_state[going_on].astype(np.int32), first
        matrix = csr_array(entries, shape=(len(self.rows), self.states))
        matrix.sum_duplicates()
        return matrix

    @cached_property
    def followed(self) -> Floats:
        """(K,) The share of the rows that show the episode going on, and where."""
        return self.averaging @ (self.next_state < self.states)

    @cached_property
    def censored(self) -> Floats:
        """(K,) The share of the rows that show only that it went on."""
        return self.averaging @ (self.next_state > self.states)

    @cached_property
    def stands_for(self) -> Floats:
        """(K,) The rows that each followed row stands for."""
        return 1 + self.censored / np.where(self.followed > 0, self.followed, 1)

    @cached_property
    def ending(self) -> Floats:
        """(K,) The probability that the episode ends on this step."""
        return self.averaging @ (self.next_state == self.states)

    @cached_property
    def telling_rows(self) -> Floats:
        """(K,) With no discount, a few rows that all stay put say nothing of how long that lasts."""
        leaving = self.rows * (self.averaging @ (self.next_state != self.pair_state[self.pair]))
        return self.rows if self.discount < 1 else np.where(self.rows < ENOUGH_STAYS, leaving, self.rows)

    @cached_property
    def means(self) -> Floats:
        """(K, J) It is 0 for a pair with no rows, unless the signal has prices."""
        return np.where(self.is_priced, self.prices, self.averaging @ self.signals)

    @cached_property
    def is_priced(self) -> Flags:
        """(J,)"""
        return ~np.isnan(self.prices[0])

    def worst_steps(self, sides: Sides) -> Floats:
        """(K, I) The most that one step of each pair can cost."""
        return np.where(self.is_priced[sides.signal], sides.of(self.prices), sides.worst)

    def worst_returns(self, sides: Sides, to_go: Floats) -> Floats:
        """(K, I) The same together with what follows it, which is at most `to_go`."""
        after = self.discount * ~self.final[:, None] * to_go.clip(min=0)
        return np.minimum(self.worst_steps(sides) + after, sides.worst_rest)

    @cached_property
    def state_rows(self) -> Floats:
        """(S,)"""
        return self.grouping @ self.rows

    @cached_property
    def entered(self) -> Flags:
        """(S,) The states in which some row's episode goes on."""
        return np.bincount(self.next_state, minlength=self.states)[: self.states] > 0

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

    def returns(self, sides: Sides, after: Floats) -> tuple[Floats, Floats, Floats]:
        """Of cost + γ·after, which is (O, I): each pair's mean and variance, and each outcome's deviation."""
        outcome = sides.of(self.signals) + self.discount * after
        mean = self.averaging @ outcome
        deviation = outcome - mean[self.pair]
        squares = self.leverage[:, None] * (deviation**2 + self.noise[:, sides.signal])
        return mean, self.averaging @ squares, deviation

    def at_next_state(self, values: Floats) -> Floats:
        """(S, I) to (O, I), with 0 where the episode ends.

        A censored outcome has the mean of its pair's followed ones. Their deviations from it are stretched
        by the rows that they stand for, so that a variance over all the rows is that of the estimate.
        """
        found = np.concatenate((values, np.zeros((2, values.shape[1]))))[self.next_state]
        if self.censored.any():
            at = np.flatnonzero((self.censored > 0)[self.pair] & (self.next_state != self.states))
            pair, followed = self.pair[at], self.next_state[at] < self.states
            mean = (self.averaging @ found)[pair] / self.followed[pair, None]
            found[at] = mean + (followed * self.stands_for[pair])[:, None] * (found[at] - mean)
        return found

    def without(self, pairs: Flags) -> Self:
        """As if these pairs had never been seen."""
        kept = ~pairs[self.pair]
        by_outcome = ("pair", "next_state", "probability", "leverage", "signals", "noise", "noise_skew")
        return replace(
            self, rows=self.rows * ~pairs, **{name: getattr(self, name)[kept] for name in by_outcome}
        )

    def grown(self, factor: float) -> Self:
        """As if the log were larger, and showed the same."""
        return replace(self, rows=self.rows * factor, starts=self.starts * factor)


def _summing(group: Codes | Offsets, weights: Floats, groups: int) -> csr_array:
    return csr_array(
        (weights, np.arange(len(group)), group_offsets(group, groups)), shape=(groups, len(group))
    )
