"""The one builder of a verdict, from what any bound found for each budget."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from cmdpkit.common.arrays import finite
from cmdpkit.data.spec import Budget
from cmdpkit.results.certificate import Basis, Certificate, ConstraintReport, Verdict


@dataclass(frozen=True)
class Finding:
    """What is known of a policy's value against one budget, in the signal's units. NaN is not known."""

    budget: Budget
    value: float = math.nan
    worst: float = math.nan
    """The bound on the side that could break the budget."""
    best: float = math.nan
    """The bound on the other side."""
    tolerance: float = 0.0

    @property
    def verdict(self) -> Verdict:
        if self.budget.excess(self.worst) <= self.tolerance:
            return "certified"
        return "violated" if self.budget.excess(self.best) > self.tolerance else "not_certified"


def joint_verdict(findings: Iterable[Finding]) -> Verdict:
    verdicts = {each.verdict for each in findings}
    return next((each for each in ("violated", "not_certified") if each in verdicts), "certified")


def build_certificate(
    findings: Sequence[Finding],
    explain: Callable[[Verdict, list[Finding]], str],
    basis: Basis,
    confidence: float = 1.0,
    assumptions: Sequence[str] = (),
) -> Certificate:
    """`explain` puts the verdict into words, given the findings that have it."""
    verdict = joint_verdict(findings)
    reports = [
        ConstraintReport(
            **each.budget.as_fields(),
            logged=each.budget.share or None,
            value=finite(each.value),
            bound=finite(each.worst),
            slack=finite(-each.budget.excess(each.value)) if basis == "model" else None,
            verdict=each.verdict,
        )
        for each in findings
    ]
    deciding = [each for each in findings if each.verdict == verdict]
    return Certificate(
        verdict=verdict,
        basis=basis,
        confidence=confidence,
        constraints=reports,
        reason=explain(verdict, deciding) if findings else "The problem has no budget to keep.",
        assumptions=list(assumptions),
    )
