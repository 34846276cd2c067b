"""A budget of zero on a cost is kept by the model's graph alone, with no tolerance however small the risk."""

from collections.abc import Sequence

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.spec import Budget
from cmdpkit.markov.chain import Tick
from cmdpkit.markov.recurrence import lasting_pairs, surely_reaching
from cmdpkit.markov.sums import part
from cmdpkit.markov.usage import PolicyChain, model_of, usage_over_horizon
from cmdpkit.planning.criteria.average import AveragePricer
from cmdpkit.planning.criteria.decisions import Decisions
from cmdpkit.tasks.instance import Instance


def bans_of(instance: Instance) -> list[Budget]:
    """The budgets of zero on a signal that no step can earn back."""
    steps = model_of(instance).steps
    return [
        budget
        for budget in instance.spec.budgets
        if budget.limit == 0 and not any(part(each, budget.signal, -budget.sign).any() for each in steps)
    ]


def spends_nothing(instance: Instance, policy: Floats, bans: Sequence[Budget], tick: Tick) -> bool:
    if instance.spec.horizon:
        possible = usage_over_horizon(instance, policy, tick).possible
    else:
        possible = PolicyChain(instance, policy, tick).possible
    return not (possible & costly_pairs(instance, bans).ravel()).any()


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


def clean_average_pricer(instance: Instance, bans: Sequence[Budget], tick: Tick) -> AveragePricer | None:
    """For a long-run mean, under which a costly pair is free if it is taken only on the way.

    The pairs that are kept leave a policy sure to end, or to settle where it needs no costly one. None if
    the start has no such pair. Each that may lead to a costly one is charged a whole step, to be seen.
    """
    model = Decisions.of(instance)
    clean = lasting_pairs(model.pair_state, model.successors, ~costly_pairs(instance, bans)[0])
    kept = surely_reaching(model.pair_state, model.successors, model.kept, clean | model.can_end, tick)
    if model.initial[np.bincount(model.pair_state[kept], minlength=model.states) == 0].any():
        return None
    if not kept.any():  # every episode is over before it starts
        return AveragePricer(model, tick)
    model = Decisions.of(instance, kept, model.first[:-1].astype(np.int32))
    banned = np.zeros(len(model.signals))
    for ban in bans:
        at = instance.spec.signals.index(ban.signal)
        if size := np.abs(model.signals[at]).max():
            model.signals[at, ~clean[kept]], banned[at] = ban.sign * size, ban.sign / size
    return AveragePricer(model, tick, banned)
