"""A log from a table, or from several."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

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
from cmdpkit.tables.logs.joining import join_logs, with_origin
from cmdpkit.tables.logs.propensities import checked_propensities

_SAY_WHAT_FOLLOWS = {"episode", "step", "next_state", "terminated", "truncated"}


def read_log(
    source: Source | Sequence[Source | Log],
    *,
    features: Iterable[str] | None = None,
    columns: ColumnMapping | None = None,
    last_row: str | None = None,
    max_bytes: int = limits.MAX_TABLE_BYTES,
) -> Log:
    """Read observed transitions from a file or a DataFrame, or from a list of them and of earlier logs.

    `features` names the columns that describe the situation before the action, in place of a `state`.
    `columns` maps our names to the table's. `last_row` says what the last row of an episode means where no
    column does: "terminated" if the process ends there, or "truncated" if only the record stops.
    """
    files = [(file_title(number, each), each) for number, each in enumerate(sources_of(source), 1)]
    return read_files(files, features=features, columns=columns, last_row=last_row, max_bytes=max_bytes)


def sources_of(source: Any) -> list[Any]:
    """A list is several sources, unless it is the rows of one."""
    if isinstance(source, list | tuple) and source:
        first = source[0]
        is_rows = isinstance(first, list) and bool(first) and isinstance(first[0], Mapping)
        if is_rows or isinstance(first, str | os.PathLike) or hasattr(first, "columns"):
            return list(source)
    return [source]


def file_title(number: int, source: object) -> str:
    """What a message calls one of several files."""
    if isinstance(source, str | os.PathLike) and (name := Path(source).name):
        return f"file {number} ({name!r})"
    return f"{'log' if isinstance(source, Log) else 'table'} {number}"


def read_files(
    files: Sequence[tuple[str, Source | Log]],
    *,
    features: Iterable[str] | None = None,
    columns: ColumnMapping | None = None,
    last_row: str | None = None,
    max_bytes: int = limits.MAX_TABLE_BYTES,
) -> Log:
    """As `read_log`, with a title for each file. The features default to those of an earlier log."""
    if last_row not in (None, "terminated", "truncated"):
        raise InputError(f"last_row must be {endings.LAST_ROW_CHOICE}", field="last_row")
    limits.check_limit("files", len(files), limits.MAX_FILES, field="file")
    earlier = (each.features.names for _, each in files if isinstance(each, Log) and each.features)
    features = checked_features(features) or next(earlier, ())
    mapping = checked_mapping(columns, features)
    logs, size = [], 0
    for title, source in files:
        if isinstance(source, Log):
            logs.append((title, source))
            continue
        # Each file is limited as it is read. This limits their sum.
        limits.check_limit("bytes in the files together", size, max_bytes, field="file")
        try:
            log = _read_one(source, features, mapping, last_row, max_bytes)
        except InputError as error:
            error.args = (f"in {title}: {error}",) if len(files) > 1 else error.args
            raise
        size += 8 * len(log) * (2 + len(log.signals)) + (log.features.values.nbytes if log.features else 0)
        logs.append((title, with_origin(log, title) if len(files) > 1 else log))
    return join_logs(logs)


def _read_one(
    source: Source, features: Sequence[str], mapping: ColumnMapping, last_row: str | None, max_bytes: int
) -> Log:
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
