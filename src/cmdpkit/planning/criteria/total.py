"""The best policy for a plain sum, among the proper policies: those that end every episode.

Policy iteration starts from such a policy. If a step of it closes a loop, that loop earns something on each
turn (Bertsekas and Tsitsiklis, 1991), and it becomes a column of its own.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cmdpkit.common.arrays import Codes, Floats
from cmdpkit.markov.chain import Chain, Tick
from cmdpkit.markov.elimination import TooLargeError
from cmdpkit.markov.recurrence import Recurrence, distances, longest_sojourn, reachable, surely_reaching
from cmdpkit.markov.total import absorbing_states
from cmdpkit.planning.criteria.decisions import Decisions
from cmdpkit.planning.criteria.discounted import DiscountedPricer, rounding_margin
from cmdpkit.planning.criteria.precise import LONGEST_STAY
from cmdpkit.planning.criteria.pricer import Column, Pricer
from cmdpkit.planning.criteria.zero_budgets import ZeroBudgets
from cmdpkit.tasks.instance import Instance

# A loop that earns less than this share of its turnover earns only rounding error.
BREAK_EVEN = 1e-10


class TotalPricer(DiscountedPricer):
    # A rough evaluation could take a loop that earns nothing for an improvement. And a better policy's
    # episodes may be so long that a tiny rise in each step adds up.
    _stops_early = False

    def __init__(self, decisions: Decisions, start: Codes, tick: Tick) -> None:
        """`start` holds a pair for each state, and ends every episode."""
        super().__init__(decisions, 1.0, tick)
        self.choice, self._chain = start, self._chain_of(start)
        self._occupancy = self._chain.occupancy(decisions.initial)

    def uniform_column(self) -> Column:
        average, matrix = self._decisions.uniform_walk(self.usable)
        flows = Chain(matrix, tick=self._tick).occupancy(self._decisions.initial) @ average
        return Column(self.signals @ flows, lambda: flows)

    def may_be_disconnected(self, columns: Sequence[Column], *, from_whole_lp: bool) -> bool:
        return from_whole_lp or any(column.is_loop for column in columns)

    def _steps_ahead(self) -> float:
        return 1 + self._occupancy.sum()

    def _longest_stay(self) -> float:
        """Under the last policy, or one that takes the actions that seem to tie with its own.

        A gain below rounding is no tie if it can be had again and again, as by a long shot that is free.
        """
        decisions, values = self._decisions, self._values
        if decisions.ending.min() * LONGEST_STAY >= 1:
            return 1 / decisions.ending.min()
        stay = longest_sojourn(decisions.successors[self.choice], decisions.can_end[self.choice], self._tick)
        if stay > LONGEST_STAY or not np.isfinite(values).all():
            return stay
        least = values - rounding_margin(values, refined=self._refines)
        others = self._reward + decisions.successors @ values >= least[decisions.pair_state]
        others[self.choice] = False
        if not others.any():
            return stay
        others[self.choice] = ~decisions.has_any(others)
        average, matrix = decisions.uniform_walk(others)
        return max(stay, longest_sojourn(matrix, average @ decisions.can_end > 0, self._tick))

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
                return Column(self.signals @ flows, flows.copy, is_loop=True)
            choice[recurrence.recurrent] = self.choice[recurrence.recurrent]
        return None


def build_pricer(instance: Instance, zeros: ZeroBudgets | None, tick: Tick) -> Pricer | None:
    model = Decisions.of(instance)
    absorbing = absorbing_states(instance)[instance.space.has_actions]
    ends, idle = model.can_end | (model.successors @ absorbing > 0), absorbing[model.pair_state]
    usable = ~idle & ~zeros.costly if zeros else ~idle
    average, links = model.uniform_walk(usable)
    steps_to_end = distances(links.T, average @ ends > 0)
    if (np.isinf(steps_to_end) & ~absorbing).any():
        # Absorbing states are endings, so for this they keep their pairs.
        usable = surely_reaching(model.pair_state, model.successors, usable | idle, ends, tick) & ~idle
        average, links = model.uniform_walk(usable)
        steps_to_end = distances(links.T, average @ ends > 0)
    if model.initial[np.isinf(steps_to_end) & ~absorbing].any():
        return None

    # Of the pairs that may come nearer to an ending, the one that does so most on average.
    steps = np.where(np.isinf(steps_to_end), 0, steps_to_end + 1)
    may_advance = usable & (ends | model.may_move(steps, np.less))
    proper = model.best_pairs(np.where(may_advance, -(model.successors @ steps), -np.inf))
    kept = usable & reachable(links, model.initial > 0)[model.pair_state]
    if not kept.any():  # every episode is over before it starts
        return DiscountedPricer(replace(model, initial=0 * model.initial), 0.0, tick)
    start = (np.cumsum(kept, dtype=np.int32) - 1)[proper[kept[proper]]]
    return TotalPricer(Decisions.of(instance, kept, proper), start, tick)
