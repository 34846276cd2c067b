"""A policy's estimated values, and how they compare with those of the logged behaviour."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cmdpkit.common.arrays import Floats, finite
from cmdpkit.data.spec import Spec
from cmdpkit.offline.judging.evidence import Evidence
from cmdpkit.offline.study.protocols import Estimate, P
from cmdpkit.results.offline import Behaviour, Comparison
from cmdpkit.results.result import Objective

Standing = Literal["better", "worse", "unclear"]


@dataclass(frozen=True, eq=False)
class Values:
    """(J,) each, for the spec's signals. A value that is not known is NaN, and a reach infinite."""

    value: Floats
    below: Floats
    """How far the interval reaches below the value."""
    above: Floats

    @classmethod
    def without_intervals(cls, value: Floats) -> "Values":
        return cls(value, np.full(len(value), np.inf), np.full(len(value), np.inf))

    def less(self, other: "Values") -> "Values":
        """Estimates from the same rows tend to err together, so this overstates the doubt."""
        below, above = np.hypot(self.below, other.above), np.hypot(self.above, other.below)
        return Values(self.value - other.value, below, above)

    def interval(self, signal: int) -> tuple[float, float] | None:
        value, below, above = self.value[signal], self.below[signal], self.above[signal]
        return (float(value - below), float(value + above)) if np.isfinite(value + below + above) else None

    def objective(self, spec: Spec) -> Objective:
        return Objective(signal=spec.objective, value=finite(self.value[0]), interval=self.interval(0))

    def standing(self, spec: Spec, other: "Values") -> Standing:
        gains = np.multiply(self.less(other).interval(0) or (0, 0), spec.objective_sign)
        return "better" if gains.min() > 0 else "worse" if gains.max() < 0 else "unclear"


def values_of(evidence: Evidence[P], estimate: Estimate) -> Values:
    """Large-sample intervals, which take what was not seen to be within the extremes of what was."""
    if not estimate.informative:
        return Values.without_intervals(np.full(len(evidence.signals), np.nan))
    both = (evidence.signals.flipped(), evidence.signals)
    below, above = (estimate.moments(each).upper(evidence.delta / 2) - estimate.value(each) for each in both)
    least, most = possible_values(evidence)
    value = estimate.value(evidence.signals).clip(least, most)
    return Values(value, np.minimum(below, value - least), np.minimum(above, most - value))


def possible_values(evidence: Evidence[P]) -> tuple[Floats, Floats]:
    """(J,) The rows may show less than a signal's range, so only a declared one limits its sum."""
    least, most = (
        np.where(each.declared, evidence.worst(each), each.worst_rest).clip(min=0)
        for each in (evidence.signals.flipped(), evidence.signals)
    )
    return -least, most


def compare(evidence: Evidence[P], policy: Values) -> Behaviour:
    spec, logged = evidence.spec, values_of(evidence, evidence.estimator.logged)
    signals = [
        Comparison(
            signal=name,
            logged=finite(logged.value[at]),
            policy=finite(policy.value[at]),
            difference_interval=policy.less(logged).interval(at),
        )
        for at, name in enumerate(spec.signals)
    ]
    return Behaviour(objective=policy.standing(spec, logged), signals=signals)
