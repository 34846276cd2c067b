"""The one reader of models, logs and policies: from any source to columns of labels, numbers and flags."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress

import numpy as np
import pyarrow as pa

from cmdpkit import limits
from cmdpkit.common.arrays import Codes, Flags, Floats
from cmdpkit.common.labels import preview
from cmdpkit.data.features import kind_of
from cmdpkit.data.transitions import Defect
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.cells.feature_column import CellsBothWays, FeatureColumn
from cmdpkit.tables.cells.label_column import LabelColumn, encode, refuse_measurements
from cmdpkit.tables.cells.number_column import NumberColumn
from cmdpkit.tables.cells.time_column import TimeColumn
from cmdpkit.tables.common.feature_names import (
    FeaturePlace,
    find_features,
    leak_error,
    leaks,
    unused_states,
    vectors_among,
)
from cmdpkit.tables.common.refusals import shown
from cmdpkit.tables.common.roles import (
    LOG,
    POLICY,
    RULES,
    ColumnMapping,
    Layout,
    assign_roles,
    find_mapped,
    is_rules,
)
from cmdpkit.tables.common.table import RowBlock, Table, distinct_cells, is_blank, to_arrow
from cmdpkit.tables.formats.sources import Source, open_table

# Each kind of label, the roles that share its labels, and how many there may be.
# Episodes have the most labels, so they go first, while the other columns still take little memory.
_LABELS = (
    ("episodes", ("episode",), limits.MAX_ROWS),
    ("states", ("state", "next_state"), limits.MAX_STATES),
    ("actions", ("action",), limits.MAX_ACTIONS),
    ("rules", ("when",), limits.MAX_RULES),
    ("origins", ("learned_from",), limits.MAX_ACTIONS),
)
_LABEL_ROLES = {role for _, roles, _ in _LABELS for role in roles}
_LONG_ROLES = ("when", "learned_from")
_NAMELESS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_INDEX = re.compile(r"|Unnamed: 0")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt", re.IGNORECASE)

ColumnReader = LabelColumn | NumberColumn | TimeColumn | CellsBothWays


def read_table(
    source: Source, layout: Layout, mapping: ColumnMapping, max_bytes: int, features: Sequence[str] = ()
) -> Contents:
    expected = {f"feature {name}": name for name in features} | dict(mapping)
    with open_table(source, expected, max_bytes, vectors_among(features, mapping)) as table:
        names = table.names
        if not names:
            raise InputError(f"the {layout.kind} has no rows")
        layout = RULES if layout is POLICY and is_rules(names, mapping) else layout
        places = find_features(table, features, mapping) if features else {}
        roles, unused = _roles_beside(places, table, layout, mapping)
        taken = {*roles.values(), *unused, *(at for place in places.values() for at in place.columns)}
        signals, defects = find_signals(table, layout, mapping, taken)
        # A job's policy must read back, whatever labels its stored inputs have.
        labels = {
            role: LabelColumn(names[at], admits_errors=not layout.has_signals, is_long=role in _LONG_ROLES)
            for role, at in roles.items()
            if role in _LABEL_ROLES
        }
        numbers = {
            role: NumberColumn(names[at], role, table.delimiter)
            for role, at in roles.items()
            if role not in labels
        }
        others = {name: NumberColumn(names[at], None, table.delimiter) for name, at in signals.items()}
        described = {name: FeatureColumn(table, place.columns) for name, place in places.items()}
        is_order_open = layout.is_log and "step" not in roles
        steps = [roles["step"]] if layout.is_log and "step" in roles else []
        times = {at: TimeColumn(names[at]) for at in (signals.values() if is_order_open else steps)}
        index = (
            NumberColumn("", None, table.delimiter) if is_order_open and _INDEX.fullmatch(names[0]) else None
        )
        readers: list[tuple[int, ColumnReader]] = [
            *times.items(),
            *([(0, index)] if index else []),
            *((roles[role], column) for role, column in (labels | numbers).items()),
            *((signals[name], column) for name, column in others.items()),
            *(reader for column in described.values() for reader in column.readers),
        ]
        rows = _read_rows(table, readers, layout)
        del readers

    contents = Contents(
        header=names,
        names={role: names[at] for role, at in roles.items()},
        rows=rows,
        defects=defects,
        notes=table.notes + header_notes(names, roles, mapping),
    )
    contents.notes += [f"Column {names[at]!r} is not one of the features, and was not used." for at in unused]
    for name, place in reversed(places.items()):
        if place.following is not None:
            contents.names |= {"state": name, "next_state": names[place.following]}
    if layout.is_log:
        refuse_measurements(labels, len(rows))
    _finish_labels(contents, labels, table.delimiter)
    contents.clocks = [clock for column in times.values() for clock in column.readings()]
    if contents.clocks and "step" in numbers:
        del numbers["step"]
        if doubt := contents.clocks[0].doubt:
            raise doubt
    if index:
        with suppress(InputError):
            contents.index[""] = index.finish(set())[0]
    _finish_numbers(contents, numbers, others, described)
    _release_memory()
    return contents


def _roles_beside(
    features: Mapping[str, FeaturePlace], table: Table, layout: Layout, mapping: ColumnMapping
) -> tuple[dict[str, int], list[int]]:
    """The column in each role, and the columns of states that the features replace."""
    roles = assign_roles(table.names, layout, mapping)
    if not features:
        return roles, []
    # Listed as a feature, t is as likely a temperature.
    if (
        "step" in roles
        and "step" not in mapping
        and table.names[roles["step"]] in {"t", "T"} & features.keys()
    ):
        del roles["step"]
    leaking = leaks(table, roles, mapping)
    for name, place in features.items():
        if place.own in leaking:
            raise leak_error(name, leaking[place.own])
    taken = [*roles.values(), *(at for place in features.values() for at in place.columns)]
    return roles, unused_states(table.names, mapping, taken)


def find_signals(
    table: Table, layout: Layout, mapping: ColumnMapping, taken: Set[int]
) -> tuple[dict[str, int], dict[str, Defect]]:
    """The position of each column that may be a signal, and the names that several columns share."""
    if not layout.has_signals:
        return {}, {}
    names, roles = table.names, LOG.roles if layout.is_log else layout.roles
    renamed = {
        name: at
        for name, at in find_mapped(names, mapping).items()
        if name not in roles and not (name.startswith("next_") and at in taken)
    }
    taken = {*taken, *renamed.values(), *(at for at, name in enumerate(names) if name in table.parts)}
    free = [at for at, name in enumerate(names) if at not in taken and not _NAMELESS.fullmatch(name)]
    counts = Counter(names[at] for at in free if names[at] not in mapping or names[at] in roles)
    defects = {
        name: Defect(f"{count} columns are called {name!r}: rename all but one")
        for name, count in counts.items()
        if count > 1
    }
    return {names[at]: at for at in free if counts[names[at]] == 1} | renamed, defects


def header_notes(names: Sequence[str], roles: Mapping[str, int], mapping: ColumnMapping) -> list[str]:
    notes = [
        f"Column {names[at]!r} was read as {role}."
        for role, at in roles.items()
        if role not in mapping and names[at] != role
    ]
    if nameless := [str(at) for at, name in enumerate(names, 1) if _NAMELESS.fullmatch(name)]:
        notes.append(
            f"Columns with no name, such as an index, were ignored: number {', '.join(nameless[:8])}."
        )
    return notes


def filled_batches(table: Table) -> Iterator[RowBlock]:
    """The table without its empty rows, within the limits on its size."""
    seen = kept = 0
    for batch in table.batches:
        seen += len(batch.rows)
        limits.check_limit("rows", seen, limits.MAX_ROWS)
        limits.check_limit("cells", seen * len(table.names), limits.MAX_CELLS)
        blank = _blank_rows(batch)
        if blank.all():
            continue
        if blank.any():
            filled = np.flatnonzero(~blank)
            batch = RowBlock([column.take(to_arrow(filled)) for column in batch.columns], batch.rows[filled])
        kept += len(batch.rows)
        yield batch
    if kept < seen:
        table.notes.append(f"Empty rows were skipped ({seen - kept:,}).")


def _blank_rows(batch: RowBlock) -> Flags:
    blank = np.ones(len(batch.rows), np.bool_)
    for column in batch.columns:
        if pa.types.is_integer(column.type) and not column.null_count:
            return np.zeros_like(blank)
        texts, codes = distinct_cells(column)
        blank &= is_blank(texts)[codes]
        if not blank.any():
            break
    return blank


def _read_rows(table: Table, readers: Sequence[tuple[int, ColumnReader]], layout: Layout) -> Codes:
    """Pass each column to its reader, and return the numbers of the rows."""
    rows = []
    for batch in filled_batches(table):
        for at, reader in readers:
            reader.add(batch.columns[at], batch.rows)
        rows.append(batch.rows)
    if not rows:
        raise InputError(f"the {layout.kind} has a header but no rows")
    # In a model or a policy, the sum of the probabilities gives such a row away.
    if layout.is_log:
        _refuse_totals(batch)
    return np.concatenate(rows)


def _refuse_totals(last: RowBlock) -> None:
    for column in last.columns:
        if not pa.types.is_dictionary(column.type):
            return
        texts, codes = distinct_cells(column)
        if cell := texts[codes[-1]].as_py().strip():
            if _TOTAL.fullmatch(cell) and np.count_nonzero(codes == codes[-1]) == 1:
                row = int(last.rows[-1])
                raise InputError(f"row {row} starts with {shown(cell)}: remove the row of totals", row=row)
            return


def _release_memory() -> None:
    pa.default_memory_pool().release_unused()


def _finish_labels(contents: Contents, columns: dict[str, LabelColumn], delimiter: str | None) -> None:
    for kind, roles, limit in _LABELS:
        if present := [role for role in roles if role in columns]:
            labels, codes, notes = encode([columns.pop(role) for role in present], delimiter, kind, limit)
            contents.labels[kind] = labels
            contents.codes.update(zip(present, codes, strict=True))
            contents.notes += notes
            _release_memory()


def _finish_numbers(
    contents: Contents,
    roles: dict[str, NumberColumn],
    signals: dict[str, NumberColumn],
    features: dict[str, FeatureColumn],
) -> None:
    """Each column is let go as soon as it is finished, to keep the peak of memory low."""
    marks = {column.proven_mark for column in (*roles.values(), *signals.values()) if column.proven_mark}
    marks.update(mark for feature in features.values() for mark in feature.proven_marks)
    with_commas = []

    def finish(column: NumberColumn) -> Floats:
        _release_memory()
        values, mark = column.finish(marks)
        if mark == ",":
            with_commas.append(column.name)
        return values

    for role in list(roles):
        contents.numbers[role] = finish(roles.pop(role))
    for name in list(signals):
        try:
            contents.signals[name] = finish(signals.pop(name))
        except InputError as error:
            contents.set_aside(name, error)
    for name in list(features):
        _release_memory()
        feature = features.pop(name)
        contents.features[name] = feature.finish(contents.rows, marks)
        contents.notes += feature.notes
        with_commas += [name] * feature.has_decimal_commas
    if contents.features:
        contents.places = np.arange(len(contents), dtype=np.int32)
    if texts := [
        name for name, cells in contents.features.items() if kind_of(cells.categories) == "category"
    ]:
        contents.notes.append(f"These features were read as categories: {preview(texts, 20)}.")
    if with_commas:
        contents.notes.append(f"Decimal commas were read in {preview(with_commas)}.")
