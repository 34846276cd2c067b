"""What the commands show: progress, results, files and exit codes."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from cmdpkit.cli.wording import in_flags
from cmdpkit.results.summary import format_input_notes, format_rules
from cmdpkit.tables.writing import csv_chunks

if TYPE_CHECKING:
    from cmdpkit.common.record import Record
    from cmdpkit.policies.protocol import AnyPolicy
    from cmdpkit.results.result import Result


class ExitCode(IntEnum):
    FAILED = 1
    BAD_INPUT = 2
    NOT_CERTIFIED = 3


def printable(text: str) -> str:
    """Users' labels must not reach the terminal as control sequences."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def show(text: str) -> None:
    print(printable(text))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that moves the bar. Only a terminal shows it."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)


def write_policy(policy: "AnyPolicy | None", path: Path) -> None:
    if policy is None:
        print("There is no policy to write.", file=sys.stderr)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(csv_chunks(policy.columns()))


def show_input_notes(notes: Iterable[str]) -> None:
    """On standard error, so that they are seen beside JSON too."""
    if text := format_input_notes(map(in_flags, notes)):
        sys.stdout.flush()
        print(f"\n{printable(text)}", file=sys.stderr)


def finish(
    result: "Result",
    as_json: bool,
    require_certified: bool,
    notes: Iterable[str] = (),
    policy: "AnyPolicy | None" = None,
) -> None:
    show_record(result, as_json, format_rules(policy))
    conclude(result.certificate.verdict, require_certified, notes)


def show_record(record: "Record", as_json: bool, more: str = "") -> None:
    if as_json:
        print(record.model_dump_json(indent=2, ensure_ascii=True))
    else:
        show(f"{record}\n\n{more}".rstrip())


def conclude(verdict: str, require_certified: bool, notes: Iterable[str]) -> None:
    show_input_notes(notes)
    if require_certified and verdict != "certified":
        raise typer.Exit(ExitCode.NOT_CERTIFIED)
