"""A model that does not change with time, cut down to the states in which there is something to decide."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets, group_offsets, shares_of
from cmdpkit.data.space import best_in_groups
from cmdpkit.markov.chain import SMALL, Chain, Tick, compact
from cmdpkit.markov.recurrence import any_move, policy_matrix, reachable
from cmdpkit.markov.valuation import model_of
from cmdpkit.planning.criteria.pricer import Pricer
from cmdpkit.tasks.instance import Instance

if TYPE_CHECKING:
    from cmdpkit.markov.krylov import Matrix

MOST_DENSE = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Decisions:
    """S states and K pairs, numbered afresh. Each state has a pair, and moving to any other is an ending."""

    first: Offsets
    """(S + 1,) Where each state's pairs start."""
    successors: csr_array
    ending: Floats
    """(K,) The chance of an ending."""
    signals: Floats
    """(signals, K)"""
    initial: Floats
    pairs: Codes
    """(K,) Which of the problem's pairs these are."""
    elsewhere: Floats
    """Over the problem's pairs: the policy in the states that were left out."""
    cyclic: Flags | None = None
    """(S,) Set if the states are numbered as `Ordering` places them: those to which a policy may return."""

    @classmethod
    def of(cls, instance: Instance, kept: Flags | None = None, default: Codes | None = None) -> Self:
        """`default` holds a pair for each of the problem's states that has any."""
        space, dynamics = instance.space, model_of(instance).at(0)
        live = space.has_actions if kept is None else space.having(kept)
        order, cyclic = _in_order(instance, live)
        every = (
            np.arange(space.pairs, dtype=np.int32) if kept is None else np.flatnonzero(kept).astype(np.int32)
        )
        first = space.state_first if kept is None else group_offsets(space.pair_state[kept], len(live))
        # As the rows of a sparse matrix, the states' pairs are put in order in one pass.
        by_state = csr_array(
            (np.ones(len(every), np.bool_), every, first.astype(np.int32)), shape=(len(live), space.pairs)
        )[order]
        pairs, first = by_state.indices, by_state.indptr.astype(np.int64)

        successors, ending = compact(dynamics.successors), dynamics.ending.take(pairs)
        if cyclic is not None or len(pairs) < space.pairs:
            successors = successors[pairs]
        number = np.full(len(live), -1, np.int32)
        number[order] = np.arange(len(order), dtype=np.int32)
        after = number.take(successors.indices)
        if after.min(initial=0) < 0:
            ending += successors @ ~live
            successors = successors[:, order]
        else:
            successors = csr_array(
                (successors.data, after, successors.indptr), shape=(len(pairs), len(order))
            )
        elsewhere = np.zeros(space.pairs)
        if default is not None:
            elsewhere[default[~live[space.has_actions]]] = 1
        signals = np.array([dynamics.mean(signal).take(pairs) for signal in instance.spec.signals])
        return cls(first, successors, ending, signals, instance.initial.take(order), pairs, elsewhere, cyclic)

    @property
    def states(self) -> int:
        return len(self.initial)

    @cached_property
    def can_end(self) -> Flags:
        return self.ending > 0

    @cached_property
    def pair_state(self) -> Codes:
        return np.repeat(np.arange(self.states, dtype=np.int32), np.diff(self.first))

    @cached_property
    def for_chains(self) -> csr_array | Floats:
        """`successors`, dense if small: SciPy takes longer to pick rows than LAPACK to factorise them."""
        is_small = self.states <= SMALL and len(self.pairs) * self.states <= MOST_DENSE
        return self.successors.toarray() if is_small else self.successors

    @cached_property
    def for_kernels(self) -> "tuple[NDArray[np.uint64], Matrix]":
        """`first` and `successors`."""
        from cmdpkit.markov.krylov import for_kernels

        return self.first.view(np.uint64), for_kernels(self.successors)

    def chain(self, choice: Codes, discount: float, tick: Tick) -> Chain:
        start = 0 if self.cyclic is None else None
        return Chain(self.for_chains, discount, rows=choice, start=start, tick=tick)

    def best_pairs(self, worth: Floats) -> Codes:
        """(K,) to (S,): the first pair of each state with the greatest worth."""
        return best_in_groups(worth, self.first[:-1], self.pair_state)

    def on_pairs(self, choice: Codes, by_state: Floats | float) -> Floats:
        """(S,) to (K,): each state's number, on the pair that it chose."""
        by_pair = np.zeros(len(self.pairs))
        by_pair[choice] = by_state
        return by_pair

    def reached_by(self, choice: Codes) -> Flags:
        """(S,)"""
        return reachable(self.successors[choice], self.initial > 0)

    def has_any(self, pairs: Flags) -> Flags:
        """(K,) to (S,): the states that have one of these pairs."""
        states = np.zeros(self.states, np.bool_)
        states[self.pair_state[pairs]] = True
        return states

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
        policy[self.pairs] = chances
        return policy

    def balance(self, discount: float) -> csc_array:
        """(S, K) The flow out of each state, less the discounted flow into it."""
        leaving = policy_matrix(self.pair_state, np.ones(len(self.pair_state)), self.states)
        return (leaving - discount * self.successors.T).tocsc()

    def _shares(self, flows: Floats, otherwise: Floats | float) -> Floats:
        totals = np.bincount(self.pair_state, flows).astype(np.float64, copy=False)
        return shares_of(flows, totals[self.pair_state], otherwise)


class StationaryPricer(Pricer):
    """For the criteria under which a policy takes the same pair of `Decisions` at every step."""

    choice: Codes
    """(S,) The pair that the last best policy takes in each state."""
    _decisions: Decisions

    def policy(self, flows: Floats) -> Floats:
        return self._decisions.policy(flows, self.choice)

    def last_choice(self) -> Codes:
        return self.choice

    def policy_of(self, choice: Codes, variables: Codes, chances: Floats) -> Floats:
        policy, pairs = self._decisions.elsewhere.copy(), self._decisions.pairs
        policy[pairs.take(choice)], policy[pairs[variables]] = 1, chances
        return policy

    def owners(self) -> Codes:
        return self._decisions.pair_state

    def reached_by(self, choice: Codes) -> Flags:
        return self._decisions.reached_by(choice)


def _in_order(instance: Instance, live: Flags) -> tuple[Offsets, Flags | None]:
    """The live states and, if they were put in an order that suits the solvers, those that are on a cycle."""
    if live.sum() <= SMALL:
        return np.flatnonzero(live), None
    from cmdpkit.markov.krylov import for_kernels
    from cmdpkit.markov.ordering import Ordering, is_well_mixed

    links = compact(any_move(model_of(instance).at(0).successors, instance.space.state_first))
    graph = for_kernels(links), np.arange(len(live), dtype=np.uint32), int(instance.initial.argmax())
    if is_well_mixed(*graph):
        return np.flatnonzero(live), None
    ordering = Ordering.of(*graph)
    order = ordering.order.astype(np.int64)
    cyclic, is_live = ordering.in_cycles() | (links.diagonal() > 0)[order], live[order]
    return order[is_live], cyclic[is_live]
