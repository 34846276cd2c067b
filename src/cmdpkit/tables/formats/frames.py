"""DataFrames, and Arrow columns of any type."""

from typing import Any

import pyarrow as pa

from cmdpkit.tables.table import Batch, Table, row_numbers, text_cells


def read_frame(frame: Any) -> Table:
    """A pandas DataFrame, or any table that Arrow can take, such as one of Polars."""
    if hasattr(frame, "iloc"):
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        names = list(map(str, frame.columns))
        columns = [_from_series(series) for _, series in frame.items()]
    else:
        table = pa.table(frame)
        names, columns = table.column_names, [as_cells(column) for column in table.columns]
    return Table(names, iter([Batch(columns, row_numbers(1, len(frame)))]))


def _from_series(series: Any) -> pa.Array:
    if series.dtype.kind in "iuf":
        return as_cells(pa.array(series, from_pandas=True))
    if series.dtype == object:
        return text_cells(series.where(series.notna(), None))
    codes, values = series.factorize()
    cells = text_cells([*values, None])
    return cells.take(codes % len(cells))


def as_cells(column: pa.Array) -> pa.Array:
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
