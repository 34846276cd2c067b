"""The best policy for a plain sum, among the policies that end every episode.

Policy iteration starts from such a policy. If a step of it closes a loop, that loop earns something on each
turn (Bertsekas and Tsitsiklis, 1991), and it is offered as a column of its own.
"""

from dataclasses import replace

import numpy as np

from cmdpkit.arrays import Codes, Flags, Floats
from cmdpkit.instance import Instance
from cmdpkit.planning.chain import Chain, Tick
from cmdpkit.planning.decisions import Decisions
from cmdpkit.planning.discounted import DiscountedPricer
from cmdpkit.planning.pricer import Column, Pricer
from cmdpkit.planning.recurrence import Recurrence, distances, lasting_pairs, reachable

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

    def _endless_loop(self, choice: Codes, weights: Floats) -> Column | None:
        """A loop of `choice` that earns something. Changes that close any other loop are undone in place."""
        decisions = self._decisions
        while not (decisions.can_end[choice] | (choice == self.choice)).all():
            recurrence = Recurrence(decisions.successors[choice], decisions.can_end[choice], self._tick)
            if not recurrence.classes:
                break
            turnover = np.abs(weights) @ np.abs(self.signals[:, choice])
            gain = recurrence.per_class(
                recurrence.stationary * (self._reward[choice] - BREAK_EVEN * turnover)
            )
            if gain.max() > 0:
                flows = decisions.on_pairs(
                    choice, recurrence.stationary * (recurrence.label == gain.argmax())
                )
                return Column(self.signals @ flows, flows.copy, is_loop=True)
            choice[recurrence.recurrent] = self.choice[recurrence.recurrent]
        return None


def total_pricer(instance: Instance, tick: Tick, barred: Flags | None = None) -> Pricer | None:
    """None if no policy is sure to end the episode. `barred` marks pairs that must not be used."""
    model = Decisions.of(instance)
    at_rest = _at_rest(model)
    ends = model.can_end | (model.successors @ at_rest > 0)
    usable = ~at_rest[model.pair_state]
    if barred is not None:
        usable &= ~barred
    while True:
        tick()
        average, links = model.uniform_walk(usable)
        steps_to_end = distances(links.T, average @ ends > 0)
        doomed = np.isinf(steps_to_end) & ~at_rest
        risky = usable & (model.successors @ doomed > 0)
        if not risky.any():
            break
        # States at rest are endings, so for this they keep their pairs.
        resting = at_rest[model.pair_state]
        usable = lasting_pairs(model.pair_state, model.successors, usable & ~risky | resting) & ~resting
    if model.initial[doomed].any():
        return None

    homeward = _homeward(model, usable, ends, np.where(np.isinf(steps_to_end), 0, steps_to_end + 1))
    kept = usable & reachable(links, model.initial > 0)[model.pair_state]
    if not kept.any():  # every episode is over before it starts
        return DiscountedPricer(replace(model, initial=0 * model.initial), 0.0, tick)
    start = (np.cumsum(kept, dtype=np.int32) - 1)[homeward[kept[homeward]]]
    return TotalPricer(Decisions.of(instance, kept, homeward), start, tick)


def has_traps(instance: Instance) -> bool:
    """Whether an episode can come to a state from which it can neither end nor come to rest."""
    model = Decisions.of(instance)
    average, links = model.uniform_walk(np.ones_like(model.can_end))
    can_finish = reachable(links.T, (average @ model.can_end > 0) | _at_rest(model))
    return not can_finish[reachable(links, model.initial > 0)].all()


def _at_rest(model: Decisions) -> Flags:
    """(S,) Where nothing more can happen: an absorbing state that pays nothing is as good as terminal."""
    average, links = model.uniform_walk(np.ones_like(model.can_end))
    return ~reachable(links.T, average @ (model.can_end | model.signals.any(axis=0)) > 0)


def _homeward(model: Decisions, usable: Flags, ends: Flags, steps_to_end: Floats) -> Codes:
    """(S,) Of the pairs that may come nearer to an ending, the one that does so most on average."""
    successors = model.successors
    entry_pair = np.repeat(np.arange(len(usable)), np.diff(successors.indptr))
    may_advance = ends.copy()
    nearer = steps_to_end[successors.indices] < steps_to_end[model.pair_state][entry_pair]
    may_advance[entry_pair[nearer]] = True
    return model.best_pairs(np.where(usable & may_advance, -(successors @ steps_to_end), -np.inf))
