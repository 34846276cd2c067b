"""A log from a table."""

from collections.abc import Sequence

import numpy as np

from cmdpkit import limits
from cmdpkit.common.arrays import Flags
from cmdpkit.common.labels import preview
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.cells.label_column import EMPTY
from cmdpkit.tables.cells.reader import read_table
from cmdpkit.tables.common.feature_names import checked_features
from cmdpkit.tables.common.roles import FEATURE_LOG, LOG, ColumnMapping, checked_mapping, is_done
from cmdpkit.tables.formats.sources import Source
from cmdpkit.tables.logs import endings, look_alikes, situations
from cmdpkit.tables.logs.episodes import confirmed_starts, order_episodes
from cmdpkit.tables.logs.propensities import checked_propensities

_SAY_WHAT_FOLLOWS = {"episode", "step", "next_state", "terminated", "truncated"}


def read_log(
    source: Source,
    *,
    features: Sequence[str] | None = None,
    columns: ColumnMapping | None = None,
    last_row: str | None = None,
    max_bytes: int = limits.MAX_TABLE_BYTES,
) -> Log:
    """Read observed transitions from a file or a DataFrame.

    `features` names the columns that describe the situation before the action, in place of a `state`.
    `columns` maps our names to the table's. `last_row` says what the last row of an episode means where no
    column does: "terminated" if the process ends there, or "truncated" if only the record stops.
    """
    if last_row not in (None, "terminated", "truncated"):
        raise InputError(f"last_row must be {endings.LAST_ROW_CHOICE}", field="last_row")
    features = checked_features(features)
    mapping = checked_mapping(columns, features)
    contents = read_table(source, FEATURE_LOG if features else LOG, mapping, max_bytes, features)
    if features:
        situations.code_situations(contents)
    look_alikes.refuse_weighted_rows(contents, mapping)
    look_alikes.refuse_state_after_action(contents, mapping)
    endings.settle_done(contents, mapping, last_row)
    if _SAY_WHAT_FOLLOWS.isdisjoint(contents.names):
        return _single_decisions(contents, last_row)
    starts = order_episodes(contents, mapping)
    no_action = contents.codes["action"] == EMPTY
    terminated, truncated = endings.ending_flags(contents, no_action)
    if "next_state" in contents.codes:
        starts = confirmed_starts(contents, starts, terminated | truncated, no_action)
    if features:
        is_last = False if starts is None else np.append(starts[1:] | no_action[1:], True)
        situations.admit_missing(contents, terminated | truncated | is_last)
    if starts is None:
        if last_row == "terminated" and "terminated" not in contents.names:
            raise _no_last_rows(contents)
        contents.require("action")
        endings.check_unknown_arrivals(contents, terminated, truncated)
        keep = np.ones(len(contents), np.bool_)
    else:
        terminated, keep = endings.close_episodes(contents, starts, terminated, truncated, last_row)
    if not (keep & (terminated | (contents.codes["next_state"] != EMPTY))).any():
        raise InputError(
            "the log has no transition: each of its episodes is cut off at its first row. If each row is a "
            "single decision, mark the rows as terminated"
        )
    log = _log_of(contents, starts, terminated, keep)
    may_mask_endings = "truncated" in contents.names and is_done(contents.names.get("terminated", "done"))
    return endings.without_masked_endings(log) if may_mask_endings else log


def _single_decisions(contents: Contents, last_row: str | None) -> Log:
    """Nothing says that the rows are endings, so they are not taken for any."""
    if last_row == "terminated":
        raise _no_last_rows(contents)
    contents.codes["next_state"] = np.full(len(contents), EMPTY, np.int32)
    contents.notes.append(
        f"None of the columns ({preview(contents.header, 20)}) was read as the episode, the step, the next "
        "state or an ending, so each row is a single decision. Such a log serves only a horizon of 1."
    )
    nowhere = np.zeros(len(contents), np.bool_)
    return _log_of(contents, None, nowhere, ~nowhere)


def _no_last_rows(contents: Contents) -> InputError:
    return InputError(
        f"last_row needs an episode column, and rows in order. The log has {preview(contents.header, 20)}",
        field="last_row",
    )


def _log_of(contents: Contents, starts: Flags | None, terminated: Flags, keep: Flags) -> Log:
    features = situations.gather_situations(contents, starts, terminated, keep) if contents.features else None
    if not keep.all():
        contents.keep(keep)
    # Only a last row with no action is ever dropped, so an episode that takes a step keeps its start.
    first = None if starts is None else np.append(np.flatnonzero(starts[keep]), len(contents))
    propensity = checked_propensities(contents) if "propensity" in contents.numbers else None
    return Log(
        episode_first=first,
        propensity=propensity,
        features=features,
        **contents.transitions(terminated[keep]),
    )
