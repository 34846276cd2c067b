"""The best policy for a long-run mean, by multichain policy iteration (Puterman, 1994, section 9.2).

It starts from the best policy under a very slight discount. From a poor start it would meet policies that
take too long to settle to be evaluated, such as a queue that drifts to both of its ends.

The flows are those of Hordijk and Kallenberg's LP: each pair's long-run share, and then its expected visits
on the way to a closed class.
"""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_

import numpy as np
from scipy.sparse import block_array, csc_array

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets, shares_of
from cmdpkit.markov.chain import ROUNDING, Tick
from cmdpkit.markov.elimination import TooLargeError, logarithms
from cmdpkit.markov.recurrence import (
    TRANSIENT,
    VANISHING_DISCOUNT,
    Recurrence,
    closed_classes,
    invariant_pairs,
    reachable,
    surely_reaching,
)
from cmdpkit.markov.sums import TINY
from cmdpkit.markov.valuation import model_of
from cmdpkit.planning.criteria.decisions import Decisions, StationaryPricer
from cmdpkit.planning.criteria.discounted import DiscountedPricer, rounding_margin
from cmdpkit.planning.criteria.precise import LONGEST_STAY, PreciseSolver
from cmdpkit.planning.criteria.pricer import TIE, Column, Pricer
from cmdpkit.planning.criteria.zero_budgets import ZeroBudgets
from cmdpkit.tasks.instance import Instance

# Long-run means that differ by less than this share of the largest reward in use are equal.
SAME_GAIN = 1e-11
# Of a class that is not to be stayed in, this many of the least used pairs are tried as the one to drop.
MOST_DROPPED = 4
# Floats will do if their bound is within this many times the precision, or this share of the mean.
NEAR_PRECISION, NEAR_GAIN = 50, 1e-8
# The penalties on a forbidden signal that are tried in turn, in units of the largest reward.
PENALTIES = 10.0 ** np.array([1, 3, 6, 12, 24, 40])
# The slight discount looks ahead at least this many steps for each state, to see the end of a long queue.
CROSSINGS = 1_000
REMEMBERED = 32


@dataclass(frozen=True, eq=False)
class _Stop:
    """Where policy iteration stopped."""

    gain: Floats
    keeps_gain: Flags
    advantage: Floats
    """(K,) A bound on what each pair adds to the gain, rounding included."""
    rise: float
    """The most that any pair which keeps the gain adds."""
    noise: float
    """Gains this close are equal."""


class AveragePricer(StationaryPricer):
    blocks, is_multichain = 2, True

    def __init__(self, decisions: Decisions, tick: Tick, forbidden: Floats | None = None) -> None:
        """A pair for which `forbidden` @ signals is above zero may be taken only on the way to a class."""
        self.signals = decisions.signals
        self._forbidden = np.zeros(len(self.signals)) if forbidden is None else forbidden
        self._only_on_the_way = self._forbidden @ self.signals > 0
        self.usable = np.concatenate((~self._only_on_the_way, np.ones_like(self._only_on_the_way)))
        self.equations = 2 * decisions.states
        self._decisions, self._tick = decisions, tick
        self._discount = max(VANISHING_DISCOUNT, 1 - 1 / (CROSSINGS * decisions.states))
        self._discounted = DiscountedPricer(decisions, self._discount, tick)
        self._precise, self._is_slow = PreciseSolver(decisions, 1.0, tick), False
        self.choice, self._recurrence = self._discounted.choice, self._recurrence_of(self._discounted.choice)
        self._tied = self.usable
        self._answers: deque[tuple[Floats, Codes]] = deque(maxlen=REMEMBERED)
        self.wants_precise_flows = False
        """Where policies that keep apart are mixed, their rarest states decide how the time is shared."""

    def best(self, weights: Floats, precision: float, to_beat: float = np.inf) -> Column:
        # A penalty changes nothing for a policy that never pays it, so the bound holds under any.
        for penalty in PENALTIES * (np.abs(weights @ self.signals).max() or 1):
            column = self._best(weights - penalty * self._forbidden, precision)
            if not self._only_on_the_way[self.choice[self._recurrence.recurrent]].any():
                break
        if np.isfinite(column.values).all():
            self._answers.append((column.values, self.choice))
        return column

    def _best(self, weights: Floats, precision: float) -> Column:
        usable, reward = np.logical_or(*np.split(self.usable, 2)), weights @ self.signals
        self._precise.renew_allowance()
        if self._is_slow:  # floats would only lead it astray
            self._return_to_best_answer(weights, usable)
            with suppress(TooLargeError):
                return self._iterate_precisely(reward, usable)
        if usable.all():
            self._discounted.best_in_floats(weights, precision / (1 - self._discount))
            self._take(self._discounted.choice)
            with np.errstate(all="ignore"):
                if self._doubt(self.choice, self._recurrence) > ROUNDING * LONGEST_STAY:
                    self._return_to_best_answer(weights, usable)
        with np.errstate(all="ignore"):  # a chain that is singular to rounding gives NaN
            bound, is_proved = self._iterate(reward, usable, precision)
            column, doubt = (
                self._column(self.choice, self._recurrence),
                self._doubt(self.choice, self._recurrence),
            )
        if not is_proved or doubt > ROUNDING * LONGEST_STAY:
            with suppress(TooLargeError):
                return self._iterate_precisely(reward, usable)
        return replace(column, bound=bound + doubt * abs(bound) if doubt < np.inf else np.inf)

    def _return_to_best_answer(self, weights: Floats, usable: Flags) -> None:
        """Even a slight discount can split a long queue between its ends, which takes thousands of digits."""
        if answers := [each for each in self._answers if usable[each[1]].all()]:
            self._take(max(answers, key=lambda each: weights @ each[0])[1])

    def _iterate(self, reward: Floats, usable: Flags, precision: float) -> tuple[float, bool]:
        """A bound on the best mean, and whether floats prove that the policy comes near it.

        Far down a long queue the bias is so large that its rounding error passes the precision. But every
        policy's mean is the gain plus the mean of its advantages, so a second iteration, with the advantages
        and their error as its reward, charges that error only to the policies that go there.
        """
        if (first := self._improve(reward, usable, precision)) is None:
            return np.inf, False
        mean, rise = float(self._decisions.initial @ first.gain), first.rise
        near = max(NEAR_PRECISION * precision, NEAR_GAIN * abs(mean))
        is_sound = not self._may_hide_a_gain(first.gain, first.keeps_gain, first.noise)
        if rise > max(precision, NEAR_GAIN * abs(mean) / 10) and is_sound and self._recurrence.is_unichain:
            second = self._improve(first.advantage, first.keeps_gain, precision)
            if second is None:
                return mean + rise, False
            bound = mean + min(rise, second.gain.max(initial=0) + second.rise)
            reached = float(self._recurrence.long_run(self._decisions.initial) @ reward[self.choice])
            return bound, bound - reached <= near
        return mean + rise, rise <= near and is_sound

    def _improve(self, reward: Floats, usable: Flags, precision: float) -> _Stop | None:
        """Until nothing is better but by rounding. None if a policy cannot be evaluated."""
        decisions, tried = self._decisions, set()
        while True:
            self._tick()
            choice = self.choice
            tried.add(hash(choice.tobytes()))
            gain, bias = self._recurrence.gain_and_bias(reward[choice])
            if not np.isfinite(bias).all():
                return None
            noise = SAME_GAIN * np.abs(reward[choice]).max()
            best, keeps_gain = choice, usable
            if not (self._recurrence.is_unichain and usable[choice].all() and not decisions.can_end.any()):
                ahead = np.where(usable, decisions.successors @ gain, -np.inf)
                best = decisions.best_pairs(ahead)
                keeps_gain = ahead >= (ahead[best] - noise)[decisions.pair_state]
            better, rise = ~keeps_gain[choice], np.inf
            worth = reward + decisions.successors @ bias
            if not better.any():
                kept = np.where(keeps_gain, worth, -np.inf)
                best = decisions.best_pairs(kept)
                better = worth[best] > worth[choice] + rounding_margin(bias) + noise
                keeps_bias = kept >= (worth[best] - TIE * np.abs(bias).max() - noise)[decisions.pair_state]
                self._tied = np.concatenate((keeps_bias, keeps_gain)) & self.usable
                rise = (worth[best] - bias - gain + ROUNDING * np.abs(bias)).max(initial=0)
            choice = np.where(better, best, choice)
            if rise <= precision or hash(choice.tobytes()) in tried:
                error = ROUNDING * (np.abs(reward) + decisions.successors @ np.abs(bias))
                return _Stop(
                    gain, keeps_gain, worth - (bias + gain)[decisions.pair_state] + error, rise, noise
                )
            self._take(choice)

    def _doubt(self, choice: Codes, recurrence: Recurrence) -> float:
        """The share of a policy's values that rounding may have changed."""
        if not recurrence.is_unichain:
            return ROUNDING * (recurrence.longest_tour() + recurrence.longest_passage())
        sizes = np.abs(self.signals[:, choice])
        error, size = sizes @ recurrence.stationary_error, sizes @ recurrence.stationary
        if (error <= ROUNDING * LONGEST_STAY * size).all() and np.isfinite(size).all():
            return float(shares_of(error, size).max())
        return ROUNDING * recurrence.longest_tour()

    def _may_hide_a_gain(self, gain: Floats, keeps_gain: Flags, noise: float) -> bool:
        """Whether a pair that seems to tie can lead to another mean. However rarely, it does in the end."""
        decisions = self._decisions
        if np.ptp(np.append(gain, 0) if decisions.can_end.any() else gain) <= noise:
            return False
        others = keeps_gain.copy()
        others[self.choice] = False
        average, links = decisions.uniform_walk(keeps_gain)
        reached = reachable(links, average @ others > 0)
        parts = decisions.can_end & (np.abs(gain)[decisions.pair_state] > noise)
        parts |= decisions.may_move(gain, lambda later, now: np.abs(later - now) > noise)
        return bool((parts & keeps_gain & reached[decisions.pair_state]).any())

    def _iterate_precisely(self, reward: Floats, usable: Flags) -> Column:
        choice, tried = self.choice, set()
        while hash(choice.tobytes()) not in tried:
            tried.add(hash(choice.tobytes()))
            step = self._precise.improve(choice, reward, usable)
            last, choice = choice, step.choice
        self._take(last)
        self._is_slow = step.is_slow
        keeps_bias = step.advantage >= -TIE * np.abs(reward[last]).max()
        self._tied = np.concatenate((keeps_bias, step.keeps_gain)) & self.usable
        bound = step.gain if np.array_equal(choice, last) else np.inf
        return replace(self._precise_column(last, self._recurrence), bound=bound)

    def column_of(self, choice: Codes) -> Column:
        recurrence = self._recurrence_of(choice)
        with np.errstate(all="ignore"):
            if self._is_slow or self._doubt(choice, recurrence) > ROUNDING * LONGEST_STAY:
                with suppress(TooLargeError):
                    return self._precise_column(choice, recurrence)
            return self._column(choice, recurrence)

    def log_visits(self, column: Column, choice: Codes, states: Offsets | slice = slice(None)) -> Floats:
        if self.wants_precise_flows and not column.log_flows:
            with suppress(TooLargeError):
                return self._precise_log_visits(choice)[:, states]
        return super().log_visits(column, choice, states)

    def tied(self) -> Flags:
        return self._tied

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

    def uniform_column(self) -> Column:
        decisions, usable = self._decisions, np.split(self.usable, 2)[0].copy()
        usable[self.choice] |= ~decisions.has_any(usable)
        average, matrix = decisions.uniform_walk(usable)
        recurrence = Recurrence(matrix, average @ decisions.can_end > 0, self._tick)
        flows = np.concatenate([each @ average for each in self._visits(recurrence)])
        return Column(self.flow_signals() @ flows, lambda: flows)

    def may_be_disconnected(self, columns: Sequence[Column], *, from_whole_lp: bool) -> bool:
        if len(columns) == 1 and columns[0].settles_in is not None:
            return False
        return not reduce(and_, (column.settles_in or 0 for column in columns))

    def branches(self, flows: Floats) -> list[Flags]:
        """Sets of variables, one of which a stationary policy must give up. Empty if it can have these flows.

        Where flow both stays in a class and leaves it, either nothing leaves or one of its pairs is dropped.
        """
        decisions, (long_run, on_the_way) = self._decisions, np.split(flows, 2)
        _, links = decisions.uniform_walk(long_run > 0)
        label = closed_classes(links, ~decisions.has_any(long_run > 0))
        own = label[decisions.pair_state]
        leaves = (own != TRANSIENT) & (decisions.can_end | decisions.may_move(label, np.not_equal))
        if not on_the_way[leaves].any():
            return []
        inside, nothing = own == own[(on_the_way * leaves).argmax()], np.zeros_like(leaves)
        used = np.flatnonzero(inside & (long_run > 0))
        dropped = used[np.argsort(long_run[used])[:MOST_DROPPED]]
        return [np.append(nothing, inside & leaves), *(np.arange(len(flows)) == pair for pair in dropped)]

    def _take(self, choice: Codes) -> None:
        if not np.array_equal(choice, self.choice):
            self.choice, self._recurrence = choice, self._recurrence_of(choice)

    def _recurrence_of(self, choice: Codes) -> Recurrence:
        return Recurrence(self._decisions.successors[choice], self._decisions.can_end[choice], self._tick)

    def _column(self, choice: Codes, recurrence: Recurrence) -> Column:
        def flows() -> Floats:
            if self.wants_precise_flows:
                with suppress(TooLargeError):
                    return self._precise_flows(choice)
            again = self._recurrence_of(choice)
            return self._flows(choice, np.array(self._visits(again)), again)

        values = self.signals[:, choice] @ recurrence.long_run(self._decisions.initial)
        return Column(values, flows, settles_in=_settles_in(recurrence), choice=lambda: choice)

    def _precise_column(self, choice: Codes, recurrence: Recurrence) -> Column:
        def log_flows() -> Floats:
            flows = np.full((2, len(self._decisions.pairs)), -np.inf)
            flows[:, choice] = self._precise_log_visits(choice)
            return flows.ravel()

        return Column(
            self.signals[:, choice] @ self._precise.occupancy(choice)[0],
            lambda: self._precise_flows(choice),
            settles_in=_settles_in(recurrence),
            choice=lambda: choice,
            log_flows=log_flows,
        )

    def _precise_flows(self, choice: Codes) -> Floats:
        return self._flows(choice, np.array(self._precise.occupancy(choice)), self._recurrence_of(choice))

    def _precise_log_visits(self, choice: Codes) -> Floats:
        visits = np.array(self._precise.occupancy(choice, logarithms))
        return np.where(self._where(choice, self._recurrence_of(choice)), visits, -np.inf)

    def _flows(self, choice: Codes, visits: Floats, recurrence: Recurrence) -> Floats:
        """Exactly the states that the policy can reach have flow, even where that is below rounding."""
        visits = np.where(self._where(choice, recurrence), visits.clip(TINY, 1 / TINY), 0)
        return np.concatenate([self._decisions.on_pairs(choice, each) for each in visits])

    def _where(self, choice: Codes, recurrence: Recurrence) -> Flags:
        """(2, S) The states in which the policy stays, and those that it passes through."""
        return self._decisions.reached_by(choice) & np.array([recurrence.recurrent, ~recurrence.recurrent])

    def _visits(self, recurrence: Recurrence) -> tuple[Floats, Floats]:
        return recurrence.long_run(self._decisions.initial), recurrence.passage(self._decisions.initial)


def _settles_in(recurrence: Recurrence) -> int:
    return int.from_bytes(np.packbits(recurrence.recurrent).tobytes()) if recurrence.is_unichain else 0


def build_pricer(instance: Instance, zeros: ZeroBudgets | None, tick: Tick) -> Pricer | None:
    """Under a long-run mean, a costly pair is free if it is taken only on the way.

    The pairs that are kept leave a policy sure to end, or to settle where it needs no costly one. Each that
    may lead to a costly one is charged a whole step, to be seen.
    """
    if not zeros:
        return AveragePricer(Decisions.of(instance), tick)
    space, dynamics = instance.space, model_of(instance).at(0)
    safe = invariant_pairs(space.pair_state, dynamics.successors, ~zeros.costly)
    kept = surely_reaching(
        space.pair_state, dynamics.successors, np.ones_like(safe), safe | (dynamics.ending > 0), tick
    )
    if instance.initial[space.has_actions & ~space.having(kept)].any():
        return None
    if not kept.any():  # every episode is over before it starts
        return AveragePricer(Decisions.of(instance), tick)
    model = Decisions.of(instance, kept, space.state_first[:-1][space.has_actions].astype(np.int32))
    forbidden = np.zeros(len(model.signals))
    for budget in zeros.budgets:
        at = instance.spec.signals.index(budget.signal)
        if size := np.abs(model.signals[at]).max():
            model.signals[at, ~safe[model.pairs]], forbidden[at] = budget.sign * size, budget.sign / size
    return AveragePricer(model, tick, forbidden)
