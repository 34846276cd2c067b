"""The arguments that local and remote commands share."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from cmdpkit.errors import InputError


def _input_file(description: str) -> Any:
    return typer.Option(exists=True, dir_okay=False, metavar="FILE", help=description)


def _in_existing_folder(path: Path | None) -> Path | None:
    """Fail before the work, not after it."""
    if path and not path.parent.is_dir():
        raise typer.BadParameter(f"the folder {path.parent} does not exist")
    return path


ProblemFile = Annotated[
    Path, typer.Argument(exists=True, dir_okay=False, metavar="PROBLEM.json", help="The problem's spec.")
]
TransitionsFile = Annotated[Path | None, _input_file("The model, as a table.")]
DataFile = Annotated[Path | None, _input_file("A log to learn from.")]
EvaluatedFile = Annotated[Path | None, _input_file("A policy to judge, on the log or else on the model.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="OURS=YOURS", help="Name a column of the log, as in action=decision."),
]
LastRow = Annotated[
    str | None,
    typer.Option(
        metavar="terminated|truncated", help="How an episode's last row ends, if the log does not say."
    ),
]
AlgorithmName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="By default evaluate with --evaluate, adaptive-dpdl with --data, and else plan."
    ),
]
Options = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", metavar="NAME=VALUE", help="An option of the algorithm, as in psi=8."),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same result.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
PolicyOut = Annotated[
    Path | None,
    typer.Option(
        dir_okay=False, metavar="OUT.csv", callback=_in_existing_folder, help="Write the policy here."
    ),
]
RequireCertified = Annotated[
    bool, typer.Option("--require-certified", help="Exit with code 3 unless the verdict is certified.")
]


def parse_columns(assignments: list[str] | None) -> dict[str, str]:
    return _split(assignments, "--column")


def parse_options(assignments: list[str] | None) -> dict[str, Any]:
    """A value is JSON if it can be, and otherwise text."""
    options: dict[str, Any] = _split(assignments, "--option")
    for name, text in options.items():
        with suppress(json.JSONDecodeError):
            options[name] = json.loads(text)
    return options


def refuse_overwriting(output: Path | None, *inputs: Path | None) -> None:
    if output and output.exists() and any(path and path.samefile(output) for path in inputs):
        raise InputError(f"--policy would overwrite the input {output}")


def _split(assignments: list[str] | None, flag: str) -> dict[str, str]:
    pairs = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, not {assignment!r}")
        pairs[name] = value
    return pairs
