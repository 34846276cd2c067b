"""A policy as a table in the user's labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cmdpkit import limits
from cmdpkit.common.arrays import Codes, Floats, Offsets, normalise
from cmdpkit.common.labels import Labels, positions, to_label
from cmdpkit.data.digests import blocks, digest_of, label_hashes, row_hashes
from cmdpkit.data.features import as_numbers
from cmdpkit.data.space import NO_PAIR, Space
from cmdpkit.errors import InputError
from cmdpkit.policies.protocol import AnyPolicy, Cases, column_of, probability_bins, spread


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Policy(AnyPolicy):
    """One row for each action with a positive probability, sorted by step, state and action."""

    kind = "table"
    state: Codes
    action: Codes
    probability: Floats
    step: Codes | None = None
    """From 0, for a policy that changes with time."""

    @classmethod
    def from_pairs(cls, space: Space, probability: Floats) -> Self:
        """From a solver's form: (K,), or (H, K) under a finite horizon."""
        *step, pair = np.nonzero(probability > 0)
        return cls(
            states=space.states,
            actions=space.actions,
            state=space.pair_state[pair],
            action=space.pair_action[pair],
            probability=probability[probability > 0],
            step=step[0].astype(np.int32) if step else None,
        )

    @classmethod
    def from_rows(cls, **columns: Any) -> Self:
        """From a user's rows, in any order, with probabilities that are finite and not negative."""
        given = cls(**columns)
        situation, state, step = given.situations(), given.state, given.step
        order = np.lexsort((given.action, situation))

        def describe(position: int) -> str:
            return _describe(
                given.states[state[order[position]]], None if step is None else step[order[position]]
            )

        group = np.unique(situation[order], return_inverse=True)[1]
        probability, repairs = normalise(given.probability[order], group, describe, field="policy")
        rows = order[probability > 0]
        return replace(
            given,
            state=state[rows],
            action=given.action[rows],
            probability=probability[probability > 0],
            step=None if step is None else step[rows],
            notes=given.notes + repairs,
        )

    def on_pairs(self, space: Space, horizon: int | None, fallback: str | None = None) -> Floats:
        if self.step is not None and horizon is None:
            raise InputError("a policy with steps needs the finite_horizon criterion", field="policy")
        state = positions(self.states, space.states, "state", field="policy")[self.state]
        action = positions(self.actions, space.actions, "action", field="policy")[self.action]
        step = np.zeros_like(state) if self.step is None else self.step
        layers = 1 if self.step is None or horizon is None else horizon
        pair = space.find(state, action)
        used = space.has_actions[state] & (step < layers)
        if (forbidden := used & (pair == NO_PAIR)).any():
            row = forbidden.argmax()
            raise InputError(
                f"the policy takes action {space.actions[action[row]]!r} in state "
                f"{space.states[state[row]]!r}, where it is not allowed",
                field="policy",
            )
        uncovered = np.tile(space.has_actions, (layers, 1))
        uncovered[step[used], state[used]] = False
        probability = np.zeros((layers, space.pairs))
        if fallback in space.actions:
            probability += uncovered[:, space.pair_state] & (
                space.pair_action == space.actions.index(fallback)
            )
            uncovered[:, space.pair_state[space.pair_action == space.actions.index(fallback)]] = False
        if uncovered.any():
            when, where = np.unravel_index(uncovered.argmax(), uncovered.shape)
            missing = _describe(space.states[where], None if self.step is None else int(when))
            barred = "" if fallback is None else f", where the fallback {fallback!r} is not allowed"
            raise InputError(f"the policy has no action for {missing}{barred}", field="policy")
        np.add.at(probability, (step[used], pair[used]), self.probability[used])
        return probability[0] if horizon is None else np.repeat(probability, horizon // layers, axis=0)

    def __len__(self) -> int:
        return len(self.state)

    def __repr__(self) -> str:
        return f"<Policy: {len(self):,} rows, {len(self.states):,} states, {len(self.actions):,} actions>"

    def locate(self, rows: Cases) -> tuple[Offsets, Offsets]:
        per_step = 0 if self.step is None else len(self.states)
        return locate_states(rows, self.situations(), self._codes_of, per_step)

    def entries(self) -> tuple[Codes, Floats]:
        return self.action, self.probability

    def lacking(self, rows: Cases, row: int) -> InputError:
        return lacking_state(rows, row, has_steps=self.step is not None)

    def predict_proba(self, rows: Cases) -> Floats:
        first, stop = self.locate(rows)
        if (unknown := first == stop).any():
            raise self.lacking(rows, int(unknown.argmax()))
        (case, own), chances = spread(first, stop), np.zeros((len(first), len(self.actions)))
        np.add.at(chances, (case, self.action[own]), self.probability[own])
        return chances

    def choices(self, rows: slice | Offsets = slice(None)) -> dict[str, list[Any]]:
        return ({} if self.step is None else {"step": self.step[rows].tolist()}) | {
            "state": [self.states[code] for code in self.state[rows].tolist()],
            "action": [self.actions[code] for code in self.action[rows].tolist()],
            "probability": self.probability[rows].tolist(),
        }

    def situations(self) -> Offsets:
        return self._situations

    def matching(self, text: str, step: int | None) -> Offsets:
        wanted = np.ones(len(self), np.bool_) if step is None or self.step is None else self.step == step
        if text := text.casefold():
            wanted &= np.array([text in label.casefold() for label in self.states])[self.state]
        return np.flatnonzero(wanted)

    def digest(self) -> str:
        states, actions, sums = label_hashes(self.states), label_hashes(self.actions), []
        for rows in blocks(len(self)):
            bins = probability_bins(self.probability[rows])
            step = [] if self.step is None else [self.step[rows].astype(np.uint64)]
            hashes = row_hashes(states[self.state[rows]], actions[self.action[rows]], bins, *step)
            sums.append(hashes.sum(where=bins > 0))
        return digest_of(sums)

    def _codes_of(self, labels: list[str]) -> Codes:
        codes = self._state_codes
        return np.array([codes.get(label, -1) for label in labels], np.int32)

    @cached_property
    def _state_codes(self) -> dict[str, int]:
        return {label: code for code, label in enumerate(self.states)}

    @cached_property
    def _situations(self) -> Offsets:
        return _situations(self.step, self.state, self.states)


def steps_of(rows: Cases, horizon: int = limits.MAX_HORIZON) -> Offsets:
    if (cells := column_of(rows, "step")) is None:
        raise InputError("this policy changes with time, so it needs the step", field="step")
    steps = as_numbers(cells, "step")
    if (wrong := ~((steps >= 0) & (steps < horizon) & (steps % 1 == 0))).any():
        row = int(wrong.argmax())
        raise InputError(
            f"row {row + 1} has the step {steps[row]:g}: expected a whole number from 0 to {horizon - 1:,}",
            field="step",
            row=row + 1,
        )
    return steps.astype(np.int64)


def labels_of(rows: Cases) -> list[str]:
    if (cells := column_of(rows, "state")) is None:
        raise InputError("this policy needs the state of every row", field="state")
    return list(map(to_label, cells))


def locate_states(
    rows: Cases, situations: Offsets, codes_of: Callable[[list[str]], Codes], per_step: int
) -> tuple[Offsets, Offsets]:
    """`codes_of` gives −1 for an unknown label. `per_step` is the count of states, or 0 with no steps."""
    state = codes_of(labels_of(rows)).astype(np.int64)
    wanted = np.where(state < 0, -1, state + (per_step and per_step * steps_of(rows)))
    return np.searchsorted(situations, wanted), np.searchsorted(situations, wanted, "right")


def lacking_state(rows: Cases, row: int, *, has_steps: bool) -> InputError:
    missing = _describe(labels_of(rows)[row], steps_of(rows)[row] if has_steps else None)
    return InputError(f"the policy has no action for {missing}", field="state", row=row + 1)


def _situations(step: Codes | Offsets | None, state: Codes, states: Labels) -> Offsets:
    """One sortable number for each step and state."""
    return state.astype(np.int64) + (0 if step is None else step.astype(np.int64) * len(states))


def _describe(state: str, step: int | None) -> str:
    return f"state {state!r}" + ("" if step is None else f" at step {step}")
