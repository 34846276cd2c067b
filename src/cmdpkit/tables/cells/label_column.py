"""Columns of labels, as codes into their labels in natural order."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmdpkit import limits
from cmdpkit.common.arrays import Codes
from cmdpkit.common.labels import Labels, in_natural_order, look_of, to_label
from cmdpkit.errors import InputError, LimitError
from cmdpkit.tables.common.escaping import EXPONENT_FORM, unescaped
from cmdpkit.tables.common.refusals import UNCALCULATED, cell_error, shown, unreadable
from cmdpkit.tables.common.table import (
    any_holds,
    distinct_cells,
    looked_up,
    matches,
    narrowed,
    text_cells,
    to_numpy,
)

EMPTY = -1
MERGE_TEXTS = 500_000
# Decimals may be labels, as doses and diagnosis codes are. Those recur, or else are few and short.
ROWS_PER_DECIMAL_LABEL, MANY_DECIMAL_LABELS, MEASURED_DIGITS = 5, 100, 4
_REMEDIES = {
    "state": "As states they would teach nothing: list the column in features, which may be any numbers",
    "action": "Actions must be a few choices, and cannot be continuous: group them, as into low and high",
}
_PLAIN = r"(?-i)[A-Za-z0-9_][A-Za-z0-9_-]*"
SPREADSHEET_ERROR = r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!)"
_WHOLE = r"0|[1-9][0-9]{0,17}"


class LabelColumn:
    """Takes a column batch by batch, and keeps each different cell once."""

    def __init__(self, name: str, *, admits_errors: bool, is_long: bool = False) -> None:
        self._longest = limits.MAX_RULE_LENGTH if is_long else limits.MAX_LABEL_LENGTH
        self.name = name
        self._failures = UNCALCULATED if admits_errors else f"{UNCALCULATED}|{SPREADSHEET_ERROR}"
        self.texts = pa.nulls(0, pa.large_string())
        self.codes: list[Codes] = []
        """For each batch, positions in `texts`."""
        self._pending: list[tuple[pa.Array, Codes]] = []
        self._pending_texts = 0

    def add(self, column: pa.Array, rows: Codes) -> None:
        texts, codes = distinct_cells(column)
        too_long = to_numpy(pc.utf8_length(texts)) > self._longest
        if too_long.any() and too_long[codes].any():
            problem = f"the label is past the limit of {self._longest:,} characters"
            raise cell_error(rows[too_long[codes].argmax()], self.name, problem, LimitError)
        if (has_nul := to_numpy(pc.match_substring(texts, "\0"))).any() and has_nul[codes].any():
            raise cell_error(rows[has_nul[codes].argmax()], self.name, "the label holds a NUL character")
        if any_holds(texts, "#") and (failed := matches(texts, self._failures)[codes]).any():
            text = texts[codes[failed.argmax()]].as_py()
            problem = unreadable(text, "is a spreadsheet's error, not a label")
            raise cell_error(rows[failed.argmax()], self.name, problem)
        self._pending.append((texts.cast(pa.large_string()), narrowed(codes, len(texts))))
        # Waiting for as many new texts as there are known ones keeps the total work linear.
        self._pending_texts += len(texts)
        if self._pending_texts > max(MERGE_TEXTS, 2 * len(self.texts)):
            self.merge()

    def exceeds(self, count: int) -> bool:
        """Whether it is known by now to hold more different cells than this."""
        if self._pending_texts > count:
            self.merge()
        return len(self.texts) > count

    def merge(self) -> None:
        self.texts, (_, *lookups) = _union([self.texts, *(texts for texts, _ in self._pending)])
        for lookup, (_, codes) in zip(lookups, self._pending, strict=True):
            self.codes.append(narrowed(lookup[codes], len(self.texts)))
        self._pending, self._pending_texts = [], 0


def refuse_measurements(columns: Mapping[str, LabelColumn], rows: int) -> None:
    """A log's states or actions that are decimals, and hardly ever recur, were measured and not named."""
    for role, remedy in _REMEDIES.items():
        if (column := columns.get(role)) is None:
            continue
        column.merge()
        if len(column.texts) * ROWS_PER_DECIMAL_LABEL < rows:
            continue
        texts = column.texts[:1000]
        digits = 1 if len(texts) >= MANY_DECIMAL_LABELS else MEASURED_DIGITS
        decimals = rf"[0-9]{{{digits - 1},}}[1-9]"
        alone, listed = rf"-?[0-9]*[.,]{decimals}[0-9]*(?:e[+-]?[0-9]+)?", rf".*\.{decimals}.*"
        pattern = rf"(?s)\s*(?:{alone}|\[{listed}\]|\({listed}\))\s*"
        if (found := matches(texts, pattern)).mean() > 0.5:
            example = shown(texts[int(found.argmax())].as_py())
            raise InputError(
                f"column {column.name!r} holds measurements such as {example}, of which few recur. {remedy}",
                field="features" if role == "state" else "columns.action",
                column=column.name,
            )


def _union(parts: Sequence[pa.Array]) -> tuple[pa.Array, list[Codes]]:
    """The different texts in order of first appearance, and where those of each part are among them."""
    union = pa.concat_arrays(parts).dictionary_encode()
    return union.dictionary, np.split(to_numpy(union.indices), np.cumsum(list(map(len, parts)))[:-1])


def encode(
    columns: Sequence[LabelColumn], delimiter: str | None, kind: str, limit: int
) -> tuple[pa.Array, list[Codes], list[str]]:
    """One set of labels in natural order, each column as codes into it or EMPTY, and notes."""
    for column in columns:
        column.merge()
    texts, lookups = _union([column.texts for column in columns])
    notes: list[str] = []
    if matches(texts, _WHOLE).all():
        # The usual ids need no repair, and there may be millions of them.
        limits.check_limit(kind, len(texts), limit)
        order = pc.sort_indices(texts.cast(pa.int64()))
        labels, code_of_text = texts.take(order), np.empty(len(texts), np.int32)
        code_of_text[to_numpy(order)] = np.arange(len(texts))
    else:
        # Several spellings, and the empty cell, may stand for one label.
        limits.check_limit(f"spellings of {kind}", len(texts), 2 * min(limit, limits.MAX_STATES))
        spelled, notes = _repaired(texts, delimiter, columns[0].name)
        ordered = in_natural_order(filter(None, spelled))
        limits.check_limit(kind, len(ordered), limit)
        index = {label: code for code, label in enumerate(ordered)} | {"": EMPTY}
        labels = text_cells(ordered).dictionary
        code_of_text = np.fromiter(map(index.__getitem__, spelled), np.int32, len(spelled))
        if kind != "episodes":
            notes += look_alike_notes(ordered, kind)
    codes = []
    for column, lookup in zip(columns, lookups, strict=True):
        code_of_cell = code_of_text[lookup]
        codes.append(looked_up([(code_of_cell, part) for part in column.codes], np.int32))
    return labels, codes, notes


def _repaired(texts: pa.Array, delimiter: str | None, column: str) -> tuple[list[str], list[str]]:
    """The label that each text stands for, and a note on the first that had to change."""
    cells = texts.to_pylist()
    if matches(texts, _PLAIN).all():
        return cells, []
    if delimiter is None:
        labels = list(map(to_label, cells))
    else:
        # A column of whole numbers may spell them 3,0 or 3e+00. Among other labels, those are text.
        whole = rf"-?(?:{_WHOLE})" + (r"(?:\.0)?" if delimiter == "," else r"(?:[.,]0)?")
        are_ids = matches(texts, rf"\s*(?:{whole}|{EXPONENT_FORM})?\s*").all()
        labels = [to_label(_as_whole(cell) if are_ids else unescaped(_unquoted(cell))) for cell in cells]
    for cell, label in zip(cells, labels, strict=True):
        if cell.strip() != label:
            return labels, [
                f"In column {column!r}, labels such as {shown(cell)} were read as {shown(label)}."
            ]
    return labels, []


def _as_whole(cell: str) -> str:
    if not re.search("[,eE]", cell):
        return cell
    number = Decimal(cell.replace(",", "."))
    return str(int(number)) if number == number.to_integral() else cell


def _unquoted(cell: str) -> str:
    """After a space, the CSV parser takes a quote for part of the cell."""
    quoted = cell.startswith(" ") and re.fullmatch(r'"(.*)"', cell.strip())
    return quoted[1].replace('""', '"') if quoted else cell.strip()


def look_alike_notes(labels: Labels, kind: str) -> list[str]:
    seen: dict[str, str] = {}
    for label in labels:
        if (other := seen.setdefault(look_of(label), label)) != label:
            return [f"{shown(other)} and {shown(label)} look alike, but are different {kind}."]
    return []
