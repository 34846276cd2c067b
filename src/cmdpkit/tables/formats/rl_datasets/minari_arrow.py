"""Minari's Arrow and Parquet layouts: a folder for each episode, with one row for each observation."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from cmdpkit import limits
from cmdpkit.errors import InputError
from cmdpkit.tables.common.feature_names import IsVector
from cmdpkit.tables.common.refusals import UNPACKED_BYTES, refusing_damage
from cmdpkit.tables.common.table import Table, to_numpy
from cmdpkit.tables.formats.archives import head_of
from cmdpkit.tables.formats.rl_datasets.minari import Episode, minari_table, read_episode
from cmdpkit.tables.formats.rl_datasets.spaces import in_order

_DAMAGE = (pa.ArrowException, OSError, EOFError, UnicodeDecodeError, struct.error)
_PADDED = ("actions", "rewards", "terminations", "truncations")
_ARROW_MAGIC = b"ARROW1\0\0"


def read_minari_parts(parts: Mapping[int, list[Path]], max_bytes: int, is_vector: IsVector) -> Table:
    """`parts` has the files of each episode."""
    return minari_table(_episodes(parts, max_bytes), is_vector)


def _episodes(parts: Mapping[int, list[Path]], max_bytes: int) -> Iterator[Episode]:
    size = 0
    for number, paths in sorted(parts.items()):
        with refusing_damage("Minari", *_DAMAGE):
            tables = []
            for path in paths:
                read = _read_arrow if head_of(path).startswith(_ARROW_MAGIC) else _read_parquet
                tables.append(read(path, max_bytes - size))
                size += max(tables[-1].nbytes, 8 * tables[-1].num_rows * tables[-1].num_columns)
                limits.check_limit(UNPACKED_BYTES, size, max_bytes)
            table = pa.concat_tables(tables)
            table.validate(full=True)
            leaves = {
                keys: values[:-1] if name in _PADDED else values
                for name, column in zip(table.column_names, table.columns, strict=True)
                for keys, values in _leaves((name,), column.combine_chunks())
            }
        yield read_episode(number, leaves, np.asarray)


def _read_parquet(path: Path, max_bytes: int) -> pa.Table:
    with parquet.ParquetFile(pa.OSFile(str(path)), pre_buffer=False) as file:
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        chunks = [
            (group.column(at), file.schema.column(at)) for group in groups for at in range(group.num_columns)
        ]
        # At worst, every cell of text is as long as all that is stored of its column.
        size = sum(
            chunk.num_values
            * (
                chunk.total_uncompressed_size
                if chunk.physical_type == "BYTE_ARRAY"
                else max(8, column.length)
            )
            + chunk.total_uncompressed_size
            for chunk, column in chunks
        )
        limits.check_limit(UNPACKED_BYTES, size, max_bytes)
        return file.read(use_threads=False)


def _read_arrow(path: Path, max_bytes: int) -> pa.Table:
    """Message by message, since Arrow's own reader would unpack compressed ones without limit."""
    limits.check_limit("bytes", path.stat().st_size, max_bytes)
    messages = pa.ipc.MessageReader.open_stream(pa.py_buffer(path.read_bytes())[len(_ARROW_MAGIC) :])
    schema, batches = pa.ipc.read_schema(next(messages, None) or pa.py_buffer(b"")), []
    for message in messages:
        if message.type != "record batch" or _is_compressed(message.metadata.to_pybytes()):
            raise InputError("the Arrow file is compressed or has dictionaries, so Minari did not write it")
        batches.append(pa.ipc.read_record_batch(message, schema))
    return pa.Table.from_batches(batches, schema)


def _is_compressed(message: bytes) -> bool:
    """In Arrow's Message.fbs, a message's field 2 is the batch, whose field 3 is its compression."""

    def field(table: int, number: int) -> int:
        offsets = table - struct.unpack_from("<i", message, table)[0]
        is_listed = 4 + 2 * number < struct.unpack_from("<H", message, offsets)[0]
        return struct.unpack_from("<H", message, offsets + 4 + 2 * number)[0] if is_listed else 0

    root = struct.unpack_from("<I", message)[0]
    header = root + field(root, 2)
    return bool(field(header + struct.unpack_from("<I", message, header)[0], 3))


def _leaves(keys: tuple[str, ...], column: pa.Array) -> Iterator[tuple[tuple[str, ...], NDArray[Any]]]:
    kind = column.type
    if pa.types.is_struct(kind):
        children = dict(zip((field.name for field in kind), column.flatten(), strict=True))
        for name in in_order(children):
            yield from _leaves((*keys, name), children[name])
    elif pa.types.is_fixed_size_list(kind) and not column.null_count and _is_numeric(kind.value_type):
        yield keys, _numbers(column.flatten()).reshape(len(column), kind.list_size)
    elif _is_numeric(kind):
        yield keys, _numbers(column)
    elif pa.types.is_string(kind):
        yield keys, np.array(column.to_pylist(), object)
    elif keys[0] == "infos":
        yield keys, np.empty(0, object)
    else:
        raise InputError(
            f"the dataset's {keys[0]} hold images or arrays of uneven length, which cannot be read"
        )


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _numbers(column: pa.Array) -> NDArray[Any]:
    return to_numpy(column.cast(pa.float64(), safe=False).fill_null(np.nan) if column.null_count else column)
