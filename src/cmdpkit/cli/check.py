"""`cmdpkit check`, which shows how a file is read."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import cmdpkit
from cmdpkit.cli import arguments, output
from cmdpkit.results.summary import format_budget, format_list, format_table

if TYPE_CHECKING:
    from cmdpkit.data.problem import Problem
    from cmdpkit.data.transitions import Log, Transitions
    from cmdpkit.policies.table import Policy


def check(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A log, a spec or a policy.")],
    kind: Annotated[
        Literal["log", "problem", "policy"] | None,
        typer.Option("--as", help="By default a .json file is a problem, and any other a log."),
    ] = None,
    transitions: arguments.TransitionsFile = None,
    columns: arguments.ColumnFlags = None,
    last_row: arguments.LastRow = None,
) -> None:
    """Read a file and show what was understood."""
    read: Log | Problem | Policy
    match kind or ("problem" if transitions or file.suffix.lower() == ".json" else "log"):
        case "problem":
            mapping, _ = arguments.table_columns(columns, last_row, transitions, None)
            sections = _problem(read := cmdpkit.read_problem(file, transitions, columns=mapping))
        case "policy":
            flags = {"--transitions": transitions, "--column": columns, "--last-row": last_row}
            arguments.refuse_unused("a log or a problem, and not to a policy", flags)
            sections = _policy(read := cmdpkit.read_policy(file))
        case "log":
            arguments.refuse_unused("a problem", {"--transitions": transitions})
            read = cmdpkit.read_log(file, columns=arguments.parse_columns(columns), last_row=last_row)
            sections = _log(read)
    output.show("\n\n".join(filter(None, [*sections, format_list("Notes:", read.notes)])))


def _log(log: "Log") -> Iterator[str]:
    episodes = f"in {log.episodes:,} episodes" if log.episodes else "in no known order"
    yield f"A log of {len(log):,} transitions {episodes}; {log.terminated.sum():,} are endings."
    if log.propensity is not None:
        yield f"Propensities run from {log.propensity.min():.3g} to {log.propensity.max():.3g}."
    yield from _transitions(log)


def _problem(problem: "Problem") -> Iterator[str]:
    spec, table = problem.spec, problem.transitions
    criterion = ", ".join(f"{name} {value}" for name, value in spec.criterion.model_dump().items())
    yield (
        f"A problem to {'maximize' if spec.maximize else 'minimize'} {spec.objective}, with "
        f"{'no model' if table is None else f'a model of {len(table):,} rows'}.\nCriterion: {criterion}"
    )
    yield format_list("Budgets:", map(format_budget, spec.constraints))
    if table is not None:
        yield from _transitions(table)


def _policy(policy: "Policy") -> Iterator[str]:
    yield f"A policy of {len(policy):,} rows."
    yield _labels(policy)
    first = policy.columns(slice(10))
    yield format_table(list(first), list(zip(*first.values(), strict=True)))


def _transitions(table: "Transitions") -> Iterator[str]:
    yield _labels(table)
    signals = [(name, values.min(), values.mean(), values.max()) for name, values in table.signals.items()]
    yield format_table(("Signal", "Least", "Mean", "Greatest"), signals, most=len(signals))


def _labels(table: "Transitions | Policy") -> str:
    from cmdpkit.common.labels import preview

    return (
        f"{len(table.states):,} states: {preview(table.states)}\n"
        f"{len(table.actions):,} actions: {preview(table.actions)}"
    )
