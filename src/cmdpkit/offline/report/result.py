"""The result of a job on a log."""

import numpy as np

from cmdpkit.common.arrays import finite
from cmdpkit.common.labels import preview
from cmdpkit.data.space import NO_PAIR
from cmdpkit.offline.bounds.comparison import compare, objective_of, values_of
from cmdpkit.offline.bounds.judgement import Judgement, certificate_of
from cmdpkit.offline.counts.outcomes import OutcomeIndex
from cmdpkit.offline.report.advice import advise
from cmdpkit.offline.training.fallback import Fallback
from cmdpkit.results.certificate import ConstraintReport
from cmdpkit.results.result import Outcome, Result

FALLBACK_REASON = (
    " The returned policy is not one that was tested: it is a cautious one, learned from all the rows, with "
    "estimates of its own. No rows are left to bound it, and it may break a budget."
)
FALLBACK_NOTE = (
    "The policy was learned from all of the log, so no rows were left to bound it. Its values are estimates, "
    "and can flatter it, though they allow for the optimism that the same method showed in a trial on half "
    "of the log. That trial also decides whether it is called better than the logged behaviour."
)


def report_judgement(outcomes: OutcomeIndex, judgement: Judgement, outcome: Outcome) -> Result:
    """For the very policy that was judged."""
    evidence, estimate = judgement.evidence, judgement.estimate
    values = values_of(evidence, estimate)
    return Result(
        outcome=outcome,
        objective=objective_of(evidence.spec, values),
        certificate=certificate_of(judgement, outcomes.log),
        behaviour=compare(outcomes, evidence, values),
        advice=None if judgement.verdict == "certified" else advise(outcomes, judgement, estimate.policy),
        notes=_notes(outcomes),
    )


def report_fallback(outcomes: OutcomeIndex, failed: Judgement, fallback: Fallback) -> Result:
    """The verdict and the bounds of the policy that `failed` say nothing of the one that is returned."""
    evidence, spec = failed.evidence, failed.evidence.spec
    value = dict(zip(spec.signals, map(finite, fallback.values.value), strict=True))
    reports = [
        ConstraintReport(
            **budget.as_fields(), value=value[budget.signal], bound=None, verdict="not_certified"
        )
        for budget in spec.budgets
    ]
    certificate = certificate_of(failed, outcomes.log, "even the safest candidate")
    reason = certificate.reason + (FALLBACK_REASON if spec.budgets else "")
    behaviour = compare(outcomes, evidence, fallback.values, decided_by=values_of(evidence, fallback.pilot))
    return Result(
        outcome="learned",
        objective=objective_of(spec, fallback.values),
        certificate=certificate.model_copy(update={"constraints": reports, "reason": reason}),
        behaviour=behaviour,
        advice=advise(outcomes, failed, fallback.policy) if spec.budgets else None,
        notes=[FALLBACK_NOTE, *_notes(outcomes)],
    )


def _notes(outcomes: OutcomeIndex) -> list[str]:
    space, whole, notes = outcomes.instance.space, outcomes.whole, []
    log = outcomes.log
    forbidden = (space.find(log.state, log.action) == NO_PAIR) & space.has_actions[log.state]
    if forbidden.any():
        notes.append(
            f"{forbidden.sum():,} of the log's {len(log):,} rows take an action that is not allowed. They "
            "count only towards the logged behaviour."
        )
    if outcomes.weights is not None:
        notes.append("The propensity varies within a state and action, so rows were weighted by its inverse.")
    if outcomes.without_overlap:
        notes.append(
            f"The propensities show that some actions were possible in only some cases of their state. Their "
            f"{outcomes.without_overlap:,} rows say nothing of the other cases, and were left out."
        )
    if len(unknown := np.flatnonzero(whole.entered & (whole.state_rows == 0))):
        notes.append(
            "The log enters these states but shows no allowed action in them: "
            f"{preview([space.states[state] for state in unknown])}. What follows is unknown, and a bound "
            "takes it at the worst. If episodes end there, list them under terminal."
        )
    return notes
