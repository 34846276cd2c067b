"""Parquet, whose encodings can expand a small file without bound, so it is measured before it is read."""

import base64
import binascii
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from cmdpkit import limits
from cmdpkit.errors import InputError
from cmdpkit.tables.common.refusals import UNPACKED_BYTES, refusing_damage
from cmdpkit.tables.common.roles import candidates, is_done
from cmdpkit.tables.common.table import BATCH_CELLS, RowBlock, Table, row_numbers
from cmdpkit.tables.formats.frames import as_cells

BYTES_PER_NUMBER = 8
# Arrow cannot read these as a dictionary.
_DELTA_ENCODINGS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
_DAMAGE = (pa.ArrowException, OSError, KeyError, UnicodeDecodeError, binascii.Error)


def read_parquet(path: Path, max_bytes: int) -> Table:
    with refusing_damage("Parquet", *_DAMAGE):
        metadata = parquet.ParquetFile(pa.OSFile(str(path))).metadata
        limits.check_limit("columns", metadata.num_columns, limits.MAX_COLUMNS)
        limits.check_limit("rows", metadata.num_rows, limits.MAX_ROWS)
        limits.check_limit(
            UNPACKED_BYTES, metadata.num_rows * metadata.num_columns * BYTES_PER_NUMBER, max_bytes
        )
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
        limits.check_limit(UNPACKED_BYTES, sum(chunk.total_uncompressed_size for chunk in chunks), max_bytes)
        schema = metadata.schema.to_arrow_schema()
        # One cell of a list or a structure can be of any size.
        names = [column.name for column in schema if not pa.types.is_nested(column.type)]
        # A dictionary holds a long text once however many rows share it. Small batches bound the rest.
        deltas = [chunk for chunk in chunks if _DELTA_ENCODINGS.intersection(chunk.encodings)]
        delta_names = {chunk.path_in_schema for chunk in deltas}
        widest_row = len(delta_names) * max((chunk.total_uncompressed_size for chunk in deltas), default=0)
        widest_row += sum(max(column.length, 0) for column in metadata.schema)
        as_dictionary = [name for name in names if name not in delta_names]
        file = parquet.ParquetFile(pa.OSFile(str(path)), read_dictionary=as_dictionary, pre_buffer=False)
    if len(set(names)) < len(names):
        raise InputError("two columns of the Parquet file have the same name: rename one")
    _refuse_nested_endings(names, [name for name in schema.names if name not in names])
    batch_rows = max(1, min(BATCH_CELLS // max(len(names), 1), max_bytes // max(widest_row, 1)))
    notes = [f"Column {name!r} holds lists, and was ignored." for name in schema.names if name not in names]
    return Table(names, _batches(file, names, batch_rows, max_bytes), notes=notes)


def _refuse_nested_endings(flat: list[str], nested: list[str]) -> None:
    """Ignoring such a column would read each ending as a step after which the episode goes on."""
    if candidates(flat, "terminated"):
        return
    for at, name in enumerate(nested):
        if is_done(name) or at in candidates(nested, "terminated"):
            raise InputError(
                f"column {name!r} holds lists: give it one true or false in each row", column=name
            )


def _batches(
    file: parquet.ParquetFile, names: list[str], batch_rows: int, max_bytes: int
) -> Iterator[RowBlock]:
    size, first = 0, 1
    with refusing_damage("Parquet", *_DAMAGE):
        durations = _encoded_durations(file.metadata)
        for block in file.iter_batches(batch_rows, columns=names, use_threads=False):
            block.validate(full=True)
            size += sum(getattr(column, "indices", column).nbytes for column in block.columns)
            limits.check_limit(UNPACKED_BYTES, size, max_bytes)
            columns = []
            for name in names:
                column = block.column(name).cast(durations[name]) if name in durations else block.column(name)
                columns.append(as_cells(column, block.schema.field(name)))
            yield RowBlock(columns, row_numbers(first, len(block)))
            first += len(block)


def _encoded_durations(metadata: parquet.FileMetaData) -> dict[str, pa.DataType]:
    """Arrow reads categories of durations back as bare counts, although it saved their type."""
    saved = (metadata.metadata or {}).get(b"ARROW:schema")
    fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))) if saved else ()
    encoded = {field.name: field.type.value_type for field in fields if pa.types.is_dictionary(field.type)}
    return {name: kind for name, kind in encoded.items() if pa.types.is_duration(kind)}
