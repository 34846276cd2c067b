"""A policy's expected sums on a model, under each criterion, each with a bound on its numerical error."""

from dataclasses import dataclass

import numpy as np

from cmdpkit.arrays import Floats
from cmdpkit.instance import Instance
from cmdpkit.model import Model
from cmdpkit.planning.chain import ROUNDING, Chain, Tick, no_tick
from cmdpkit.planning.recurrence import Recurrence, policy_matrix, reachable

# An error above this share of a sum is worth a second solve.
SIGNIFICANT = 1e-7


@dataclass(frozen=True)
class PolicyValues:
    value: dict[str, float]
    """By signal. Infinite where a sum grows without end, and NaN where it has no value."""
    error: dict[str, float]
    caveat: str = ""
    """What a reader of these values must know, as a sentence."""


def model_of(instance: Instance) -> Model:
    assert instance.model is not None, "`prepare` refuses a request that lacks the model"
    return instance.model


def policy_values(instance: Instance, policy: Floats, tick: Tick = no_tick) -> PolicyValues:
    signals = instance.spec.signals
    with np.errstate(invalid="ignore"):  # an infinite error times a zero signal
        sums = _over_horizon if instance.spec.horizon else _without_horizon
        value, error, caveat = sums(instance, policy, tick)
    error = np.where(np.isnan(error), np.inf, error)
    return PolicyValues(
        dict(zip(signals, value.tolist(), strict=True)),
        dict(zip(signals, error.tolist(), strict=True)),
        caveat,
    )


def _over_horizon(instance: Instance, policy: Floats, tick: Tick) -> tuple[Floats, Floats, str]:
    model, space, signals = model_of(instance), instance.space, instance.spec.signals
    horizon = instance.spec.horizon or 0
    visits, present = np.zeros((len(model.steps), space.pairs)), instance.initial
    for step, chances in enumerate(np.broadcast_to(policy, (horizon, space.pairs))):
        tick()
        layer = step % len(model.steps)
        taken = present[space.pair_state] * chances
        visits[layer] += taken
        present = model.steps[layer].predecessors @ taken
    value, size = np.zeros(len(signals)), np.zeros(len(signals))
    for step, (dynamics, taken) in enumerate(zip(model.steps, visits, strict=True)):
        if (unknown := (taken > 0) & ~dynamics.available).any():
            where = f"{space.describe(int(unknown.argmax()))} at step {step}"
            return value + np.nan, size, f"The policy reaches {where}, for which the model has no rows."
        means = np.array([dynamics.mean(signal) for signal in signals])
        value += means @ taken
        size += np.abs(means) @ taken
    return value, ROUNDING * horizon * size, ""


def _without_horizon(instance: Instance, policy: Floats, tick: Tick) -> tuple[Floats, Floats, str]:
    spec, space, dynamics = instance.spec, instance.space, model_of(instance).at(0)
    average = policy_matrix(space.pair_state, policy, len(space.states))
    matrix = average @ dynamics.successors
    # What the policy cannot reach must add neither an endless loop nor an error.
    reached = reachable(matrix, instance.initial > 0)
    if not reached.all():
        matrix, average = matrix[reached][:, reached], average[reached]
    initial = instance.initial[reached]
    means = np.array([average @ dynamics.mean(signal) for signal in spec.signals])

    if spec.criterion.type == "discounted":
        chain = Chain(matrix, spec.discount, tick=tick)
        return *_sum_along(chain, initial, means)[:2], ""

    can_end = (average @ dynamics.ending > 0) | ~space.has_actions[reached]
    recurrence = Recurrence(matrix, can_end, tick)
    if spec.criterion.type == "total":
        return _total(recurrence, initial, means)
    caveat = "Episodes can end, and each step after the end counts as zero." if can_end.any() else ""
    return *_long_run_mean(recurrence, initial, means), caveat


def _sum_along(chain: Chain, initial: Floats, means: Floats) -> tuple[Floats, Floats, Floats]:
    """Each signal's sum, its error, and the visits to each state."""
    visits = chain.occupancy(initial)
    error = np.abs(means) @ chain.occupancy_error(initial, visits)
    if (error > SIGNIFICANT * (np.abs(means) @ visits)).any():  # a sum that rests on very rare states
        chain.refines = True
        visits = chain.occupancy(initial, visits)
        error = np.abs(means) @ chain.occupancy_error(initial, visits)
    return means @ visits, error, visits


def _total(recurrence: Recurrence, initial: Floats, means: Floats) -> tuple[Floats, Floats, str]:
    passing = ~recurrence.recurrent
    value, error, visits = _sum_along(recurrence.transient, initial * passing, means * passing)
    if not recurrence.classes:
        return value, error, ""
    doubt = recurrence.stationary_error()
    for signal, mean in enumerate(means):
        pays, charges = recurrence.per_class(mean > 0) > 0, recurrence.per_class(mean < 0) > 0
        drift = recurrence.per_class(recurrence.stationary * mean)
        margin = recurrence.per_class(doubt * np.abs(mean))
        # A class whose gains and losses may cancel counts as both, and ∞ − ∞ has no value.
        rises, falls = pays & ~(charges & (drift < -margin)), charges & ~(pays & (drift > margin))
        value[signal] += (np.inf if rises.any() else 0) - (np.inf if falls.any() else 0)
    never = min(recurrence.caught(initial, visits).sum(), 1)
    return value, error, f"Under this policy an episode never ends, with probability {never:.3g}."


def _long_run_mean(recurrence: Recurrence, initial: Floats, means: Floats) -> tuple[Floats, Floats]:
    if not recurrence.classes:
        return np.zeros(len(means)), np.zeros(len(means))
    caught, doubt = np.ones(1), np.zeros(1)
    if not recurrence.is_unichain:
        visits = recurrence.passage(initial)
        caught = recurrence.caught(initial, visits)
        doubt = recurrence.caught(0 * initial, recurrence.passage_error(initial, visits))
    share = recurrence.spread(caught) * recurrence.stationary
    error = recurrence.spread(caught + doubt) * recurrence.stationary_error()
    return means @ share, np.abs(means) @ (error + recurrence.spread(doubt) * recurrence.stationary)
