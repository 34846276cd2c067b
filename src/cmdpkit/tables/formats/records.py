"""RecordsByRow as objects: JSON Lines, a JSON array, or the inline rows of a spec."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from cmdpkit import limits
from cmdpkit.errors import InputError
from cmdpkit.tables.common.refusals import shown
from cmdpkit.tables.common.roles import count_roles, is_done
from cmdpkit.tables.common.table import BATCH_CELLS, RowBlock, Table, text_cells
from cmdpkit.tables.formats.json_text import parse_json

MAX_LINE_BYTES = 2**24
RecordsByRow = dict[int, Mapping[object, object]]


def json_array(path: Path) -> Iterator[tuple[int, object]]:
    limits.check_limit("bytes of JSON", path.stat().st_size, limits.MAX_JSON_BYTES)
    return enumerate(parse_json(path.read_bytes()), 1)


def json_lines(path: Path) -> Iterator[tuple[int, object]]:
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            limits.check_limit("bytes in one line", len(line), MAX_LINE_BYTES)
            limits.check_limit("rows", number, limits.MAX_ROWS)
            if not line.isspace():
                try:
                    yield number, parse_json(line)
                except InputError as error:
                    message = f"row {number} (JSON Lines has one object on each line): {error}"
                    raise type(error)(message, row=number) from None


def read_records(records: Iterable[tuple[int, object]]) -> Table:
    groups = _groups(records)
    first = next(groups)
    keys = _keys(first)
    notes: list[str] = []

    def batches() -> Iterator[RowBlock]:
        seen = set(keys)
        for rows in chain([first], groups):
            for key in _keys(rows):
                if key not in seen:
                    seen.add(key)
                    limits.check_limit("columns", len(seen), limits.MAX_COLUMNS)
                    notes.append(_late_key_note(str(key), next(at for at in rows if key in rows[at])))
            limits.check_limit("cells in a run of sparse rows", len(rows) * len(keys), 100 * BATCH_CELLS)
            columns = [text_cells([row.get(key) for row in rows.values()]) for key in keys]
            yield RowBlock(columns, np.fromiter(rows, np.int32))

    return Table(list(map(str, keys)), batches(), notes=notes)


def _groups(records: Iterable[tuple[int, object]]) -> Iterator[RecordsByRow]:
    rows: RecordsByRow = {}
    cells = 0
    for number, record in records:
        if not isinstance(record, dict | Mapping):
            raise InputError(
                f"row {number} must be an object from column names to cells, not {shown(str(record))}",
                row=number,
            )
        rows[number] = record
        cells += len(record) + 1
        if cells >= BATCH_CELLS:
            yield rows
            rows, cells = {}, 0
    yield rows


def _keys(rows: RecordsByRow) -> list[object]:
    return list(dict.fromkeys(chain.from_iterable(rows.values())))


def _late_key_note(key: str, row: int) -> str:
    if count_roles([key], {}) or is_done(key):
        raise InputError(f"row {row} has the key {key!r}, which the rows before it lack", row=row, column=key)
    return f"The key {shown(key)} first appears in row {row}, and was ignored."
