"""Tables whose columns have types already: Parquet files and DataFrames."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from cmdpkit import limits
from cmdpkit.errors import InputError
from cmdpkit.tables.table import BATCH_CELLS, Batch, Table, row_numbers, text_cells

BYTES_PER_NUMBER = 8
_SIZE = "bytes after decompression"


def read_parquet(path: Path, max_bytes: int) -> Table:
    from pyarrow import parquet

    try:
        metadata = parquet.read_metadata(pa.OSFile(str(path)))
        groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        limits.check_limit("columns", metadata.num_columns, limits.MAX_COLUMNS)
        limits.check_limit("rows", metadata.num_rows, limits.MAX_ROWS)
        limits.check_limit(_SIZE, sum(group.total_byte_size for group in groups), max_bytes)
        # A run of equal values takes almost no room in the file.
        limits.check_limit(_SIZE, metadata.num_rows * metadata.num_columns * BYTES_PER_NUMBER, max_bytes)
        schema = metadata.schema.to_arrow_schema()
        # Lists and structures are never labels or signals, and one cell of theirs can be of any size.
        names = [column.name for column in schema if not pa.types.is_nested(column.type)]
        # A long text that many rows share is then held once.
        file = parquet.ParquetFile(pa.OSFile(str(path)), read_dictionary=names, pre_buffer=False)
    except (pa.ArrowException, OSError, KeyError, UnicodeDecodeError) as error:
        raise _damaged(error) from None
    if len(set(names)) < len(names):
        raise InputError("two columns of the Parquet file have the same name: rename one")

    def blocks() -> Iterator[list[pa.Array]]:
        size = 0
        try:
            for block in file.iter_batches(_batch_rows(len(names)), columns=names, use_threads=False):
                block.validate(full=True)
                size += sum(getattr(column, "indices", column).nbytes for column in block.columns)
                limits.check_limit(_SIZE, size, max_bytes)
                yield [_plain(block.column(name)) for name in names]
        except (pa.ArrowException, OSError) as error:
            raise _damaged(error) from None

    notes = [f"Column {name!r} holds lists, and was ignored." for name in schema.names if name not in names]
    return Table(names, _numbered(blocks()), notes=notes)


def read_frame(frame: Any) -> Table:
    """A pandas DataFrame, or any table that Arrow can take, such as one of Polars."""
    if hasattr(frame, "iloc"):
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        names = list(map(str, frame.columns))
        columns = [_from_series(series) for _, series in frame.items()]
    else:
        table = pa.table(frame)
        names, columns = table.column_names, [_plain(column.combine_chunks()) for column in table.columns]
    return Table(names, _numbered([columns] if columns else []))


def _from_series(series: Any) -> pa.Array:
    if series.dtype.kind in "iuf":
        return _plain(pa.array(series.to_numpy() if not series.hasnans else series, from_pandas=True))
    if series.dtype == object:
        return text_cells(series.where(series.notna(), None))
    codes, values = series.factorize()
    cells = text_cells([*values, None])
    return cells.take(codes % len(cells))


def _plain(column: pa.Array) -> pa.Array:
    """Numbers as they are, and all else as text."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64()):
        return column
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return text_cells(column.to_pylist())
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    if column.type.value_type == pa.string():
        return column.cast(pa.dictionary(pa.int32(), pa.string()))
    texts = column.dictionary
    # Nanoseconds do not fit Python's own types of time.
    values = (texts.cast(pa.string()) if pa.types.is_temporal(texts.type) else texts).to_pylist()
    as_text = (
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else value for value in values
    )
    return text_cells(as_text).take(column.indices)


def _batch_rows(columns: int) -> int:
    return max(1_000, BATCH_CELLS // max(columns, 1))


def _numbered(blocks: Iterable[list[pa.Array]]) -> Iterator[Batch]:
    first = 1
    for columns in blocks:
        yield Batch(columns, row_numbers(first, len(columns[0])))
        first += len(columns[0])


def _damaged(error: Exception) -> InputError:
    return InputError(f"the Parquet file is damaged or cut short: {str(error)[:200]}")
