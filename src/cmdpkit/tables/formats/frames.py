"""DataFrames of pandas or Polars, and Arrow tables."""

from typing import Any

import pyarrow as pa

from cmdpkit.tables.common.feature_names import IsVector
from cmdpkit.tables.common.table import RowBlock, Table, row_numbers, text_cells
from cmdpkit.tables.formats.arrow_cells import as_cells
from cmdpkit.tables.formats.vectors import vector_of, vector_of_values


def read_frame(frame: Any, is_vector: IsVector) -> Table:
    """A pandas DataFrame, or any table that Arrow can take, such as one of Polars."""
    if hasattr(frame, "iloc"):
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        names = list(map(str, frame.columns))
        columns = [_from_series(series, is_vector(str(name))) for name, series in frame.items()]
        kinds = [str(dtype).startswith(("category", "dictionary")) for dtype in frame.dtypes]
    else:
        table = pa.table(frame)
        names = table.column_names
        columns = [
            from_arrow(column.combine_chunks(), field, is_vector(field.name))
            for column, field in zip(table.columns, table.schema, strict=True)
        ]
        kinds = list(map(pa.types.is_dictionary, table.schema.types))
    categorical = {name for name, is_categorical in zip(names, kinds, strict=True) if is_categorical}
    return Table(names, iter([RowBlock(columns, row_numbers(1, len(frame)))]), categorical=categorical)


def from_arrow(column: pa.Array, field: pa.Field, is_vector: bool) -> pa.Array:
    vector = vector_of(column) if is_vector else None
    return as_cells(column, field) if vector is None else vector


def _from_series(series: Any, is_vector: bool) -> pa.Array:
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    if series.dtype.kind in "iufMm" and not str(series.dtype).startswith("dictionary"):
        return as_cells(pa.array(series, from_pandas=True))
    if series.dtype == object or pa.types.is_nested(getattr(series.dtype, "pyarrow_dtype", pa.null())):
        values = series.astype(object).where(series.notna(), None).tolist()
        vector = vector_of_values(values) if is_vector else None
        return text_cells(values) if vector is None else vector
    codes, values = series.factorize()
    cells = text_cells([*values, None])
    return cells.take(codes % len(cells))
