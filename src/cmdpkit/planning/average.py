"""The best policy for a long-run mean, by multichain policy iteration (Puterman, 1994, section 9.2).

It starts from the best policy under a very slight discount. From a poor start it would meet policies that
take too long to settle to be evaluated, such as a queue that drifts to both of its ends.

The flows are those of Hordijk and Kallenberg's LP: each pair's long-run share, and then its expected visits
on the way to a closed class.
"""

import numpy as np
from scipy.sparse import block_array, csc_array, csr_array

from cmdpkit.arrays import Codes, Flags, Floats
from cmdpkit.planning.chain import Tick
from cmdpkit.planning.decisions import Decisions
from cmdpkit.planning.discounted import DiscountedPricer, rounding_margin
from cmdpkit.planning.pricer import TIE, Column, Offer, Pricer
from cmdpkit.planning.recurrence import PATIENT_DISCOUNT, TRANSIENT, Recurrence, closed_classes, policy_matrix

# Long-run means that differ by less than this share of the largest reward in use are equal.
SAME_GAIN = 1e-11
# Of a class that is not to be stayed in, this many of the least used pairs are tried as the one to drop.
MOST_DROPPED = 4


class AveragePricer(Pricer):
    def __init__(self, decisions: Decisions, tick: Tick) -> None:
        self.signals = decisions.signals
        self.usable = np.ones(2 * len(decisions.pair_state), np.bool_)
        self.equations = 2 * decisions.states
        self._decisions, self._tick = decisions, tick
        self._patient = DiscountedPricer(decisions, PATIENT_DISCOUNT, tick)
        self._choice = self._patient.choice
        self._recurrence = self._recurrence_of(self._choice)
        self._tied = self.usable

    def best(self, weights: Floats, precision: float, to_beat: float = np.inf) -> Offer:
        decisions, usable = self._decisions, np.logical_or(*np.split(self.usable, 2))
        reward = weights @ decisions.signals
        if usable.all():
            self._patient.best(weights, precision / (1 - PATIENT_DISCOUNT))
            self._choice, self._recurrence = self._patient.choice, self._recurrence_of(self._patient.choice)
        tried = set()
        while True:
            self._tick()
            choice = self._choice
            tried.add(hash(choice.tobytes()))
            gain, bias = self._recurrence.gain_and_bias(reward[choice])
            if not np.isfinite(bias).all():
                return Offer(self._column(), np.inf)
            noise = SAME_GAIN * np.abs(reward[choice]).max()
            ahead = np.where(usable, decisions.successors @ gain, -np.inf)
            best = decisions.best_pairs(ahead)
            keeps_gain = ahead >= (ahead[best] - noise)[decisions.pair_state]
            better, bound = ~keeps_gain[choice], np.inf
            if not better.any():
                worth = np.where(keeps_gain, reward + decisions.successors @ bias, -np.inf)
                best = decisions.best_pairs(worth)
                better = worth[best] > worth[choice] + rounding_margin(bias) + noise
                keeps_bias = worth >= (worth[best] - TIE * np.abs(bias).max() - noise)[decisions.pair_state]
                self._tied = np.concatenate((keeps_bias, keeps_gain))
                rise = (worth[best] - bias - gain).max(initial=0)
                bound = decisions.initial @ gain + rise
                if rise <= precision:
                    return Offer(self._column(), bound)
            choice = np.where(better, best, choice)
            if hash(choice.tobytes()) in tried:  # nothing is better, or only by rounding
                return Offer(self._column(), bound)
            self._choice, self._recurrence = choice, self._recurrence_of(choice)

    def tied(self) -> Flags:
        return self._tied

    def policy(self, flows: Floats) -> Floats:
        decisions = self._decisions
        long_run, on_the_way = np.split(flows, 2)
        last_best = decisions.on_pairs(self._choice, np.ones(decisions.states))
        return decisions.full_policy(decisions.shares(long_run, decisions.shares(on_the_way, last_best)))

    def flow_equations(self) -> tuple[csc_array, Floats]:
        decisions = self._decisions
        balance = decisions.balance(1.0)
        equations = block_array([[balance, None], [decisions.balance(0.0), balance]], format="csc")
        return equations, np.concatenate((np.zeros(decisions.states), decisions.initial))

    def flow_signals(self) -> Floats:
        return np.hstack((self.signals, np.zeros_like(self.signals)))

    def spare_choices(self) -> float:
        """With a single class, the way to it changes no long-run mean."""
        if not self._recurrence.is_unichain:
            return np.inf
        return np.split(self.usable, 2)[0].sum() - self._decisions.states

    def explorer(self) -> Column:
        average, matrix = self._decisions.uniform_walk(np.split(self.usable, 2)[0])
        flows = self._flows(Recurrence(matrix, average @ self._decisions.can_end > 0, self._tick), average)
        return Column(self.flow_signals() @ flows, lambda: flows)

    def ways_to_commit(self, flows: Floats) -> list[Flags]:
        """Sets of variables, one of which a stationary policy must give up. Empty if it can have these flows.

        Where flow both stays in a class and leaves it, either nothing leaves or one of its pairs is dropped.
        """
        decisions, (long_run, on_the_way) = self._decisions, np.split(flows, 2)
        _, links = decisions.uniform_walk(long_run > 0)
        stays = np.bincount(decisions.pair_state, long_run, decisions.states) > 0
        label = closed_classes(links, ~stays)
        own, successors = label[decisions.pair_state], decisions.successors
        crosses = label[successors.indices] != np.repeat(own, np.diff(successors.indptr))
        crossing = csr_array((crosses, successors.indices, successors.indptr), successors.shape)
        leaves = (own != TRANSIENT) & (decisions.can_end | (crossing.sum(axis=1) > 0))
        if not on_the_way[leaves].any():
            return []
        inside, nothing = own == own[(on_the_way * leaves).argmax()], np.zeros_like(leaves)
        used = np.flatnonzero(inside & (long_run > 0))
        dropped = used[np.argsort(long_run[used])[:MOST_DROPPED]]
        return [np.append(nothing, inside & leaves), *(np.arange(len(flows)) == pair for pair in dropped)]

    def _recurrence_of(self, choice: Codes) -> Recurrence:
        return Recurrence(self._decisions.successors[choice], self._decisions.can_end[choice], self._tick)

    def _column(self) -> Column:
        decisions, choice = self._decisions, self._choice

        def flows() -> Floats:
            chances = decisions.on_pairs(choice, np.ones(decisions.states))
            average = policy_matrix(decisions.pair_state, chances, decisions.states)
            return self._flows(self._recurrence_of(choice), average)

        return Column(decisions.signals[:, choice] @ self._recurrence.long_run(decisions.initial), flows)

    def _flows(self, recurrence: Recurrence, average: csr_array) -> Floats:
        initial = self._decisions.initial
        return np.concatenate((recurrence.long_run(initial) @ average, recurrence.passage(initial) @ average))
