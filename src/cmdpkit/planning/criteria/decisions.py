"""A model that does not change with time, cut down to the states in which there is something to decide."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csc_array, csr_array

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets, group_offsets, shares_of
from cmdpkit.data.space import best_in_groups
from cmdpkit.markov.chain import compact
from cmdpkit.markov.recurrence import policy_matrix, reachable
from cmdpkit.markov.valuation import model_of
from cmdpkit.tasks.instance import Instance


@dataclass(frozen=True, eq=False, repr=False)
class Decisions:
    """S states and K pairs, numbered afresh. Each state has a pair, and moving to any other is an ending."""

    pair_state: Codes
    successors: csr_array
    ending: Floats
    """(K,) The chance of an ending."""
    signals: Floats
    """(signals, K)"""
    initial: Floats
    kept: Flags
    """Which of the problem's pairs these are."""
    elsewhere: Floats
    """Over the problem's pairs: the policy in the states that were left out."""

    @classmethod
    def of(cls, instance: Instance, kept: Flags | None = None, default: Codes | None = None) -> Self:
        """`default` holds a pair for each of the problem's states that has any."""
        space, dynamics = instance.space, model_of(instance).at(0)
        kept = np.ones(space.pairs, np.bool_) if kept is None else kept
        live = np.bincount(space.pair_state[kept], minlength=len(space.states)) > 0
        successors = dynamics.successors if kept.all() else dynamics.successors[kept]
        ending = dynamics.ending[kept]
        if not live.all():
            ending += successors @ ~live
            successors = successors[:, live]
        elsewhere = np.zeros(space.pairs)
        if default is not None:
            elsewhere[default[~live[space.has_actions]]] = 1
        return cls(
            pair_state=(np.cumsum(live, dtype=np.int32) - 1)[space.pair_state[kept]],
            successors=compact(successors),
            ending=ending,
            signals=np.array([dynamics.mean(signal)[kept] for signal in instance.spec.signals]),
            initial=instance.initial[live],
            kept=kept,
            elsewhere=elsewhere,
        )

    @property
    def states(self) -> int:
        return len(self.initial)

    @cached_property
    def can_end(self) -> Flags:
        return self.ending > 0

    @cached_property
    def first(self) -> Offsets:
        """(S + 1,) Where each state's pairs start."""
        return group_offsets(self.pair_state, self.states)

    def best_pairs(self, worth: Floats) -> Codes:
        """(K,) to (S,): the first pair of each state with the greatest worth."""
        return best_in_groups(worth, self.first[:-1], self.pair_state)

    def on_pairs(self, choice: Codes, by_state: Floats | float) -> Floats:
        """(S,) to (K,): each state's number, on the pair that it chose."""
        by_pair = np.zeros(len(self.pair_state))
        by_pair[choice] = by_state
        return by_pair

    def reached_by(self, choice: Codes) -> Flags:
        """(S,)"""
        return reachable(self.successors[choice], self.initial > 0)

    def has_any(self, pairs: Flags) -> Flags:
        """(K,) to (S,): the states that have one of these pairs."""
        return np.logical_or.reduceat(pairs, self.first[:-1])

    def may_move(self, by_state: Floats | Codes, test: Callable[..., Flags]) -> Flags:
        """(K,) The pairs with an outcome for which `test` holds of the next state's number and their own."""
        pair = np.repeat(np.arange(len(self.pair_state)), np.diff(self.successors.indptr))
        passed = test(by_state[self.successors.indices], by_state[self.pair_state][pair])
        return np.bincount(pair[passed], minlength=len(self.pair_state)) > 0

    def uniform_walk(self, usable: Flags) -> tuple[csr_array, csr_array]:
        """The (S, K) matrix of the policy that takes all usable pairs alike, and its (S, S) chain."""
        average = policy_matrix(self.pair_state, self._shares(usable.astype(np.float64), 0.0), self.states)
        return average, average @ self.successors

    def policy(self, flows: Floats, choice: Codes) -> Floats:
        """Over the problem's pairs. A state follows the first block of K flows that it is in, or `choice`."""
        policy, chances = self.elsewhere.copy(), self.on_pairs(choice, 1.0)
        for part in flows.reshape(-1, len(chances))[::-1]:
            chances = self._shares(part, chances)
        policy[self.kept] = chances
        return policy

    def balance(self, discount: float) -> csc_array:
        """(S, K) The flow out of each state, less the discounted flow into it."""
        leaving = policy_matrix(self.pair_state, np.ones(len(self.pair_state)), self.states)
        return (leaving - discount * self.successors.T).tocsc()

    def _shares(self, flows: Floats, otherwise: Floats | float) -> Floats:
        return shares_of(flows, np.add.reduceat(flows, self.first[:-1])[self.pair_state], otherwise)
