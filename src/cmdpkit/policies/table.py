"""A policy as a table in the user's labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cmdpkit.common.arrays import Codes, Floats, Offsets, normalise
from cmdpkit.common.labels import Labels, positions, to_label
from cmdpkit.data.space import NO_PAIR, Space
from cmdpkit.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Policy:
    """One row for each action with a positive probability, sorted by step, state and action."""

    states: Labels
    actions: Labels
    state: Codes
    action: Codes
    probability: Floats
    step: Codes | None = None
    """From 0, for a policy that changes with time."""
    notes: tuple[str, ...] = ()
    learned_from: tuple[str, ...] = ()
    """The digests of the logs that it was learned from, which cannot judge it fairly."""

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
    def from_rows(
        cls,
        *,
        states: Labels,
        actions: Labels,
        state: Codes,
        action: Codes,
        probability: Floats,
        step: Codes | None = None,
        notes: tuple[str, ...] = (),
        learned_from: tuple[str, ...] = (),
    ) -> Self:
        """From a user's rows, in any order, with probabilities that are finite and not negative."""
        situation = _situations(step, state, states)
        order = np.lexsort((action, situation))

        def describe(position: int) -> str:
            return _describe(states[state[order[position]]], None if step is None else step[order[position]])

        group = np.unique(situation[order], return_inverse=True)[1]
        probability, repairs = normalise(probability[order], group, describe, field="policy")
        rows = order[probability > 0]
        return cls(
            states=states,
            actions=actions,
            state=state[rows],
            action=action[rows],
            probability=probability[probability > 0],
            step=None if step is None else step[rows],
            notes=notes + repairs,
            learned_from=learned_from,
        )

    def on_pairs(self, space: Space, horizon: int | None) -> Floats:
        """In a solver's form. Raises unless it takes only allowed actions and covers every state."""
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
        if uncovered.any():
            when, where = np.unravel_index(uncovered.argmax(), uncovered.shape)
            missing = _describe(space.states[where], None if self.step is None else int(when))
            raise InputError(f"the policy has no action for {missing}", field="policy")
        probability = np.zeros((layers, space.pairs))
        np.add.at(probability, (step[used], pair[used]), self.probability[used])
        return probability[0] if horizon is None else np.repeat(probability, horizon // layers, axis=0)

    def __len__(self) -> int:
        return len(self.state)

    def __repr__(self) -> str:
        return f"<Policy: {len(self):,} rows, {len(self.states):,} states, {len(self.actions):,} actions>"

    def probabilities(self, state: object, step: int | None = None) -> dict[str, float]:
        """The probability of each action that the policy may take in a state."""
        if self.step is not None and step is None:
            raise InputError("this policy changes with time, so it needs the step", field="step")
        label = to_label(state)
        step = None if self.step is None else step
        chances: dict[str, float] = {}
        if label in self._state_codes:
            situation = (step or 0) * len(self.states) + self._state_codes[label]
            for row in range(*np.searchsorted(self._situations, [situation, situation + 1])):
                action = self.actions[self.action[row]]
                chances[action] = chances.get(action, 0.0) + float(self.probability[row])
        if not chances:
            raise InputError(f"the policy has no action for {_describe(label, step)}", field="state")
        return chances

    def act(self, state: object, step: int | None = None, *, rng: np.random.Generator | None = None) -> str:
        """Draw the label of an action."""
        chances = self.probabilities(state, step)
        return list(chances)[np.random.default_rng(rng).choice(len(chances), p=list(chances.values()))]

    def columns(self, rows: slice | Offsets = slice(None)) -> dict[str, list[Any]]:
        """The table as it is saved, or some of its rows, by column."""
        columns = self._choices(rows)
        if self.learned_from:
            columns["learned_from"] = [" ".join(f"log-{each}" for each in self.learned_from)] * len(
                columns["state"]
            )
        return columns

    def _choices(self, rows: slice | Offsets) -> dict[str, list[Any]]:
        return ({} if self.step is None else {"step": self.step[rows].tolist()}) | {
            "state": [self.states[code] for code in self.state[rows].tolist()],
            "action": [self.actions[code] for code in self.action[rows].tolist()],
            "probability": self.probability[rows].tolist(),
        }

    def rows(self, rows: slice | Offsets = slice(None)) -> Iterator[dict[str, Any]]:
        columns = self._choices(rows)
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def to_frame(self) -> "pd.DataFrame":
        """The table as a DataFrame. Needs pandas."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    @cached_property
    def _state_codes(self) -> dict[str, int]:
        return {label: code for code, label in enumerate(self.states)}

    @cached_property
    def _situations(self) -> Offsets:
        return _situations(self.step, self.state, self.states)


def _situations(step: Codes | None, state: Codes, states: Labels) -> Offsets:
    """One sortable number for each step and state."""
    return state.astype(np.int64) + (0 if step is None else step.astype(np.int64) * len(states))


def _describe(state: str, step: int | None) -> str:
    return f"state {state!r}" + ("" if step is None else f" at step {step}")
