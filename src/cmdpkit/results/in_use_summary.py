"""A trial and a comparison as plain text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from cmdpkit.results.summary import format_constraints, format_list, format_table

if TYPE_CHECKING:
    from cmdpkit.results.in_use import Adherence, PolicyComparison, TrialReport


def summarise_trial(trial: TrialReport) -> str:
    objective, certificate = trial.objective, trial.certificate
    counts = f"Episodes: {trial.episodes:,} ({trial.steps:,} steps, {trial.cut_off:,} cut off)"
    if objective.value is not None:
        counts += f"\nObjective: {objective.signal} = {objective.value:.6g} (estimate)"
    sections = (
        certificate.reason,
        counts,
        format_constraints(certificate),
        _adherence(trial.adherence),
        format_list("Assumptions:", certificate.assumptions),
    )
    return "\n\n".join(filter(None, sections))


def summarise_comparison(comparison: PolicyComparison) -> str:
    other = "the logged behaviour" if comparison.against == "logged" else "the other policy"
    weights = "in the log's rows" if comparison.weighted_by == "log" else "on the model"
    rows = [
        (
            each.state,
            each.step,
            each.when,
            each.other_when,
            f"{each.share:.1%}",
            _choice(each.policy),
            _choice(each.other),
        )
        for each in comparison.situations
    ]
    last = "Logged" if comparison.against == "logged" else "Other"
    table = format_table(("State", "Step", "Rule", "Other's rule", "Share", "Policy", last), rows, len(rows))
    more = f"\n... and {comparison.total - len(rows):,} more" * (comparison.total > len(rows))
    opening = f"The policy differs from {other} in {comparison.difference:.1%} of the decisions {weights}."
    return f"{opening}\n\n{table}{more}".rstrip()


def _adherence(adherence: Adherence) -> str:
    if adherence.share is None:
        return ""
    rows = [(each.action, f"{each.taken:.1%}", f"{each.expected:.1%}") for each in adherence.actions]
    return (
        f"Episodes with an action that the policy never takes there: {adherence.departures:,}\n"
        f"Steps in a state that it does not know: {adherence.unknown_states:,}\n"
        + format_table(("Action", "Taken", "Expected"), rows)
    )


def _choice(chances: Mapping[str, float]) -> str:
    return ", ".join(f"{action} {chance:.0%}" for action, chance in chances.items()) or "no action"
