"""Arrow columns of any type, as cells."""

import json
import uuid
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmdpkit.tables.common.table import text_cells, to_arrow, to_numpy

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# A period of pandas is stored as a count of these since 1970.
_PERIODS = {"Y": "Y", "Q": "3M", "M": "M", "W": "W", "D": "D", "h": "h", "min": "m", "s": "s"}


def as_cells(column: pa.Array, field: pa.Field | None = None) -> pa.Array:
    """Numbers as they are, and all else as text. A time is never left as the count that stores it."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if column.type == pa.uuid():
        ids = column.storage.dictionary_encode()
        return text_cells(str(uuid.UUID(bytes=each)) for each in ids.dictionary.to_pylist()).take(ids.indices)
    if isinstance(column, pa.ExtensionArray):
        frequency = getattr(column.type, "freq", None)
        return _periods(column.storage, frequency) if frequency else as_cells(column.storage)
    # Until pandas is imported, Arrow leaves its types in the field's metadata.
    if field and (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        frequency = ""
        with suppress(KeyError, TypeError, ValueError):
            frequency = str(json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"])
        return _periods(column, frequency)
    if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64()):
        return column
    if column.type == pa.float16():
        return column.cast(pa.float32())
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return text_cells(column.to_pylist())
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    texts = column.dictionary
    if texts.type == pa.float32():
        return column.dictionary_decode()
    if pa.types.is_temporal(texts.type) and not pa.types.is_interval(texts.type):
        texts = _times(texts)
    if texts.type == pa.string() and not texts.null_count:
        return pa.DictionaryArray.from_arrays(column.indices.cast(pa.int32()), texts)
    as_text = (
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
        for value in texts.to_pylist()
    )
    return text_cells(as_text).take(column.indices)


def _times(values: pa.Array) -> pa.Array:
    """As pandas prints them. Nanoseconds do not fit Python's own types of time."""
    if pa.types.is_duration(values.type):
        per_second = _PER_SECOND[values.type.unit]
        counts = values.cast(pa.int64())
        days, rest = np.divmod(
            to_numpy(counts.fill_null(0) if counts.null_count else counts), 86_400 * per_second
        )
        time = to_arrow(rest * (10**9 // per_second)).cast(pa.time64("ns"))
        joint = text_cells([" days "]).dictionary[0]
        return pc.binary_join_element_wise(to_arrow(days).cast(pa.string()), _times(time), joint)
    with suppress(pa.ArrowInvalid):  # there are fractions of a second
        if pa.types.is_timestamp(values.type):
            values = values.cast(pa.timestamp("s", values.type.tz))
        elif pa.types.is_time(values.type):
            values = values.cast(pa.time32("s"))
    return values.cast(pa.string())


def _periods(counts: pa.Array, frequency: str) -> pa.Array:
    counts = counts.dictionary_encode()
    unit = _PERIODS.get(frequency.partition("-")[0])
    if unit is None or counts.dictionary.type != pa.int64():
        texts = [f"period {count}" for count in counts.dictionary.to_pylist()]
    else:
        starts = to_numpy(counts.dictionary).astype(f"M8[{unit}]")
        texts = np.datetime_as_string(starts, "s" if unit.islower() else "M" if "M" in unit else "D").tolist()
    return text_cells(texts).take(counts.indices)
