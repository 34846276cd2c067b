"""A policy's estimated values, and how they compare with those of the logged behaviour."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cmdpkit.common.arrays import Floats, finite
from cmdpkit.data.spec import Budget, Spec
from cmdpkit.offline.bounds.evidence import Evidence
from cmdpkit.offline.bounds.large_sample import Spread
from cmdpkit.offline.counts.outcomes import OutcomeIndex
from cmdpkit.offline.counts.plug_in import Estimate, estimate_policy
from cmdpkit.offline.study.sides import Sides
from cmdpkit.results.offline import Behaviour, Comparison
from cmdpkit.results.result import Objective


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
        below, above = np.hypot(self.below, other.above), np.hypot(self.above, other.below)
        return Values(self.value - other.value, below, above)

    def interval(self, signal: int) -> tuple[float, float] | None:
        value, below, above = self.value[signal], self.below[signal], self.above[signal]
        return (float(value - below), float(value + above)) if np.isfinite(value + below + above) else None


def every_signal(spec: Spec, estimate: Estimate) -> Sides:
    return Sides.of_budgets(spec, [Budget(name, 1, 0) for name in spec.signals], estimate.counts.signals)


def values_of(evidence: Evidence, estimate: Estimate) -> Values:
    """Large-sample intervals, which take what was not seen to be within the extremes of what was."""
    spec, delta = evidence.spec, evidence.delta
    if not estimate.informative:
        return Values.without_intervals(np.full(len(spec.signals), np.nan))

    def reach(sides: Sides) -> Floats:
        ceiling = estimate.to_go(sides, estimate.typical(sides)).max(axis=0)
        spread = Spread(estimate, sides, ceiling)
        margin = spread.margin(spread.largest_jump(ceiling, estimate.counts), delta / 2)
        return spread.value + margin - estimate.value(sides)

    signals = every_signal(spec, estimate)
    # The rows that judge may show less than the signal's range, so only a declared one limits the interval.
    least, most = (
        np.where(each.declared, evidence.worst(each), each.worst_rest).clip(min=0)
        for each in (signals.flipped(), signals)
    )
    value = estimate.value(signals).clip(-least, most)
    return Values(
        value, np.minimum(reach(signals.flipped()), value + least), np.minimum(reach(signals), most - value)
    )


def objective_of(spec: Spec, values: Values) -> Objective:
    return Objective(signal=spec.objective, value=finite(values.value[0]), interval=values.interval(0))


def compare(
    outcomes: OutcomeIndex, evidence: Evidence, policy: Values, decided_by: Values | None = None
) -> Behaviour:
    """The logged behaviour is estimated from every row, also those whose action is not allowed.

    The two estimates share rows, so their errors tend to move together, and adding them overstates the doubt.
    """
    spec, counts = evidence.spec, outcomes.by_state().whole
    estimate = estimate_policy(counts, np.ones(len(counts.rows)), evidence.tick)
    logged = values_of(evidence, estimate)
    signals = [
        Comparison(
            signal=name,
            logged=finite(logged.value[at]),
            policy=finite(policy.value[at]),
            difference_interval=policy.less(logged).interval(at),
        )
        for at, name in enumerate(spec.signals)
    ]
    gains = np.multiply((decided_by or policy).less(logged).interval(0) or (0, 0), spec.objective_sign)
    objective: Literal["better", "worse", "unclear"] = (
        "better" if gains.min() > 0 else "worse" if gains.max() < 0 else "unclear"
    )
    return Behaviour(objective=objective, signals=signals)
