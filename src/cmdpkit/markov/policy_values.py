"""A policy's expected sums on a model, under each criterion, each with a bound on its numerical error."""

import math
from dataclasses import dataclass

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.markov.chain import Tick, no_tick
from cmdpkit.markov.sums import TRUSTED, Sum, accurate_signals
from cmdpkit.markov.total import TotalValuation
from cmdpkit.markov.valuation import AverageValuation, DiscountedValuation, HorizonValuation, Valuation
from cmdpkit.tasks.instance import Instance

VALUATIONS: dict[str, type[Valuation]] = {
    "discounted": DiscountedValuation,
    "finite_horizon": HorizonValuation,
    "total": TotalValuation,
    "average": AverageValuation,
}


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
        sums, caveats = VALUATIONS[spec.criterion.type](instance, policy, tick).sums()
    accurate = accurate_signals(spec, sums, TRUSTED)
    value = {signal: each.value if signal in accurate else math.nan for signal, each in sums.items()}
    return PolicyValues(sums, value, " ".join(caveats))
