"""The best policy for a plain sum, among the proper policies: those that end every episode.

Policy iteration starts from such a policy. If a step of it closes a loop, that loop earns something on each
turn (Bertsekas and Tsitsiklis, 1991), and it becomes a column of its own.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from cmdpkit.common.arrays import Codes, Flags, Floats
from cmdpkit.data.space import Space, best_in_groups
from cmdpkit.markov.chain import Chain, Tick
from cmdpkit.markov.elimination import TooLargeError
from cmdpkit.markov.recurrence import (
    Recurrence,
    any_move,
    longest_sojourn,
    nearest_first,
    policy_matrix,
    reachable,
    surely_reaching,
)
from cmdpkit.markov.total import endings_of
from cmdpkit.markov.valuation import model_of
from cmdpkit.planning.criteria.decisions import Decisions
from cmdpkit.planning.criteria.discounted import DiscountedPricer, rounding_margin
from cmdpkit.planning.criteria.precise import LONGEST_STAY
from cmdpkit.planning.criteria.pricer import Column, Pricer
from cmdpkit.planning.criteria.zero_budgets import ZeroBudgets
from cmdpkit.tasks.instance import Instance

# A loop that earns less than this share of its turnover earns only rounding error.
BREAK_EVEN = 1e-10
# If this share of the states is on a cycle, it is quicker to solve the whole chain than to pick them out.
MOSTLY = 0.1


class TotalPricer(DiscountedPricer):
    # A rough evaluation could take a loop that earns nothing for an improvement. And a better policy's
    # episodes may be so long that a tiny rise in each step adds up.
    _stops_early = False

    def __init__(self, decisions: Decisions, start: Codes, tick: Tick) -> None:
        """`start` holds a pair for each state, and ends every episode."""
        super().__init__(decisions, 1.0, tick, start)
        self._always_ends = bool(decisions.can_end.all())

    def uniform_column(self) -> Column:
        average, matrix = self._decisions.uniform_walk(self.usable)
        flows = Chain(matrix, tick=self._tick).occupancy(self._decisions.initial) @ average
        return Column(self.signals @ flows, lambda: flows)

    def column_of(self, choice: Codes) -> Column | None:
        if not self._admits(chain := self._chain_of(choice)):
            choice = np.where(self.reached_by(choice), choice, self.choice)  # a loop out of reach is harmless
            if not self._admits(chain := self._chain_of(choice)):
                return None
        return self._evaluate(choice, chain)

    def may_be_disconnected(self, columns: Sequence[Column], *, from_whole_lp: bool) -> bool:
        return from_whole_lp or any(column.is_loop for column in columns)

    def _admits(self, chain: Chain) -> bool:
        return self._always_ends or chain.is_sure_to_end(self._decisions.can_end)

    def _steps_ahead(self) -> float:
        return 1 + self._occupancy.sum()

    def _longest_stay(self) -> float:
        """Under the last policy, or one that takes the actions that seem to tie with its own.

        A gain below rounding is no tie if it can be had again and again, as by a long shot that is free.
        """
        decisions, values, cyclic = self._decisions, self._values, self._decisions.cyclic
        if decisions.ending.min() * LONGEST_STAY >= 1:
            return 1 / decisions.ending.min()
        chosen = np.zeros(len(decisions.pair_state), np.bool_)
        chosen[self.choice] = True
        stay = self._chain.longest_stay() if cyclic is None or cyclic.mean() > MOSTLY else np.inf
        if stay > LONGEST_STAY:
            stay = self._longest_sojourn(chosen)
        if stay > LONGEST_STAY or not np.isfinite(values).all():
            return stay
        least = values - rounding_margin(values, refined=self._refines)
        others = ~chosen & (self._reward + decisions.successors @ values >= least[decisions.pair_state])
        if not others.any():
            return stay
        others[self.choice] = ~decisions.has_any(others)
        return max(stay, self._longest_sojourn(others))

    def _longest_sojourn(self, taken: Flags) -> float:
        """Of the policy that takes these pairs alike. Only the states on a cycle can add to one."""
        decisions = self._decisions
        states = np.ones(decisions.states, np.bool_) if decisions.cyclic is None else decisions.cyclic
        if not states.any():
            return 1.0
        pairs = np.flatnonzero(taken & states[decisions.pair_state])
        owner = np.unique(decisions.pair_state[pairs], return_inverse=True)[1].astype(np.int32)
        moves = decisions.successors[pairs]
        average = policy_matrix(owner, 1 / np.bincount(owner)[owner], int(states.sum()))
        inside = moves if states.all() else moves[:, states]
        leaves = decisions.can_end[pairs] | (np.diff(inside.indptr) < np.diff(moves.indptr))
        return longest_sojourn(average @ inside, average @ leaves > 0, self._tick)

    def _take(self, choice: Codes, weights: Floats) -> Column | None:
        if np.array_equal(choice, self.choice):
            return None
        if self._admits(chain := self._chain_of(choice)):
            self.choice, self._chain = choice, chain
            return None
        return self._endless_loop(choice, weights) or super()._take(choice, weights)

    def _endless_loop(self, choice: Codes, weights: Floats) -> Column | None:
        """A loop of `choice` that earns something. Changes that close any other loop are undone in place."""
        decisions = self._decisions
        while not (decisions.can_end[choice] | (choice == self.choice)).all():
            recurrence = Recurrence(decisions.successors[choice], decisions.can_end[choice], self._tick)
            if not recurrence.classes:
                break
            turnover = np.abs(weights) @ np.abs(self.signals[:, choice])
            stationary = recurrence.stationary
            if recurrence.longest_tour() > LONGEST_STAY:
                with suppress(TooLargeError):
                    stationary = self._precise.stationary(choice)
            reward = weights @ self.signals[:, choice]
            gain = recurrence.per_class(stationary * (reward - BREAK_EVEN * turnover))
            if gain.max() > 0:
                flows = decisions.on_pairs(choice, stationary * (recurrence.label == gain.argmax()))
                return Column(self.signals @ flows, flows.copy, is_loop=True, choice=choice.copy)
            choice[recurrence.recurrent] = self.choice[recurrence.recurrent]
        return None


def build_pricer(instance: Instance, zeros: ZeroBudgets | None, tick: Tick) -> Pricer | None:
    space, successors, endings = instance.space, model_of(instance).at(0).successors, endings_of(instance)
    ends, nearest, idle = endings.ends, endings.nearest, endings.absorbing[space.pair_state]
    usable, links = ~idle, any_move(successors, space.state_first)
    if zeros or endings.stuck.any():
        # Absorbing states are endings, so for this they keep their pairs.
        allowed = idle | ~zeros.costly if zeros else np.ones_like(idle)
        usable &= surely_reaching(space.pair_state, successors, allowed, ends | idle, tick)
        links = policy_matrix(space.pair_state, usable.astype(np.float64), len(space.states)) @ successors
        nearest = nearest_first(links.T, space.having(ends & usable))
        if instance.initial[~space.having(usable) & ~endings.absorbing].any():
            return None
    kept = usable & reachable(links, instance.initial > 0)[space.pair_state]
    if not kept.any():  # every episode is over before it starts
        model = Decisions.of(instance)
        return DiscountedPricer(replace(model, initial=0 * model.initial), 0.0, tick)
    proper = _proper_policy(space, successors, usable, ends, nearest)
    decisions, is_proper = Decisions.of(instance, None if kept.all() else kept, proper), np.zeros_like(kept)
    is_proper[proper] = True
    return TotalPricer(decisions, np.flatnonzero(is_proper[decisions.pairs]).astype(np.int32), tick)


def _proper_policy(space: Space, successors: csr_array, usable: Flags, ends: Flags, nearest: Codes) -> Codes:
    """A pair for each state that has any. Of those that may come nearer to an ending, it does so most."""
    place = np.zeros(len(space.states))
    place[nearest] = np.arange(1, len(nearest) + 1)
    counts = np.diff(space.state_first)[space.has_actions]
    proper, has_choice = space.state_first[:-1][space.has_actions].astype(np.int32), counts > 1
    pairs, counts = np.flatnonzero(np.repeat(has_choice, counts)), counts[has_choice]
    if len(pairs):
        moves = successors[pairs] if len(pairs) < space.pairs else successors
        nearer = place[moves.indices] < np.repeat(place[space.pair_state[pairs]], np.diff(moves.indptr))
        advances = usable[pairs] & (ends[pairs] | (np.diff(np.append(0, nearer.cumsum())[moves.indptr]) > 0))
        worth = np.where(advances, -(moves @ place), -np.inf)
        group = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        proper[has_choice] = pairs[best_in_groups(worth, counts.cumsum() - counts, group)]
    return proper
