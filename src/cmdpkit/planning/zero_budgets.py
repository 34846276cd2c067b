"""A budget of zero on a cost is kept by the model's graph alone, with no tolerance however small the risk."""

from collections.abc import Sequence

import numpy as np

from cmdpkit.arrays import Flags, Floats
from cmdpkit.instance import Instance
from cmdpkit.planning.chain import Tick
from cmdpkit.planning.decisions import Decisions
from cmdpkit.planning.policy_values import model_of, policy_values
from cmdpkit.planning.recurrence import lasting_pairs
from cmdpkit.spec import Budget


def bans_of(instance: Instance) -> list[Budget]:
    """The budgets of zero on a signal that no step can earn back."""
    steps = model_of(instance).steps
    return [
        budget
        for budget in instance.spec.budgets
        if budget.limit == 0 and all((budget.sign * each.mean(budget.signal)).min() >= 0 for each in steps)
    ]


def spends_nothing(instance: Instance, policy: Floats, bans: Sequence[Budget], tick: Tick) -> bool:
    """A costly pair within reach adds to the error, even if it is too rare to add to the value."""
    values = policy_values(instance, policy, tick)
    return not any(values.value[ban.signal] or values.error[ban.signal] for ban in bans)


def costly_pairs(instance: Instance, bans: Sequence[Budget]) -> Flags:
    """(layers, K) The pairs that spend any of a banned signal."""
    steps = model_of(instance).steps
    return np.any([[each.mean(ban.signal) != 0 for each in steps] for ban in bans], axis=0)


def clean_pairs(instance: Instance, costly: Flags) -> Flags | None:
    """(K,) or (H·K,) The pairs after which no costly one is ever needed. None if the start needs one.

    A state that has no such pair is never entered. It keeps all of its pairs, since a policy acts everywhere.
    """
    horizon = instance.spec.horizon
    return _over_horizon(instance, costly, horizon) if horizon else _under_discount(instance, costly[0])


def _over_horizon(instance: Instance, costly: Flags, horizon: int) -> Flags | None:
    model, space = model_of(instance), instance.space
    clean, doomed = np.empty((horizon, space.pairs), np.bool_), np.zeros(len(space.states), np.bool_)
    for step in reversed(range(horizon)):
        dynamics = model.at(step)
        safe = dynamics.available & ~costly[step % len(costly)] & ~(dynamics.successors @ doomed > 0)
        doomed = space.has_actions & (space.per_state(safe.astype(np.float64)) == 0)
        clean[step] = safe | (dynamics.available & doomed[space.pair_state])
    return None if instance.initial[doomed].any() else clean.ravel()


def _under_discount(instance: Instance, costly: Flags) -> Flags | None:
    space, safe = instance.space, ~costly
    if instance.spec.discount > 0:
        safe = lasting_pairs(space.pair_state, model_of(instance).at(0).successors, safe)
    doomed = space.has_actions & (space.per_state(safe.astype(np.float64)) == 0)
    return None if instance.initial[doomed].any() else safe | doomed[space.pair_state]


def with_risks_charged(instance: Instance, bans: Sequence[Budget]) -> Decisions:
    """For a long-run mean, under which a costly pair is free if it is taken only on the way.

    Each pair that may lead to a costly one is charged a whole step, so that the search can see it.
    """
    model = Decisions.of(instance)
    risky = ~lasting_pairs(model.pair_state, model.successors, ~costly_pairs(instance, bans)[0])
    for ban in bans:
        signal = model.signals[instance.spec.signals.index(ban.signal)]
        if signal.any():
            signal[risky] = ban.sign * np.abs(signal).max()
    return model
