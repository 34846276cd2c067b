"""The verdict on one policy, and the certificate that puts it into words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmdpkit.arrays import Flags, Floats
from cmdpkit.labels import preview
from cmdpkit.offline.estimate import Estimate
from cmdpkit.offline.evidence import Evidence
from cmdpkit.planning.evaluation import finite
from cmdpkit.results.certificate import NO_BUDGET, Certificate, ConstraintReport, Verdict
from cmdpkit.spec import Budget

# A reason mentions the pairs with no rows once the policy is this likely to take one.
NOTABLE_BLINDNESS = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Judgement:
    """Of a policy that does not depend on the evidence. An array has an entry for each budget, as a cost."""

    evidence: Evidence
    estimate: Estimate
    upper: Floats
    may_convict: bool

    @cached_property
    def costs(self) -> Floats:
        sides = self.evidence.sides
        return self.estimate.value(sides) if self.estimate.informative else np.full(len(sides), np.nan)

    @cached_property
    def kept(self) -> Flags:
        return self.upper <= self.evidence.sides.limit

    @cached_property
    def lower(self) -> Floats:
        return self.evidence.lower(self.estimate)

    @cached_property
    def broken(self) -> Flags:
        sides = self.evidence.sides
        if self.kept.all() or not (self.may_convict and sides.declared.all()):
            return np.zeros(len(sides), np.bool_)
        return ~self.kept & (self.lower > sides.limit)

    @property
    def verdict(self) -> Verdict:
        return _verdict(bool(self.kept.all()), bool(self.broken.any()))


def judge(evidence: Evidence, policy: Floats, *, may_convict: bool = True) -> Judgement:
    """`certified` needs every budget to pass, so each is tested at the full δ."""
    estimate = evidence.estimate(policy)
    return Judgement(
        evidence, estimate, evidence.upper(estimate, evidence.sides, evidence.delta), may_convict
    )


def certificate_of(judgement: Judgement, subject: str = "the policy") -> Certificate:
    """`subject` is what the reason calls the policy, if it fails."""
    evidence = judgement.evidence
    reports = [
        ConstraintReport(
            **budget.as_fields(),
            value=finite(budget.sign * judgement.costs[at]),
            bound=finite(budget.sign * judgement.upper[at]),
            verdict=_verdict(judgement.kept[at], judgement.broken[at]),
        )
        for at, budget in enumerate(evidence.spec.budgets)
    ]
    return Certificate(
        verdict=judgement.verdict,
        basis=evidence.options.basis,
        confidence=evidence.options.confidence,
        constraints=reports,
        reason=_reason(judgement, subject),
        assumptions=_assumptions(evidence),
    )


def _verdict(kept: bool, broken: bool) -> Verdict:
    return "certified" if kept else "violated" if broken else "not_certified"


def _reason(judgement: Judgement, subject: str) -> str:
    evidence, budgets, sides = judgement.evidence, judgement.evidence.spec.budgets, judgement.evidence.sides
    sure = f"{100 * evidence.options.confidence:g}% confidence"
    if not budgets:
        return NO_BUDGET
    if judgement.kept.all():
        return f"The policy keeps {_name(budgets[0]) if len(budgets) == 1 else 'every budget'}, with {sure}."
    if judgement.broken.any():
        at = int(judgement.broken.argmax())
        budget = budgets[at]
        return (
            f"With {sure}, {subject} breaks {_name(budget)}: its {budget.signal} is "
            f"at {'least' if budget.sign > 0 else 'most'} {budget.sign * judgement.lower[at]:.4g}."
        )
    if not sides.declared.all():
        names = list(dict.fromkeys(budgets[at].signal for at in np.flatnonzero(~sides.declared)))
        return (
            f"Nothing can be certified until the problem's ranges give the least and greatest value in one "
            f"step of {preview(names)}. A log cannot show how bad a step that it never saw might be."
        )
    if not evidence.boundable(sides).all():
        return (
            "Nothing can be certified until the option max_episode_length is set, which the finite_sample "
            "basis needs under the total criterion."
        )
    at = int(np.where(judgement.kept, -np.inf, judgement.upper - sides.limit).argmax())
    opening = f"The log cannot show with {sure} that {subject} keeps {_name(budgets[at])}."
    return " ".join([opening, *_causes(judgement, at)])


def _causes(judgement: Judgement, at: int) -> list[str]:
    evidence, estimate, sides = judgement.evidence, judgement.estimate, judgement.evidence.sides
    budget, cost, bound = evidence.spec.budgets[at], judgement.costs[at], judgement.upper[at]
    causes = []
    if np.isfinite(cost):
        worst = f"could be {budget.sign * bound:.4g}" if np.isfinite(bound) else "has no bound"
        causes.append(
            f"Its {budget.signal} is estimated at {round(budget.sign * cost, 12) + 0:.4g}, and {worst}."
        )
    if sides.limit[at] <= 0 == sides.best[at]:
        causes.append("No log can certify a budget that leaves no room: a rare cost may always be unseen.")
    if evidence.may_never_end(estimate.policy):
        causes.append(
            "It may reach states from which the rows that judge it show no end. If episodes end there, list "
            "them under terminal, and otherwise set the option max_episode_length."
        )
    elif estimate.blindness >= NOTABLE_BLINDNESS:
        causes.append(
            f"With probability {estimate.blindness:.2g} it takes an action where no row judges it, which "
            "counts at the worst."
        )
    elif np.isinf(bound):
        causes.append("Too few rows show how its episodes end, so they may run far longer than they seem to.")
    if evidence.spec.states is None:
        causes.append("Listing the problem's states would rule out unknown ones, and may tighten the bound.")
    return causes


def _name(budget: Budget) -> str:
    return f"the budget of {budget} on {budget.signal}"


def _assumptions(evidence: Evidence) -> list[str]:
    spec, options = evidence.spec, evidence.options
    assumptions = [
        "The states are Markov, and the system will behave as it did while it was logged.",
        "Nothing unrecorded drove both the actions and the outcomes (no hidden confounding), and no row was "
        "kept or dropped because of its outcome.",
        "The declared ranges hold.",
        "An uploaded policy was not trained on this log. A learned one never saw the rows that judge it.",
        "The confidence is for this one job, and not for the best of several on the same log.",
    ]
    if spec.states is not None:
        assumptions.append("There are no states but those that the problem lists.")
    if spec.initial is None:
        assumptions.append("Episodes will start as the log's episodes did.")
    if options.basis == "large_sample":
        assumptions.append(
            "The estimate's error is close to normal. An outcome that was never seen may have the worst "
            "value of the range, and lead to the state with the worst estimated cost-to-go."
        )
    if spec.discount < 1:
        assumptions.append("An action or state with no rows costs the worst of the range for ever.")
    elif options.max_episode_length:
        assumptions.append(f"No episode lasts more than {options.max_episode_length:,} steps.")
    elif options.basis == "large_sample":
        assumptions.append(
            "Every episode ends, and there is no rare kind of episode, missing from the log, that runs far "
            "longer than those in it. If there may be, set the option max_episode_length. Without it, what "
            "has no rows costs the worst of the range for the mean length of an episode, and no less than "
            "the worst estimated cost-to-go."
        )
    return assumptions
