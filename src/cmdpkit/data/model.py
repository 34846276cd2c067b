"""A known model: the outcomes of each allowed pair, checked and kept sparse."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets, group_offsets, normalise
from cmdpkit.data.misspellings import refuse_misspellings
from cmdpkit.data.space import NO_PAIR, Space, build_space, pair_keys, resolve_labels, terminal_flags
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import ModelTable
from cmdpkit.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array


@dataclass(frozen=True, eq=False, repr=False)
class Dynamics:
    """What one step does. The outcomes of pair k are rows pair_first[k] to pair_first[k + 1]."""

    state_count: int
    pair_first: Offsets
    next_state: Codes
    ends: Flags
    """The episode ends on this outcome, by `terminated` or by entering a terminal state."""
    probability: Floats
    """Positive, and summing to 1 for each available pair."""
    signals: Mapping[str, Floats]

    @cached_property
    def available(self) -> Flags:
        """(K,) False only in a model that changes with time, for a pair that it omits at this step."""
        return np.diff(self.pair_first) > 0

    @cached_property
    def successors(self) -> "csr_array":
        """(K, S) The probability of going on in each state. A row falls short of 1 by `ending`."""
        from scipy.sparse import csr_array  # only solvers pay for this import

        going_on = ~self.ends
        first = np.cumulative_sum(going_on, dtype=np.int32, include_initial=True)[self.pair_first]
        matrix = csr_array(
            (self.probability[going_on], self.next_state[going_on], first),
            shape=(len(first) - 1, self.state_count),
        )
        matrix.sum_duplicates()
        return matrix

    @cached_property
    def predecessors(self) -> "csc_array":
        """(S, K) A view of `successors`, transposed."""
        return self.successors.T

    @cached_property
    def ending(self) -> Floats:
        """(K,) The probability that the episode ends on this step."""
        return self.expected(self.ends)

    def mean(self, signal: str) -> Floats:
        """(K,) The expected value of a signal on this step. The array is shared: do not change it."""
        return self._means[signal]

    @cached_property
    def _means(self) -> Mapping[str, Floats]:
        return {signal: self.expected(values) for signal, values in self.signals.items()}

    def expected(self, values: Floats | Flags) -> Floats:
        """(K,) The mean of a number over each pair's outcomes."""
        return self._outcomes @ values

    @cached_property
    def _outcomes(self) -> "csr_array":
        """(K, outcomes) A product with this is far quicker than `reduceat` on pairs with few outcomes."""
        from scipy.sparse import csr_array

        rows, first = np.arange(len(self.probability), dtype=np.int32), self.pair_first.astype(np.int32)
        return csr_array((self.probability, rows, first), shape=(len(first) - 1, len(rows)))


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    space: Space
    steps: tuple[Dynamics, ...]
    """One entry, or one for each step of the horizon when the model changes with time."""
    notes: tuple[str, ...]

    def at(self, step: int) -> Dynamics:
        return self.steps[step if len(self.steps) > 1 else 0]

    def can_act(self, step: int) -> Flags:
        """(S,) The states that have an action at this step."""
        flags = np.zeros(len(self.space.states), np.bool_)
        flags[self.space.pair_state[self.at(step).available]] = True
        return flags


def build_model(spec: Spec, table: ModelTable) -> Model:
    refuse_misspellings(spec, table.states, table.actions)
    states, actions = resolve_labels(spec, (*table.states, *(spec.terminal or ())), table.actions)
    table = table.aligned(spec, states, actions, terminal_flags(spec, states), field="transitions")
    layers = _count_layers(spec, table)
    possible = table.probability > 0
    if table.step is not None:
        possible &= table.step < layers
    space = build_space(spec, states, actions, pair_keys(table.state, table.action, actions)[possible])

    pair = space.find(table.state, table.action)
    rows = np.flatnonzero(possible & (pair != NO_PAIR))
    group = pair[rows] if table.step is None else table.step[rows].astype(np.int64) * space.pairs + pair[rows]
    order = np.argsort(group, kind="stable")
    rows, group = rows[order], group[order]

    def describe(position: int) -> str:
        step = "" if table.step is None else f"step {table.step[rows[position]]}, "
        return step + table.describe(rows[position])

    probability, notes = normalise(table.probability[rows], group, describe, field="transitions")
    first = group_offsets(group, layers * space.pairs)
    steps = []
    for start, stop in pairwise(range(0, len(first), space.pairs)):
        outcomes = slice(first[start], first[stop])
        source = rows[outcomes]
        steps.append(
            Dynamics(
                state_count=len(states),
                pair_first=first[start : stop + 1] - first[start],
                next_state=table.next_state[source],
                ends=table.terminated[source],
                probability=probability[outcomes],
                signals={name: values[source] for name, values in table.signals.items()},
            )
        )
    model = Model(space, tuple(steps), table.notes + notes)
    _check_complete(model, changes_with_time=table.step is not None)
    return model


def _count_layers(spec: Spec, table: ModelTable) -> int:
    if table.step is None:
        return 1
    if spec.horizon is None:
        raise InputError(
            "the model has a step column, which needs the finite_horizon criterion", field="criterion"
        )
    missing = np.setdiff1d(np.arange(spec.horizon), table.step)
    if len(missing):
        raise InputError(
            f"the model has no rows for step {missing[0]}; a horizon of {spec.horizon} needs "
            f"steps 0 to {spec.horizon - 1}",
            field="transitions",
        )
    return spec.horizon


def _check_complete(model: Model, *, changes_with_time: bool) -> None:
    """The model must say what happens wherever an episode can go on."""
    space = model.space
    modelled = np.logical_or.reduce([dynamics.available for dynamics in model.steps])
    if not modelled.all():
        raise InputError(
            f"{space.describe(int(modelled.argmin()))} is allowed, but the model gives it no probability",
            field="allowed",
        )
    for step, dynamics in enumerate(model.steps[:-1] if changes_with_time else model.steps):
        stranded = ~dynamics.ends & ~model.can_act(step + 1)[dynamics.next_state]
        if stranded.any():
            when = f" at step {step + 1}" if changes_with_time else ""
            raise InputError(
                f"state {space.states[dynamics.next_state[stranded.argmax()]]!r} can be reached{when} but "
                "has no action; add its rows, list it under terminal, or mark the transition terminated",
                field="transitions",
            )
