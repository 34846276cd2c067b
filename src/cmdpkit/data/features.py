"""The columns that describe a situation, for a log that has no one labelled state."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.common.labels import Labels, to_label
from cmdpkit.errors import InputError

FLAG = ("false", "true")
"""The categories of a column of true and false."""
FeatureKind = Literal["number", "flag", "category"]

MISSING_WORDS = r"|na|n/a|#n/a|<na>|-?nan|null|none|\\n|\.|\?"
"""The cells that stand for no value among numbers or flags. Among text, only an empty one does."""
# Excel writes a flag in its own language, in the same locales that write decimal commas.
FLAG_WORDS = {1.0: "true|yes|wahr|vrai|verdadero", 0.0: "false|no|falsch|faux|falso"}

_WORDS = {value: re.compile(words, re.I) for value, words in (FLAG_WORDS | {math.nan: MISSING_WORDS}).items()}
_DESCRIBED_FEATURES = 4


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """F features of m situations."""

    names: tuple[str, ...]
    categories: tuple[Labels | None, ...]
    """The labels of each feature that is text or a flag, in natural order, and None for a number."""
    values: Floats
    """(F, m) A finite number, or the position of a category. NaN is missing."""

    def cells(self, feature: int, situations: NDArray[np.integer]) -> NDArray[Any]:
        """One feature in these situations, as a table holds it. A negative position gives a missing cell."""
        values, categories = self.values[feature, situations], self.categories[feature]
        values[situations < 0] = np.nan
        if categories is None:
            return values
        labels = np.array([False, True, None] if categories == FLAG else [*categories, None], object)
        return labels[np.nan_to_num(values, nan=-1).astype(np.intp)]

    def known(self, feature: int, rows: int) -> Floats:
        """The values that are not missing in a log's own rows, which are its first situations."""
        values = self.values[feature, :rows]
        return values[~np.isnan(values)]

    def describe(self, situation: int) -> str:
        """Its first few features, for a message."""
        words = []
        for at, name in enumerate(self.names[:_DESCRIBED_FEATURES]):
            cell = self.cells(at, np.array([situation])).tolist()[0]
            said = "missing" if _is_missing(cell) else f"{cell:g}" if isinstance(cell, float) else repr(cell)
            words.append(f"{name} {said}")
        return ", ".join(words + ["…"] * (len(self.names) > len(words)))


def kind_of(categories: Labels | None) -> FeatureKind:
    return "number" if categories is None else "flag" if categories == FLAG else "category"


def as_numbers(cells: Any, name: str) -> Floats:
    """A column of a DataFrame, or a list, as the reader reads a feature of numbers. NaN is missing."""
    numbers = _stored_numbers(cells)
    if numbers is None:
        values, codes = _distinct(cells)
        numbers = np.array(list(map(_number, values)), np.float64)[codes]
    if (wrong := np.isinf(numbers)).any():
        row = int(wrong.argmax())
        cell = str(_as_list(cells)[row])[:60]
        raise InputError(
            f"row {row + 1}, column {name!r}: {cell!r} is not a finite number", row=row + 1, column=name
        )
    return numbers


def as_codes(cells: Any, categories: Labels) -> Floats:
    """Each cell's position among a feature's categories: NaN if it is missing, len(categories) if unknown."""
    unknown = len(categories)
    if categories == FLAG and (numbers := _stored_numbers(cells)) is not None:
        return _flag_codes(numbers)
    values, codes = _distinct(cells)
    if categories == FLAG:
        return _flag_codes(np.array(list(map(_number, values)), np.float64))[codes]
    index = {label: float(code) for code, label in enumerate(categories)} | {"": math.nan}
    return np.array([index.get(_label(value), unknown) for value in values], np.float64)[codes]


def _flag_codes(numbers: Floats) -> Floats:
    return np.where((numbers == 0) | (numbers == 1) | np.isnan(numbers), numbers, len(FLAG))


def _stored_numbers(cells: Any) -> Floats | None:
    """None unless the cells are held as numbers or flags already."""
    if hasattr(cells, "iloc") and cells.dtype != object:
        return cells.to_numpy(np.float64, na_value=np.nan) if cells.dtype.kind in "biuf" else None
    values = cells if isinstance(cells, Sequence) else np.asarray(cells)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.astype(np.float64) if values.dtype.kind in "biuf" and values.ndim == 1 else None
    with suppress(OverflowError):
        if set(map(type, values)) <= {bool, int, float, np.float64, type(None)}:
            return np.array(values, np.float64)
    return None


def _distinct(cells: Any) -> tuple[list[Any], Offsets]:
    """The different cells, and which of them each row holds."""
    # Among objects, pandas would take True and 1 for one value, and cannot hash a list.
    if hasattr(cells, "iloc") and (cells.dtype != object or set(map(type, cells.to_numpy())) <= {str, float}):
        codes, values = cells.factorize()
        return [*(values.to_numpy() if values.dtype == np.float32 else values), None], codes
    index: dict[str | None, int] = {}
    texts = (cell if type(cell) is str else _label(cell) for cell in _as_list(cells))
    codes = np.fromiter((index.setdefault(text, len(index)) for text in texts), np.int64)
    return list(index), codes


def _as_list(cells: Any) -> list[Any]:
    if hasattr(cells, "to_pylist"):
        return cells.to_pylist()
    return cells.to_list() if hasattr(cells, "to_list") else list(cells)


def _is_missing(cell: object) -> bool:
    """None, or the NaN, NA or NaT of NumPy and pandas."""
    return cell is None or (not isinstance(cell, str) and str(cell).lower() in ("nan", "<na>", "nat"))


def _label(cell: object) -> str:
    return "" if _is_missing(cell) else to_label(cell)


def _number(cell: object) -> float:
    """Infinite for a cell that is no number."""
    text = _label(cell)
    try:
        return math.inf if "_" in text else float(text.replace("−", "-"))
    except ValueError:
        return next((value for value, words in _WORDS.items() if words.fullmatch(text)), math.inf)
