"""A column of numbers. Its decimal mark is settled by all of its cells, not by the first few.

Written text is read both ways, with a decimal point and with a decimal comma, until a cell rules one of them
out. If both readings survive and they differ, as with 1.234, no guess may multiply a value by a thousand.
"""

import re
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmdpkit import limits
from cmdpkit.common.arrays import Codes, Flags, Floats
from cmdpkit.data.features import FLAG_WORDS, MISSING_WORDS
from cmdpkit.errors import InputError
from cmdpkit.tables.common.refusals import cell_error, shown, unreadable
from cmdpkit.tables.common.table import (
    any_holds,
    distinct_cells,
    looked_up,
    matches,
    narrowed,
    pooled,
    to_arrow,
    to_numpy,
)

GATHERED_VALUES = 2**17
_FLAGS = ("terminated", "truncated")
# In a signal, a letter may mean anything: T is also a trace of rain.
_FLAG_LETTERS = {1.0: FLAG_WORDS[1.0] + "|t|y", 0.0: FLAG_WORDS[0.0] + "|f|n"}
_WORDS_BY_ROLE = {"feature": {}, **dict.fromkeys(_FLAGS, _FLAG_LETTERS)}
_OTHER_MARK = {".": ",", ",": "."}
_GROUPING = {mark: other + " '’\xa0\u202f" for mark, other in _OTHER_MARK.items()}
_LEADING = "[1-9][0-9]{0,2}"


@dataclass(frozen=True)
class _Cell:
    row: int
    text: str


class NumberColumn:
    """Takes a column batch by batch. A cell that is empty, or marked as missing, becomes NaN."""

    def __init__(self, name: str, role: str | None, delimiter: str | None) -> None:
        self.name = name
        self._role = role
        self._delimiter = delimiter
        self._readings: dict[str, list[Floats]] = {mark: [] for mark in (".," if delimiter else ".")}
        """For each decimal mark that still fits, the values of each batch's different cells."""
        self._codes: list[Codes | None] = []
        self._gathered = self._loose_values = 0
        """How many of the batches `_gather` has seen to, and how many values the later ones hold."""
        self._misfits: list[_Cell] = []
        """The cell that ruled out each other mark."""
        self._ambiguous: dict[str, _Cell] = {}
        """By the mark in it, the first cell such as 1.234, where that mark could be decimal or not."""
        self._has_padded = self._has_bare = False
        """Whether there are cells such as 1.200, and such as 950."""

    @property
    def proven_mark(self) -> str | None:
        return next(iter(self._readings)) if len(self._readings) == len(self._misfits) == 1 else None

    @property
    def is_numeric(self) -> bool:
        return bool(self._readings)

    def add(self, column: pa.Array, rows: Codes) -> None:
        if not self._readings:
            return
        if not pa.types.is_dictionary(column.type):
            self._readings["."].append(stored_numbers(column, as_printed=self._role != "feature"))
            self._codes.append(None)
            self._gather()
            return
        texts, codes = distinct_cells(column)
        texts = pc.utf8_trim_whitespace(texts)

        def first(among: Flags) -> list[_Cell]:
            found = np.flatnonzero(among[codes])[:1] if among.any() else ()
            return [_Cell(int(rows[at]), texts[codes[at]].as_py()) for at in found]

        readings = self._read(texts)
        misfits = {mark: cell for mark, (_, misfit) in readings.items() for cell in first(misfit)}
        self._misfits += sorted(misfits.values(), key=lambda cell: cell.row)
        self._readings = {
            mark: [*earlier, readings[mark][0]]
            for mark, earlier in self._readings.items()
            if mark not in misfits
        }
        self._codes.append(narrowed(codes, len(texts)))
        for mark in self._readings:
            other = _OTHER_MARK[mark]
            if self._delimiter and other not in self._ambiguous and any_holds(texts, other):
                pattern = rf'"?[+−-]?{_LEADING}[{other}][0-9]{{3}}"?'
                self._ambiguous.update((other, cell) for cell in first(matches(texts, pattern)))
        if len(self._readings) == 2 and self._delimiter != ",":
            self._has_bare = self._has_bare or bool(matches(texts, f"-?{_LEADING}").any())
            if self._ambiguous and not self._has_padded:
                self._has_padded = bool(matches(texts, ".*[.,]..0").any())
        self._gather()

    def _gather(self) -> None:
        """Join the latest batches. The small pieces of many columns lie so mixed that none could be freed."""
        if len(self._readings) != 1:
            return
        [values], start = self._readings.values(), self._gathered
        self._loose_values += len(values[-1])
        if self._loose_values >= GATHERED_VALUES:
            parts = list(zip(values[start:], self._codes[start:], strict=True))
            # Few different values take less room as they are.
            if sum(len(each if codes is None else codes) for each, codes in parts) < 2 * self._loose_values:
                values[start:], self._codes[start:] = [looked_up(parts, np.float64)], [None]
            self._gathered, self._loose_values = len(values), 0

    def finish(self, marks_elsewhere: Set[str]) -> tuple[Floats, str]:
        """The values, and the decimal mark that gave them. Raises unless there is one way to read them."""
        mark = self._choose_mark(marks_elsewhere)
        dtype = np.float32 if self._fits_single_precision(mark) else np.float64
        return looked_up(list(zip(self._readings[mark], self._codes, strict=True)), dtype), mark

    def _fits_single_precision(self, mark: str) -> bool:
        """Flags and steps are needed only for a while, just when memory is at its peak."""
        return self._role in (*_FLAGS, "step") and not any(
            (np.abs(values) > 2**23).any() or (values % 1 > 0).any() for values in self._readings[mark]
        )

    def misfit(self) -> InputError:
        """The cell at which it stopped being numeric."""
        first, last = self._misfits[0], self._misfits[-1]
        if first == last or not re.fullmatch(r"[+-]?[0-9.,]+", last.text):
            expected = "a number, a date or a time" if self._role == "step" else "a number"
            return self._error(last, f"is not {expected}")
        return self._error(last, f"is not a number written like {shown(first.text)} in row {first.row}")

    def _choose_mark(self, marks_elsewhere: Set[str]) -> str:
        if not self._readings:
            raise self.misfit()
        if not self._ambiguous:
            return next(iter(self._readings))
        if self.proven_mark:
            # One mistyped cell must not turn decimals into thousands against the other columns' word.
            if _OTHER_MARK[self.proven_mark] not in marks_elsewhere & self._ambiguous.keys():
                return self.proven_mark
        elif len(self._ambiguous) == 1:
            usual = "," if self._delimiter == ";" else "."
            # A program that writes three decimals in 1.200 would not write none in 950.
            may_be_grouped = self._has_padded and self._has_bare and not marks_elsewhere
            if self._ambiguous.keys() == (marks_elsewhere or {usual}) and not may_be_grouped:
                return next(iter(self._ambiguous))
        mark, cell = next(iter(self._ambiguous.items()))
        raise self._error(
            cell,
            f"could be {cell.text.replace(mark, '')} or {cell.text.replace(mark, '.')}0. Save the column "
            "without thousands separators, or with four decimals",
        )

    def _error(self, cell: _Cell, problem: str) -> InputError:
        return cell_error(cell.row, self.name, unreadable(cell.text, problem))

    def _read(self, texts: pa.Array) -> Mapping[str, tuple[Floats, Flags]]:
        """Under each mark that is left, the value of each text, and whether it is no number at all."""
        held = [mark for mark in ".," if any_holds(texts, mark)]
        plain = {}
        # Most columns hold bare numbers with at most one kind of mark, and need no patterns.
        if len(held) < 2 and (fitting := [mark for mark in held or ".," if mark in self._readings]):
            with suppress(pa.ArrowInvalid):
                values = _bare_numbers(pc.replace_substring(texts, ",", ".") if "," in held else texts)
                plain = dict.fromkeys(fitting, (values, np.zeros(len(texts), np.bool_)))
        return {mark: plain.get(mark) or self._read_with(mark, texts) for mark in self._readings}

    def _read_with(self, mark: str, texts: pa.Array) -> tuple[Floats, Flags]:
        forms = [rf"(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?"]
        if self._delimiter:
            # One kind of separator and no exponent, or 1 234,567 and 1,234e5 would fit both marks.
            forms += [rf"{_LEADING}(?:[{each}][0-9]{{3}})+(?:[{mark}][0-9]*)?" for each in _GROUPING[mark]]
        number = f"[+−-]?(?:{'|'.join(forms)})"
        if self._role in ("probability", "propensity"):
            # Only here is the unit certain: a budget on a signal could itself be in per cent.
            texts = pc.replace_substring_regex(texts, r"\s?%$", "e-2")
        if self._delimiter:
            texts = pc.replace_substring_regex(texts, '^"(.*)"$', r"\1")
        values = np.full(len(texts), np.nan)
        known = matches(texts, number).copy()
        plain = pc.replace_substring_regex(
            texts.take(to_arrow(np.flatnonzero(known))), f"[{_GROUPING[mark]}]", ""
        )
        plain = pc.replace_substring(pc.replace_substring(plain, mark, "."), "−", "-")
        values[known] = to_numpy(plain.cast(pa.float64()))
        others = np.flatnonzero(~known)
        words = _WORDS_BY_ROLE.get(self._role or "", FLAG_WORDS)
        for value, pattern in (words | {np.nan: MISSING_WORDS}).items():
            found = others[matches(texts.take(to_arrow(others)), pattern)]
            values[found], known[found] = value, True
        return values, ~known


def _bare_numbers(texts: pa.Array) -> Floats:
    """Raises ArrowInvalid unless each text is a number as Arrow writes them, or marks a missing one."""
    # Such marks are short, and so are few of the different numbers.
    short = np.flatnonzero(to_numpy(pc.binary_length(texts)) <= len("null"))
    missing = short[matches(texts.take(to_arrow(short)), MISSING_WORDS)] if len(short) else short
    if not len(missing):
        return to_numpy(texts.cast(pa.float64()))
    filled, values = np.delete(np.arange(len(texts)), missing), pooled(len(texts))
    values[missing], values[filled] = np.nan, to_numpy(texts.take(to_arrow(filled)).cast(pa.float64()))
    return values


def stored_numbers(column: pa.Array, *, as_printed: bool = False) -> Floats:
    if as_printed and column.type == pa.float32():
        # Widened directly, 0.1 would become 0.10000000149, and fall outside a range that ends at 0.1.
        column = column.cast(pa.string())
    column = column.cast(pa.float64(), safe=False)
    return to_numpy(column.fill_null(np.nan) if column.null_count else column)


def check_filled(values: Floats, rows: Codes, column: str) -> None:
    """Raises at the first cell that is missing or, if none is, at the first that is infinite or too large."""
    if np.isnan(values.min(initial=0)):
        problem = "the cell is empty or marked as missing, and is not read as 0"
        raise cell_error(rows[np.isnan(values).argmax()], column, problem)
    check_magnitude(values, rows, column)


def check_magnitude(values: Floats, rows: Codes, column: str) -> None:
    if max(-np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)) > limits.MAX_MAGNITUDE:
        at = int((np.abs(values) > limits.MAX_MAGNITUDE).argmax())
        raise cell_error(rows[at], column, f"{values[at]:g} is past the limit of ±{limits.MAX_MAGNITUDE:g}")
