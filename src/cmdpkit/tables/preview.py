"""A first look at a table, from which a user can say what its columns are."""

import numpy as np

from cmdpkit import limits
from cmdpkit.common.record import Record
from cmdpkit.tables.cells.number_column import NumberColumn
from cmdpkit.tables.cells.reader import filled_batches, find_signals, header_notes
from cmdpkit.tables.common.roles import LOG, MODEL, candidates, done_as_terminated, is_done
from cmdpkit.tables.common.table import RowBlock, distinct_cells, text_cells
from cmdpkit.tables.formats.sources import Source, open_table

SHOWN_ROWS = 10
SHOWN_CHARACTERS = 200


class TablePreview(Record):
    """The start of a table, and what would be inferred from its header."""

    columns: list[str]
    rows: list[list[str]]
    """The first rows, as text."""
    mapping: dict[str, str]
    """Our name to the file's, for each column that its name makes clear. A model has `probability`."""
    signals: list[str]
    """The other columns that hold numbers in the first part of the file."""
    needs_last_row: bool
    """Whether a log with this mapping must say what the last row of an episode means."""
    notes: list[str]


def preview_table(source: Source, *, max_bytes: int = limits.MAX_TABLE_BYTES) -> TablePreview:
    """Reads only the start, and does not ask that the required columns be there."""
    with open_table(source, {}, max_bytes, lambda _: False) as table:
        names = list(table.names)
        no_rows = RowBlock([text_cells([]) for _ in names], np.empty(0, np.int32))
        batch = next(filled_batches(table), no_rows)
    found = {role: candidates(names, role) for role in (*LOG.roles, "probability")}
    layout = MODEL if found["probability"] and not found["episode"] and not found["truncated"] else LOG
    roles = {role: found[role][0] for role in layout.roles if len(found[role]) == 1}
    roles |= done_as_terminated(names, layout, {}, roles)
    signals = []
    for name, at in find_signals(table, layout, {}, set(roles.values()))[0].items():
        column = NumberColumn(name, None, table.delimiter)
        column.add(batch.columns[at], batch.rows)
        if column.is_numeric:
            signals.append(name)
    cells = [distinct_cells(column[:SHOWN_ROWS]) for column in batch.columns]
    shown = [[texts[code].as_py()[:SHOWN_CHARACTERS] for code in codes] for texts, codes in cells]
    marks_last_rows = "terminated" in roles or "truncated" in roles
    is_open = "next_state" not in roles or any(map(is_done, names))
    return TablePreview(
        columns=names,
        rows=[list(row) for row in zip(*shown, strict=True)],
        mapping={role: names[at] for role, at in roles.items()},
        signals=signals,
        needs_last_row=layout is LOG and is_open and not marks_last_rows,
        notes=table.notes + header_notes(names, roles, {}),
    )
