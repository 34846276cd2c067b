"""The best policy for a long-run mean, by multichain policy iteration (Puterman, 1994, section 9.2).

It starts from the best policy under a very slight discount. From a poor start it would meet policies that
take too long to settle to be evaluated, such as a queue that drifts to both of its ends.

The flows are those of Hordijk and Kallenberg's LP: each pair's long-run share, and then its expected visits
on the way to a closed class.
"""

from contextlib import suppress

import numpy as np
from scipy.sparse import block_array, csc_array, csr_array

from cmdpkit.common.arrays import Codes, Flags, Floats
from cmdpkit.markov.chain import ROUNDING, Tick
from cmdpkit.markov.elimination import TooLargeError
from cmdpkit.markov.recurrence import (
    PATIENT_DISCOUNT,
    TRANSIENT,
    Recurrence,
    closed_classes,
    policy_matrix,
    reachable,
)
from cmdpkit.markov.sums import TINY
from cmdpkit.planning.criteria.decisions import Decisions
from cmdpkit.planning.criteria.discounted import DiscountedPricer, rounding_margin
from cmdpkit.planning.criteria.precise import LONGEST_STAY, PreciseSolver
from cmdpkit.planning.criteria.pricer import TIE, Column, Offer, Pricer

# Long-run means that differ by less than this share of the largest reward in use are equal.
SAME_GAIN = 1e-11
# Of a class that is not to be stayed in, this many of the least used pairs are tried as the one to drop.
MOST_DROPPED = 4
# Floats will do if their bound is within this many times the precision, or this share of the mean.
NEAR_PRECISION, NEAR_GAIN = 50, 1e-8
# The fines on a banned signal that are tried in turn, in units of the largest reward.
FINES = 10.0 ** np.array([1, 3, 6, 12, 24, 40])


class AveragePricer(Pricer):
    def __init__(self, decisions: Decisions, tick: Tick, banned: Floats | None = None) -> None:
        """A pair for which `banned` @ signals is above zero may be taken only on the way to a class."""
        self.signals = decisions.signals
        self._banned = np.zeros(len(self.signals)) if banned is None else banned
        self._only_on_the_way = self._banned @ self.signals > 0
        self.usable = np.concatenate((~self._only_on_the_way, np.ones_like(self._only_on_the_way)))
        self.equations = 2 * decisions.states
        self._decisions, self._tick = decisions, tick
        self._patient = DiscountedPricer(decisions, PATIENT_DISCOUNT, tick)
        self._precise, self._is_slow = PreciseSolver(decisions, 1.0, tick), False
        self._choice, self._recurrence = self._patient.choice, self._recurrence_of(self._patient.choice)
        self._tied = self.usable
        self.wants_precise_flows = False
        """Where policies that keep apart are mixed, their rarest states decide how the time is shared."""

    def best(self, weights: Floats, precision: float, to_beat: float = np.inf) -> Offer:
        if not self._only_on_the_way.any():
            return self._best(weights, precision)
        # A fine changes nothing for a policy that keeps the ban, so the bound holds under any.
        for fine in FINES * (np.abs(weights @ self.signals).max() or 1):
            offer = self._best(weights - fine * self._banned, precision)
            if not self._only_on_the_way[self._choice[self._recurrence.recurrent]].any():
                break
        return offer

    def _best(self, weights: Floats, precision: float) -> Offer:
        usable, reward = np.logical_or(*np.split(self.usable, 2)), weights @ self.signals
        self._precise.renew_allowance()
        if self._is_slow:  # floats would only lead it astray
            with suppress(TooLargeError):
                return self._iterate_precisely(reward, usable)
        if usable.all():
            self._patient.best_in_floats(weights, precision / (1 - PATIENT_DISCOUNT))
            self._take(self._patient.choice)
        with np.errstate(all="ignore"):  # a chain that is singular to rounding gives NaN
            bound, is_proved = self._iterate(reward, usable, precision)
            column, recurrence = self._column(), self._recurrence
        stay = recurrence.longest_tour() + (0 if recurrence.is_unichain else recurrence.longest_passage())
        if not is_proved or stay > LONGEST_STAY:
            with suppress(TooLargeError):
                return self._iterate_precisely(reward, usable)
        return Offer(column, bound + ROUNDING * stay * abs(bound) if stay < np.inf else np.inf)

    def _iterate(self, reward: Floats, usable: Flags, precision: float) -> tuple[float, bool]:
        """A bound on the best mean, and whether floats prove that the policy comes near it."""
        decisions, tried = self._decisions, set()
        while True:
            self._tick()
            choice = self._choice
            tried.add(hash(choice.tobytes()))
            gain, bias = self._recurrence.gain_and_bias(reward[choice])
            if not np.isfinite(bias).all():
                return np.inf, False
            noise = SAME_GAIN * np.abs(reward[choice]).max()
            ahead = np.where(usable, decisions.successors @ gain, -np.inf)
            best = decisions.best_pairs(ahead)
            keeps_gain = ahead >= (ahead[best] - noise)[decisions.pair_state]
            better, rise = ~keeps_gain[choice], np.inf
            if not better.any():
                worth = np.where(keeps_gain, reward + decisions.successors @ bias, -np.inf)
                best = decisions.best_pairs(worth)
                better = worth[best] > worth[choice] + rounding_margin(bias) + noise
                keeps_bias = worth >= (worth[best] - TIE * np.abs(bias).max() - noise)[decisions.pair_state]
                self._tied = np.concatenate((keeps_bias, keeps_gain)) & self.usable
                rise = (worth[best] - bias - gain + ROUNDING * np.abs(bias)).max(initial=0)
            choice = np.where(better, best, choice)
            if rise <= precision or hash(choice.tobytes()) in tried:  # nothing is better, but by rounding
                mean = float(decisions.initial @ gain)
                is_near = rise <= max(NEAR_PRECISION * precision, NEAR_GAIN * abs(mean))
                return mean + rise, is_near and not self._may_hide_a_gain(gain, keeps_gain, noise)
            self._take(choice)

    def _may_hide_a_gain(self, gain: Floats, keeps_gain: Flags, noise: float) -> bool:
        """Whether a pair that seems to tie can lead to another mean. However rarely, it does in the end."""
        decisions, successors = self._decisions, self._decisions.successors
        if np.ptp(np.append(gain, 0) if decisions.can_end.any() else gain) <= noise:
            return False
        others = keeps_gain.copy()
        others[self._choice] = False
        average, links = decisions.uniform_walk(keeps_gain)
        reached = reachable(links, average @ others > 0)
        own = gain[decisions.pair_state]
        pair = np.repeat(np.arange(len(own)), np.diff(successors.indptr))
        parts = decisions.can_end & (np.abs(own) > noise)
        parts[pair[np.abs(gain[successors.indices] - own[pair]) > noise]] = True
        return bool((parts & keeps_gain & reached[decisions.pair_state]).any())

    def _iterate_precisely(self, reward: Floats, usable: Flags) -> Offer:
        decisions, choice, tried = self._decisions, self._choice, set()
        while hash(choice.tobytes()) not in tried:
            tried.add(hash(choice.tobytes()))
            appraisal, last = self._precise.appraise(choice, reward), choice
            advantage = np.where(usable, appraisal.gain_advantage, -np.inf)
            keeps_gain = advantage == 0
            if advantage.max() <= 0 and usable[choice].all():
                advantage = np.where(keeps_gain, appraisal.bias_advantage, -np.inf)
            best = decisions.best_pairs(advantage)
            choice = np.where((advantage[best] > 0) | ~usable[choice], best, choice)
        self._take(last)
        self._is_slow = appraisal.is_slow
        keeps_bias = advantage >= -TIE * np.abs(reward[last]).max()
        self._tied = np.concatenate((keeps_bias, keeps_gain)) & self.usable
        values = self.signals[:, last] @ self._precise.occupancy(last)[0]
        column = Column(values, lambda: self._precise_flows(last), settles_in=self._settles_in())
        return Offer(column, appraisal.gain if np.array_equal(choice, last) else np.inf)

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
        decisions, usable = self._decisions, np.split(self.usable, 2)[0].copy()
        usable[self._choice] |= ~np.logical_or.reduceat(usable, decisions.first[:-1])
        average, matrix = decisions.uniform_walk(usable)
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

    def _precise_flows(self, choice: Codes) -> Floats:
        decisions, (long_run, visits) = self._decisions, self._precise.occupancy(choice)
        reached = reachable(decisions.successors[choice], decisions.initial > 0)
        recurrent = self._recurrence_of(choice).recurrent
        halves = (long_run, reached & recurrent), (visits, reached & ~recurrent)
        return np.concatenate(
            [decisions.on_pairs(choice, each.clip(TINY, 1 / TINY) * where) for each, where in halves]
        )

    def _take(self, choice: Codes) -> None:
        if not np.array_equal(choice, self._choice):
            self._choice, self._recurrence = choice, self._recurrence_of(choice)

    def _settles_in(self) -> int:
        recurrence = self._recurrence
        return int.from_bytes(np.packbits(recurrence.recurrent).tobytes()) if recurrence.is_unichain else 0

    def _recurrence_of(self, choice: Codes) -> Recurrence:
        return Recurrence(self._decisions.successors[choice], self._decisions.can_end[choice], self._tick)

    def _column(self) -> Column:
        decisions, choice = self._decisions, self._choice

        def flows() -> Floats:
            if self.wants_precise_flows:
                with suppress(TooLargeError):
                    return self._precise_flows(choice)
            chances = decisions.on_pairs(choice, np.ones(decisions.states))
            average = policy_matrix(decisions.pair_state, chances, decisions.states)
            return self._flows(self._recurrence_of(choice), average)

        values = decisions.signals[:, choice] @ self._recurrence.long_run(decisions.initial)
        return Column(values, flows, settles_in=self._settles_in())

    def _flows(self, recurrence: Recurrence, average: csr_array) -> Floats:
        initial = self._decisions.initial
        return np.concatenate((recurrence.long_run(initial) @ average, recurrence.passage(initial) @ average))
