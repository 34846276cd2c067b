"""A policy's occupancy and sums under a finite horizon, a discount or a long-run mean, with their errors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.model import Model
from cmdpkit.markov import elimination
from cmdpkit.markov.chain import ROUNDING, Chain, Tick
from cmdpkit.markov.recurrence import Recurrence, policy_matrix, reachable
from cmdpkit.markov.sums import SIGNIFICANT, TINY, TRUSTED, Occupancy, Sum, accurate_signals
from cmdpkit.tasks.instance import Instance


def model_of(instance: Instance) -> Model:
    assert instance.model is not None, "`prepare` refuses a request that lacks the model"
    return instance.model


def layered_mean(model: Model, signal: str) -> Floats:
    """(layers · K,) A signal's expected value on each pair, with the model's layers one after another."""
    return np.concatenate([each.mean(signal) for each in model.steps])


class Valuation(ABC):
    """What valuing a policy asks of a criterion."""

    def __init__(self, instance: Instance, policy: Floats, tick: Tick) -> None:
        self._instance, self._policy, self._tick = instance, policy, tick
        self._spec, self._space, self._model = instance.spec, instance.space, model_of(instance)

    @abstractmethod
    def possible(self) -> Flags:
        """(layers · K,) The pairs that add to a sum, however little."""

    @abstractmethod
    def sums(self) -> tuple[dict[str, Sum], list[str]]:
        """Each signal's sum, and the sentences that a reader of them must know."""


class HorizonValuation(Valuation):
    def possible(self) -> Flags:
        # A chance that underflows matters only to a budget of zero that seems to be kept.
        zeros = {budget.signal for budget in self._spec.budgets if budget.limit == 0}
        if all(self._visits @ layered_mean(self._model, signal) for signal in zeros):
            return self._visits > 0
        return self._follow(np.sign(self._policy), only_whether=True) > 0

    def sums(self) -> tuple[dict[str, Sum], list[str]]:
        model, signals, possible = self._model, self._spec.signals, self.possible()
        if (unknown := possible & ~np.concatenate([each.available for each in model.steps])).any():
            step, pair = divmod(int(unknown.argmax()), self._space.pairs)
            where = f"{self._space.describe(pair)} at step {step}"
            caveat = f"The policy reaches {where}, for which the model has no rows."
            return dict.fromkeys(signals, Sum.endless(math.nan)), [caveat]
        error = ROUNDING * len(self._policy) * self._visits
        occupancy = Occupancy(self._visits, error, possible)
        return {signal: Sum.of(model, signal, occupancy) for signal in signals}, []

    @cached_property
    def _visits(self) -> Floats:
        return self._follow(self._policy, only_whether=False)

    def _follow(self, chances: Floats, *, only_whether: bool) -> Floats:
        steps, space = self._model.steps, self._space
        visits, present = np.zeros((len(steps), space.pairs)), self._instance.initial
        for step, now in enumerate(np.broadcast_to(chances, (self._spec.horizon or 0, space.pairs))):
            self._tick()
            taken = (np.sign(present) if only_whether else present)[space.pair_state] * now
            visits[step % len(steps)] += taken
            present = self._spec.discount * (self._model.at(step).predecessors @ taken)
        return visits.ravel()


@dataclass(frozen=True, eq=False)
class Visits:
    """One solve of a policy's chain."""

    counted: Floats
    """What the criterion counts of each state: discounted visits, visits in all, or long-run shares."""
    error: Floats
    endless: dict[str, Sum] = field(default_factory=dict)
    """The sums that are infinite or have no value."""
    never_ends: float | None = 0.0
    """The chance of that, where an episode should end. None if it is not known well enough."""


class DiscountedValuation(Valuation):
    """The chain of a stationary policy. What it cannot reach must add neither a loop nor an error."""

    def __init__(self, instance: Instance, policy: Floats, tick: Tick) -> None:
        super().__init__(instance, policy, tick)
        space, dynamics = instance.space, self._model.at(0)
        average = policy_matrix(space.pair_state, policy, len(space.states))
        matrix = average @ dynamics.successors
        if average.data.min(initial=1) * dynamics.successors.data.min(initial=1) < TINY:
            matrix += TINY * (average.sign() @ dynamics.successors).sign()
        starts = instance.initial > 0
        self._reached = reached = reachable(matrix, starts) if instance.spec.discount else starts
        """(S,) All other arrays are over these states alone."""
        if not reached.all():
            matrix, average = matrix[reached][:, reached], average[reached]
        self._matrix, self._average, self._initial = matrix, average, instance.initial[reached]
        self._can_end = (average.sign() @ dynamics.ending > 0) | ~space.has_actions[reached]

    def possible(self) -> Flags:
        return self._reached[self._space.pair_state] & (self._policy > 0)

    def sums(self) -> tuple[dict[str, Sum], list[str]]:
        spec, possible = self._spec, self.possible()
        sums: dict[str, Sum] = {}
        for visits in self._solves():
            error = visits.error + ROUNDING * visits.counted
            occupancy = Occupancy(visits.counted @ self._average, error @ self._average, possible)
            for signal in spec.signals:
                found = visits.endless.get(signal) or Sum.of(self._model, signal, occupancy)
                sums[signal] = min(found, sums.get(signal, found), key=lambda each: each.error)
            is_decided = all(sums[budget.signal].decides(budget) for budget in spec.budgets)
            is_accurate = len(accurate_signals(spec, sums, SIGNIFICANT)) == len(sums)
            if is_decided and is_accurate and visits.never_ends is not None:
                break
        return sums, list(self._caveats(sums, visits))

    def _caveats(self, sums: dict[str, Sum], visits: Visits) -> Iterator[str]:
        accurate = accurate_signals(self._spec, sums, TRUSTED)
        if visits.never_ends is None:
            yield "Under this policy an episode never ends, with a probability that could not be computed."
        elif visits.never_ends:
            yield f"Under this policy an episode never ends, with probability {visits.never_ends:.3g}."
        for signal, each in sums.items():
            if math.isinf(each.value):
                yield f"The sum of {signal} {'grows' if each.value > 0 else 'falls'} without limit."
            elif signal in visits.endless:
                yield f"The sum of {signal} has no definite value: its gains and losses both go on."
            elif signal not in accurate:
                yield f"No figure is given for {signal}, because its numerical error is too large."
                if math.isfinite(each.error):
                    yield f"It is between {each.least:.6g} and {each.greatest:.6g}."

    def _solves(self) -> Iterator[Visits]:
        """By ever slower means: one solve, a second for the rare states, factors, and elimination."""
        yield from self._in_floats()
        dynamics, average, size = self._model.at(0), self._average, len(self._initial)
        pairs, first = average.indices, average.indptr.tolist()
        successors = dynamics.successors[pairs][:, self._reached]
        with suppress(elimination.TooLargeError):
            with elimination.precision():
                rows = elimination.pair_rows(successors, dynamics.ending[pairs], self._spec.discount)
                shares = list(zip(elimination.decimals(average.data), rows, strict=True))
                mixed = [
                    elimination.mixed_row(shares[first[state] : first[state + 1]]) or {size: elimination.ONE}
                    for state in range(size)
                ]
                visits = self._from_elimination(elimination.Elimination(mixed, self._tick))
            yield visits

    def _in_floats(self) -> Iterator[Visits]:
        chain, visits = (
            Chain(self._matrix, self._spec.discount, start=int(self._initial.argmax()), tick=self._tick),
            None,
        )
        for chain.refines in (False, True):
            visits = chain.occupancy(self._initial, visits)
            yield Visits(visits, chain.occupancy_error(self._initial, visits))
        if chain.factorise():
            visits = chain.occupancy(self._initial)
            yield Visits(visits, chain.occupancy_error(self._initial, visits))

    def _from_elimination(self, solved: elimination.Elimination) -> Visits:
        return Visits(*with_rounding_error(solved.visits(self._initial)))


class UndiscountedValuation(DiscountedValuation):
    @cached_property
    def _recurrence(self) -> Recurrence:
        return Recurrence(self._matrix, self._can_end, self._tick)

    @abstractmethod
    def _solve(self, recurrence: Recurrence) -> Visits: ...

    def _in_floats(self) -> Iterator[Visits]:
        yield (first := self._solve(self._recurrence))
        if np.isfinite(first.error).all():  # a second solve cannot mend a first that failed
            yield self._solve(Recurrence(self._matrix, self._can_end, self._tick, "refined"))
            yield self._solve(Recurrence(self._matrix, self._can_end, self._tick, "factorised"))


class AverageValuation(UndiscountedValuation):
    def possible(self) -> Flags:
        recurrent = self._reached.copy()
        recurrent[self._reached] = self._recurrence.recurrent
        return recurrent[self._space.pair_state] & (self._policy > 0)

    def _caveats(self, sums: dict[str, Sum], visits: Visits) -> Iterator[str]:
        if self._can_end.any():
            yield "Episodes can end, and each step after the end counts as zero."
        yield from super()._caveats(sums, visits)

    def _solve(self, recurrence: Recurrence) -> Visits:
        if not recurrence.classes:
            return Visits(0 * self._initial, 0 * self._initial)
        chance, doubt = np.ones(1), np.zeros(1)
        if not recurrence.is_unichain:
            visits = recurrence.passage(self._initial)
            chance = recurrence.hitting(self._initial, visits)
            doubt = recurrence.hitting(0 * self._initial, recurrence.passage_error(self._initial, visits))
        error = recurrence.spread(chance + doubt) * recurrence.stationary_error
        error += recurrence.spread(doubt) * recurrence.stationary
        return Visits(recurrence.spread(chance) * recurrence.stationary, error)

    def _from_elimination(self, solved: elimination.Elimination) -> Visits:
        return Visits(*with_rounding_error(solved.long_run(self._initial)))


def with_rounding_error(by_state: Floats) -> tuple[Floats, Floats]:
    """After elimination only the rounding of the probabilities is left, and each state's counts once."""
    return by_state, ROUNDING * len(by_state) * by_state
