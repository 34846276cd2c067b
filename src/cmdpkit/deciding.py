"""Drawing a policy's actions, each with its propensity."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cmdpkit.common.labels import to_label
from cmdpkit.errors import InputError
from cmdpkit.policies.chances import Chances
from cmdpkit.policies.protocol import CaseColumns, Cases, Chooser, column_of
from cmdpkit.policies.table import steps_of
from cmdpkit.results.in_use import Decision


def decide(
    policy: Chooser,
    rows: Cases,
    *,
    fallback: object = None,
    horizon: int | None = None,
    rng: np.random.Generator | int | None = None,
) -> list[Decision]:
    """One decision for each row of a DataFrame or a list of dicts.

    A state that the policy does not know takes the `fallback`, and without one raises InputError.
    """
    label = None if fallback is None else to_label(fallback)
    return [Decision(**each) for each in draw_decisions(policy, within(rows, horizon), label, rng)]


def within(rows: Cases, horizon: int | None) -> Cases:
    """A step past the horizon is a mistake, and no unknown state. A single decision needs no step."""
    if horizon is None:
        return rows
    if column_of(rows, "step") is not None:
        steps_of(rows, horizon)
    elif horizon == 1 and isinstance(rows, Sequence):
        return [{"step": 0, **row} for row in rows]
    elif horizon == 1 and not isinstance(rows, Sequence):
        return CaseColumns({name: rows[name] for name in rows.columns} | {"step": [0] * len(rows)}, len(rows))
    return rows


def draw_decisions(
    policy: Chooser, rows: Cases, fallback: str | None, rng: np.random.Generator | int | None
) -> list[dict[str, Any]]:
    """The fields of each `Decision`."""
    chances = Chances.of(policy, rows, fallback)
    unknown = np.flatnonzero(chances.unknown).tolist()
    if unknown and fallback is None:
        error = policy.lacking(rows, unknown[0])
        raise InputError(f"{error}, and the problem has no fallback", field=error.field, row=error.row)
    action, propensity = chances.draw(np.random.default_rng(rng))
    decisions: list[dict[str, Any]] = [
        {"action": chances.actions[at], "propensity": chance}
        for at, chance in zip(action.tolist(), propensity.tolist(), strict=True)
    ]
    for row in unknown:
        decisions[row]["fallback"] = True
    return decisions
