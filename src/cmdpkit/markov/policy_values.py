"""A policy's expected sums on a model, under each criterion, each with a bound on its numerical error."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.spec import Spec
from cmdpkit.markov.chain import ROUNDING, Tick, no_tick
from cmdpkit.markov.recurrence import policy_matrix, reachable
from cmdpkit.markov.sums import Sum, part
from cmdpkit.markov.usage import Occupancy, PolicyChain, model_of, usage_over_horizon
from cmdpkit.tasks.instance import Instance

# An error above this share of a sum is worth a slower solve.
SIGNIFICANT = 1e-7
# A sum whose error may be above this share is not given: its six printed digits could be wrong.
TRUSTED = 1e-6


@dataclass(frozen=True)
class PolicyValues:
    sums: dict[str, Sum]
    value: dict[str, float]
    """Infinite where a sum grows without end, and NaN where it has no value or none that can be trusted."""
    caveat: str = ""
    """What a reader of these values must know, in whole sentences."""


def policy_values(instance: Instance, policy: Floats, tick: Tick = no_tick) -> PolicyValues:
    spec = instance.spec
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):  # a failed solve gives NaN
        sums, caveats = (_over_horizon if spec.horizon else _without_horizon)(instance, policy, tick)
    accurate = _accurate(spec, sums, TRUSTED)
    value = {signal: each.value if signal in accurate else math.nan for signal, each in sums.items()}
    return PolicyValues(sums, value, " ".join(caveats))


def resting_states(instance: Instance) -> Flags:
    """(S,) Where nothing more can happen: an absorbing state that pays nothing is as good as terminal."""
    space, dynamics = instance.space, model_of(instance).at(0)
    eventful = dynamics.ending > 0
    for signal in instance.spec.signals:
        eventful |= dynamics.mean(signal) != 0
    active = np.bincount(space.pair_state, eventful, len(space.states)) > 0
    if active[space.has_actions].all():
        return ~active
    anything = policy_matrix(space.pair_state, np.ones(space.pairs), len(space.states))
    return ~reachable((anything @ dynamics.successors).T, active)


def _over_horizon(instance: Instance, policy: Floats, tick: Tick) -> tuple[dict[str, Sum], list[str]]:
    model, space, signals = model_of(instance), instance.space, instance.spec.signals
    usage = usage_over_horizon(instance, policy, tick)
    if (unknown := usage.possible & ~np.concatenate([each.available for each in model.steps])).any():
        step, pair = divmod(int(unknown.argmax()), space.pairs)
        caveat = f"The policy reaches {space.describe(pair)} at step {step}, for which the model has no rows."
        return dict.fromkeys(signals, Sum.endless(math.nan)), [caveat]
    return {signal: Sum.of(model, signal, usage) for signal in signals}, []


def _without_horizon(instance: Instance, policy: Floats, tick: Tick) -> tuple[dict[str, Sum], list[str]]:
    spec, model, chain = instance.spec, model_of(instance), PolicyChain(instance, policy, tick)
    sums: dict[str, Sum] = {}
    for occupancy in chain.occupancies():
        usage, endless = chain.usage(occupancy), _endless_sums(instance, chain, occupancy)
        for signal in spec.signals:
            found = Sum.endless(endless[signal]) if signal in endless else Sum.of(model, signal, usage)
            sums[signal] = min(found, sums.get(signal, found), key=lambda each: each.error)
        never = _chance_of_no_end(instance, chain, occupancy)
        undecided = any(sums[budget.signal].verdict(budget) == "not_certified" for budget in spec.budgets)
        if not undecided and never is not None and len(_accurate(spec, sums, SIGNIFICANT)) == len(sums):
            break

    caveats = []
    if spec.criterion.type == "average" and chain.can_end.any():
        caveats.append("Episodes can end, and each step after the end counts as zero.")
    if never != 0:
        chance = "a probability that could not be computed" if never is None else f"probability {never:.3g}"
        caveats.append(f"Under this policy an episode never ends, with {chance}.")
    accurate = _accurate(spec, sums, TRUSTED)
    for signal, each in sums.items():
        if math.isinf(each.value):
            caveats.append(f"The sum of {signal} {'grows' if each.value > 0 else 'falls'} without limit.")
        elif signal in endless:
            caveats.append(f"The sum of {signal} has no definite value: its gains and losses both go on.")
        elif signal not in accurate:
            caveats.append(f"No figure is given for {signal}, because its numerical error is too large.")
            if math.isfinite(each.error):
                caveats.append(f"It is between {each.least:.6g} and {each.greatest:.6g}.")
    return sums, caveats


def _accurate(spec: Spec, sums: Mapping[str, Sum], share: float) -> set[str]:
    """The signals whose error is within this share of their sums or, but for the objective, their budgets."""
    beside = {budget.signal: budget.limit for budget in spec.budgets} | {spec.objective: 0.0}
    return {signal for signal, each in sums.items() if each.is_accurate(share, beside[signal])}


def _endless_sums(instance: Instance, chain: PolicyChain, occupancy: Occupancy) -> dict[str, float]:
    """The plain sums to which a closed class adds for ever."""
    if occupancy.stationary is None or chain.recurrence is None:
        return {}
    dynamics, per_class = model_of(instance).at(0), chain.recurrence.per_class
    (stationary, doubt), endless = occupancy.stationary, {}
    for signal in instance.spec.signals:
        gains, losses = (chain.average @ part(dynamics, signal, sign) for sign in (1, -1))
        # A fair bet adds nothing, though rounding may say that it does.
        mean = np.where(np.abs(gains - losses) > ROUNDING * np.minimum(gains, losses), gains - losses, 0)
        pays, charges = per_class(mean > 0) > 0, per_class(mean < 0) > 0
        drift, margin = per_class(stationary * mean), per_class(doubt * np.abs(mean))
        # A class whose gains and losses may cancel counts as both, and ∞ − ∞ has no value.
        rises, falls = pays & ~(charges & (drift < -margin)), charges & ~(pays & (drift > margin))
        if rises.any() or falls.any():
            endless[signal] = (math.inf if rises.any() else 0) - (math.inf if falls.any() else 0)
    return endless


def _chance_of_no_end(instance: Instance, chain: PolicyChain, occupancy: Occupancy) -> float | None:
    """Under `total`, of being caught in a class that is not at rest. None if it is not known well enough."""
    recurrence = chain.recurrence
    if occupancy.stationary is None or recurrence is None:
        return 0.0
    endless = recurrence.per_class(~resting_states(instance)[chain.reached]) > 0
    if not endless.any():
        return 0.0
    if endless.all() and not chain.can_end.any():
        return 1.0
    visits, error = occupancy.counted
    chance = recurrence.caught(chain.initial, visits)[endless].sum()
    doubt = recurrence.caught(0 * chain.initial, error)[endless].sum()
    return min(float(chance), 1.0) if doubt < 1e-4 * chance else None  # three digits are printed
