"""A result as plain text, which opens with the verdict. It loads no record, so that `--help` can load it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cmdpkit.data.spec import Constraint
    from cmdpkit.policies.protocol import AnyPolicy
    from cmdpkit.results.certificate import Certificate, ConstraintReport
    from cmdpkit.results.offline import Advice, Behaviour
    from cmdpkit.results.planning import Frontier
    from cmdpkit.results.result import BestGuess, Objective, Result


def summarise(result: Result) -> str:
    return "\n\n".join(filter(None, _sections(result)))


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]], most: int = 20) -> str:
    """Aligned columns, without those that are empty, and cut off after `most` rows."""
    if not rows:
        return ""
    columns = [
        [name, *map(_text, cells)]
        for name, *cells in zip(header, *rows[:most], strict=True)
        if any(cell is not None for cell in cells)
    ]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    lines = ["  ".join(line).rstrip() for line in zip(*padded, strict=True)]
    if len(rows) > most:
        lines.append(f"... and {len(rows) - most:,} more")
    return "\n".join(lines)


def format_list(title: str, items: Iterable[str]) -> str:
    lines = [f"- {item}" for item in items]
    return "\n".join([title, *lines]) if lines else ""


def format_input_notes(notes: Iterable[str]) -> str:
    return format_list("How the inputs were read:", notes)


def format_rules(policy: AnyPolicy | None) -> str:
    """A table of states is too long to show."""
    return format_list("Rules:", str(policy).splitlines()) if policy and policy.kind == "rules" else ""


def _sections(result: Result) -> Iterator[str]:
    yield result.certificate.reason
    yield _objective(result)
    yield format_constraints(result.certificate)
    if result.plan and result.plan.nearest_budgets:
        yield format_list("Nearest budgets that can be met:", map(format_budget, result.plan.nearest_budgets))
    if result.frontier:
        yield _frontier(result.frontier)
    if rounded := result.rounded:
        yield (
            f"With only the likeliest action in each state, {_statement(rounded.objective)} "
            f"and the verdict is {rounded.certificate.verdict}."
        )
    if result.behaviour:
        yield _behaviour(result.behaviour)
    if result.best_guess:
        yield _best_guess(result.best_guess)
    if result.advice and result.certificate.verdict != "certified":
        yield _advice(result.advice)
    yield format_list("Assumptions:", result.certificate.assumptions)
    yield format_list("Notes:", result.notes)


def _objective(result: Result) -> str:
    objective, exact = result.objective, result.certificate.basis == "model"
    lines = [f"Outcome: {result.outcome.replace('_', ' ')}"]
    if result.plan and result.plan.stopped_early is False:
        lines[0] += " (the search finished, but no stationary policy was found that reaches the bound)"
    if objective.value is None and exact and result.outcome not in ("infeasible", "unbounded"):
        lines.append(f"Objective: {_statement(objective)}")
    if objective.value is not None:
        details = ["exact" if exact else "estimate"]
        if objective.interval:
            details.append(_interval(objective.interval))
        if objective.true_value is not None:
            details.append(f"{_text(objective.true_value)} on the model")
        lines.append(f"Objective: {objective.signal} = {_text(objective.value)} ({'; '.join(details)})")
    gap = result.plan.gap if result.plan else result.online.gap if result.online else None
    if gap is not None and result.outcome != "optimal":
        lines.append(f"Gap to the best possible: {_text(gap)}")
    return "\n".join(lines)


def _statement(objective: Objective) -> str:
    if objective.diverges_to == "infinity":
        return f"{objective.signal} grows without limit (infinity)"
    if objective.diverges_to == "-infinity":
        return f"{objective.signal} falls without limit (minus infinity)"
    if objective.value is None:
        return f"{objective.signal} has no value that can be given"
    return f"{objective.signal} is {_text(objective.value)}"


def format_constraints(certificate: Certificate) -> str:
    exact = certificate.basis == "model"
    bound = f"Bound at {certificate.confidence * 100:g}%"
    # Failures come first, so that a long table cannot hide one.
    reports = sorted(certificate.constraints, key=lambda each: each.verdict == "certified")
    return format_table(
        ("Budget", "Value" if exact else "Estimate", bound, "On the model", "Shadow price", "Verdict"),
        [
            (
                format_budget(each),
                each.value,
                None if exact else each.bound,
                each.true_value,
                each.shadow_price,
                each.verdict,
            )
            for each in reports
        ],
    )


def _frontier(frontier: Frontier) -> str:
    if frontier.corners and frontier.corners[0].bound is not None:
        return format_table(
            ("Policy", f"{frontier.signal} {frontier.side.replace('_', ' ')}", "Estimate", "Objective"),
            [
                (f"corner-{at}", corner.bound, corner.value, corner.objective)
                for at, corner in enumerate(frontier.corners)
            ],
            most=len(frontier.corners),
        )
    title = "Bound on the objective" if frontier.is_bound else "Best objective"
    return format_table(
        (f"{frontier.signal} {frontier.side.replace('_', ' ')}", title),
        [(corner.budget, corner.objective) for corner in frontier.corners],
    )


def _behaviour(behaviour: Behaviour) -> str:
    if all(each.policy is None for each in behaviour.signals):
        return ""
    finding = {"better": "better than", "worse": "worse than", "unclear": "not clearly different from"}
    table = format_table(
        ("Signal", "Logged", "Policy", "Difference"),
        [
            (
                each.signal,
                each.logged,
                each.policy,
                each.difference_interval and _interval(each.difference_interval),
            )
            for each in behaviour.signals
        ],
    )
    return (
        f"The objective is {finding[behaviour.objective]} that of the logged behaviour (estimates):\n{table}"
    )


def _best_guess(guess: BestGuess) -> str:
    values = {guess.objective.signal: guess.objective.value} | {
        each.signal: each.value for each in guess.constraints
    }
    rows = guess.estimated_rows_needed
    return (
        "The log favours a bolder policy, best_guess, but cannot vouch for it. Its estimates: "
        f"{', '.join(f'{signal} {_text(value)}' for signal, value in values.items())}."
        + (f" About {rows:,} rows in all might certify it." if rows else "")
    )


def _advice(advice: Advice) -> str:
    steps = []
    if budgets := advice.estimated_certifiable_budgets:
        steps.append(f"Loosen the budgets to about: {', '.join(map(format_budget, budgets))}.")
    if advice.estimated_rows_needed:
        steps.append(f"Collect about {advice.estimated_rows_needed:,} rows in all.")
    steps += [
        f"Collect more of action {pair.action!r} in {pair.state!r} ({pair.rows:,} rows now)."
        for pair in advice.thin_pairs[:5]
    ]
    return format_list("What might lead to a certificate (estimates):", steps)


def format_budget(limits: Constraint | ConstraintReport) -> str:
    sides = (("at least", limits.at_least), ("at most", limits.at_most))
    return f"{limits.signal} " + " and ".join(f"{side} {_text(at)}" for side, at in sides if at is not None)


def _interval(ends: tuple[float, float]) -> str:
    return f"{_text(ends[0])} to {_text(ends[1])}"


def _text(cell: object) -> str:
    return "-" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)
