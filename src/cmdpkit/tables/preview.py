"""A first look at a table, from which a user can say what its columns are."""

from collections import Counter
from collections.abc import Mapping, Set
from contextlib import suppress

import numpy as np
import pyarrow as pa

from cmdpkit import limits
from cmdpkit.common.arrays import Floats
from cmdpkit.common.record import Record
from cmdpkit.data.features import FeatureKind, kind_of
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.feature_column import NUMBER, FeatureColumn
from cmdpkit.tables.cells.number_column import NumberColumn, check_filled
from cmdpkit.tables.cells.reader import filled_batches, find_signals, header_notes
from cmdpkit.tables.common.feature_names import following_columns, leak_error, leaks, may_be_vector
from cmdpkit.tables.common.roles import LOG, MODEL, candidates, done_as_terminated, is_done
from cmdpkit.tables.common.table import RowBlock, Table, distinct_cells, matches, text_cells
from cmdpkit.tables.formats.sources import Source, open_table

SHOWN_ROWS = 10
SHOWN_CHARACTERS = 200
SHOWN_CATEGORIES = 8
BINS = 16


class Histogram(Record):
    edges: list[float]
    """One more than there are counts. Whole numbers in a short range have a bin each."""
    counts: list[int]


class ColumnPreview(Record):
    """One column, in the rows that were read. It has a `histogram` or `commonest`, unless it is empty."""

    name: str
    feature: FeatureKind | None
    """What it would be read as in `features`. Null if it cannot be a feature."""
    refusal: str | None = None
    """Why it cannot."""
    next_column: str | None = None
    """The column that would give this feature after the step."""
    missing: float = 0
    """The share of its cells."""
    histogram: Histogram | None = None
    commonest: dict[str, int] | None = None
    """How many rows hold each of the commonest labels, the commonest first."""


class TablePreview(Record):
    """The start of a table, and what would be inferred from its header."""

    columns: list[str]
    rows: list[list[str]]
    """The first rows, as text."""
    mapping: dict[str, str]
    """Our name to the file's, for each column that its name makes clear. A model has `probability`."""
    signals: list[str]
    """The other columns that hold numbers in the first part of the file."""
    unusable_columns: dict[str, str]
    """For each other column that holds mostly numbers, the cell that keeps it from being a signal."""
    summaries: list[ColumnPreview]
    """One for each of `columns`."""
    summarised_rows: int
    """How many rows, from the start, the summaries rest on."""
    needs_last_row: bool
    """Whether a log with this mapping must say what the last row of an episode means."""
    notes: list[str]


def preview_table(source: Source, *, max_bytes: int = limits.MAX_TABLE_BYTES) -> TablePreview:
    """Reads only the start, and does not ask that the required columns be there."""
    with open_table(source, {}, max_bytes, lambda name: may_be_vector(name, {}), keep_labels=True) as table:
        names = list(table.names)
        no_rows = RowBlock([text_cells([]) for _ in names], np.empty(0, np.int32))
        batch = next(filled_batches(table), no_rows)
    found = {role: candidates(names, role) for role in (*LOG.roles, "probability")}
    layout = MODEL if found["probability"] and not found["episode"] and not found["truncated"] else LOG
    roles = {role: found[role][0] for role in layout.roles if len(found[role]) == 1}
    roles |= done_as_terminated(names, layout, {}, roles)
    numbers = [NumberColumn(name, None, table.delimiter) for name in names]
    for number, column in zip(numbers, batch.columns, strict=True):
        number.add(column, batch.rows)
    marks = {number.proven_mark for number in numbers if number.proven_mark}
    free = find_signals(table, layout, {}, set(roles.values()))[0]
    unusable = {}
    for name, at in free.items():
        try:
            values = numbers[at].finish(marks)[0]
            # In a log, a row that closes an episode may leave its signals empty.
            check_filled(values if layout is MODEL else values[:0], batch.rows, name)
        except InputError as error:
            texts, codes = distinct_cells(batch.columns[at])
            if matches(texts, NUMBER)[codes].mean() >= 0.5:
                unusable[name] = str(error)
    cells = [distinct_cells(column[:SHOWN_ROWS]) for column in batch.columns]
    shown = [[texts[code].as_py()[:SHOWN_CHARACTERS] for code in codes] for texts, codes in cells]
    marks_last_rows = "terminated" in roles or "truncated" in roles
    is_open = any(map(is_done, names)) or ("next_state" not in roles and bool({"episode", "step"} & {*roles}))
    notes = [f"The column {name!r} cannot serve as a signal ({fault})." for name, fault in unusable.items()]
    return TablePreview(
        columns=names,
        rows=[list(row) for row in zip(*shown, strict=True)],
        mapping={role: names[at] for role, at in roles.items()},
        signals=[name for name, at in free.items() if numbers[at].is_numeric and name not in unusable],
        unusable_columns=unusable,
        summaries=_summaries(table, batch, roles, marks),
        summarised_rows=len(batch.rows),
        needs_last_row=layout is LOG and is_open and not marks_last_rows,
        notes=table.notes + header_notes(names, roles, {}) + notes,
    )


def _summaries(
    table: Table, batch: RowBlock, roles: Mapping[str, int], marks: Set[str]
) -> list[ColumnPreview]:
    names, leaking, following = table.names, leaks(table, roles, {}), following_columns(table.names, {})
    counts, summaries = Counter(names), []
    for at, name in enumerate(names):
        summary = (
            _summary(table, at, batch, marks)
            if len(batch.rows)
            else ColumnPreview(name=name, feature="number")
        )
        refusal, after = summary.refusal, None
        if at in leaking:
            refusal = str(leak_error(name, leaking[at]))
        elif not name or counts[name] > 1:
            refusal = "a feature's column needs a name of its own"
        with suppress(InputError):
            after = None if refusal or (place := following(name)) is None else names[place]
        changed = {"feature": None if refusal else summary.feature, "refusal": refusal, "next_column": after}
        summaries.append(summary.model_copy(update=changed))
    return summaries


def _summary(table: Table, at: int, batch: RowBlock, marks: Set[str]) -> ColumnPreview:
    name, column = table.names[at], FeatureColumn(table, [at])
    try:
        column.columns[0].add(batch.columns[at], batch.rows)
        cells = column.finish(batch.rows, marks)
    except InputError as error:
        return _refused(name, batch.columns[at], str(error))
    known = cells.own[~np.isnan(cells.own)]
    counts = np.bincount(known.astype(np.intp)) if cells.categories else ()
    return ColumnPreview(
        name=name,
        feature=kind_of(cells.categories),
        missing=1 - len(known) / len(cells.own),
        histogram=_histogram(known) if cells.categories is None and len(known) else None,
        commonest=_commonest(dict(zip(cells.categories, counts, strict=False))) if cells.categories else None,
    )


def _refused(name: str, column: pa.Array, refusal: str) -> ColumnPreview:
    texts, codes = distinct_cells(column)
    counts: Counter[str] = Counter()
    for text, count in zip(texts.to_pylist(), np.bincount(codes), strict=False):
        counts[text.strip()[:SHOWN_CHARACTERS]] += count
    missing = counts.pop("", 0) / len(codes)
    return ColumnPreview(
        name=name, feature=None, refusal=refusal, missing=missing, commonest=_commonest(counts)
    )


def _commonest(counts: Mapping[str, int]) -> dict[str, int]:
    return {label: int(count) for label, count in Counter(counts).most_common(SHOWN_CATEGORIES) if count}


def _histogram(values: Floats) -> Histogram:
    least, greatest = values.min(), values.max()
    if greatest - least < BINS and (least == greatest or not (values % 1).any()):
        edges = least - 0.5 + np.arange(greatest - least + 2)
    else:
        edges = np.linspace(least, greatest, BINS + 1)
    return Histogram(edges=edges.tolist(), counts=np.histogram(values, edges)[0].tolist())
