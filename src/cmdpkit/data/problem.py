"""A problem as the user gave it: a spec and, if it is known, a model."""

from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from cmdpkit.common.arrays import Floats, normalise
from cmdpkit.common.labels import Labels, positions
from cmdpkit.data.model import Model, build_model
from cmdpkit.data.space import Space, build_space, resolve_labels
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import ModelTable
from cmdpkit.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Building one checks all that can be checked without a log."""

    spec: Spec
    transitions: ModelTable | None = None
    model: Model | None = field(default=None, kw_only=True)
    """Built from `transitions`. Without them, pass only a model that was built for this same spec."""
    notes: tuple[str, ...] = field(init=False, default=())

    def __post_init__(self) -> None:
        if self.transitions is not None:
            object.__setattr__(self, "model", build_model(self.spec, self.transitions))
        notes = self.model.notes if self.model else ()
        # Without a model or declared labels, only a log can complete the space.
        complete = self.model or (self.spec.states and self.spec.actions)
        states = self.space().states if complete else self._labels((), ())[0]
        if self.spec.initial:
            notes += self._start(states)[1]
        object.__setattr__(self, "notes", notes)

    def __repr__(self) -> str:
        spec = self.spec
        aim = "maximize" if spec.maximize else "minimize"
        return (
            f"<Problem {spec.name or 'unnamed'!r}: {aim} {spec.objective}, {spec.criterion.type}, "
            f"{len(spec.constraints)} constraints, {'with a' if self.model else 'no'} model>"
        )

    def space(self, states: Labels = (), actions: Labels = ()) -> Space:
        """The labels of a log or policy count only when neither the spec nor a model gives any."""
        if self.model:
            return self.model.space
        space = build_space(self.spec, *self._labels(states, actions))
        if (stuck := ~space.has_actions & ~space.terminal).any():
            raise InputError(
                f"state {space.states[stuck.argmax()]!r} has no allowed action and is not terminal",
                field="allowed",
            )
        return space

    def initial(self, space: Space) -> Floats:
        """(S,) The spec's initial distribution."""
        return self._start(space.states)[0]

    def _labels(self, states: Labels, actions: Labels) -> tuple[Labels, Labels]:
        spec, allowed = self.spec, self.spec.allowed or {}
        return resolve_labels(
            spec,
            chain(states, spec.initial or (), spec.terminal or (), allowed),
            chain(actions, *allowed.values()),
        )

    def _start(self, states: Labels) -> tuple[Floats, tuple[str, ...]]:
        given = self.spec.initial
        if given is None:
            raise InputError(
                "the problem needs initial, the probability of starting in each state", field="initial"
            )
        probability, notes = normalise(
            np.array(list(given.values())),
            np.zeros(len(given), np.int32),
            lambda _: "initial",
            field="initial",
        )
        initial = np.zeros(len(states))
        initial[positions(list(given), states, "state", field="initial")] = probability
        if self.model:
            stuck = (initial > 0) & ~self.model.can_act(0) & ~self.model.space.terminal
            if stuck.any():
                raise InputError(
                    f"the initial state {states[stuck.argmax()]!r} has no action in the model",
                    field="initial",
                )
        return initial, notes
