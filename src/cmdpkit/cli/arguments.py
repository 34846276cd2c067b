"""The arguments that local and remote commands share."""

import csv
import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from cmdpkit.cli.wording import naming_columns_with
from cmdpkit.errors import InputError


class Command(TyperCommand):
    """Refuses a second value for an option that takes one, of which the parser would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise InputError(f"{option.opts[0]} was given {count} times, but takes one value")
        return super().parse_args(ctx, args)


def input_file(description: str, *, dir_okay: bool = False) -> Any:
    return typer.Option(exists=True, dir_okay=dir_okay, metavar="FILE", help=description)


def _column_flag(flag: str, description: str) -> Any:
    return typer.Option(flag, metavar="OURS=YOURS", help=description)


def _in_existing_folder(path: Path | None) -> Path | None:
    """Fail before the work, not after it."""
    if path and not path.parent.is_dir():
        raise typer.BadParameter(f"the folder {path.parent} does not exist")
    return path


ColumnNames = dict[str, str | None]
ProblemFile = Annotated[
    Path, typer.Argument(exists=True, dir_okay=False, metavar="PROBLEM.json", help="The problem's spec.")
]
PlayedFiles = Annotated[
    list[Path] | None,
    input_file("A log of episodes played with the policy. Repeat it, oldest first.", dir_okay=True),
]
TrialOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--option", "-o", metavar="NAME=VALUE", help="An option of the trial, as in confidence=0.99."
    ),
]
Situations = Annotated[int, typer.Option(min=1, metavar="N", help="How many states or rules to list.")]
TransitionsFile = Annotated[Path | None, input_file("The model, as a table.")]
ColumnFlags = Annotated[
    list[str] | None,
    _column_flag(
        "--column", "Name a column of the log, or else of the model: action=decision, or step= for none."
    ),
]
FeatureNames = Annotated[
    str | None,
    typer.Option(metavar="A,B,C", help="The log's columns that describe the situation, in place of a state."),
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
Which = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="With --policy, write best_guess or a frontier's corner-N instead."),
]
RequireCertified = Annotated[
    bool, typer.Option("--require-certified", help="Exit with code 3 unless the verdict is certified.")
]


@dataclass
class SolveCommand(ABC):
    """What `solve` and `remote solve` both take. Typer reads the fields, and runs it by building it."""

    problem: ProblemFile
    transitions: TransitionsFile = None
    data: Annotated[
        list[Path] | None, input_file("A log to learn from. Repeat it to join several.", dir_okay=True)
    ] = None
    evaluate: Annotated[Path | None, input_file("A policy to judge, on the log or else on the model.")] = None
    features: FeatureNames = None
    columns: ColumnFlags = None
    transitions_columns: Annotated[
        list[str] | None, _column_flag("--transitions-column", "Name a column of the model.")
    ] = None
    evaluate_columns: Annotated[
        list[str] | None, _column_flag("--evaluate-column", "Name a column of the policy to judge.")
    ] = None
    last_row: LastRow = None
    algorithm: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="By default evaluate, policy-tree, adaptive-dpdl or plan, whichever suits the inputs.",
        ),
    ] = None
    options: Annotated[
        list[str] | None,
        typer.Option("--option", "-o", metavar="NAME=VALUE", help="An option of the algorithm, as in psi=8."),
    ] = None
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same result.")] = 0
    policy: PolicyOut = None
    which: Which = None
    as_json: AsJson = False
    require_certified: RequireCertified = False

    def __post_init__(self) -> None:
        inputs = filter(None, (self.problem, self.transitions, *(self.data or ()), self.evaluate))
        if self.policy and self.policy.exists() and any(map(self.policy.samefile, inputs)):
            raise InputError(f"--policy would overwrite the input {self.policy}")
        if not self.policy:
            refuse_unused("a policy to write, given with --policy", {"--which": self.which})
        if not self.data:
            refuse_unused(
                "a log, given with --data", {"--last-row": self.last_row, "--features": self.features}
            )
        if not self.transitions:
            refuse_unused(
                "a model, given with --transitions", {"--transitions-column": self.transitions_columns}
            )
        if not self.evaluate:
            refuse_unused("a policy, given with --evaluate", {"--evaluate-column": self.evaluate_columns})
        if not (self.data or self.transitions or self.evaluate):
            refuse_unused(
                "a table given with --data, --transitions or --evaluate", {"--column": self.columns}
            )
        self.run(parse_options(self.options))

    @abstractmethod
    def run(self, options: dict[str, Any]) -> None: ...

    def log_options(self) -> dict[str, Any]:
        return log_options(self.features, self.columns, self.last_row)

    def reading_model(self) -> AbstractContextManager[ColumnNames]:
        is_first = bool(self.transitions) and not self.data
        return self._reading("--transitions-column", self.transitions_columns, is_first)

    def reading_policy(self) -> AbstractContextManager[ColumnNames]:
        return self._reading("--evaluate-column", self.evaluate_columns, not (self.data or self.transitions))

    @contextmanager
    def _reading(self, flag: str, assignments: list[str] | None, is_first: bool) -> Iterator[ColumnNames]:
        """Gives a table's columns, and words its errors. --column is for the first table that is given."""
        if is_first and not assignments:
            flag = "--column"
        with naming_columns_with(flag):
            yield parse_columns([*(assignments or ()), *((is_first and self.columns) or ())], flag)


def log_options(features: str | None, columns: list[str] | None, last_row: str | None) -> dict[str, Any]:
    """As `read_log` and the client take them. A name that holds a comma stands in double quotes."""
    names = (
        next(csv.reader([_as_typed(features).replace("\n", " ")], skipinitialspace=True))
        if features
        else None
    )
    return {"features": names, "columns": parse_columns(columns), "last_row": last_row}


def parse_columns(assignments: list[str] | None, flag: str = "--column") -> ColumnNames:
    return {ours: theirs or None for ours, theirs in _split(assignments, flag).items()}


def _as_typed(argument: str) -> str:
    """Under an ASCII locale, the bytes of an accent arrive undecoded."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def refuse_unused(needed: str, flags: Mapping[str, object]) -> None:
    """For flags that have no effect without something that is absent."""
    for flag, value in flags.items():
        if value:
            raise InputError(f"{flag} applies only to {needed}")


def parse_options(assignments: list[str] | None) -> dict[str, Any]:
    """A value is JSON if it can be, and otherwise text."""
    options: dict[str, Any] = _split(assignments, "--option")
    for name, text in options.items():
        with suppress(json.JSONDecodeError):
            options[name] = json.loads(text, object_pairs_hook=lambda pairs: _once_each(pairs, "--option"))
    return options


def _split(assignments: list[str] | None, flag: str) -> dict[str, str]:
    pairs = []
    for assignment in assignments or ():
        name, equals, value = _as_typed(assignment).partition("=")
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
