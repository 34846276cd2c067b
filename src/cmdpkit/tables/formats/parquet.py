"""Parquet, whose encodings can expand a small file without bound, so it is measured before it is read."""

import base64
import binascii
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from cmdpkit import limits
from cmdpkit.data.transitions import column_key
from cmdpkit.errors import InputError
from cmdpkit.tables.common.feature_names import IsVector
from cmdpkit.tables.common.refusals import UNPACKED_BYTES, refusing_damage
from cmdpkit.tables.common.roles import ColumnMapping, candidates, is_done, role_of
from cmdpkit.tables.common.table import BATCH_CELLS, RowBlock, Table, row_numbers
from cmdpkit.tables.formats.frames import from_arrow

BYTES_PER_NUMBER = 8
# Arrow cannot read these as a dictionary.
_DELTA_ENCODINGS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
# With no buffer, Arrow holds a whole row group of every column at once.
_BUFFER_BYTES = 2**16
_LABEL_ROLES = ("state", "next_state", "action")
_DAMAGE = (pa.ArrowException, OSError, KeyError, UnicodeDecodeError, binascii.Error)


def read_parquet(path: Path, mapping: ColumnMapping, max_bytes: int, is_vector: IsVector) -> Table:
    with refusing_damage("Parquet", *_DAMAGE):
        metadata = parquet.ParquetFile(pa.OSFile(str(path))).metadata
        limits.check_limit("columns", metadata.num_columns, limits.MAX_COLUMNS)
        limits.check_limit("rows", metadata.num_rows, limits.MAX_ROWS)
        limits.check_limit(
            UNPACKED_BYTES, metadata.num_rows * metadata.num_columns * BYTES_PER_NUMBER, max_bytes
        )
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        chunks = [[group.column(at) for group in groups] for at in range(metadata.num_columns)]
        stored_bytes = sum(chunk.total_uncompressed_size for column in chunks for chunk in column)
        limits.check_limit(UNPACKED_BYTES, stored_bytes, max_bytes)
        fields, leaves, flat, ignored = _chosen_fields(metadata, mapping, is_vector)
        cells = sum(chunk.num_values for at in leaves for chunk in chunks[at])
        limits.check_limit(UNPACKED_BYTES, cells * BYTES_PER_NUMBER, max_bytes)
        # A dictionary holds a long text once however many rows share it. Small batches bound the rest.
        plain = [
            at
            for at in leaves
            if metadata.schema.column(at).physical_type == "BYTE_ARRAY"
            and (
                at not in flat or any(_DELTA_ENCODINGS.intersection(chunk.encodings) for chunk in chunks[at])
            )
        ]
        widest_row = sum(
            max((chunk.total_uncompressed_size for chunk in chunks[at]), default=0) for at in plain
        )
        widest_row += sum(max(column.length, 0) for column in metadata.schema)
        as_dictionary = sorted(flat.difference(plain))
        file = parquet.ParquetFile(
            pa.OSFile(str(path)), read_dictionary=as_dictionary, pre_buffer=False, buffer_size=_BUFFER_BYTES
        )
        encoded = _encoded_types(metadata)
    names = [field.name for field in fields]
    _refuse_nested_endings(names, ignored)
    width = max(1, cells // max(metadata.num_rows, 1))
    batch_rows = max(1, min(BATCH_CELLS // width, max_bytes // max(widest_row, 1)))
    notes = [f"Column {name!r} holds lists, and was ignored." for name in ignored]
    blocks = file.reader.iter_batches(batch_rows, range(len(groups)), leaves, use_threads=False)
    batches = _batches(blocks, encoded, max_bytes, is_vector)
    return Table(names, batches, notes=notes, categorical=encoded.keys())


def _chosen_fields(
    metadata: parquet.FileMetaData, mapping: ColumnMapping, is_vector: IsVector
) -> tuple[list[pa.Field], list[int], set[int], list[str]]:
    """The fields to read, their leaf columns, the leaves that are not nested, and the other fields' names.

    One cell of a list can be of any size, so it is read only where it is wanted, and never if it holds text.
    """
    labelled = {column_key(mapping.get(role) or "") for role in _LABEL_ROLES}
    leaves: list[int] = []
    flat: set[int] = set()
    fields, ignored, stop = [], [], 0
    for field in metadata.schema.to_arrow_schema():
        own = range(stop, stop := stop + _count_leaves(field.type))
        if not pa.types.is_nested(getattr(field.type, "storage_type", field.type)):
            flat.update(own)
        else:
            is_label = role_of(field.name) in _LABEL_ROLES or column_key(field.name) in labelled
            lists_text = any(
                leaf.max_repetition_level and leaf.physical_type.endswith("BYTE_ARRAY")
                for leaf in map(metadata.schema.column, own)
            )
            if lists_text or not (is_label or is_vector(field.name)):
                ignored.append(field.name)
                continue
        fields.append(field)
        leaves += own
    return fields, leaves, flat, ignored


def _count_leaves(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_count_leaves(kind.field(at).type) for at in range(kind.num_fields)) or 1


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
    blocks: Iterator[pa.RecordBatch], encoded: Mapping[str, pa.DataType], max_bytes: int, is_vector: IsVector
) -> Iterator[RowBlock]:
    size, first = 0, 1
    with refusing_damage("Parquet", *_DAMAGE):
        for block in blocks:
            block.validate(full=True)
            size += sum(getattr(column, "indices", column).nbytes for column in block.columns)
            limits.check_limit(UNPACKED_BYTES, size, max_bytes)
            columns = []
            for column, field in zip(block.columns, block.schema, strict=True):
                # Arrow reads categories of durations back as bare counts, although it saved their type.
                is_duration = field.name in encoded and pa.types.is_duration(encoded[field.name])
                typed = column.cast(encoded[field.name]) if is_duration else column
                columns.append(from_arrow(typed, field, is_vector(field.name)))
            yield RowBlock(columns, row_numbers(first, len(block)))
            first += len(block)


def _encoded_types(metadata: parquet.FileMetaData) -> dict[str, pa.DataType]:
    """The columns that were saved as categories, with the type of their labels."""
    saved = (metadata.metadata or {}).get(b"ARROW:schema")
    fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))) if saved else ()
    return {field.name: field.type.value_type for field in fields if pa.types.is_dictionary(field.type)}
