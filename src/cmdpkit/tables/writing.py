"""CSV that a spreadsheet opens without running anything, and that reads back with the same meaning."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

ROWS_PER_CHUNK = 10_000
EXPONENT_FORM = r"-?[0-9](?:\.[0-9]+)?[eE][+-][0-9]{2}"
"""How R and NumPy write some whole numbers. The reader takes such an id for the number."""

# A formula, or text that the reader would take for a number, gets an apostrophe. So does the same behind
# apostrophes, which lets the reader remove exactly one. A negative number is no formula.
_NEEDS_GUARD = re.compile(rf"(?!-[0-9]+(?:\.[0-9]+)?\Z)'*(?:[=+\-@\t\r＝＋－＠]|{EXPONENT_FORM}\Z)")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def csv_chunks(columns: Mapping[str, Iterable[object]], *, header: bool = True) -> Iterator[str]:
    """Numbers keep every digit, and None is an empty cell. Later parts of one table pass `header=False`."""
    if header:
        yield _line(columns)
    rows = zip(*columns.values(), strict=True)
    while chunk := "".join(map(_line, islice(rows, ROWS_PER_CHUNK))):
        yield chunk


def unguarded(text: str) -> str:
    """A cell without the apostrophe that `csv_chunks` gave it."""
    return text[1:] if text.startswith("'") and _NEEDS_GUARD.match(text[1:]) else text


def _line(row: Iterable[object]) -> str:
    return ",".join(map(_cell, row)) + "\n"


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = "'" + value if _NEEDS_GUARD.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
