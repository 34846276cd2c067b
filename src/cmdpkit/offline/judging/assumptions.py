"""What a certificate from a log assumes, and what the log itself has to say against it."""

from dataclasses import replace

import numpy as np

from cmdpkit.certificates.markov_test import SHIFT, Departure
from cmdpkit.data.transitions import Log
from cmdpkit.offline.judging.evidence import Evidence
from cmdpkit.offline.study.protocols import P


def checked(evidence: Evidence[P], log: Log, policy: P) -> Evidence[P]:
    """The evidence, with what the log refutes of its assumptions."""
    spec, estimator = evidence.spec, evidence.estimator
    if not spec.budgets:
        return evidence
    if refutation := log.flaw or estimator.refutation(evidence.most_steps):
        return replace(evidence, refutation=refutation)
    found = estimator.departures(policy)
    for budget in evidence.budgets:
        if (departure := found.get(budget.signal)) and not departure.is_negligible(budget.limit):
            return replace(evidence, refutation=_not_markov(log, budget.signal, departure))
    allowance = [SHIFT * found[name].size if name in found else 0.0 for name in spec.signals]
    return replace(evidence, allowance=np.array(allowance)) if found else evidence


def _not_markov(log: Log, signal: str, departure: Departure) -> str:
    shown = "states" if log.features is None else "features"
    remedy = (
        "Put what is missing into the state, such as an age or earlier readings, or give the raw columns as "
        "features in place of bins."
        if log.features is None
        else "Add what is missing to the features, such as an age or earlier readings. If nothing is, the "
        "outcomes change with the features more sharply than this many rows can show."
    )
    return (
        f"The log shows that its {shown} are not Markov. Given those and the action, {signal} still depends "
        f"on {departure.cause} ({departure.evidence:.1f} standard errors). That could move the policy's "
        f"{signal} by {departure.size + departure.size_error:.2g} or more. {remedy}"
    )


def assumptions(evidence: Evidence[P]) -> list[str]:
    spec, options = evidence.spec, evidence.options
    assumed = [
        *evidence.estimator.assumptions(),
        "No row was kept or dropped because of its outcome.",
        "The declared ranges hold.",
        "An uploaded policy was not trained on this log. A learned one never saw the rows that judge it.",
        "The confidence is for this one job, and not for the best of several on the same log.",
    ]
    if evidence.allowance is not None:
        assumed.append(
            "The log departs from the Markov assumption, but by little beside the budgets. The bounds allow "
            "for it."
        )
    if spec.initial is None:
        assumed.append("Episodes will start as the log's episodes did.")
    if options.max_episode_length:
        assumed.append(f"No episode lasts more than {options.max_episode_length:,} steps.")
    if steps := options.max_mean_remaining_steps:
        assumed.append(f"From any state, an episode has on average at most {steps:g} steps left.")
    return assumed
