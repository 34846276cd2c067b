"""Tables that could be read as a log, but would then say something that they do not mean."""

import re

import numpy as np

from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.data.transitions import column_key
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.common.roles import ColumnMapping, role_of
from cmdpkit.tables.logs.endings import pair_of_rows
from cmdpkit.tables.logs.situations import situation_codes

_COUNT_NAMES = ("count", "counts", "frequency", "freq", "n", "occurrences")
_EARLIER_STATE = re.compile(r"(prev|previous|prior|old|last|from)(state|obs|observation)|statebefore")


def refuse_state_after_action(contents: Contents, mapping: ColumnMapping) -> None:
    """Beside `previous_state`, a `state` may be where the action led, and not where it was taken."""
    if contents.features or "next_state" in contents.names or "state" in mapping:
        return
    state = contents.names["state"]
    for name in (*contents.signals, *contents.defects):
        if _EARLIER_STATE.fullmatch(column_key(name)) and name not in mapping:
            raise InputError(
                f"the action could have been taken in {name!r} or in {state!r}. Say which in columns: "
                f'{{"state": "{name}", "next_state": "{state}"}}, or {{"state": "{state}"}}',
                field="columns.state",
                column=name,
            )


def refuse_weighted_rows(contents: Contents, mapping: ColumnMapping) -> None:
    """Each row of a log is one observation. Read so, a model or a table of counts has the wrong chances."""
    if "episode" in contents.names or ("step" in contents.names and "next_state" not in contents.names):
        return
    suspects = [
        name
        for name, values in contents.signals.items()
        if name not in mapping and _could_weigh(name, values)
    ]
    if not suspects:
        return
    state = situation_codes(contents) if contents.features else contents.codes["state"]
    # Measurements differ in every row, whatever a row stands for.
    if contents.features and 2 * len(np.unique(state)) > len(state):
        return
    pair = pair_of_rows(state, contents.codes["action"])
    for name in suspects:
        if what := _weighted_table(contents, name, pair):
            raise InputError(
                f"with column {name!r} this looks like {what}, but a log has one row for each observed step. "
                "Give probabilities as the problem's transitions or, if the column is a signal, say so in "
                f'columns: {{"{name}": "{name}"}}',
                field="columns",
                column=name,
            )


def _could_weigh(name: str, values: Floats) -> bool:
    if column_key(name) in _COUNT_NAMES or role_of(name) == "probability":
        return True
    return bool(values.min() >= 0 and values.max() <= 1 and (values % 1).any())


def _weighted_table(contents: Contents, name: str, pair: Offsets) -> str | None:
    values = contents.signals[name]
    if column_key(name) in _COUNT_NAMES:
        # One successor may have a count for each of its costs.
        others = [each for other, each in contents.signals.items() if other != name]
        flags = [each for role, each in contents.numbers.items() if role != "step"]
        outcomes = np.unique([pair, contents.codes.get("next_state", pair), *others, *flags], axis=1)
        return "a table of counts" if outcomes.shape[1] == len(pair) and values.max() > 1 else None
    # Under any other name, a few sums could be 1 by chance.
    least = 1 if role_of(name) == "probability" else max(2, (int(pair.max()) + 1) // 2)
    if "step" in contents.numbers and not _sums_to_one(values, pair, least):
        step = np.unique(contents.numbers["step"], return_inverse=True)[1]
        pair = pair_of_rows(pair.astype(np.int32), step.astype(np.int32))
    return "a model, in which each state and action sums to 1" if _sums_to_one(values, pair, least) else None


def _sums_to_one(values: Floats, pair: Offsets, least_pairs: int) -> bool:
    sums = np.bincount(pair, values)
    return int(np.count_nonzero(sums)) >= least_pairs and np.allclose(sums[sums != 0], 1, atol=0.01)
