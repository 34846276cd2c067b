"""Columns whose cells are lists or structures, as one column for each part: `obs_0`, `obs_1`, `obs_goal`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmdpkit import limits
from cmdpkit.errors import InputError
from cmdpkit.tables.common.table import RowBlock, Table, distinct_cells, is_blank, text_cells
from cmdpkit.tables.formats.arrow_cells import as_cells


def vector_of(column: pa.Array) -> pa.Array | None:
    """A struct of its parts. None unless it is nested, with the same few parts in every cell."""
    with suppress(pa.ArrowException, ValueError):
        if pa.types.is_nested(column.type) and (parts := dict(_parts("", column))):
            return pa.StructArray.from_arrays(list(parts.values()), [name[1:] for name in parts])
    return None


def vector_of_values(values: Sequence[object]) -> pa.Array | None:
    """As `vector_of`, for Python's own lists and dicts."""
    first = next((value for value in values if value is not None), None)
    if isinstance(first, list | tuple | dict | np.ndarray):
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            if isinstance(first, np.ndarray) and first.ndim > 1:
                values = [value.ravel() if isinstance(value, np.ndarray) else value for value in values]
            return vector_of(pa.array(values, from_pandas=True))
    return None


def _parts(name: str, column: pa.Array, width: int = 1) -> Iterator[tuple[str, pa.Array]]:
    if pa.types.is_struct(column.type):
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from _parts(f"{name}_{field.name}", child, width * column.type.num_fields)
    elif pa.types.is_nested(column.type):
        lengths = pc.unique(pc.list_value_length(column).drop_null()).to_pylist()
        if len(lengths) > 1 or width * sum(lengths) > limits.MAX_FEATURES:
            raise ValueError("the lists are uneven or too long")
        for at in range(sum(lengths)):
            yield from _parts(f"{name}_{at}", pc.list_element(column, at), width * lengths[0])
    else:
        yield name, as_cells(column)


def with_vectors_split(table: Table, *, keep_labels: bool = False) -> Table:
    """The first rows settle the parts. `keep_labels` also keeps whole a vector that could be a label."""
    first = next(table.batches, None)
    batches = chain([first] if first else [], table.batches)
    vectors = {
        at: [field.name for field in column.type]
        for at, column in enumerate(first.columns if first else ())
        if pa.types.is_struct(column.type)
    }
    kept = {at for at in vectors if first and keep_labels and _could_be_label(first.columns[at])}
    names, parts = [], set()
    for at, name in enumerate(table.names):
        own = [f"{name}_{part}" for part in vectors.get(at, ())]
        names += own if own and at not in kept else [name, *own]
        parts.update(own)

    def split(batch: RowBlock) -> RowBlock:
        columns = []
        for at, column in enumerate(batch.columns):
            if at in vectors or pa.types.is_struct(column.type):
                own = _expected_parts(table.names[at], column, vectors.get(at, []), int(batch.rows[0]))
                columns += [_as_labels(own), *own] if at in kept else own
            else:
                columns.append(column)
        return RowBlock(columns, batch.rows)

    outcomes = {name for name in parts if name.startswith(tuple(f"{each}_" for each in table.outcomes))}
    return replace(
        table, names=names, batches=map(split, batches), parts=parts, outcomes=table.outcomes | outcomes
    )


def _expected_parts(name: str, column: pa.Array, expected: list[str], row: int) -> list[pa.Array]:
    if pa.types.is_struct(column.type):
        found = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
        # A structure may leave out a key, but a list that is shorter has lost its places.
        fits = found.keys() <= set(expected) and not any(
            key[-1:].isdecimal() for key in expected - found.keys()
        )
    else:
        texts, codes = distinct_cells(column)
        found, fits = {}, bool(is_blank(texts)[codes].all())
    if not fits:
        raise InputError(
            f"from row {row} on, the cells of column {name!r} do not all have the parts that the first rows "
            "have: give each the same number of values",
            column=name,
        )
    return [found[part] if part in found else pa.nulls(len(column), pa.float64()) for part in expected]


def _could_be_label(vector: pa.Array) -> bool:
    return not any(pa.types.is_floating(field.type) for field in vector.type)


def _as_labels(parts: Sequence[pa.Array]) -> pa.Array:
    cells = [np.array(texts.to_pylist(), object)[codes] for texts, codes in map(distinct_cells, parts)]
    return text_cells(zip(*cells, strict=True))
