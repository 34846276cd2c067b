"""The errors that several formats and columns raise. The workbook's process loads this, so it stays light."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from cmdpkit.errors import InputError

UNCALCULATED = "#UNCALCULATED!"
"""What stands in a workbook's cell whose formula was never calculated."""
UNPACKED_BYTES = "bytes after decompression"
_NEVER_CALCULATED = (
    "the cell's formula was never calculated. Write its value instead, or open the workbook, recalculate it "
    "(in LibreOffice, with Ctrl+Shift+F9) and save it"
)


def shown(text: str) -> str:
    """A cell, cut short for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "…")


def unreadable(text: str, problem: str) -> str:
    """What to say of a cell that cannot be read."""
    return _NEVER_CALCULATED if text.upper() == UNCALCULATED else f"{shown(text)} {problem}"


def cell_error(
    row: int, column: str, problem: str, kind: type[InputError] = InputError, *, field: str | None = None
) -> InputError:
    return kind(f"row {row}, column {column!r}: {problem}", field=field, row=int(row), column=column)


@contextmanager
def refusing_damage(kind: str, *signs: type[Exception]) -> Iterator[None]:
    """Blames the file for the `signs` that its library raises, and for an OSError not from the system."""
    caught: tuple[type[Exception], ...] = (OSError, *signs)
    try:
        yield
    except caught as error:
        is_the_systems = getattr(error, "errno", None) not in (None, errno.EINVAL)  # such as a full disk
        if isinstance(error, InputError) or (is_the_systems and OSError not in signs):
            raise
        raise InputError(f"the {kind} file is damaged or cut short: {str(error)[:200]}") from None
