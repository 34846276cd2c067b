"""The arguments that local and remote commands share."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from cmdpkit.errors import InputError


class Command(TyperCommand):
    """Refuses a second value for an option that takes one, of which the parser would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise InputError(f"{option.opts[0]} was given {count} times, but takes one value")
        return super().parse_args(ctx, args)


def _input_file(description: str) -> Any:
    return typer.Option(exists=True, dir_okay=False, metavar="FILE", help=description)


def _in_existing_folder(path: Path | None) -> Path | None:
    """Fail before the work, not after it."""
    if path and not path.parent.is_dir():
        raise typer.BadParameter(f"the folder {path.parent} does not exist")
    return path


ColumnNames = dict[str, str | None]
TransitionsFile = Annotated[Path | None, _input_file("The model, as a table.")]
ColumnFlags = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="OURS=YOURS",
        help="Name a column of the log, or else of the model: action=decision, or step= for none.",
    ),
]
LastRow = Annotated[
    str | None,
    typer.Option(
        metavar="terminated|truncated", help="How an episode's last row ends, if the log does not say."
    ),
]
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


@dataclass
class SolveCommand(ABC):
    """What `solve` and `remote solve` both take. Typer reads the fields, and runs it by building it."""

    problem: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, metavar="PROBLEM.json", help="The problem's spec.")
    ]
    transitions: TransitionsFile = None
    data: Annotated[Path | None, _input_file("A log to learn from.")] = None
    evaluate: Annotated[Path | None, _input_file("A policy to judge, on the log or else on the model.")] = (
        None
    )
    columns: ColumnFlags = None
    last_row: LastRow = None
    algorithm: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="By default evaluate with --evaluate, adaptive-dpdl with --data, and else plan.",
        ),
    ] = None
    options: Annotated[
        list[str] | None,
        typer.Option("--option", "-o", metavar="NAME=VALUE", help="An option of the algorithm, as in psi=8."),
    ] = None
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same result.")] = 0
    policy: PolicyOut = None
    as_json: AsJson = False
    require_certified: RequireCertified = False

    def __post_init__(self) -> None:
        inputs = filter(None, (self.problem, self.transitions, self.data, self.evaluate))
        if self.policy and self.policy.exists() and any(map(self.policy.samefile, inputs)):
            raise InputError(f"--policy would overwrite the input {self.policy}")
        of_model, of_log = table_columns(self.columns, self.last_row, self.transitions, self.data)
        self.run(of_model, of_log, _parse_options(self.options))

    @abstractmethod
    def run(self, of_model: ColumnNames, of_log: ColumnNames, options: dict[str, Any]) -> None: ...


def parse_columns(assignments: list[str] | None) -> ColumnNames:
    return {ours: theirs or None for ours, theirs in _split(assignments, "--column").items()}


def refuse_unused(needed: str, flags: Mapping[str, object]) -> None:
    """For flags that have no effect without something that is absent."""
    for flag, value in flags.items():
        if value:
            raise InputError(f"{flag} applies only to {needed}")


def table_columns(
    assignments: list[str] | None, last_row: str | None, transitions: Path | None, data: Path | None
) -> tuple[ColumnNames, ColumnNames]:
    """The mappings for the model and for the log."""
    if data:
        return {}, parse_columns(assignments)
    refuse_unused("a log, given with --data", {"--last-row": last_row})
    if not transitions:
        refuse_unused("a table given with --data or --transitions", {"--column": assignments})
    return parse_columns(assignments), {}


def _parse_options(assignments: list[str] | None) -> dict[str, Any]:
    """A value is JSON if it can be, and otherwise text."""
    options: dict[str, Any] = _split(assignments, "--option")
    for name, text in options.items():
        with suppress(json.JSONDecodeError):
            options[name] = json.loads(text, object_pairs_hook=lambda pairs: _once_each(pairs, "--option"))
    return options


def _split(assignments: list[str] | None, flag: str) -> dict[str, str]:
    pairs = []
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, not {assignment!r}")
        pairs.append((name, value))
    return _once_each(pairs, flag)


def _once_each(pairs: list[tuple[str, Any]], flag: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name in values:
            raise InputError(f"{flag} gives {name} twice, as {values[name]!r} and as {value!r}")
        values[name] = value
    return values
