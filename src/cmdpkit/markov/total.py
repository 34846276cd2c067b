"""A policy's plain sums. Where it can be caught in a closed class, they may have no limit."""

from dataclasses import dataclass
from math import inf
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from cmdpkit.common.arrays import Codes, Flags, Floats
from cmdpkit.markov.chain import ROUNDING
from cmdpkit.markov.elimination import Elimination
from cmdpkit.markov.recurrence import Recurrence, any_move, nearest_first, reachable
from cmdpkit.markov.sums import Sum, part
from cmdpkit.markov.valuation import UndiscountedValuation, Visits, model_of, with_rounding_error
from cmdpkit.tasks.instance import Instance

# A plan asks for them several times, and they take a search of the whole model.
_ENDINGS: WeakKeyDictionary[Instance, "Endings"] = WeakKeyDictionary()


class TotalValuation(UndiscountedValuation):
    def _solve(self, recurrence: Recurrence) -> Visits:
        visits = recurrence.passage(self._initial)
        error = recurrence.passage_error(self._initial, visits)
        if not recurrence.classes:
            return Visits(visits, error)
        endless = self._endless_sums(recurrence.stationary, recurrence.stationary_error)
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
        endless = recurrence.per_class(~endings_of(self._instance).absorbing[self._reached]) > 0
        if not endless.any():
            return 0.0
        if endless.all() and not self._can_end.any():
            return 1.0
        chance = recurrence.hitting(self._initial, visits)[endless].sum()
        doubt = recurrence.hitting(0 * self._initial, error)[endless].sum()
        return min(float(chance), 1.0) if doubt < 1e-4 * chance else None  # three digits are printed


@dataclass(frozen=True, eq=False)
class Endings:
    """Where episodes can end, whatever the policy."""

    absorbing: Flags
    """(S,) Where nothing more can happen, whatever is done. Such a state is as good as terminal."""
    ends: Flags
    """(K,) The pairs that may end the episode or lead to an absorbing state."""
    nearest: Codes
    """The other states from which either can happen, in the order of the fewest steps that it takes."""

    @classmethod
    def of(cls, instance: Instance) -> Self:
        space, dynamics = instance.space, model_of(instance).at(0)
        back, ends = any_move(dynamics.successors, space.state_first).T.tocsr(), dynamics.ending > 0
        absorbing, nearest = ~space.has_actions, nearest_first(back, space.having(ends))
        if len(nearest) + absorbing.sum() < len(absorbing):
            eventful = np.any([ends, *(dynamics.mean(each) != 0 for each in instance.spec.signals)], axis=0)
            absorbing = ~reachable(back, space.having(eventful))
            if (absorbing & space.has_actions).any():
                ends = (ends | (dynamics.successors @ absorbing > 0)) & ~absorbing[space.pair_state]
                nearest = nearest_first(back, space.having(ends))
        return cls(absorbing, ends, nearest)

    @property
    def stuck(self) -> Flags:
        """(S,) Where an episode can neither end nor be absorbed."""
        stuck = ~self.absorbing
        if len(self.nearest) == stuck.sum():
            return np.zeros_like(stuck)
        stuck[self.nearest] = False
        return stuck


def endings_of(instance: Instance) -> Endings:
    if instance not in _ENDINGS:
        _ENDINGS[instance] = Endings.of(instance)
    return _ENDINGS[instance]


def has_dead_ends(instance: Instance) -> bool:
    """Whether an episode can come to a state in which it is stuck."""
    if not (stuck := endings_of(instance).stuck).any():
        return False
    links = any_move(model_of(instance).at(0).successors, instance.space.state_first)
    return bool(stuck[nearest_first(links, instance.initial > 0)].any())
