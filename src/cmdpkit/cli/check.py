"""`cmdpkit check`, which shows how a file is read."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import cmdpkit
from cmdpkit.cli import arguments, output
from cmdpkit.cli.wording import in_flags
from cmdpkit.results.summary import format_budget, format_list, format_table

if TYPE_CHECKING:
    from cmdpkit.data.features import Features
    from cmdpkit.data.problem import Problem
    from cmdpkit.data.transitions import Log, Transitions
    from cmdpkit.policies.protocol import AnyPolicy


def check(
    files: Annotated[
        list[Path],
        typer.Argument(exists=True, metavar="FILE...", help="A spec, a policy, or the files of a log."),
    ],
    kind: Annotated[
        Literal["log", "problem", "policy"] | None,
        typer.Option("--as", help="By default a .json file is a problem, and any other a log."),
    ] = None,
    transitions: arguments.TransitionsFile = None,
    features: arguments.FeatureNames = None,
    columns: arguments.ColumnFlags = None,
    last_row: arguments.LastRow = None,
) -> None:
    """Read a file and show what was understood."""
    read: Log | Problem | AnyPolicy
    file, of_log = files[0], {"--features": features, "--last-row": last_row, "a second file": files[1:]}
    is_spec = transitions or (file.suffix.lower() == ".json" and not any(of_log.values()))
    match kind or ("problem" if is_spec else "log"):
        case "problem":
            arguments.refuse_unused("a log", of_log)
            if not transitions:
                arguments.refuse_unused(
                    "a table, such as a model given with --transitions", {"--column": columns}
                )
            read = cmdpkit.read_problem(file, transitions, columns=arguments.parse_columns(columns))
            sections = _problem(read)
        case "policy":
            arguments.refuse_unused("a log", of_log)
            arguments.refuse_unused("a problem", {"--transitions": transitions})
            sections = _policy(read := cmdpkit.read_policy(file, columns=arguments.parse_columns(columns)))
        case "log":
            arguments.refuse_unused("a problem", {"--transitions": transitions})
            sections = _log(
                read := cmdpkit.read_log(files, **arguments.log_options(features, columns, last_row))
            )
    output.show("\n\n".join(filter(None, [*sections, format_list("Notes:", map(in_flags, read.notes))])))


def _log(log: "Log") -> Iterator[str]:
    episodes = f"in {log.episodes:,} episodes" if log.episodes else "in no known order"
    files = "" if log.batch_first is None else f", from {len(log.batch_rows):,} files"
    if log.is_single_decisions:
        yield f"A log of {len(log):,} single decisions{files}."
    else:
        yield f"A log of {len(log):,} transitions {episodes}{files}; {log.terminated.sum():,} are endings."
    if log.features:
        rows = list(_features(log.features, len(log)))
        yield format_table(("Feature", "Kind", "Missing", "Values"), rows, most=len(rows))
    if log.propensity is not None:
        yield f"Propensities run from {log.propensity.min():.3g} to {log.propensity.max():.3g}."
    yield from _transitions(log)


def _features(features: "Features", rows: int) -> Iterator[tuple[str, str, str, str]]:
    from cmdpkit.common.labels import preview
    from cmdpkit.data.features import kind_of

    for at, (name, categories) in enumerate(zip(features.names, features.categories, strict=True)):
        known = features.known(at, rows)
        values = (
            preview(categories, 4)
            if categories
            else f"{known.min():g} to {known.max():g}"
            if len(known)
            else ""
        )
        yield name, kind_of(categories), f"{100 - 100 * len(known) / rows:.3g}%", values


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


def _policy(policy: "AnyPolicy") -> Iterator[str]:
    yield f"A policy of {len(policy):,} rows."
    yield _labels(policy)
    first = policy.choices(slice(10))
    yield format_table(list(first), list(zip(*first.values(), strict=True)))


def _transitions(table: "Transitions") -> Iterator[str]:
    yield _labels(table)
    signals = [(name, values.min(), values.mean(), values.max()) for name, values in table.signals.items()]
    yield format_table(("Signal", "Least", "Mean", "Greatest"), signals, most=len(signals))


def _labels(table: "Transitions | AnyPolicy") -> str:
    from cmdpkit.common.labels import preview

    kinds = {"states": table.states, "actions": table.actions}
    return "\n".join(f"{len(labels):,} {kind}: {preview(labels)}" for kind, labels in kinds.items() if labels)
