"""Rows of transitions in the user's labels: a model's table and a log. Neither depends on a problem."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from cmdpkit.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.errors import InputError
from cmdpkit.labels import Labels, positions, preview
from cmdpkit.spec import Spec

NO_STATE = -1
"""The next state of a row that names no successor: its episode ended, or its record was cut off."""


@dataclass(frozen=True)
class Defect:
    """Why a column cannot serve as a signal. It matters only to a job that uses the column."""

    message: str
    row: int | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Transitions:
    """Each array has one entry for each row."""

    states: Labels
    actions: Labels
    state: Codes
    action: Codes
    next_state: Codes
    terminated: Flags
    signals: Mapping[str, Floats]
    """Finite values only. A column with any other cell is in `defects` instead."""
    defects: Mapping[str, Defect] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """Each thing that was inferred or repaired."""

    def __len__(self) -> int:
        return len(self.state)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {len(self):,} rows, {len(self.states):,} states, "
            f"{len(self.actions):,} actions, signals {preview(list(self.signals))}>"
        )

    def describe(self, row: int) -> str:
        return f"state {self.states[self.state[row]]!r}, action {self.actions[self.action[row]]!r}"

    def columns(self) -> dict[str, list[Any]]:
        """The table by column, as the readers take it."""
        states = np.array([*self.states, None], object)  # NO_STATE indexes the None
        return {
            "state": states[self.state].tolist(),
            "action": np.array(self.actions, object)[self.action].tolist(),
            "next_state": states[self.next_state].tolist(),
            "terminated": self.terminated.astype(int).tolist(),
        } | {name: values.tolist() for name, values in self.signals.items()}

    def aligned(self, spec: Spec, states: Labels, actions: Labels, terminal: Flags, *, field: str) -> Self:
        """The same rows as a problem sees them: in its labels, with its signals, and its terminal states."""
        state_at = positions(self.states, states, "state", field=field)
        next_state = np.append(state_at, np.int32(NO_STATE))[self.next_state]
        return replace(
            self,
            states=states,
            actions=actions,
            state=state_at[self.state],
            action=positions(self.actions, actions, "action", field=field)[self.action],
            next_state=next_state,
            terminated=self.terminated | np.append(terminal, False)[next_state],
            signals=self._signals_for(spec, field),
            defects={},
        )

    def _signals_for(self, spec: Spec, table: str) -> dict[str, Floats]:
        places = {each.signal: f"constraints.{at}.signal" for at, each in enumerate(spec.constraints)}
        places[spec.objective] = "maximize" if spec.maximize else "minimize"
        signals = {}
        for signal in spec.signals:
            column = self._column_of(signal, table, places[signal])
            if defect := self.defects.get(column):
                raise InputError(defect.message, field=table, row=defect.row, column=column)
            signals[signal] = self.signals[column]
        for signal, (least, greatest) in (spec.ranges or {}).items():
            if signal not in signals:
                self._column_of(signal, table, f"ranges.{signal}")
            elif (outside := (signals[signal] < least) | (signals[signal] > greatest)).any():
                row = int(outside.argmax())
                raise InputError(
                    f"{table} has {signal} = {signals[signal][row]:g} at {self.describe(row)}, outside its "
                    f"declared range of {least:g} to {greatest:g}",
                    field=f"ranges.{signal}",
                    column=signal,
                )
        return signals

    def _column_of(self, signal: str, table: str, place: str) -> str:
        if signal in self.signals or signal in self.defects:
            return signal
        alike = [name for name in (*self.signals, *self.defects) if column_key(name) == column_key(signal)]
        if len(alike) == 1:
            return alike[0]
        raise InputError(
            f"unknown signal {signal!r}: the signals in {table} are {preview(list(self.signals))}",
            field=place,
        )


def column_key(name: str) -> str:
    """What is left of a column's name without letter case, spaces and underscores."""
    return re.sub(r"[\s_-]+", "", name.casefold())


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelTable(Transitions):
    """A model's rows as given. `Problem` checks that their probabilities sum to 1."""

    probability: Floats
    """Finite and not negative."""
    step: Codes | None = None
    """From 0, for a finite-horizon model that changes with time."""

    def columns(self) -> dict[str, list[Any]]:
        steps = {} if self.step is None else {"step": self.step.tolist()}
        return steps | super().columns() | {"probability": self.probability.tolist()}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Log(Transitions):
    """Observed transitions. An episode whose last row is not `terminated` was cut off."""

    episode_first: Offsets | None = None
    """Episode e is rows episode_first[e] to episode_first[e + 1], in order, and is never empty.

    None for rows with no known order. One long trajectory is a single episode.
    """
    propensity: Floats | None = None
    """The chance, above 0 and at most 1, with which each row's action was chosen."""

    @property
    def censored(self) -> Flags:
        """The rows after which the episode went on, to a state that was not recorded."""
        return ~self.terminated & (self.next_state == NO_STATE)

    @property
    def episodes(self) -> int:
        return 0 if self.episode_first is None else len(self.episode_first) - 1

    def columns(self) -> dict[str, list[Any]]:
        if self.episode_first is None:
            return super().columns()
        episode = np.repeat(np.arange(self.episodes), np.diff(self.episode_first))
        step = np.arange(len(self)) - self.episode_first[episode]
        return {"episode": episode.tolist(), "step": step.tolist()} | super().columns()

    @property
    def first_states(self) -> Codes:
        return self.state[:0] if self.episode_first is None else self.state[self.episode_first[:-1]]
