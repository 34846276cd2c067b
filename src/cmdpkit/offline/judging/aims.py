"""The two things that a policy is trained for: to pass a certificate, or only to be probably safe."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.judging.evidence import Evidence
from cmdpkit.offline.study.protocols import Estimate, P
from cmdpkit.offline.study.sides import Sides


@dataclass(frozen=True, eq=False, repr=False)
class ForCertificate(Generic[P]):
    sides: Sides
    evidence: Evidence[P]
    """Of the training rows, which stand in for the held-out ones."""
    growth: float

    @property
    def worst(self) -> Floats:
        return self.evidence.worst(self.sides)

    def forecast(self, policy: Callable[[], P | None], estimate: Estimate) -> Floats:
        evidence = self.evidence
        if evidence.options.basis != "large_sample" and (known := policy()) is not None:
            estimate = evidence.estimator.estimate(known)
        return evidence.upper(estimate, self.sides, evidence.delta, self.growth)


@dataclass(frozen=True, eq=False, repr=False)
class WithCaution:
    sides: Sides
    standard_errors: float
    optimism: Floats | float = 0.0
    """Added to each cost."""
    worst = None
    growth = 1.0

    def forecast(self, policy: object, estimate: Estimate) -> Floats:
        return (
            estimate.value(self.sides)
            + self.standard_errors * estimate.wary_error(self.sides)
            + self.optimism
        )
