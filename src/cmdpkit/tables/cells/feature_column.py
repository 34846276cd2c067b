"""A feature and its column after the step. All their cells settle whether it is numbers, flags or text."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cmdpkit import limits
from cmdpkit.common.arrays import Codes, Flags, Floats
from cmdpkit.common.labels import Labels
from cmdpkit.data.features import FLAG, FLAG_WORDS, MISSING_WORDS, as_codes
from cmdpkit.errors import InputError, LimitError
from cmdpkit.tables.cells.label_column import EMPTY, SPREADSHEET_ERROR, LabelColumn, encode
from cmdpkit.tables.cells.number_column import NumberColumn, check_magnitude, stored_numbers
from cmdpkit.tables.cells.time_column import TimeColumn
from cmdpkit.tables.common.refusals import cell_error, shown
from cmdpkit.tables.common.table import Table, matches, pooled, row_numbers, text_cells

# So many sizes, prices or times of day may be the only ones on offer. More are measurements.
FEW_LABELS = 24
NUMBER = r"\s*[+−-]?[.,]?[0-9][0-9.,'’ \x{a0}\x{202f}]*(?:e[+-]?[0-9]+)?\s*"
_MEASUREMENT = rf"[(<>~+−-]?\p{{Sc}}?{NUMBER}(?:[%°\p{{Sc}}]|[ °]?[a-zµ/]{{2,6}}| [a-z]|\))?"
_LIST = r"(?s)\[.*[0-9].*[, ].*\]|\(.*[0-9]\.[0-9].*,.*\)|\{.*\}"
_FLAG = "|".join([*FLAG_WORDS.values(), "[01]", MISSING_WORDS])


@dataclass(frozen=True, eq=False)
class FeatureCells:
    """Each array has one entry for each row, in the file's order."""

    categories: Labels | None
    own: Floats
    following: Floats | None = None


class CellsBothWays:
    """Takes one column batch by batch as numbers and, until there are too many different cells, as labels."""

    def __init__(self, name: str, delimiter: str | None, is_categorical: bool) -> None:
        self.numbers = NumberColumn(name, "feature", delimiter)
        self.labels = LabelColumn(name, admits_errors=True)
        self.has_all_labels = True
        self._is_categorical = is_categorical

    def add(self, column: pa.Array, rows: Codes) -> None:
        if not self._is_categorical:
            self.numbers.add(column, rows)
            if not pa.types.is_dictionary(column.type) and self.has_all_labels:
                self.has_all_labels = bool(np.isnan(stored_numbers(column)).all())
        if self.has_all_labels:
            self.labels.add(column, rows)
            self.has_all_labels = not self.labels.exceeds(2 * limits.MAX_CATEGORIES)


class FeatureColumn:
    """`places` are those of the feature's own column and, if it has one, of the one after the step."""

    def __init__(self, table: Table, places: list[int]) -> None:
        names = [table.names[at] for at in places]
        self.name = names[0]
        self._delimiter = table.delimiter
        self._is_categorical = not table.categorical.isdisjoint(names)
        self.columns = [CellsBothWays(name, table.delimiter, self._is_categorical) for name in names]
        self.readers = list(zip(places, self.columns, strict=True))
        self.notes: list[str] = []
        self.has_decimal_commas = False

    @property
    def proven_marks(self) -> set[str]:
        return {mark for column in self.columns if (mark := column.numbers.proven_mark)}

    def finish(self, rows: Codes, marks_elsewhere: Set[str]) -> FeatureCells:
        if not self._is_categorical and all(column.numbers.is_numeric for column in self.columns):
            return FeatureCells(None, *(self._numbers(each, rows, marks_elsewhere) for each in self.columns))
        if not all(column.has_all_labels for column in self.columns):
            raise self._too_many_labels()
        columns = [column.labels for column in self.columns]
        texts, codes, notes = encode(columns, self._delimiter, "categories", 8 * limits.MAX_CATEGORIES)
        labels = tuple(texts.to_pylist())
        has_word = matches(texts, "|".join(FLAG_WORDS.values())).any()
        if set(labels) <= {"False", "True"} or (
            has_word and not self._is_categorical and matches(texts, _FLAG).all()
        ):
            labels, values = FLAG, as_codes(labels, FLAG)
        else:
            self._check_categories(texts, codes, rows)
            self.notes, values = notes, np.arange(len(labels), dtype=np.float64)
        values = np.append(values, np.nan)  # EMPTY indexes the NaN
        return FeatureCells(
            labels if len(texts) else None, *(values.take(each, out=pooled(len(each))) for each in codes)
        )

    def _numbers(self, column: CellsBothWays, rows: Codes, marks_elsewhere: Set[str]) -> Floats:
        values, mark = column.numbers.finish(marks_elsewhere)
        self.has_decimal_commas |= mark == ","
        check_magnitude(values, rows, column.numbers.name)
        if column is self.columns[0] and np.isnan(values).all():
            self.notes.append(f"The feature {self.name!r} is missing in every row.")
        return values

    def _check_categories(self, texts: pa.Array, codes: list[Codes], rows: Codes) -> None:
        """Raises if they are really something else, which would be of no use as categories."""
        is_error = np.append(matches(texts, SPREADSHEET_ERROR), False)
        counts = sum(np.bincount(each[each != EMPTY], minlength=len(texts)) for each in codes)
        if not self._is_categorical:
            self._refuse_measurements(texts, np.asarray(counts))
        for column, each in zip(self.columns, codes, strict=True):
            if is_error.any() and is_error[each].any():
                at = int(is_error[each].argmax())
                problem = f"{shown(texts[each[at]].as_py())} is a spreadsheet's error, not a category"
                raise cell_error(rows[at], column.labels.name, problem)
        if len(texts) > limits.MAX_CATEGORIES:
            raise self._past_the_limit()

    def _refuse_measurements(self, texts: pa.Array, counts: Floats) -> None:
        filled = ~matches(texts, MISSING_WORDS)

        def are_most(among: Flags) -> bool:
            return bool(among.any()) and (
                2 * counts[among].sum() >= counts[filled].sum() or 2 * among.sum() > filled.sum()
            )

        if are_most(matches(texts, NUMBER)):
            raise self._stray_word()
        times = TimeColumn(self.name)
        times.add(text_cells(cells := texts.to_pylist()), row_numbers(1, len(texts)))
        is_many = len(texts) > FEW_LABELS
        if any(is_many or clock.kind == "date" for clock in times.readings()):
            raise self._error(
                "holds dates or times. Give it as a number, such as the month, the hour or an age"
            )
        if is_many and are_most(found := matches(texts, _MEASUREMENT)):
            raise self._error(
                f"holds numbers with a unit, such as {shown(cells[found.argmax()])}. Remove the unit"
            )
        if is_many and are_most(found := matches(texts, _LIST)):
            raise self._error(
                f"holds lists that are uneven, too long or written as text, such as "
                f"{shown(cells[found.argmax()])}. Give each of their values a column"
            )

    def _stray_word(self) -> InputError:
        error = next(each.numbers for each in self.columns if not each.numbers.is_numeric).misfit()
        return InputError(
            f"{error}, but most of the feature's cells are. Correct it, or leave it empty if it is missing. "
            "If the numbers are names of categories, put a letter before them or pass a categorical column",
            row=error.row,
            column=error.column,
        )

    def _too_many_labels(self) -> InputError:
        if not self._is_categorical:
            for column in self.columns:
                column.labels.merge()
                if column.numbers.is_numeric and not column.has_all_labels:
                    return self._stray_word()
                self._refuse_measurements(column.labels.texts, np.ones(len(column.labels.texts)))
        return self._past_the_limit()

    def _past_the_limit(self) -> InputError:
        problem = f"is past the limit of {limits.MAX_CATEGORIES:,} categories. Group them, or leave it out"
        return self._error(problem, LimitError)

    def _error(self, problem: str, kind: type[InputError] = InputError) -> InputError:
        return kind(f"the feature {self.name!r} {problem}", field="features", column=self.name)
