"""CSV and TSV. Every cell is read as text, so no type is ever guessed from the first rows."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from cmdpkit import limits
from cmdpkit.common.arrays import Flags
from cmdpkit.errors import InputError, LimitError
from cmdpkit.tables.common.refusals import shown
from cmdpkit.tables.common.roles import ColumnMapping
from cmdpkit.tables.common.table import (
    RowBlock,
    Table,
    any_holds,
    distinct_cells,
    is_blank,
    matches,
    row_numbers,
    to_arrow,
    to_numpy,
)
from cmdpkit.tables.formats.header import SEARCHED_BYTES, Header, filled, find_header, text_blocks

BLOCK_BYTES = 2 * 2**20
# Work is done once for each column of a block, so a wide table needs larger ones.
BLOCK_BYTES_PER_COLUMN = 2**13
# Each such line costs a call into Python.
MAX_LINES_OF_SPACES = 1_000_000
_ENCODED = pa.dictionary(pa.int32(), pa.string())
_LONG_DECIMAL = re.compile(r"-?[0-9]+[.,][0-9]{4}\S*")
_DELIMITER_NAMES = {";": "semicolons", "\t": "tabs", "|": "vertical bars", " ": "spaces"}


def read_delimited(path: Path, mapping: ColumnMapping) -> Table:
    header = find_header(path, mapping)
    if header is None:
        raise InputError("the file is empty: it needs a header and rows")
    name = _DELIMITER_NAMES.get(header.delimiter)
    return table_below(path, header, header.delimiter, [f"Cells are separated by {name}."] if name else [])


def _skipped_rows_notes(header: Header) -> list[str]:
    """Raises if what stands above the header looks like data."""
    for number, row in enumerate(header.above, 1):
        is_full = len(row) == len(header.names) and len(filled(row)) >= max(3, len(filled(header.names)))
        if is_full and any(re.fullmatch(r"\s*-?[\d.,]+\s*", cell) for cell in row):
            raise InputError(
                f"row {number} looks like data, but the header is row {len(header.above) + 1}: move the "
                "header to the top",
                row=number,
            )
    if titles := [cell for row in header.above for cell in filled(row)]:
        return [
            f"The header is row {len(header.above) + 1}. What is above it was skipped: {shown(titles[0])}."
        ]
    return []


def table_below(path: Path, header: Header, delimiter: str | None, notes: list[str]) -> Table:
    notes = _skipped_rows_notes(header) + notes
    # Some programs end each row with a delimiter but not the header, or the reverse.
    width = len(header.names)
    if header.below:
        first = header.below[0]
        if not filled(first[width:]) and not filled(header.names[len(first) :]):
            width = len(first)
    limits.check_limit("columns", width, limits.MAX_COLUMNS)
    return Table(header.names[:width], _batches(path, header, width), delimiter, notes)


class _RaggedRows:
    """Receives each row with the wrong number of cells. Only a blank one may be skipped."""

    def __init__(self, header: Header) -> None:
        self.delimiter = header.delimiter
        self.shift = len(header.above) + 1 - header.lines
        self.skipped: list[int] = []
        self.error: InputError | None = None

    def __call__(self, row: csv.InvalidRow) -> str:
        number = row.number + self.shift
        if row.text.replace(self.delimiter, "").strip(' \t\xa0"\x1a'):
            self.error = InputError(
                f"row {number} has {row.actual_columns} cells, but the header has {row.expected_columns}: "
                f"{shown(row.text)}. Remove it if it is not data, and put quotes around any cell that holds "
                f"a {self.delimiter!r}"
                + (". Separate cells by one space only" if self.delimiter == " " else ""),
                row=number,
            )
        elif len(self.skipped) >= MAX_LINES_OF_SPACES:
            self.error = LimitError(f"the file is past the limit of {MAX_LINES_OF_SPACES:,} blank lines")
        self.skipped.append(number)
        return "error" if self.error else "skip"


def _batches(path: Path, header: Header, width: int) -> Iterator[RowBlock]:
    is_short = not header.below and path.stat().st_size < BLOCK_BYTES
    if is_short and len(path.read_bytes().splitlines()) <= header.lines:
        return
    keys = list(map(str, range(width)))
    block_bytes = max(BLOCK_BYTES, width * BLOCK_BYTES_PER_COLUMN)
    ragged, source = _RaggedRows(header), pa.OSFile(str(path))
    types = {key: pa.string() if _is_measured(header, at) else _ENCODED for at, key in enumerate(keys)}
    try:
        reader = csv.open_csv(
            source,
            csv.ReadOptions(
                use_threads=False, block_size=block_bytes, skip_rows=header.lines, column_names=keys
            ),
            csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=ragged,
            ),
            csv.ConvertOptions(column_types=types),
        )
        first = len(header.above) + 2
        for block in reader:
            rows = row_numbers(first, len(block))
            first += len(block)
            if len(skipped := np.array(ragged.skipped)):
                rows += np.searchsorted(skipped - np.arange(len(skipped)), rows, "right")
            each = to_arrow(row_numbers(0, len(block)))
            columns = [
                column
                if column.type == _ENCODED
                else pa.DictionaryArray.from_arrays(each, column, safe=False)
                for column in block.columns
            ]
            _check_split(RowBlock(columns, rows), header)
            yield RowBlock(columns[: len(header.names)], rows)
    except (pa.ArrowInvalid, UnicodeDecodeError):
        if ragged.error:
            raise ragged.error from None
        # Arrow has one type of error for bad bytes and for a row that no block holds. Bad bytes raise here.
        deque(islice(text_blocks(path), source.tell() // SEARCHED_BYTES + 2), maxlen=0)
        raise LimitError(
            f"a row is past the limit of {block_bytes:,} bytes, or has a quote that is never closed"
        ) from None


def _is_measured(header: Header, at: int) -> bool:
    """Whether its first cells are long decimals that all differ. Looking for repeats would then be wasted."""
    cells = filled([row[at] for row in header.below if at < len(row)])
    return len(set(cells)) == len(cells) > 20 and all(map(_LONG_DECIMAL.fullmatch, cells))


def _check_split(batch: RowBlock, header: Header) -> None:
    """Refuse the two ways in which rows can be split wrongly and still have the right number of cells."""
    # A downloaded policy must read back whatever its labels. One that lost rows fails to cover its states.
    is_policy = list(header.names) in (
        ["state", "action", "probability"],
        ["step", "state", "action", "probability"],
    )
    for at, column in enumerate(batch.columns):
        texts, codes = distinct_cells(column)
        if at >= len(header.names):
            wrong, problem = ~is_blank(texts), "has more cells than the header"
        elif not is_policy and any_holds(texts, "\r\n"):
            wrong = _holds_rows(texts, header.delimiter, len(batch.columns))
            problem = "opens a quote that runs on over the rows below it. Close or remove the quote"
        else:
            continue
        if wrong.any():
            row = int(batch.rows[wrong[codes].argmax()])
            raise InputError(f"row {row} {problem}", row=row)


def _holds_rows(texts: pa.Array, delimiter: str, width: int) -> Flags:
    """A stray quote runs on to the next one, and takes whole rows into its cell.

    Unlike a comment of several lines, such a cell has just the delimiters of those rows, and their numbers.
    """
    delimiters = to_numpy(pc.count_substring(texts, delimiter))
    edge = f"[\r\n{delimiter}]"
    return (
        (delimiters > 0)
        & (delimiters % max(width - 1, 1) == 0)
        & matches(texts, r"(?s).*[\r\n].*")
        & matches(texts, f"(?s).*{edge} *[-+]?[0-9][-+0-9.,e]* *(?:{edge}.*)?")
    )
