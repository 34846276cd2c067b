"""What every format is read into: named columns of cells that nothing has interpreted yet.

Arrow's own conversions to and from Python import pandas wherever it is installed, which takes longer than
reading and solving a small problem. The conversions here do not.
"""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from cmdpkit.common.arrays import Codes, Flags
from cmdpkit.common.labels import to_label
from cmdpkit.errors import InputError
from cmdpkit.tables.common.refusals import shown

BATCH_CELLS = 500_000


@dataclass(frozen=True)
class RowBlock:
    columns: Sequence[pa.Array]
    """Numbers, or text in a dictionary array. A missing cell is null, NaN or empty.

    Until `open_table` has split it, a vector is a struct of such arrays.
    """
    rows: Codes
    """The number that the user's editor shows beside each row."""


@dataclass(frozen=True)
class Table:
    names: Sequence[str]
    batches: Iterator[RowBlock]
    delimiter: str | None = None
    """Set when the cells were written out as text, so that their spelling may follow a locale."""
    notes: list[str] = field(default_factory=list)
    categorical: Set[str] = frozenset()
    """The columns that the source itself declares to be categories, whatever their cells look like."""
    outcomes: Set[str] = frozenset()
    """The columns that the format records after the action."""
    parts: Set[str] = frozenset()
    """The columns that were split from a vector."""


def row_numbers(first: int, count: int) -> Codes:
    return np.arange(first, first + count, dtype=np.int32)


def text_cells(values: Iterable[object]) -> pa.Array:
    """Python values as a column of text. A float keeps every digit."""
    index: dict[str, int] = {}
    codes = [index.setdefault(_as_text(value), len(index)) for value in values]
    try:
        encoded = [text.encode() for text in index]
    except UnicodeEncodeError as error:
        raise InputError(f"the cell {shown(error.object)} is not valid Unicode") from None
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    texts = pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
    return pa.DictionaryArray.from_arrays(to_arrow(np.array(codes, np.int32)), texts)


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float | np.generic):
        return str(value) if value == value else ""
    return "" if value is None else to_label(value)


def distinct_cells(column: pa.Array) -> tuple[pa.Array, Codes]:
    """A column's cells as text, with few repeats if any, and which of them each row holds."""
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    texts, codes = column.dictionary, column.indices
    if pa.types.is_floating(texts.type):
        # NumPy spells a float as Python does, and a single-precision one without false digits.
        numbers = to_numpy(texts)
        texts = text_cells(np.where(np.isnan(numbers), "", numbers.astype(str))).dictionary_decode()
    texts = texts.cast(pa.string())
    if codes.null_count:
        codes = codes.fill_null(len(texts))
        texts = pa.concat_arrays([texts, pa.array([""])])
    return texts, to_numpy(codes)


def narrowed(codes: Codes, count: int) -> Codes:
    """Codes below `count`, in the fewest bytes of Arrow's memory, which can go back to the system."""
    return to_numpy(to_arrow(codes).cast(pa.from_numpy_dtype(np.min_scalar_type(count))))


def pooled(count: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """An empty array in Arrow's memory, which can go back to the system when NumPy's often cannot."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def looked_up(parts: Sequence[tuple[NDArray[Any], Codes | None]], dtype: DTypeLike) -> NDArray[Any]:
    """The `values[codes]` of each part, joined without a second copy. None stands for all the values."""
    joined = pooled(sum(len(values if codes is None else codes) for values, codes in parts), dtype)
    start = 0
    for values, codes in parts:
        part = values if codes is None else values.take(codes)
        joined[start : start + len(part)] = part
        start += len(part)
    return joined


def is_blank(texts: pa.Array) -> Flags:
    return to_numpy(pc.binary_length(pc.utf8_trim_whitespace(texts))) == 0


def any_holds(texts: pa.Array, characters: str) -> bool:
    """Whether any text has one of the characters. It is one quick scan, of an array that is not a slice."""
    data = bytes(texts.buffers()[2] or b"")
    return any(character.encode() in data for character in characters)


def matches(texts: pa.Array, pattern: str) -> Flags:
    """Which texts match a pattern in full, in any letter case."""
    return to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$", ignore_case=True))


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """Read-only, for an array of numbers or flags with no nulls."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(np.bool_)
    return np.from_dlpack(array)


def to_arrow(values: NDArray[Any]) -> pa.Array:
    """For a contiguous array of numbers."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])
