"""CSV that a spreadsheet opens without running anything, and that reads back with the same meaning."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from cmdpkit.tables.common.escaping import NEEDS_APOSTROPHE

ROWS_PER_CHUNK = 10_000
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def csv_chunks(columns: Mapping[str, Iterable[object]], *, header: bool = True) -> Iterator[str]:
    """Numbers keep every digit, and None is an empty cell. Later parts of one table pass `header=False`."""
    if header:
        yield _line(columns)
    rows = zip(*columns.values(), strict=True)
    while chunk := "".join(map(_line, islice(rows, ROWS_PER_CHUNK))):
        yield chunk


def _line(row: Iterable[object]) -> str:
    return ",".join(map(_cell, row)) + "\n"


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = "'" + value if NEEDS_APOSTROPHE.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
