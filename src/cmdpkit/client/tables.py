"""Whatever the readers take, as a file to upload.

A table in memory is sent as the cells that the reader sees in it, with nothing interpreted, so the service
makes the same of it as this process would.
"""

import io
import os
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from cmdpkit.data.transitions import Log, Transitions
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.tables.common.feature_names import vectors_among
from cmdpkit.tables.common.roles import ColumnMapping
from cmdpkit.tables.common.table import RowBlock, Table, distinct_cells, row_numbers, text_cells, to_arrow
from cmdpkit.tables.formats.archives import minari_files
from cmdpkit.tables.formats.sources import readable, table_in_memory
from cmdpkit.tables.writing import csv_chunks

File = tuple[str, IO[bytes]]
"""A name, and content that the caller closes."""


def as_files(source: object, features: Sequence[str], mapping: ColumnMapping) -> list[File]:
    """There is one, except for a log that was read from several."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        return [
            (path.resolve().name, _zipped(path)) if path.is_dir() else (path.name, readable(path).open("rb"))
        ]
    if isinstance(source, AnyPolicy):
        return [("upload", io.BytesIO("".join(csv_chunks(source.columns())).encode()))]
    if isinstance(source, Transitions):
        return [("upload", _parquet(table)) for table in _tables_of(source)]
    return [("upload", _parquet(table_in_memory(source, vectors_among(features, mapping))))]


def _zipped(folder: Path) -> IO[bytes]:
    paths, file = minari_files(folder), tempfile.TemporaryFile()  # noqa: SIM115
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for path in paths:
            archive.write(path, path.relative_to(folder))
    return file


def _tables_of(read: Transitions) -> Iterator[Table]:
    arrays = read.arrays()
    features = read.features if isinstance(read, Log) else None
    kinds = zip(features.names, features.categories, strict=True) if features else ()
    categorical = {name for name, categories in kinds if categories is not None}
    for rows in read.batch_rows if isinstance(read, Log) else [slice(None)]:
        columns = [
            text_cells(each[rows]) if each.dtype == object else to_arrow(np.ascontiguousarray(each[rows]))
            for each in arrays.values()
        ]
        block = RowBlock(columns, row_numbers(1, len(columns[0])))
        yield Table(list(arrays), iter([block]), categorical=categorical)


def _parquet(table: Table) -> IO[bytes]:
    batches = [list(map(_plain, batch.columns)) for batch in table.batches]
    columns = [_joined(parts) for parts in zip(*batches, strict=True)]
    columns = [
        column.dictionary_encode() if name in table.categorical and column.type != pa.null() else column
        for name, column in zip(table.names, columns, strict=False)
    ]
    file = io.BytesIO()
    parquet.write_table(pa.Table.from_arrays(columns, list(table.names)[: len(columns)]), file)
    return file


def _plain(column: pa.Array) -> pa.Array:
    """Parquet marks a dictionary as categorical. An empty cell is null, which fits any type."""
    if pa.types.is_struct(column.type):
        return pa.StructArray.from_arrays(
            list(map(_plain, column.flatten())), [each.name for each in column.type]
        )
    if not pa.types.is_dictionary(column.type):
        return column
    texts, codes = distinct_cells(column)
    if texts[:2].to_pylist() == [""]:
        return pa.nulls(len(column))
    return texts.cast(pa.large_string()).take(to_arrow(codes))


def _joined(parts: Sequence[pa.Array]) -> pa.ChunkedArray:
    return pa.concat_tables([pa.table([part], [""]) for part in parts], promote_options="permissive").column(
        0
    )
