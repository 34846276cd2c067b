"""Finding the header of delimited text, below any title, and the delimiter that it uses."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cmdpkit import limits
from cmdpkit.errors import InputError
from cmdpkit.tables.common.roles import ColumnMapping, count_roles

DELIMITERS = ",;\t| "
SEARCHED_ROWS = 60
SEARCHED_BYTES = 2**19
# One usual name proves little: `a` is also a likely label.
CONVINCING_ROLES = 2
NOT_UTF8 = (
    "the file is not UTF-8 text, or any other format that is read (Parquet, JSON Lines, xlsx, "
    "HDF5). In a spreadsheet, save it as 'CSV UTF-8' or as xlsx"
)


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    above: list[list[str]]
    below: list[list[str]]
    """The first few rows that are not blank."""
    lines: int
    """Lines of text up to the end of the header. A quoted cell may take several."""
    roles: int
    """How many of our columns it names, or 0 if that could be chance."""

    @property
    def fit(self) -> tuple[int, bool, int, int]:
        width = len(self.names)
        return self.roles, width > 1, sum(len(row) == width for row in self.below), width

    @property
    def is_even(self) -> bool:
        """Whether it has several names, and most rows have a cell for each."""
        return len(self.names) > 1 and 2 * self.fit[2] >= len(self.below)


def find_header(path: Path, mapping: ColumnMapping, delimiters: str = DELIMITERS) -> Header | None:
    """None for a file with nothing in it."""
    head = next(text_blocks(path), "")
    if "\0" in head[:8]:  # UTF-16 without a byte-order mark, or a binary format
        raise InputError(NOT_UTF8)
    headers = [_header_under(delimiter, head, mapping) for delimiter in delimiters]
    found = list(filter(None, headers))
    best = max(found, key=lambda header: header.fit, default=None)
    # Titles, names and cells often hold spaces, so those separate only where nothing else does as well.
    others = [header for header in found if header.delimiter != " " and len(header.names) > 1]
    rival = max(others, key=lambda header: header.fit, default=None)
    return rival if best and rival and (rival.roles >= best.roles or not best.is_even) else best


def text_blocks(path: Path) -> Iterator[str]:
    """The file, SEARCHED_BYTES at a time. Raises at the first block that is not UTF-8."""
    with path.open("rb") as file:
        try:
            yield from codecs.iterdecode(iter(lambda: file.read(SEARCHED_BYTES), b""), "utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(NOT_UTF8) from None


def filled(row: list[str]) -> list[str]:
    return [cell for cell in row if cell.strip()]


def _header_under(delimiter: str, head: str, mapping: ColumnMapping) -> Header | None:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows, lines = [], []
    with suppress(csv.Error):  # a very long cell: the rows before it are enough
        for row in islice(reader, SEARCHED_ROWS):
            rows.append(row)
            lines.append(reader.line_num)
    widths = [len(filled(row)) for row in rows]
    if not any(widths):
        return None
    roles = [count_roles(row[: limits.MAX_COLUMNS], mapping) for row in rows]
    if convincing := max(roles) >= CONVINCING_ROLES:
        at = roles.index(max(roles))
    else:
        # The first row that is about as full as any. A pandas index leaves one name empty.
        at = next(at for at, width in enumerate(widths) if width >= max(max(widths) - 1, min(max(widths), 2)))
    below = list(filter(filled, rows[at + 1 :]))
    names = rows[at]
    if below and _have_row_names(
        below, names, delimiter, re.split(r"\r\n?|\n", head, maxsplit=lines[at])[-1]
    ):
        names = ["", *names]
    elif delimiter == " " and names[0] == "#" and all(len(row) < len(names) for row in below):
        names = names[1:]  # the comment mark of NumPy's savetxt
    return Header(delimiter, names, rows[:at], below, lines[at], roles[at] if convincing else 0)


def _have_row_names(rows: list[list[str]], names: list[str], delimiter: str, text: str) -> bool:
    """R's write.table starts each row with a name that the header leaves out. `text` is that of the rows.

    A delimiter inside a cell of every row would look the same, so the names must be as R makes them.
    """
    rows = rows[:10]
    if any(len(row) != len(names) + 1 for row in rows) or not any(row[-1].strip() for row in rows):
        return False
    first = [row[0] for row in rows]
    is_quoted = text.startswith('"') and all(map(str.isdecimal, first)) and len(set(first)) == len(first)
    is_counted = delimiter in " \t" and first == [str(number + 1) for number in range(len(rows))]
    has_bare_time = delimiter == " " and any(re.fullmatch(r"\d\d:\d\d\S*", cell) for cell in rows[0])
    return (is_quoted or is_counted) and not has_bare_time
