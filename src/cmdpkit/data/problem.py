"""A problem as the user gave it: a spec and, if it is known, a model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from cmdpkit.common.arrays import Floats, normalise
from cmdpkit.common.labels import Labels, in_natural_order, positions
from cmdpkit.data.model import Model, build_model
from cmdpkit.data.space import Space, build_space, check_pairs, resolve_labels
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
        if self.model is None:
            _check_declared_space(self.spec)
        elif self.spec.initial:
            self.initial(self.model.space)
        if self.spec.initial:
            notes += _starting_chances(self.spec.initial)[1]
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
        spec, allowed = self.spec, self.spec.allowed or {}
        used = (
            chain(states, spec.initial or (), spec.terminal or (), allowed),
            chain(actions, *allowed.values()),
        )
        space = build_space(spec, *resolve_labels(spec, *used))
        if (stuck := ~space.has_actions & ~space.terminal).any():
            raise _without_actions(space.states[stuck.argmax()])
        return space

    def initial(self, space: Space) -> Floats:
        """(S,) The spec's initial distribution."""
        given, states = self.spec.initial, space.states
        if given is None:
            raise InputError(
                "the problem needs initial, the probability of starting in each state", field="initial"
            )
        initial = np.zeros(len(states))
        initial[positions(list(given), states, "state", field="initial")] = _starting_chances(given)[0]
        if self.model:
            stuck = (initial > 0) & ~self.model.can_act(0) & ~self.model.space.terminal
            if stuck.any():
                raise InputError(
                    f"the initial state {states[stuck.argmax()]!r} has no action in the model",
                    field="initial",
                )
        return initial


def declared_count(labels: int | list[str] | None) -> int:
    """How many states or actions a spec declares, or 0 if it leaves that to the tables."""
    return len(labels) if isinstance(labels, list) else labels or 0


def count_pairs(spec: Spec, states: int, actions: int) -> int:
    """The pairs of a space of this size with no model, counted without building it."""
    terminal = set(spec.terminal or ())
    listed = [len(set(some)) for state, some in (spec.allowed or {}).items() if state not in terminal]
    return max(states - len(terminal) - len(listed), 0) * actions + sum(listed)


def _check_declared_space(spec: Spec) -> None:
    """Refuse what `space` would, at a cost that follows the spec's length and not the space's size."""
    allowed, terminal = spec.allowed or {}, spec.terminal or ()
    for name, named in (("terminal", terminal), ("allowed", allowed), ("initial", spec.initial or ())):
        _refuse_undeclared(named, spec.states, "state", name)
    _refuse_undeclared(chain(*allowed.values()), spec.actions, "action", "allowed")
    # Without declared labels, only a log can complete the space.
    if not (spec.states and spec.actions):
        return
    pairs = count_pairs(spec, declared_count(spec.states), declared_count(spec.actions))
    if not pairs:
        raise InputError("no state that is not terminal has an action to take", field="allowed")
    check_pairs(spec, pairs)
    if stuck := {state for state, some in allowed.items() if not some}.difference(terminal):
        raise _without_actions(in_natural_order(stuck)[0])


def _refuse_undeclared(named: Iterable[str], declared: int | list[str] | None, kind: str, field: str) -> None:
    if isinstance(declared, list):
        positions(list(named), tuple(declared), kind, field=field)
    elif declared is not None:
        for label in named:
            if not (label.isdecimal() and str(int(label)) == label and int(label) < declared):
                raise InputError(
                    f"{field} has the {kind} {label!r}, which is not one of the problem's {kind}s "
                    f"(the numbers from 0 to {declared - 1})",
                    field=field,
                )


def _without_actions(state: str) -> InputError:
    return InputError(f"state {state!r} has no allowed action and is not terminal", field="allowed")


def _starting_chances(initial: Mapping[str, float]) -> tuple[Floats, tuple[str, ...]]:
    group = np.zeros(len(initial), np.int32)
    return normalise(np.array(list(initial.values())), group, lambda _: "initial", field="initial")
