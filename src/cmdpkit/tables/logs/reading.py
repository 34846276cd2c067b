"""A log from a table."""

import re

import numpy as np

from cmdpkit import limits
from cmdpkit.common.arrays import Codes, Flags, Floats
from cmdpkit.data.transitions import Log, column_key
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.cells.label_column import EMPTY
from cmdpkit.tables.cells.reader import read_table
from cmdpkit.tables.common.roles import LOG, ColumnMapping, candidates, checked_mapping, is_done
from cmdpkit.tables.formats.sources import Source
from cmdpkit.tables.logs import endings
from cmdpkit.tables.logs.chains import CHANCE
from cmdpkit.tables.logs.episodes import confirmed_starts, order_episodes

_COUNT_NAMES = ("count", "counts", "frequency", "freq", "n", "occurrences")
_EARLIER_STATE = re.compile(r"(prev|previous|prior|old|last|from)(state|obs|observation)|statebefore")


def read_log(
    source: Source,
    *,
    columns: ColumnMapping | None = None,
    last_row: str | None = None,
    max_bytes: int = limits.MAX_TABLE_BYTES,
) -> Log:
    """Read observed transitions from a file or a DataFrame.

    `columns` maps our names to the table's. `last_row` says what the last row of an episode means where no
    column does: "terminated" if the process ends there, or "truncated" if only the record stops.
    """
    if last_row not in (None, "terminated", "truncated"):
        raise InputError(f"last_row must be {endings.LAST_ROW_CHOICE}", field="last_row")
    mapping = checked_mapping(columns)
    contents = read_table(source, LOG, mapping, max_bytes)
    _refuse_weighted_rows(contents, mapping)
    _refuse_state_after_action(contents, mapping)
    endings.settle_done(contents, mapping, last_row)
    starts = order_episodes(contents, mapping)
    no_action = contents.codes["action"] == EMPTY
    terminated, truncated = endings.ending_flags(contents, no_action)
    if "next_state" in contents.codes:
        starts = confirmed_starts(contents, starts, terminated | truncated, no_action)
    if starts is None:
        if last_row == "terminated" and "terminated" not in contents.names:
            raise InputError("last_row needs an episode column, and rows in order", field="last_row")
        contents.require("action")
        endings.check_unknown_arrivals(contents, terminated, truncated)
        keep = np.ones(len(contents), np.bool_)
    else:
        terminated, keep = endings.close_episodes(contents, starts, terminated, truncated, last_row)
    log = _log_of(contents, starts, terminated, keep)
    may_mask_endings = "truncated" in contents.names and is_done(contents.names.get("terminated", "done"))
    return endings.without_masked_endings(log) if may_mask_endings else log


def _refuse_state_after_action(contents: Contents, mapping: ColumnMapping) -> None:
    """Beside `previous_state`, a `state` may be where the action led, and not where it was taken."""
    if "next_state" in contents.names or "state" in mapping:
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


def _refuse_weighted_rows(contents: Contents, mapping: ColumnMapping) -> None:
    """Each row of a log is one observation. Read so, a model or a table of counts has the wrong chances."""
    if "episode" in contents.names or "next_state" not in contents.names:
        return
    for name, values in contents.signals.items():
        is_probability = bool(candidates([name], "probability"))
        if name in mapping or not (is_probability or column_key(name) in _COUNT_NAMES):
            continue
        pair = endings.pair_of_rows(contents.codes["state"], contents.codes["action"])
        if is_probability:
            what, weighs = "a model", np.allclose(np.bincount(pair, values)[pair][values > 0], 1, atol=0.01)
        else:
            # One successor may have a count for each of its costs.
            others = [each for other, each in contents.signals.items() if other != name]
            flags = [each for role, each in contents.numbers.items() if role != "step"]
            outcomes = np.unique([pair, contents.codes["next_state"], *others, *flags], axis=1)
            what, weighs = "a table of counts", outcomes.shape[1] == len(pair) and values.max() > 1
        if weighs:
            raise InputError(
                f"with column {name!r} this looks like {what}, but a log has one row for each observed step. "
                "Give probabilities as the problem's transitions or, if the column is a signal, say so in "
                f'columns: {{"{name}": "{name}"}}',
                column=name,
            )


def _log_of(contents: Contents, starts: Flags | None, terminated: Flags, keep: Flags) -> Log:
    if not (keep & (terminated | (contents.codes["next_state"] != EMPTY))).any():
        raise InputError("the log has no transition: each of its episodes is cut off at its first row")
    if not keep.all():
        contents.keep(keep)
    # Only a last row with no action is ever dropped, so an episode that takes a step keeps its start.
    first = None if starts is None else np.append(np.flatnonzero(starts[keep]), len(contents))
    propensity = _propensity(contents) if "propensity" in contents.numbers else None
    return Log(episode_first=first, propensity=propensity, **contents.transitions(terminated[keep]))


def _propensity(contents: Contents) -> Floats:
    values, action = contents.numbers["propensity"], contents.codes["action"]
    advice = 'If the column is something else, say {"propensity": null} in columns'
    contents.refuse(
        ~((values > 0) & (values <= 1)),
        "propensity",
        f"expected the chance with which the row's action was chosen, above 0 and at most 1. {advice}",
    )
    if (treatment := _scored_action(values, action)) is not None:
        name, label = contents.names["propensity"], contents.labels["actions"][treatment].as_py()
        raise InputError(
            f"column {name!r} seems to hold the chance of {label!r} in every row, but a propensity is the "
            f"chance of the row's own action. In the other rows, give 1 minus it. {advice}",
            field="columns.propensity",
            column=name,
        )
    return values


def _scored_action(chance: Floats, action: Codes) -> int | None:
    """The one of two actions whose chance is given in every row, as in a study's propensity score."""
    actions = np.flatnonzero(np.bincount(action))
    if len(actions) != 2:
        return None
    # For true propensities p and q = 1 - p, each action's rows add up to the same expected sum of q: Σ p·q.
    other = 1 - chance
    if abs(np.where(action == actions[0], other, -other).sum()) <= CHANCE * np.sqrt(np.square(other).sum()):
        return None
    scored = min(actions, key=lambda each: np.square((action == each) - chance).sum())
    misfit = abs(np.count_nonzero(action == scored) - chance.sum())
    return int(scored) if misfit <= CHANCE * np.sqrt((chance * other).sum()) else None
