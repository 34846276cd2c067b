"""The best policy for a plain sum, among the policies that end every episode.

Policy iteration starts from such a policy. If a step of it closes a loop, that loop earns something on each
turn (Bertsekas and Tsitsiklis, 1991), and it is offered as a column of its own.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from cmdpkit.common.arrays import Codes, Flags, Floats
from cmdpkit.markov.chain import Chain, Tick
from cmdpkit.markov.elimination import TooLargeError
from cmdpkit.markov.policy_values import resting_states
from cmdpkit.markov.recurrence import (
    Recurrence,
    distances,
    longest_circling,
    policy_matrix,
    reachable,
    surely_reaching,
)
from cmdpkit.markov.usage import model_of
from cmdpkit.planning.criteria.decisions import Decisions
from cmdpkit.planning.criteria.discounted import DiscountedPricer, rounding_margin
from cmdpkit.planning.criteria.precise import LONGEST_STAY
from cmdpkit.planning.criteria.pricer import Column, Pricer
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

    def explorer(self) -> Column:
        average, matrix = self._decisions.uniform_walk(self.usable)
        flows = Chain(matrix, tick=self._tick).occupancy(self._decisions.initial) @ average
        return Column(self.signals @ flows, lambda: flows)

    def _steps_ahead(self) -> float:
        return 1 + self._occupancy.sum()

    def _longest_stay(self) -> float:
        """Under the last policy, or one that takes the actions that seem to tie with its own.

        A gain below rounding is no tie if it can be had again and again, as by a long shot that is free.
        """
        decisions, values = self._decisions, self._values
        if decisions.ending.min() * LONGEST_STAY >= 1:
            return 1 / decisions.ending.min()
        stay = longest_circling(decisions.successors[self.choice], decisions.can_end[self.choice], self._tick)
        if stay > LONGEST_STAY or not np.isfinite(values).all():
            return stay
        least = values - rounding_margin(values, refined=self._refines)
        others = self._reward + decisions.successors @ values >= least[decisions.pair_state]
        others[self.choice] = False
        if not others.any():
            return stay
        others[self.choice] = ~np.logical_or.reduceat(others, decisions.first[:-1])
        average, matrix = decisions.uniform_walk(others)
        return max(stay, longest_circling(matrix, average @ decisions.can_end > 0, self._tick))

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


def total_pricer(instance: Instance, tick: Tick, barred: Flags | None = None) -> Pricer | None:
    """None if no policy is sure to end the episode. `barred` marks pairs that must not be used."""
    model = Decisions.of(instance)
    at_rest = resting_states(instance)[instance.space.has_actions]
    ends = model.can_end | (model.successors @ at_rest > 0)
    usable = ~at_rest[model.pair_state]
    if barred is not None:
        usable &= ~barred
    average, links = model.uniform_walk(usable)
    steps_to_end = distances(links.T, average @ ends > 0)
    if (np.isinf(steps_to_end) & ~at_rest).any():
        # States at rest are endings, so for this they keep their pairs.
        resting = at_rest[model.pair_state]
        usable = surely_reaching(model.pair_state, model.successors, usable | resting, ends, tick) & ~resting
        average, links = model.uniform_walk(usable)
        steps_to_end = distances(links.T, average @ ends > 0)
    if model.initial[np.isinf(steps_to_end) & ~at_rest].any():
        return None

    homeward = _homeward(model, usable, ends, np.where(np.isinf(steps_to_end), 0, steps_to_end + 1))
    kept = usable & reachable(links, model.initial > 0)[model.pair_state]
    if not kept.any():  # every episode is over before it starts
        return DiscountedPricer(replace(model, initial=0 * model.initial), 0.0, tick)
    start = (np.cumsum(kept, dtype=np.int32) - 1)[homeward[kept[homeward]]]
    return TotalPricer(Decisions.of(instance, kept, homeward), start, tick)


def has_traps(instance: Instance) -> bool:
    """Whether an episode can come to a state from which it can neither end nor come to rest."""
    space, dynamics = instance.space, model_of(instance).at(0)
    anything = policy_matrix(space.pair_state, np.ones(space.pairs), len(space.states))
    links = anything @ dynamics.successors
    stuck = ~reachable(links.T, (anything @ dynamics.ending > 0) | resting_states(instance))
    return bool(stuck.any() and stuck[reachable(links, instance.initial > 0)].any())


def _homeward(model: Decisions, usable: Flags, ends: Flags, steps_to_end: Floats) -> Codes:
    """(S,) Of the pairs that may come nearer to an ending, the one that does so most on average."""
    successors = model.successors
    entry_pair = np.repeat(np.arange(len(usable)), np.diff(successors.indptr))
    may_advance = ends.copy()
    nearer = steps_to_end[successors.indices] < steps_to_end[model.pair_state][entry_pair]
    may_advance[entry_pair[nearer]] = True
    return model.best_pairs(np.where(usable & may_advance, -(successors @ steps_to_end), -np.inf))
