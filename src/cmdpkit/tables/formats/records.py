"""Rows as objects: JSON Lines, a JSON array, or the inline rows of a spec."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from cmdpkit import limits
from cmdpkit.errors import InputError
from cmdpkit.tables.common.feature_names import IsVector
from cmdpkit.tables.common.refusals import shown
from cmdpkit.tables.common.roles import is_done, role_of
from cmdpkit.tables.common.table import BATCH_CELLS, RowBlock, Table, text_cells
from cmdpkit.tables.formats.json_text import parse_json
from cmdpkit.tables.formats.vectors import vector_of_values

MAX_LINE_BYTES = 2**24
Fields = Mapping[object, object]
NumberedRecords = list[tuple[int, Fields]]


def json_array(path: Path) -> Iterator[tuple[int, object]]:
    limits.check_limit("bytes of JSON", path.stat().st_size, limits.MAX_JSON_BYTES)
    rows = parse_json(path.read_bytes())
    if isinstance(page := rows, dict):  # as the service sends a policy
        rows = page["rows"]
        if page.get("total", len(rows)) != len(rows):
            raise InputError("this is one page of a longer table: download it with no limit and no cursor")
    return enumerate(rows, 1)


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


def read_records(records: Iterable[tuple[int, object]], is_vector: IsVector) -> Table:
    groups = _groups(records)
    first = next(groups)
    keys = _keys(first)
    vectors = {key for key in keys if is_vector(str(key))}
    notes: list[str] = []

    def column(key: object, rows: NumberedRecords) -> pa.Array:
        values = [record.get(key) for _, record in rows]
        vector = vector_of_values(values) if key in vectors else None
        return text_cells(values) if vector is None else vector

    def batches() -> Iterator[RowBlock]:
        seen = set(keys)
        for rows in filter(None, chain([first], groups)):
            for key in _keys(rows):
                if key not in seen:
                    seen.add(key)
                    limits.check_limit("columns", len(seen), limits.MAX_COLUMNS)
                    notes.append(_late_key_note(str(key), next(at for at, record in rows if key in record)))
            limits.check_limit("cells in a run of sparse rows", len(rows) * len(keys), 100 * BATCH_CELLS)
            yield RowBlock([column(key, rows) for key in keys], np.array([at for at, _ in rows], np.int32))

    return Table(list(map(str, keys)), batches(), notes=notes)


def _groups(records: Iterable[tuple[int, object]]) -> Iterator[NumberedRecords]:
    rows: NumberedRecords = []
    cells = 0
    are_batches = None
    for number, record in records:
        if not isinstance(record, dict | Mapping):
            raise InputError(
                f"row {number} must be an object from column names to cells, not {shown(str(record))}",
                row=number,
            )
        are_batches = _is_batch(record) if are_batches is None else are_batches
        for step in _steps(number, record) if are_batches else (record,):
            rows.append((number, step))
            cells += len(step) + 1
            if cells >= BATCH_CELLS:
                yield rows
                rows, cells = [], 0
    yield rows


def _is_batch(record: Fields) -> bool:
    """Whether it holds a list of steps under each key, as RLlib writes. One step has no list of endings."""
    lists = [str(key) for key, value in record.items() if isinstance(value, list)]
    roles = set(map(role_of, lists))
    return "action" in roles and bool(roles & {"terminated", "truncated", "step"} or any(map(is_done, lists)))


def _steps(number: int, batch: Fields) -> Iterator[Fields]:
    """What is not a list, such as RLlib's `type`, describes the batch and is left out."""
    lists = {key: value for key, value in batch.items() if isinstance(value, list)}
    for key in batch.keys() - lists:
        if role_of(str(key)) in ("state", "next_state", "action"):
            raise InputError(
                f"row {number} holds a batch of steps, as RLlib writes, but its {key!r} is not a list. If "
                "RLlib compressed it, write the file again with output_compress_columns=[]",
                row=number,
                column=str(key),
            )
    if len(lengths := set(map(len, lists.values()))) != 1:
        raise InputError(
            f"row {number} holds a batch of steps, but its lists are not all of one length", row=number
        )
    shared = {key: batch[key] for key in batch.keys() - lists if role_of(str(key)) == "episode"}
    return (shared | {key: values[at] for key, values in lists.items()} for at in range(lengths.pop()))


def _keys(rows: NumberedRecords) -> list[object]:
    return list(dict.fromkeys(chain.from_iterable(record for _, record in rows)))


def _late_key_note(key: str, row: int) -> str:
    if role_of(key) or is_done(key):
        raise InputError(f"row {row} has the key {key!r}, which the rows before it lack", row=row, column=key)
    return f"The key {shown(key)} first appears in row {row}, and was ignored."
