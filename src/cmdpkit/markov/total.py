"""A policy's plain sums. Where it can be caught in a closed class, they may have no limit."""

from math import inf

import numpy as np
from scipy.sparse import csr_array

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.markov.chain import ROUNDING
from cmdpkit.markov.elimination import Elimination
from cmdpkit.markov.recurrence import Recurrence, policy_matrix, reachable
from cmdpkit.markov.sums import Sum, part
from cmdpkit.markov.valuation import UndiscountedValuation, Visits, model_of, with_rounding_error
from cmdpkit.tasks.instance import Instance


class TotalValuation(UndiscountedValuation):
    def _solve(self, recurrence: Recurrence) -> Visits:
        visits = recurrence.passage(self._initial)
        error = recurrence.passage_error(self._initial, visits)
        if not recurrence.classes:
            return Visits(visits, error)
        endless = self._endless_sums(recurrence.stationary, recurrence.stationary_error())
        return Visits(visits, error, endless, self._chance_of_no_end(visits, error))

    def _from_elimination(self, solved: Elimination) -> Visits:
        passage = np.where(self._recurrence.recurrent, 0, solved.visits(self._initial))
        visits, error = with_rounding_error(passage)
        endless = self._endless_sums(*with_rounding_error(solved.stationary()))
        return Visits(visits, error, endless, self._chance_of_no_end(visits, error))

    def _endless_sums(self, stationary: Floats, doubt: Floats) -> dict[str, Sum]:
        """Those to which a closed class adds for ever, given each state's share within its class."""
        per_class, endless = self._recurrence.per_class, {}
        for signal in self._spec.signals:
            gains, losses = (self._average @ part(self._model.at(0), signal, sign) for sign in (1, -1))
            # A fair bet adds nothing, though rounding may say that it does.
            mean = np.where(np.abs(gains - losses) > ROUNDING * np.minimum(gains, losses), gains - losses, 0)
            pays, charges = per_class(mean > 0) > 0, per_class(mean < 0) > 0
            drift, margin = per_class(stationary * mean), per_class(doubt * np.abs(mean))
            # A class whose gains and losses may cancel counts as both, and ∞ − ∞ has no value.
            rises, falls = pays & ~(charges & (drift < -margin)), charges & ~(pays & (drift > margin))
            if rises.any() or falls.any():
                endless[signal] = Sum.endless((inf if rises.any() else 0) - (inf if falls.any() else 0))
        return endless

    def _chance_of_no_end(self, visits: Floats, error: Floats) -> float | None:
        """That of being caught in a class that is not absorbing."""
        recurrence = self._recurrence
        endless = recurrence.per_class(~absorbing_states(self._instance)[self._reached]) > 0
        if not endless.any():
            return 0.0
        if endless.all() and not self._can_end.any():
            return 1.0
        chance = recurrence.hitting(self._initial, visits)[endless].sum()
        doubt = recurrence.hitting(0 * self._initial, error)[endless].sum()
        return min(float(chance), 1.0) if doubt < 1e-4 * chance else None  # three digits are printed


def absorbing_states(instance: Instance) -> Flags:
    """(S,) Where nothing more can happen, whatever is done. Such a state is as good as terminal."""
    space, dynamics = instance.space, model_of(instance).at(0)
    eventful = dynamics.ending > 0
    for signal in instance.spec.signals:
        eventful |= dynamics.mean(signal) != 0
    active = space.per_state(eventful) > 0
    return ~active if active[space.has_actions].all() else ~reachable(_any_move(instance).T, active)


def has_dead_ends(instance: Instance) -> bool:
    """Whether an episode can come to a state from which it can neither end nor be absorbed."""
    links, can_end = _any_move(instance), instance.space.per_state(model_of(instance).at(0).ending) > 0
    stuck = ~reachable(links.T, can_end | absorbing_states(instance))
    return bool(stuck.any() and stuck[reachable(links, instance.initial > 0)].any())


def _any_move(instance: Instance) -> csr_array:
    space, successors = instance.space, model_of(instance).at(0).successors
    return policy_matrix(space.pair_state, np.ones(space.pairs), len(space.states)) @ successors
