"""A table's columns once read, and the checks that turn them into the arrays of a model, log or policy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from cmdpkit import limits
from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.common.labels import Labels
from cmdpkit.data.transitions import Defect
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.feature_column import FeatureCells
from cmdpkit.tables.cells.label_column import EMPTY
from cmdpkit.tables.cells.number_column import check_filled
from cmdpkit.tables.cells.time_column import Clock
from cmdpkit.tables.common.refusals import cell_error


@dataclass
class Contents:
    """Each array has one entry for each row. Cells may still be empty."""

    header: Sequence[str]
    names: dict[str, str]
    """The file's name for the column in each role."""
    rows: Codes
    """The numbers of the rows in the file."""
    defects: dict[str, Defect]
    notes: list[str]
    labels: dict[str, pa.Array] = field(default_factory=dict)
    codes: dict[str, Codes] = field(default_factory=dict)
    numbers: dict[str, Floats] = field(default_factory=dict)
    signals: dict[str, Floats] = field(default_factory=dict)
    clocks: list[Clock] = field(default_factory=list)
    """A log's step if that is a time. With no step, each other column of times."""
    index: dict[str, Floats] = field(default_factory=dict)
    """A first column with no name, in a log with no step."""
    features: dict[str, FeatureCells] = field(default_factory=dict)
    """These are too many to move about, and stay in the file's order."""
    places: Codes = field(default_factory=lambda: np.empty(0, np.int32))
    """Where each row is among the cells of `features`."""

    def __len__(self) -> int:
        return len(self.rows)

    def keep(self, rows: Offsets | Flags) -> None:
        """Reorder or drop rows, a column at a time so that only one is held twice."""
        self.rows = self.rows[rows]
        self.places = self.places[rows] if self.features else self.places
        self.clocks = [clock.taken(rows) for clock in self.clocks]
        groups: tuple[dict[str, Any], ...] = (self.codes, self.numbers, self.signals, self.index)
        for columns in groups:
            for name in columns:
                columns[name] = columns[name][rows]

    def numeric_features(self) -> Iterator[tuple[str, Floats]]:
        """In the present order of the rows."""
        for name, cells in self.features.items():
            if cells.categories is None:
                yield name, cells.own[self.places]

    def first_row(self, among: Flags) -> int:
        return int(self.rows[among.argmax()])

    def refuse(self, wrong: Flags, role: str, problem: str) -> None:
        """Raise at the first wrong row, if there is one."""
        if wrong.any():
            raise cell_error(self.first_row(wrong), self.names[role], problem)

    def require(self, role: str, *, unless: Flags | None = None) -> None:
        empty = self.codes[role] == EMPTY
        self.refuse(empty if unless is None else empty & ~unless, role, f"the {role} is empty")

    def filled(self, role: str) -> Floats:
        check_filled(self.numbers[role], self.rows, self.names[role])
        return self.numbers[role]

    def flags(self, role: str, *, optional: Flags | None = None) -> Flags:
        """False throughout when there is no such column, and in an empty cell of an optional row."""
        if role not in self.numbers:
            return np.zeros(len(self), np.bool_)
        values = self.numbers.pop(role)
        if optional is not None:
            values[optional & np.isnan(values)] = 0
        self.refuse(np.isnan(values), role, "the cell is empty, expected 0 or 1, or false or true")
        self.refuse((values != 0) & (values != 1), role, "expected 0 or 1, or false or true")
        return values == 1

    def stops(self) -> Flags:
        """The rows that are marked terminated or truncated, before those columns are checked."""
        stops = np.zeros(len(self), np.bool_)
        for role in {"terminated", "truncated"}.intersection(self.numbers):
            stops |= self.numbers[role] == 1
        return stops

    def probability(self) -> Floats:
        values = self.filled("probability")
        self.refuse(values < 0, "probability", "a probability cannot be negative")
        return values

    def time_steps(self) -> Codes | None:
        if "step" not in self.numbers:
            return None
        values = self.filled("step")
        wrong = (values < 0) | (values > limits.MAX_HORIZON) | (values != np.floor(values))
        self.refuse(wrong, "step", f"a step must be a whole number from 0 to {limits.MAX_HORIZON:,}")
        return values.astype(np.int32)

    def set_aside(self, name: str, error: InputError) -> None:
        """Take a column out of the signals. Only a job that uses it gets the error."""
        self.signals.pop(name, None)
        self.defects[name] = Defect(str(error), error.row)

    def labelled(self) -> dict[str, Any]:
        """The states and actions that the rows use, and each column of them as codes into those."""
        states: Labels = ()
        of_states = {role: codes for role, codes in self.codes.items() if role in ("state", "next_state")}
        if "states" in self.labels:
            self.require("state")
            states, of_states = self._used_labels("states", set(of_states))
        self.require("action")
        actions, of_actions = self._used_labels("actions", {"action"})
        return {"states": states, "actions": actions} | of_states | of_actions

    def transitions(self, terminated: Flags) -> dict[str, Any]:
        """The fields that a model and a log share."""
        for name, values in list(self.signals.items()):
            try:
                check_filled(values, self.rows, name)
            except InputError as error:
                self.set_aside(name, error)
        self.notes += [
            f"The column {name!r} cannot serve as a signal ({defect.message})."
            for name, defect in self.defects.items()
        ]
        fields = {"terminated": terminated, "signals": self.signals, "defects": self.defects}
        return self.labelled() | fields | {"notes": tuple(self.notes)}

    def _used_labels(self, kind: str, roles: set[str]) -> tuple[Labels, dict[str, Codes]]:
        names, codes = self.labels[kind].to_pylist(), {role: self.codes[role] for role in roles}
        used = np.zeros(len(names) + 1, np.bool_)
        for column in codes.values():
            used[column] = True
        if not used[:-1].all():
            renumbered = np.append(np.cumsum(used[:-1]) - 1, EMPTY).astype(np.int32)
            names, codes = list(compress(names, used)), {role: renumbered[codes[role]] for role in roles}
        return tuple(names), codes
