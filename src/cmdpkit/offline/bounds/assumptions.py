"""What a certificate from a log assumes, and what the log itself has to say against it."""

from dataclasses import replace

import numpy as np

from cmdpkit.certificates.markov_test import SHIFT, Departure
from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.criteria import Discounted
from cmdpkit.offline.bounds.episode_length import outlasts
from cmdpkit.offline.bounds.evidence import Evidence
from cmdpkit.offline.counts.outcomes import OutcomeIndex
from cmdpkit.offline.counts.residuals import departures


def checked(evidence: Evidence, outcomes: OutcomeIndex, half: Flags, policy: Floats) -> Evidence:
    """The evidence, with what the log refutes of its assumptions. `half` flags half of the rows."""
    spec, steps = evidence.spec, evidence.most_steps
    if not spec.budgets:
        return evidence
    if outcomes.log.flaw:
        return replace(evidence, refutation=outcomes.log.flaw)
    if outcomes.weights is not None and evidence.options.basis == "finite_sample":
        return replace(
            evidence,
            refutation="The propensity varies within a state and action, so the behaviour saw more than the "
            "state. The finite_sample basis cannot weigh by it: use large_sample.",
        )
    if (
        steps < spec.criterion.most_steps
        and spec.discount == 1
        and outlasts(outcomes.whole, steps, evidence.tick)
    ):
        return replace(
            evidence,
            refutation=f"The log shows a way of acting whose episodes have more than the promised {steps:g} "
            "steps left on average. Promise more or, if episodes end in a state that is never left, list "
            "it under terminal.",
        )
    found = departures(outcomes, half, policy, evidence.tick)
    for budget in spec.budgets:
        if (departure := found.get(budget.signal)) and not departure.is_negligible(budget.limit):
            return replace(evidence, refutation=_not_markov(budget.signal, departure))
    allowance = [SHIFT * found[name].size if name in found else 0.0 for name in spec.signals]
    return replace(evidence, allowance=np.array(allowance)) if found else evidence


def _not_markov(signal: str, departure: Departure) -> str:
    return (
        f"The log shows that its states are not Markov. Given the state and action, {signal} still depends "
        f"on {departure.cause} ({departure.evidence:.1f} standard errors). That could move the policy's "
        f"{signal} by {departure.size + departure.size_error:.2g} or more. Put what is missing into the "
        "state, such as an age, earlier readings or finer bins. More rows will not help."
    )


def assumptions(evidence: Evidence) -> list[str]:
    spec, options = evidence.spec, evidence.options
    assumed = [
        "The states are Markov, and the system will behave as it did while it was logged.",
        "Nothing unrecorded drove both the actions and the outcomes (no hidden confounding), and no row was "
        "kept or dropped because of its outcome.",
        "The declared ranges hold.",
        "An uploaded policy was not trained on this log. A learned one never saw the rows that judge it.",
        "The confidence is for this one job, and not for the best of several on the same log.",
    ]
    if evidence.allowance is not None:
        assumed.append(
            "The log departs from the Markov assumption, but by little beside the budgets. The bounds allow "
            "for it."
        )
    if spec.states is not None:
        assumed.append("There are no states but those that the problem lists.")
    if spec.initial is None:
        assumed.append("Episodes will start as the log's episodes did.")
    if options.basis == "large_sample":
        assumed.append(
            "The estimate's error is close to normal. An outcome that was never seen may have the worst "
            "value of the range, and lead to the state with the worst estimated cost-to-go."
        )
    if isinstance(spec.criterion, Discounted):
        assumed.append("An action or state with no rows costs the worst of the range for ever.")
    if options.max_episode_length:
        assumed.append(f"No episode lasts more than {options.max_episode_length:,} steps.")
    if options.max_mean_remaining_steps:
        assumed.append(
            f"From any state, an episode has on average at most {options.max_mean_remaining_steps:g} steps "
            "left."
        )
    return assumed
