"""How often a policy takes each pair, under each criterion, with a bound on the numerical error."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.model import Model
from cmdpkit.markov import elimination
from cmdpkit.markov.chain import ROUNDING, Chain, Tick
from cmdpkit.markov.recurrence import Recurrence, policy_matrix, reachable
from cmdpkit.markov.sums import TINY, Usage
from cmdpkit.tasks.instance import Instance

Bounded = tuple[Floats, Floats]
"""A number for each state, and a bound on its error."""


def model_of(instance: Instance) -> Model:
    assert instance.model is not None, "`prepare` refuses a request that lacks the model"
    return instance.model


def usage_over_horizon(instance: Instance, policy: Floats, tick: Tick) -> Usage:
    model, space, horizon = model_of(instance), instance.space, instance.spec.horizon or 0

    def follow(chances: Floats, *, only_whether: bool) -> Floats:
        visits, present = np.zeros((len(model.steps), space.pairs)), instance.initial
        for step, now in enumerate(np.broadcast_to(chances, (horizon, space.pairs))):
            tick()
            layer = step % len(model.steps)
            taken = (np.sign(present) if only_whether else present)[space.pair_state] * now
            visits[layer] += taken
            present = model.steps[layer].predecessors @ taken
        return visits.ravel()

    expected = possible = follow(policy, only_whether=False)
    # A chance that underflows matters only to a budget of zero that seems to be kept.
    zeros = {budget.signal for budget in instance.spec.budgets if budget.limit == 0}
    if not all(expected @ np.concatenate([each.mean(signal) for each in model.steps]) for signal in zeros):
        possible = follow(np.sign(policy), only_whether=True)
    return Usage(expected, ROUNDING * horizon * expected, possible > 0)


@dataclass(frozen=True, eq=False)
class Occupancy:
    counted: Bounded
    """What the criterion counts: discounted visits, visits before a closed class, or long-run shares."""
    stationary: Bounded | None = None
    """Under `total`, the long-run share of each state within its closed class, if there are any."""


class PolicyChain:
    """The chain of a stationary policy. What it cannot reach must add neither a loop nor an error."""

    def __init__(self, instance: Instance, policy: Floats, tick: Tick) -> None:
        space, dynamics = instance.space, model_of(instance).at(0)
        self._instance, self._policy, self._tick = instance, policy, tick
        average = policy_matrix(space.pair_state, policy, len(space.states))
        matrix = average @ dynamics.successors
        if average.data.min(initial=1) * dynamics.successors.data.min(initial=1) < TINY:
            matrix += TINY * (average.sign() @ dynamics.successors).sign()
        starts = instance.initial > 0
        self.reached = reached = reachable(matrix, starts) if instance.spec.discount else starts
        """(S,) All other arrays are over these states alone."""
        if not reached.all():
            matrix, average = matrix[reached][:, reached], average[reached]
        self.matrix, self.average, self.initial = matrix, average, instance.initial[reached]
        self.can_end = (average.sign() @ dynamics.ending > 0) | ~space.has_actions[reached]
        self._criterion = instance.spec.criterion.type
        self.recurrence = None if self._criterion == "discounted" else Recurrence(matrix, self.can_end, tick)

    @property
    def possible(self) -> Flags:
        """(K,) The pairs that add to a sum, by the model's graph alone."""
        counts = self.reached.copy()
        if self.recurrence and self._criterion == "average":
            counts[self.reached] = self.recurrence.recurrent
        return counts[self._instance.space.pair_state] & (self._policy > 0)

    def usage(self, occupancy: Occupancy) -> Usage:
        expected, error = occupancy.counted
        return Usage(expected @ self.average, (error + ROUNDING * expected) @ self.average, self.possible)

    def occupancies(self) -> Iterator[Occupancy]:
        """By ever slower means: one solve, a second for the rare states, factors, and elimination."""
        if self.recurrence is None:
            chain = Chain(self.matrix, self._instance.spec.discount, tick=self._tick)
            visits = None
            for chain.refines in (False, True):
                visits = chain.occupancy(self.initial, visits)
                yield Occupancy((visits, chain.occupancy_error(self.initial, visits)))
            if chain.factorise():
                visits = chain.occupancy(self.initial)
                yield Occupancy((visits, chain.occupancy_error(self.initial, visits)))
        else:
            solve = self._long_run if self._criterion == "average" else self._passage
            yield (first := solve(self.recurrence))
            if np.isfinite(first.counted[1]).all():  # a second solve cannot mend a first that failed
                yield solve(Recurrence(self.matrix, self.can_end, self._tick, refines=True))
                yield solve(Recurrence(self.matrix, self.can_end, self._tick, factorises=True))
        with suppress(elimination.TooLargeError):
            yield self._eliminated()

    def _passage(self, recurrence: Recurrence) -> Occupancy:
        visits = recurrence.passage(self.initial)
        stationary = (recurrence.stationary, recurrence.stationary_error()) if recurrence.classes else None
        return Occupancy((visits, recurrence.passage_error(self.initial, visits)), stationary)

    def _long_run(self, recurrence: Recurrence) -> Occupancy:
        if not recurrence.classes:
            return Occupancy((0 * self.initial, 0 * self.initial))
        caught, doubt = np.ones(1), np.zeros(1)
        if not recurrence.is_unichain:
            visits = recurrence.passage(self.initial)
            caught = recurrence.caught(self.initial, visits)
            doubt = recurrence.caught(0 * self.initial, recurrence.passage_error(self.initial, visits))
        error = recurrence.spread(caught + doubt) * recurrence.stationary_error()
        error += recurrence.spread(doubt) * recurrence.stationary
        return Occupancy((recurrence.spread(caught) * recurrence.stationary, error))

    def _eliminated(self) -> Occupancy:
        dynamics, average, size = model_of(self._instance).at(0), self.average, len(self.initial)
        pairs, first = average.indices, average.indptr.tolist()
        successors = dynamics.successors[pairs][:, self.reached]

        def bounded(numbers: Floats) -> Bounded:
            """Only the rounding of the probabilities themselves is left, and each state's counts once."""
            return numbers, ROUNDING * size * numbers

        with elimination.precision():
            rows = elimination.pair_rows(successors, dynamics.ending[pairs], self._instance.spec.discount)
            shares = list(zip(elimination.decimals(average.data), rows, strict=True))
            mixed = [
                elimination.mixed_row(shares[first[state] : first[state + 1]]) or {size: elimination.ONE}
                for state in range(size)
            ]
            solved = elimination.Elimination(mixed, self._tick)
            if self._criterion == "average":
                return Occupancy(bounded(solved.long_run(self.initial)))
            visits = solved.visits(self.initial)
            if not (self.recurrence and self.recurrence.classes):
                return Occupancy(bounded(visits))
            passage = np.where(self.recurrence.recurrent, 0, visits)
            return Occupancy(bounded(passage), bounded(solved.stationary()))
