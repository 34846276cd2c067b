"""The verdict on one policy, and the certificate that puts it into words."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Generic

import numpy as np

from cmdpkit.certificates.verdict import Finding, build_certificate, joint_verdict
from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.common.labels import preview
from cmdpkit.data.spec import Budget
from cmdpkit.data.transitions import Log
from cmdpkit.offline.judging.assumptions import assumptions
from cmdpkit.offline.judging.evidence import Evidence
from cmdpkit.offline.study.promises import describe_lengths
from cmdpkit.offline.study.protocols import Estimate, P
from cmdpkit.results.certificate import Certificate, Verdict

# A reason mentions the pairs with no rows once the policy is this likely to take one.
NOTABLE_UNSUPPORTED = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Judgement(Generic[P]):
    """Of a policy that does not depend on the evidence. An array has an entry for each budget, as a cost."""

    evidence: Evidence[P]
    policy: P
    estimate: Estimate
    upper: Floats
    tests_violation: bool

    @cached_property
    def costs(self) -> Floats:
        sides = self.evidence.sides
        return self.estimate.value(sides) if self.estimate.informative else np.full(len(sides), np.nan)

    @cached_property
    def kept(self) -> Flags:
        return self.upper <= self.evidence.sides.limit

    @cached_property
    def findings(self) -> list[Finding]:
        sides = self.evidence.sides
        is_tested = self.tests_violation and sides.declared.all() and not self.kept.all()
        lower = self.evidence.lower(self.estimate) if is_tested else np.full(len(sides), np.nan)
        numbers = sides.sign[:, None] * np.column_stack((self.costs, self.upper, lower))
        return [Finding(budget, *each) for budget, each in zip(self.evidence.budgets, numbers, strict=True)]

    @property
    def verdict(self) -> Verdict:
        return joint_verdict(self.findings)


def judge(evidence: Evidence[P], policy: P, *, tests_violation: bool = True) -> Judgement[P]:
    """`certified` needs every budget to pass, so each is tested at the full δ."""
    estimate = evidence.estimator.estimate(policy)
    return Judgement(
        evidence, policy, estimate, evidence.upper(estimate, evidence.sides, evidence.delta), tests_violation
    )


def last_certified(policies: Iterable[P], evidence: Evidence[P]) -> Judgement[P]:
    """The last policy before the first failure, or the very first if that one fails.

    Each is tested at the full δ. Their order is fixed before a held-out row is read, so an unsafe policy is
    returned only if the first unsafe one passes, whose chance is at most δ.
    """
    passed = None
    for policy in policies:
        judgement = judge(evidence, policy, tests_violation=False)
        if not judgement.kept.all():
            return passed or judgement
        passed = judgement
    assert passed is not None, "a path is never empty"
    return passed


def certificate_of(judgement: Judgement[P], log: Log, subject: str = "the policy") -> Certificate:
    """`subject` is what the reason calls the policy, if it fails."""
    evidence, explain = judgement.evidence, partial(_reason, judgement, log, subject)
    options = evidence.options
    return build_certificate(
        judgement.findings, explain, options.basis, options.confidence, assumptions(evidence)
    )


def _reason(
    judgement: Judgement[P], log: Log, subject: str, verdict: Verdict, deciding: list[Finding]
) -> str:
    evidence, budgets, sides = judgement.evidence, judgement.evidence.budgets, judgement.evidence.sides
    sure, budget = f"{100 * evidence.options.confidence:g}% confidence", deciding[0].budget
    if verdict == "certified":
        return f"The policy keeps {_name(budget) if len(budgets) == 1 else 'every budget'}, with {sure}."
    if verdict == "violated":
        return (
            f"With {sure}, {subject} breaks {_name(budget)}: its {budget.signal} is "
            f"at {'least' if budget.sign > 0 else 'most'} {deciding[0].best:.4g}."
        )
    if not sides.declared.all():
        names = list(dict.fromkeys(budgets[at].signal for at in np.flatnonzero(~sides.declared)))
        return (
            f"Nothing can be certified until the problem's ranges give the least and greatest value in one "
            f"step of {preview(names)}. A log cannot show how bad a step that it never saw might be."
        )
    if evidence.refutation:
        return f"Nothing can be certified. {evidence.refutation}"
    if not evidence.boundable(sides).all():
        return (
            "Under the total criterion, nothing can be certified without a promise that bounds the rest of "
            "an episode, since a log can miss rare long ones. Give the option max_episode_length or "
            "max_mean_remaining_steps, or the problem's episode_ranges. "
            + describe_lengths(log, evidence.spec)
        )
    at = int(np.where(judgement.kept, -np.inf, judgement.upper - sides.limit).argmax())
    opening = f"The log cannot show with {sure} that {subject} keeps {_name(budgets[at])}."
    return " ".join([opening, *_causes(judgement, at, subject)])


def _causes(judgement: Judgement[P], at: int, subject: str) -> list[str]:
    evidence, estimate, sides = judgement.evidence, judgement.estimate, judgement.evidence.sides
    budget, cost, bound = evidence.budgets[at], judgement.costs[at], judgement.upper[at]
    causes = []
    if np.isfinite(cost):
        worst = f"could be {budget.sign * bound:.4g}" if np.isfinite(bound) else "has no bound"
        whose = "Its" if subject == "the policy" else "That candidate's"
        causes.append(
            f"{whose} {budget.signal} is estimated at {round(budget.sign * cost, 12) + 0:.4g}, and {worst}."
        )
    if sides.limit[at] <= 0 == sides.best[at] and not budget.share:
        causes.append("No log can certify a budget that leaves no room: a rare cost may always be unseen.")
    if estimate.unsupported_mass >= NOTABLE_UNSUPPORTED:
        causes.append(
            f"With probability {min(estimate.unsupported_mass, 1):.2g} it takes an action where no row "
            "judges it, which counts at the worst."
        )
    return causes + estimate.causes()


def _name(budget: Budget) -> str:
    return f"the budget of {budget} on {budget.signal}"
