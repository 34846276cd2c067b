"""The result of a job on a log."""

import re

from cmdpkit.common.arrays import Floats, finite
from cmdpkit.offline.judging.comparison import Values, compare, values_of
from cmdpkit.offline.judging.evidence import Evidence
from cmdpkit.offline.judging.judgement import Judgement, certificate_of
from cmdpkit.offline.report.advice import advise
from cmdpkit.offline.study.protocols import Estimate, P, Study
from cmdpkit.results.certificate import ConstraintReport
from cmdpkit.results.result import Outcome, Result

FALLBACK_REASON = (
    " The returned policy is not one that was tested: it is a cautious one, learned from all the rows, with "
    "estimates of its own. No rows are left to bound it, and it may break a budget."
)
FALLBACK_NOTE = (
    "The policy was learned from all of the log, so no rows were left to bound it. Its values are estimates, "
    "and can flatter it, though they allow for the optimism that the same method showed on a part of the "
    "log. That run also decides whether it is called better than the logged behaviour."
)


def report_judgement(study: Study[P], judgement: Judgement[P], outcome: Outcome) -> Result:
    """For the very policy that was judged."""
    evidence = judgement.evidence
    values = values_of(evidence, judgement.estimate)
    return Result(
        outcome=outcome,
        objective=values.objective(evidence.spec),
        certificate=certificate_of(judgement, study.log),
        behaviour=compare(evidence, values),
        advice=None if judgement.verdict == "certified" else advise(judgement, len(study.log)),
        notes=study.notes(),
    )


def report_fallback(
    study: Study[P], failed: Judgement[P], pilot: Estimate, every_row: Evidence[P], values: Floats
) -> Result:
    """The verdict and the bounds of the policy that `failed` say nothing of the one that is returned."""
    evidence, spec, known = failed.evidence, failed.evidence.spec, Values.without_intervals(values)
    certificate = certificate_of(failed, study.log, "even the safest candidate")
    standing = compare(evidence, values_of(evidence, pilot)).objective
    reason = certificate.reason + (FALLBACK_REASON if spec.budgets else "")
    return Result(
        outcome="learned",
        objective=known.objective(spec),
        certificate=certificate.model_copy(
            update={"constraints": unbounded_reports(evidence, values), "reason": reason}
        ),
        behaviour=compare(every_row, known).model_copy(update={"objective": standing}),
        advice=advise(failed, len(study.log), pilot) if spec.budgets else None,
        notes=[FALLBACK_NOTE, *study.notes()],
    )


def with_standing(result: Result) -> Result:
    """The first sentence of a learned policy's reason says if it is not better than the logged behaviour."""
    behaviour, certificate = result.behaviour, result.certificate
    if behaviour is None or behaviour.objective == "better":
        return result
    standing = "worse than" if behaviour.objective == "worse" else "not clearly better than"
    joint = "but" if certificate.verdict == "certified" else "and"
    clause = f", {joint} the policy's {result.objective.signal} is {standing} the logged behaviour's."
    reason = re.sub(r"\.(?= [A-Z]|$)", lambda _: clause, certificate.reason, count=1)
    return result.model_copy(update={"certificate": certificate.model_copy(update={"reason": reason})})


def unbounded_reports(evidence: Evidence[P], values: Floats) -> list[ConstraintReport]:
    value = dict(zip(evidence.spec.signals, map(finite, values), strict=True))
    return [
        ConstraintReport(
            **each.as_fields(),
            logged=each.share or None,
            value=value[each.signal],
            bound=None,
            verdict="not_certified",
        )
        for each in evidence.budgets
    ]
