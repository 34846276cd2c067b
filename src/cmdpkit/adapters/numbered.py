"""A problem from outcomes whose states and actions are positions, as other toolboxes keep them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cmdpkit import limits
from cmdpkit.common.labels import Labels, numbered
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import ModelTable
from cmdpkit.errors import InputError


def labels_for(spec: Spec, kind: str, count: int, names: Labels | None = None) -> Labels:
    """The spec's labels name the positions in order. Without any, the toolbox's `names` do, or numbers."""
    declared = spec.states if kind == "states" else spec.actions
    if declared is None and names:
        return names
    labels = tuple(declared) if isinstance(declared, list) else numbered(declared or count)
    if len(labels) != count:
        raise InputError(f"the spec has {len(labels):,} {kind}, but the model has {count:,}", field=kind)
    return labels


def numbered_problem(
    spec: Spec,
    *,
    shape: tuple[int, int],
    state: ArrayLike,
    action: ArrayLike,
    next_state: ArrayLike,
    probability: ArrayLike,
    signals: Mapping[str, Any],
    terminated: ArrayLike | None = None,
    names: tuple[Labels | None, Labels | None] = (None, None),
    notes: tuple[str, ...] = (),
) -> Problem:
    """`shape` is the number of states and of actions. The arrays have one entry for each outcome."""
    table = ModelTable(
        states=labels_for(spec, "states", shape[0], names[0]),
        actions=labels_for(spec, "actions", shape[1], names[1]),
        state=np.asarray(state, np.int32),
        action=np.asarray(action, np.int32),
        next_state=np.asarray(next_state, np.int32),
        probability=np.asarray(probability, np.float64),
        terminated=np.asarray(np.zeros_like(state) if terminated is None else terminated, np.bool_),
        signals={name: np.asarray(values, np.float64) for name, values in signals.items()},
        notes=notes,
    )
    bounded = [("probability", table.probability, 0.0)]
    bounded += [(name, values, -limits.MAX_MAGNITUDE) for name, values in table.signals.items()]
    for name, values, least in bounded:
        if (wrong := ~((least <= values) & (values <= limits.MAX_MAGNITUDE))).any():
            row = int(wrong.argmax())
            raise InputError(f"{table.describe(row)}: {name} cannot be {values[row]:g}", field="transitions")
    return Problem(spec, table)
