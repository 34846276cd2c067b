"""A table's columns once read, and the checks that turn them into the arrays of a model, log or policy."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from cmdpkit import limits
from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.data.transitions import Defect
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.label_column import EMPTY, used_labels
from cmdpkit.tables.cells.number_column import check_filled
from cmdpkit.tables.cells.time_column import Clock
from cmdpkit.tables.table import cell_error


@dataclass
class Contents:
    """Each array has one entry for each row. Cells may still be empty."""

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

    def __len__(self) -> int:
        return len(self.rows)

    def keep(self, rows: Offsets | Flags) -> None:
        """Reorder or drop rows, a column at a time so that only one is held twice."""
        self.rows = self.rows[rows]
        self.clocks = [clock.taken(rows) for clock in self.clocks]
        groups: tuple[dict[str, Any], ...] = (self.codes, self.numbers, self.signals, self.index)
        for columns in groups:
            for name in columns:
                columns[name] = columns[name][rows]

    def refuse(self, wrong: Flags, role: str, problem: str) -> None:
        """Raise at the first wrong row, if there is one."""
        if wrong.any():
            raise cell_error(self.rows[wrong.argmax()], self.names[role], problem)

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

    def transitions(self, terminated: Flags) -> dict[str, Any]:
        """The fields that a model and a log share."""
        self.require("state")
        self.require("action")
        states, codes = used_labels(self.labels["states"], self.codes["state"], self.codes["next_state"])
        actions, (action,) = used_labels(self.labels["actions"], self.codes["action"])
        self._set_aside_unfilled_signals()
        return {
            "states": states,
            "actions": actions,
            "state": codes[0],
            "action": action,
            "next_state": codes[1],
            "terminated": terminated,
            "signals": self.signals,
            "defects": self.defects,
            "notes": tuple(self.notes),
        }

    def _set_aside_unfilled_signals(self) -> None:
        for name in list(self.signals):
            try:
                check_filled(self.signals[name], self.rows, name)
            except InputError as error:
                del self.signals[name]
                self.defects[name] = Defect(str(error), error.row)
        self.notes += [
            f"The column {name!r} cannot serve as a signal ({defect.message})."
            for name, defect in self.defects.items()
        ]
