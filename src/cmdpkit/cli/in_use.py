"""`cmdpkit trial` and `cmdpkit compare`, which need no server."""

from pathlib import Path
from typing import Annotated

import typer

import cmdpkit
from cmdpkit.cli import arguments, output

PolicyFile = Annotated[
    Path,
    typer.Argument(exists=True, dir_okay=False, metavar="POLICY.csv", help="The policy, as it was saved."),
]


def trial(
    problem: arguments.ProblemFile,
    policy: PolicyFile,
    data: arguments.PlayedFiles = None,
    result: Annotated[
        Path | None,
        arguments.input_file("What `solve --json` printed, for budgets against the logged behaviour."),
    ] = None,
    features: arguments.FeatureNames = None,
    columns: arguments.ColumnFlags = None,
    last_row: arguments.LastRow = None,
    options: arguments.TrialOptions = None,
    as_json: arguments.AsJson = False,
    require_certified: arguments.RequireCertified = False,
) -> None:
    """Judge a policy on the episodes that were played with it."""
    from cmdpkit.online.trials.terms import with_limits_of
    from cmdpkit.tables.formats.json_text import parse_json

    spec = cmdpkit.read_problem(problem).spec
    if result:
        spec = with_limits_of(spec, cmdpkit.Result.parse(parse_json(result.read_bytes()), field="--result"))
    running = cmdpkit.Trial(spec, policy, arguments.parse_options(options))
    if data:
        running.add(data, **arguments.log_options(features, columns, last_row))
    report = running.report()
    output.show_record(report, as_json)
    output.conclude(report.verdict, require_certified, running.notes)


def compare(
    policy: PolicyFile,
    other: Annotated[
        Path | None,
        typer.Argument(
            exists=True, dir_okay=False, metavar="[OTHER.csv]", help="By default, the logged behaviour."
        ),
    ] = None,
    data: Annotated[
        list[Path] | None, arguments.input_file("The log whose rows weigh the situations.", dir_okay=True)
    ] = None,
    problem: Annotated[Path | None, arguments.input_file("The spec, for its fallback or its model.")] = None,
    transitions: arguments.TransitionsFile = None,
    features: arguments.FeatureNames = None,
    columns: arguments.ColumnFlags = None,
    last_row: arguments.LastRow = None,
    limit: arguments.Situations = 20,
    as_json: arguments.AsJson = False,
) -> None:
    """Show where a policy differs most from another, or from the logged behaviour."""
    from cmdpkit.policies.cases import features_read

    if not problem:
        arguments.refuse_unused("a spec, given with --problem", {"--transitions": transitions})
    if not data:
        flags = {"--features": features, "--column": columns, "--last-row": last_row}
        arguments.refuse_unused("a log, given with --data", flags)
    policies = [cmdpkit.read_policy(each) for each in (policy, other) if each]
    reading = arguments.log_options(features, columns, last_row)
    reading["features"] = reading["features"] or features_read(*policies)
    log = cmdpkit.read_log(data, **reading) if data else None
    asked = cmdpkit.read_problem(problem, transitions) if problem else None
    output.show_record(cmdpkit.compare(*policies, data=log, problem=asked, limit=limit), as_json)
    output.show_input_notes(() if log is None else log.notes)
