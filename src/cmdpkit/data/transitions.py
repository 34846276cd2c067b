"""Rows of transitions in the user's labels: a model's table and a log. Neither depends on a problem."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.common.labels import Labels, positions, preview
from cmdpkit.data.episodes import Episodes
from cmdpkit.data.features import Features
from cmdpkit.data.spec import Spec
from cmdpkit.errors import InputError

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
            f"<{type(self).__name__}: {len(self):,} rows, {self._situations_in_words()}, "
            f"{len(self.actions):,} actions, signals {preview(list(self.signals))}>"
        )

    def _situations_in_words(self) -> str:
        return f"{len(self.states):,} states"

    def describe(self, row: int) -> str:
        return f"state {self.states[self.state[row]]!r}, action {self.actions[self.action[row]]!r}"

    def columns(self) -> dict[str, list[Any]]:
        """The table by column, as the readers take it."""
        return {name: cells.tolist() for name, cells in self.arrays().items()}

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The same columns as arrays: of numbers, or of objects for labels."""
        return {self._name_for(role): cells for role, cells in self._roles().items()} | dict(self.signals)

    def mapping(self, roles: Sequence[str]) -> dict[str, str | None]:
        """The `columns` under which a reader of these roles takes no signal of this table for a role."""
        present = self._roles()
        return {name: name for name in self.signals} | {
            role: self._name_for(role) if role in present else None for role in roles
        }

    def _name_for(self, role: str) -> str:
        return self._name_for(role + "_") if role in self.signals else role

    def _roles(self) -> dict[str, NDArray[Any]]:
        states = np.array([*self.states, None], object)  # NO_STATE indexes the None
        return {
            "state": states[self.state],
            "action": np.array(self.actions, object)[self.action],
            "next_state": states[self.next_state],
            "terminated": self.terminated.astype(int),
        }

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
        named = set(map(column_key, (*self.signals, *self.defects)))
        for signal in spec.signals:
            if signal in (spec.prices or {}) and column_key(signal) not in named:
                signals[signal] = np.array(spec.prices_of(signal, self.actions))[self.action]
                continue
            column = self._column_of(signal, table, places[signal])
            if defect := self.defects.get(column):
                raise InputError(defect.message, field=table, row=defect.row, column=column)
            signals[signal] = self.signals[column]
        for signal in (spec.ranges or {}).keys() - signals:
            self._column_of(signal, table, f"ranges.{signal}")
        if outside := spec.first_outside_range(signals):
            signal, row, fault = outside
            reading = f"{table} has {signal} = {signals[signal][row]:g} at {self.describe(row)}"
            raise InputError(f"{reading}, {fault}", field=f"ranges.{signal}", column=signal)
        return signals

    def _column_of(self, signal: str, table: str, place: str) -> str:
        if signal in self.signals or signal in self.defects:
            return signal
        alike = [name for name in (*self.signals, *self.defects) if column_key(name) == column_key(signal)]
        if len(alike) == 1:
            return alike[0]
        unusable = f", and {preview(list(self.defects))} cannot serve as one" if self.defects else ""
        raise InputError(
            f"unknown signal {signal!r}: the signals in {table} are {preview(list(self.signals))}{unusable}",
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

    def _roles(self) -> dict[str, NDArray[Any]]:
        steps = {} if self.step is None else {"step": self.step}
        return steps | super()._roles() | {"probability": self.probability}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Log(Transitions):
    """Observed transitions. An episode whose last row is not `terminated` was cut off."""

    episode_first: Offsets | None = None
    """Episode e is rows episode_first[e] to episode_first[e + 1], in order, and is never empty.

    None for rows with no known order. One long trajectory is a single episode.
    """
    propensity: Floats | None = None
    """The chance, above 0 and at most 1, with which each row's action was chosen."""
    features: Features | None = None
    """With these, `states` is empty, and `state` and `next_state` are positions among their situations."""
    batch_first: Offsets | None = None
    """For a log of several files: file b is rows batch_first[b] to batch_first[b + 1], in whole episodes."""
    flaw: str | None = None
    """Why no verdict may rest on these rows."""

    @property
    def censored(self) -> Flags:
        """The rows after which the episode went on, to a state that was not recorded."""
        return ~self.terminated & (self.next_state == NO_STATE)

    @property
    def episodes(self) -> int:
        return 0 if self.episode_first is None else len(self.episode_first) - 1

    @property
    def first_states(self) -> Codes:
        return self.state[:0] if self.episode_first is None else self.state[self.episode_first[:-1]]

    @property
    def steps(self) -> Offsets:
        """Each row's place in its episode, from 0. It is 0 throughout for rows with no known order."""
        return self.order.step

    @cached_property
    def order(self) -> Episodes:
        """Its episodes, or each row alone where they have no known order."""
        return Episodes(np.arange(len(self) + 1) if self.episode_first is None else self.episode_first)

    @property
    def is_single_decisions(self) -> bool:
        """Whether the rows have no order, and none says what followed it."""
        return self.episode_first is None and bool(self.censored.all())

    @property
    def batch_rows(self) -> list[slice]:
        """The rows of each file."""
        first = [0, len(self)] if self.batch_first is None else self.batch_first.tolist()
        return [slice(start, stop) for start, stop in pairwise(first)]

    def batches(self) -> Iterator[Self]:
        """Each file's rows as a log of their own, with the labels and categories of the whole."""
        if self.batch_first is None:
            yield self
            return
        for rows in self.batch_rows:
            yield replace(self._taken(np.arange(rows.start, rows.stop)), batch_first=None)

    def without_last_rows(self, dropped: Flags) -> Self:
        return self._taken(np.flatnonzero(~dropped))

    def _taken(self, rows: Offsets) -> Self:
        """The rows rise, and hold the start of each episode that they hold any of."""
        state, next_state, features = self.state[rows], self.next_state[rows], self.features
        if features:
            successors = np.setdiff1d(next_state[next_state != NO_STATE], rows)
            situations = np.concatenate([rows, successors])
            position = np.full(features.values.shape[1] + 1, NO_STATE, np.int32)
            position[situations] = np.arange(len(situations))
            state, next_state = position[state], position[next_state]
            features = replace(features, values=features.values.take(situations, axis=1))
        first = np.append(np.flatnonzero(self.steps[rows] == 0), len(rows))
        return replace(
            self,
            state=state,
            action=self.action[rows],
            next_state=next_state,
            terminated=self.terminated[rows],
            signals={name: values[rows] for name, values in self.signals.items()},
            episode_first=None if self.episode_first is None else first,
            propensity=None if self.propensity is None else self.propensity[rows],
            features=features,
            batch_first=None if self.batch_first is None else np.searchsorted(rows, self.batch_first),
        )

    def aligned(self, spec: Spec, states: Labels, actions: Labels, terminal: Flags, *, field: str) -> Self:
        if self.features:
            action = positions(self.actions, actions, "action", field=field)[self.action]
            signals = self._signals_for(spec, field)
            return replace(self, actions=actions, action=action, signals=signals, defects={})
        log = super().aligned(spec, states, actions, terminal, field=field)
        is_unmarked = (log.terminated & ~self.terminated).any()
        if not is_unmarked or log.episode_first is None or not log.censored.any():
            return log
        # Only a next state shows an ending in this log, so a row that has none may have been an ending too.
        is_step = ~terminal[log.state]
        at_limit = is_step & (log.steps == log.steps[is_step].max(initial=0))
        if (early := is_step & log.censored & ~at_limit).any():
            raise InputError(
                f"a record stops at {log.describe(int(early.argmax()))} with no next state, so it may or may "
                "not have entered a terminal state. If such last steps are known not to end their episodes, "
                "mark the steps that do in a terminated column. If their outcome is unknown, leave their "
                "action and signals empty",
                field=field,
            )
        # Where all records stop at one step, an ending on that step shows that its outcome was recorded.
        return log if log.terminated[at_limit].any() else log.without_last_rows(at_limit & log.censored)

    def describe(self, row: int) -> str:
        if not self.features:
            return super().describe(row)
        return f"{self.features.describe(self.state[row])}, action {self.actions[self.action[row]]!r}"

    def arrays(self) -> dict[str, NDArray[Any]]:
        if not (features := self.features):
            return super().arrays()
        own = {name: features.cells(at, self.state) for at, name in enumerate(features.names)}
        return own | super().arrays()

    def mapping(self, roles: Sequence[str]) -> dict[str, str | None]:
        following = [f"next_{name}" for name in self.features.names] if self.features else []
        return super().mapping([*roles, *following])

    def _situations_in_words(self) -> str:
        return f"features {preview(self.features.names)}" if self.features else super()._situations_in_words()

    def _name_for(self, role: str) -> str:
        is_feature = self.features and role in self.features.names
        return self._name_for(role + "_") if is_feature else super()._name_for(role)

    def _column_of(self, signal: str, table: str, place: str) -> str:
        for name in self.features.names if self.features and signal not in self.signals else ():
            if column_key(name) == column_key(signal):
                raise InputError(
                    f"{name!r} is a feature of the {table}, so it cannot be a signal too: a policy would see "
                    "the outcome before it acts. Leave it out of the features or, if it is known before the "
                    "action, copy the column under another name",
                    field=place,
                    column=name,
                )
        return super()._column_of(signal, table, place)

    def _roles(self) -> dict[str, NDArray[Any]]:
        if features := self.features:
            roles = {"action": np.array(self.actions, object)[self.action]}
            for at, name in enumerate(features.names):
                roles[f"next_{name}"] = features.cells(at, self.next_state)
            roles["terminated"] = self.terminated.astype(int)
        else:
            roles = super()._roles()
        if self.is_single_decisions:
            roles = {role: roles[role] for role in ("state", "action") if role in roles}
        elif self.censored.any():
            roles["truncated"] = self.censored.astype(int)
        if self.episode_first is not None:
            roles = {"episode": np.cumsum(self.steps == 0) - 1, "step": self.steps} | roles
        return roles if self.propensity is None else roles | {"propensity": self.propensity}
