"""A log from a table."""

import numpy as np

from cmdpkit import limits
from cmdpkit.arrays import Codes, Flags, Offsets
from cmdpkit.errors import InputError
from cmdpkit.tables.contents import Contents
from cmdpkit.tables.endings import (
    LAST_ROW_CHOICE,
    close_episodes,
    cut_off_before_arriving,
    ending_flags,
    settle_done,
)
from cmdpkit.tables.episodes import confirmed_starts, order_episodes
from cmdpkit.tables.label_column import EMPTY
from cmdpkit.tables.reader import read_table
from cmdpkit.tables.roles import LOG, ColumnMapping, candidates, checked_mapping
from cmdpkit.tables.sources import Source
from cmdpkit.transitions import Log, column_key

_COUNT_NAMES = ("count", "counts", "frequency", "freq", "n", "occurrences")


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
        raise InputError(f"last_row must be {LAST_ROW_CHOICE}", field="last_row")
    mapping = checked_mapping(columns)
    contents = read_table(source, LOG, mapping, max_bytes)
    _refuse_weighted_rows(contents, mapping)
    settle_done(contents, mapping, last_row)
    starts = order_episodes(contents)
    no_action = contents.codes["action"] == EMPTY
    terminated, truncated = ending_flags(contents, no_action)
    if "next_state" in contents.codes:
        starts = confirmed_starts(contents, starts, terminated | truncated, no_action)
    if starts is None:
        if last_row == "terminated" and "terminated" not in contents.names:
            raise InputError("last_row needs an episode column, and rows in order", field="last_row")
        contents.require("action")
        keep = ~cut_off_before_arriving(contents, terminated, truncated)
    else:
        terminated, keep = close_episodes(contents, starts, terminated, truncated, last_row)
    return _log_of(contents, starts, terminated, keep)


def _refuse_weighted_rows(contents: Contents, mapping: ColumnMapping) -> None:
    """Each row of a log is one observation. Read so, a model or a table of counts has the wrong chances."""
    if "episode" in contents.names or "next_state" not in contents.names:
        return
    for name, values in contents.signals.items():
        is_probability = bool(candidates([name], "probability"))
        if name in mapping or not (is_probability or column_key(name) in _COUNT_NAMES):
            continue
        pair = np.unique(_keys(contents.codes["state"], contents.codes["action"]), return_inverse=True)[1]
        if is_probability:
            what, weighs = "a model", np.allclose(np.bincount(pair, values)[pair][values > 0], 1, atol=0.01)
        else:
            outcomes = np.unique(_keys(pair, contents.codes["next_state"]))
            what, weighs = "a table of counts", len(outcomes) == len(pair) and values.max() > 1
        if weighs:
            raise InputError(
                f"with column {name!r} this looks like {what}, but a log has one row for each observed step. "
                "Give probabilities as the problem's transitions or, if the column is a signal, say so in "
                f'columns: {{"{name}": "{name}"}}',
                column=name,
            )


def _keys(major: Codes | Offsets, minor: Codes) -> Offsets:
    return major.astype(np.int64) * 2**32 + minor


def _log_of(contents: Contents, starts: Flags | None, terminated: Flags, keep: Flags) -> Log:
    if not keep.any():
        raise InputError("the log has no transition: each of its episodes is cut off at its first row")
    if not keep.all():
        contents.keep(keep)
    # Only the last rows of an episode are ever dropped, so it keeps its start or is lost whole.
    first = None if starts is None else np.append(np.flatnonzero(starts[keep]), len(contents))
    return Log(episode_first=first, **contents.transitions(terminated[keep]))
