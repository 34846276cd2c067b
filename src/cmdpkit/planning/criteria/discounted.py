"""The best policy for a discounted sum, by policy iteration from the last answer."""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import isqrt
from typing import NamedTuple
from weakref import ref

import numpy as np
from scipy.sparse import csc_array, eye_array

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.markov.chain import REFINEMENT, SMALL, Chain, Tick, no_tick
from cmdpkit.markov.elimination import TooLargeError
from cmdpkit.markov.recurrence import invariant_pairs
from cmdpkit.markov.sums import TINY
from cmdpkit.markov.valuation import model_of
from cmdpkit.planning.criteria.decisions import Decisions, StationaryPricer
from cmdpkit.planning.criteria.precise import LONGEST_STAY, PreciseSolver
from cmdpkit.planning.criteria.pricer import TIE, Column, Pricer
from cmdpkit.planning.criteria.zero_budgets import ZeroBudgets
from cmdpkit.tasks.instance import Instance

# While the policy still changes, each evaluation need only cut its residual by this much.
ROUGH, ROUGH_TURNS = 3e-2, 20
# A policy that beats its mark is good enough once a step adds less than this share of its lead.
ENOUGH = 0.3
# Or once a step changes less than this share of its states.
FEW_CHANGES = 0.01
# Its lead must also be this many times the precision, so that the last rounds give a tight bound.
CLEAR_LEAD = 100
# A solve may leave this share of the largest value as error in any other.
NOISE = 2e-15
# And this share of each value itself.
OWN_NOISE = 4e-14
# Solves are refined once that error could hide this share of what a policy earns and spends.
HIDDEN = 1e-8
# The best mixture is mostly of the latest policies, so the occupancy of this many is kept.
RECENT = 8
# The first answers are the extremes. They are consulted after this many turns, and after each doubling.
LANDMARKS, CRAWL = 3, 8


class _Step(NamedTuple):
    """A step of improvement."""

    choice: Codes
    changes: int
    rise: float
    fall: float
    """The most that any value rose, and fell, beyond rounding."""
    added: float
    """The changes in value, weighed by the last occupancy."""


class DiscountedPricer(StationaryPricer):
    _stops_early = True
    """Whether evaluations may be rough, and iteration may stop once the bound is tight enough."""

    def __init__(self, decisions: Decisions, discount: float, tick: Tick, start: Codes | None = None) -> None:
        self.signals, self.equations = decisions.signals, decisions.states
        self.usable = np.ones(len(decisions.pairs), np.bool_)
        self._decisions, self._discount, self._tick = decisions, discount, tick
        self._refines = False
        """Whether values far below the largest must be accurate too."""
        self.choice = decisions.best_pairs(self.signals[0]) if start is None else start
        self._chain = decisions.chain(self.choice, discount, tick)
        self._reward = self.signals[0]
        self._values, self._occupancy = np.zeros(decisions.states), np.zeros(decisions.states)
        self._backward = False
        self._landmarks: list[Codes] = []
        self._recent: deque[Floats] = deque(maxlen=RECENT)
        self._precise = PreciseSolver(decisions, discount, tick)
        self._precise_ties: Flags | None = None
        """Set if the last answer was beyond floats."""
        self._is_slow = False

    def best(self, weights: Floats, precision: float, to_beat: float = np.inf) -> Column:
        if (1 - self._discount) * LONGEST_STAY >= 1:
            return self.best_in_floats(weights, precision, to_beat)
        self._precise_ties = None
        self._precise.renew_allowance()
        if self._is_slow:  # floats would only lead it astray
            with suppress(TooLargeError):
                return self._iterate_precisely(weights)
        with np.errstate(over="ignore", invalid="ignore"):  # a chain may be singular to rounding
            column = self.best_in_floats(weights, precision, to_beat)
            leads = weights @ column.values - to_beat > CLEAR_LEAD * precision
        if column.is_loop or (leads and self._seems_quick()):  # a later round must prove the optimum
            return column
        if (stay := self._longest_stay()) <= LONGEST_STAY:
            return column
        # Each step of a stay can hide an improvement as large as the margin.
        hidden = float(stay) * float(rounding_margin(self._values).max())
        try:
            return self._iterate_precisely(weights)
        except TooLargeError:
            return replace(column, bound=column.bound + hidden if hidden < np.inf else np.inf)

    def best_in_floats(self, weights: Floats, precision: float, to_beat: float = np.inf) -> Column:
        """As `best`, but only to be trusted if no stay is too long."""
        column = self._iterate(weights, precision, to_beat)
        if np.isfinite(column.bound):
            # A far-off prize or a rare disaster makes some values so large that their noise hides the rest.
            hidden, was_refined = noise_in(self._values) * self._occupancy.sum(), self._refines
            self._refines = hidden > precision and hidden > HIDDEN * self._turnover(weights)
            self._chain.refines = self._refines
            if self._refines and not was_refined:
                column = self._iterate(weights, precision, to_beat)
        return column

    def tied(self) -> Flags:
        if self._precise_ties is not None:
            return self._precise_ties
        decisions, values = self._decisions, self._chain.values(self._reward[self.choice], self._values)
        worth = self._reward + self._discount * (decisions.successors @ values)
        least = values - TIE * (np.abs(values) + np.median(np.abs(values)) * (not self._refines))
        least -= rounding_margin(values, refined=self._refines)
        worth[self.choice] = np.inf
        return worth >= least[decisions.pair_state]

    def column_of(self, choice: Codes) -> Column | None:
        return self._evaluate(choice, self._chain_of(choice))

    def restrict(self, usable: Flags) -> bool:
        decisions = self._decisions
        worth = self._discount * (decisions.successors @ self._values) + self._reward.clip(
            min=-np.finfo(float).max
        )
        choice = np.where(
            usable[self.choice], self.choice, decisions.best_pairs(np.where(usable, worth, -np.inf))
        )
        if not self._admits(chain := self._chain_of(choice)):
            return False
        self.usable, self.choice, self._chain = usable, choice, chain
        return True

    def flow_equations(self) -> tuple[csc_array, Floats]:
        return self._decisions.balance(self._discount), self._decisions.initial

    def basis(self) -> Offsets:
        return self.choice.astype(np.int64)

    def _iterate(self, weights: Floats, precision: float, to_beat: float) -> Column:
        states, enough = self._decisions.states, precision * (1 - self._discount)
        self._reward = np.dot(weights, self.signals)
        if not self.usable.all():
            self._reward[~self.usable] = -np.inf
        reduction = ROUGH if self._stops_early and states > SMALL else 0.0
        if reduction and not self._landmarks:
            # With no values to go by, a sweep shows the way to a far-off prize, where a solve gives zeros.
            self._take(self._improve(np.zeros(states)).choice, weights)
        # Rough evaluations can send the policy round in circles, so they get only so many turns.
        turn, rough_turns, level_before = 0, ROUGH_TURNS + isqrt(states), -np.inf
        to_lead = to_beat + CLEAR_LEAD * precision
        while turn := turn + 1:
            self._tick()
            if self._stops_early and turn >= CRAWL and turn.bit_count() == 1:
                self._leap(weights)
            values = self._chain.values(self._reward.take(self.choice), self._values, reduction)
            if not np.isfinite(values.sum()):
                break
            is_exact = not reduction or self._chain.is_exact
            level = self._level(values) if is_exact else -np.inf
            step, before = self._improve(values), self.choice
            if step.changes and (loop := self._take(step.choice, weights)):
                return loop
            worth = float(self._decisions.initial @ self._values)
            # Exact policy iteration always rises. If it has not, only rounding is changing the policy.
            is_settled = is_exact and (self.choice is before or level <= level_before)
            if is_settled or (self._stops_early and step.rise + step.fall <= enough):
                return self._column(worth, step.rise)
            is_nearly_best = (
                step.added < ENOUGH * (worth - to_beat) or 0 < step.changes < FEW_CHANGES * states
            )
            if worth > to_lead and is_nearly_best and self._landmarks:
                column = self._column(worth if self._stops_early else np.inf, step.rise)
                if weights @ column.values > to_lead:
                    return column
                to_lead = np.inf
            if is_exact:
                reduction, level_before = 0.0, level
            elif turn >= rough_turns or (not step.changes and (reduction < ROUGH or self._refines)):
                reduction = 0.0
            elif not step.changes:  # only the bound is left to tighten
                reduction = min(ROUGH, enough / (step.rise + step.fall)) * ROUGH
        return self._column(np.inf)

    def _leap(self, weights: Floats) -> None:
        """Try the earliest answers in the states of low value, and keep them wherever they do better.

        That wins back at once the top of a queue, where improvement gains only a few states a turn.
        """
        choice, values = self.choice, self._chain.values(self._reward.take(self.choice), self._values)
        is_low = 2 * values < values.min() + values.max()
        for landmark in self._landmarks:
            other = np.where(is_low & self.usable[landmark], landmark, self.choice)
            theirs = self._chain_of(other).values(self._reward.take(other), values)
            better = theirs > values + rounding_margin(values)
            choice, values = np.where(better, other, choice), np.where(better, theirs, values)
        self._take(choice, weights)

    def _iterate_precisely(self, weights: Floats) -> Column:
        decisions, reward = self._decisions, weights @ self.signals
        while True:
            step = self._precise.improve(self.choice, reward, self.usable)
            choice = self.choice
            if loop := self._take(step.choice, weights):
                return loop
            if self.choice is choice:
                break
        self._is_slow, self._precise_ties = step.is_slow, step.advantage >= 0
        self._values, self._occupancy = np.zeros(decisions.states), np.zeros(decisions.states)

        column = self._precise_column(choice)
        return replace(column, bound=step.bias if np.isfinite(column.values).all() else np.inf)

    def _evaluate(self, choice: Codes, chain: Chain) -> Column | None:
        visits = chain.occupancy(self._decisions.initial, self._occupancy)
        if not visits.sum() <= LONGEST_STAY:
            with suppress(TooLargeError):
                return self._precise_column(choice)
        flows = partial(self._decisions.on_pairs, choice, visits)
        return Column(self.signals.take(choice, axis=1) @ visits, flows, choice=lambda: choice)

    def _precise_column(self, choice: Codes) -> Column:
        decisions = self._decisions

        def flows() -> Floats:
            visits = self._precise.occupancy(choice)[1]
            return decisions.on_pairs(choice, np.maximum(visits, TINY * decisions.reached_by(choice)))

        with np.errstate(invalid="ignore", over="ignore"):  # the visits may be past the range of a float
            values = self.signals @ flows()
        return Column(values, flows, choice=lambda: choice)

    def _turnover(self, weights: Floats) -> float:
        """All that the last policy earns and spends."""
        return float(np.abs(weights) @ (np.abs(self.signals.take(self.choice, axis=1)) @ self._occupancy))

    def _seems_quick(self) -> bool:
        """Whether what was solved shows no sign of a long stay: few visits, all ending, and modest values."""
        decisions, visits = self._decisions, self._occupancy
        ended = visits @ (1 - self._discount + self._discount * decisions.ending[self.choice])
        modest = np.abs(self._values).max() <= LONGEST_STAY * np.abs(self._reward[self.choice]).max()
        return bool(modest and visits.sum() <= LONGEST_STAY and abs(ended - decisions.initial.sum()) < HIDDEN)

    def _longest_stay(self) -> float:
        """How many steps' rounding error may add up in the last answer."""
        return min(1 / (1 - self._discount), self._chain.longest_stay())

    def _take(self, choice: Codes, weights: Floats) -> Column | None:
        """Go on with this policy, unless it has an endless loop that earns something. A discount ends all."""
        if not np.array_equal(choice, self.choice):
            self.choice, self._chain = choice, self._chain_of(choice)
        return None

    def _admits(self, chain: Chain) -> bool:
        return True

    def _steps_ahead(self) -> float:
        """How many times a rise in one step's value can count."""
        return 1 / (1 - self._discount)

    def _level(self, values: Floats) -> float:
        """A number that rises with each value. When the small ones matter, it is on a scale of logarithms."""
        return float(np.sum(np.arcsinh(values / 1e-100) if self._refines else values))

    def _improve(self, values: Floats) -> _Step:
        """The new values are kept, and `values` may be changed into them."""
        decisions = self._decisions
        if decisions.states <= SMALL:
            margin = rounding_margin(values, refined=self._refines)
            worth = self._reward + self._discount * (decisions.successors @ values)
            best = decisions.best_pairs(worth)
            is_better = worth[best] > worth[self.choice] + margin
            choice = np.where(is_better, best, self.choice)
            self._values = worth[choice]
            change = self._values - values
            rise, fall = (change - margin).max(initial=0), -(change + margin).min(initial=0)
            return _Step(choice, int(is_better.sum()), rise, fall, self._occupancy @ np.abs(change))
        from cmdpkit.planning.criteria.sweep import sweep

        self._values, choice = values, self.choice.copy()
        model = (
            *decisions.for_kernels,
            self._discount,
            self._reward,
            (OWN_NOISE, noise_in(values, refined=self._refines)),
        )
        self._backward = decisions.cyclic is None and not self._backward
        step = _Step(choice, *sweep(*model, values, choice.view(np.uint32), self._backward, self._occupancy))
        if step.changes and decisions.cyclic is not None:
            # In order, an improvement travels with the sweep, and a second is cheap beside an evaluation.
            _, rise, fall, added = sweep(*model, values, choice.view(np.uint32), False, self._occupancy)
            return step._replace(rise=rise, fall=fall, added=step.added + added)
        return step

    def _chain_of(self, choice: Codes) -> Chain:
        return self._chain.with_rows(choice)

    def _column(self, worth: float, rise: float = 0.0) -> Column:
        """A step of improvement raised no value by more than `rise`, and left the start at `worth`."""
        decisions, choice, refines = self._decisions, self.choice, self._refines
        self._occupancy = self._chain.occupancy(decisions.initial, self._occupancy)

        if len(self._landmarks) < LANDMARKS:
            self._landmarks.append(choice)
        self._recent.append(self._occupancy)
        known = ref(self._occupancy)

        def flows() -> Floats:
            """Exactly the states that the policy can reach have flow, even where that is below rounding."""
            if (occupancy := known()) is None:
                chain = self._chain_of(choice)
                chain.refines = refines
                occupancy = chain.occupancy(decisions.initial)
            occupancy = np.maximum(occupancy, noise_in(occupancy, refined=refines))
            return decisions.on_pairs(choice, np.where(decisions.reached_by(choice), occupancy, 0))

        return Column(
            self.signals.take(choice, axis=1) @ self._occupancy,
            flows,
            worth + self._steps_ahead() * rise,
            choice=lambda: choice,
        )


def build_pricer(instance: Instance, zeros: ZeroBudgets | None, tick: Tick) -> Pricer | None:
    space, kept = instance.space, None
    if zeros:
        safe = ~zeros.costly
        if instance.spec.discount > 0:
            safe = invariant_pairs(space.pair_state, model_of(instance).at(0).successors, safe)
        unsafe = space.has_actions & (space.per_state(safe) == 0)
        if instance.initial[unsafe].any():
            return None
        kept = safe | unsafe[space.pair_state]  # such a state is never entered, but a policy acts everywhere
    return DiscountedPricer(Decisions.of(instance, kept), instance.spec.discount, tick)


def warm_up() -> None:
    """Compile the sweep, which no small problem reaches."""
    states, ones = np.arange(SMALL + 1, dtype=np.int32), np.ones(SMALL + 1)
    model = Decisions(
        np.arange(SMALL + 2), eye_array(len(ones), format="csr"), 0 * ones, ones[None], ones, states, ones
    )
    DiscountedPricer(model, 0.5, no_tick).best(ones[:1], 0.0)


def noise_in(solution: Floats, *, refined: bool = False) -> float:
    """The error that a solve may leave in any entry, however small."""
    return float((REFINEMENT if refined else 1) * NOISE * max(solution.max(), -solution.min()))


def rounding_margin(values: Floats, *, refined: bool = False) -> Floats:
    """(S,) An action must be better by more than this to count as better."""
    margin = np.abs(values)
    margin *= OWN_NOISE
    margin += noise_in(values, refined=refined)
    return margin
