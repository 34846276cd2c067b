"""A log from a table: which rows are transitions, and which of those end their episode."""

from typing import Literal

import numpy as np

from cmdpkit import limits
from cmdpkit.arrays import Flags
from cmdpkit.errors import InputError
from cmdpkit.tables.contents import Contents
from cmdpkit.tables.episodes import chain_breaks, order_episodes
from cmdpkit.tables.label_column import EMPTY
from cmdpkit.tables.reader import read_table
from cmdpkit.tables.roles import LOG, ColumnMapping, checked_mapping, is_done
from cmdpkit.tables.sources import Source
from cmdpkit.tables.table import cell_error
from cmdpkit.transitions import Defect, Log

LastRow = Literal["terminated", "truncated"]
_CHOICE = "'terminated' if the process ends there, or 'truncated' if only the record stops"


def read_log(
    source: Source,
    *,
    columns: ColumnMapping | None = None,
    last_row: LastRow | str | None = None,
    max_bytes: int = limits.MAX_TABLE_BYTES,
) -> Log:
    """Read observed transitions from a file or a DataFrame.

    `columns` maps our names to the table's. `last_row` says what the last row of an episode means where no
    column does: "terminated" if the process ends there, or "truncated" if only the record stops.
    """
    if last_row not in (None, "terminated", "truncated"):
        raise InputError(f"last_row must be {_CHOICE}", field="last_row")
    mapping = checked_mapping(columns)
    contents = read_table(source, LOG, mapping, max_bytes)
    _settle_done(contents, mapping, last_row)
    starts = order_episodes(contents)
    no_action = contents.codes["action"] == EMPTY
    terminated, truncated = _flags(contents, no_action)
    if "next_state" in contents.codes:
        starts = _starts_that_the_states_confirm(contents, starts, terminated | truncated, no_action)
    if starts is None:
        if last_row == "terminated" and "terminated" not in contents.names:
            raise InputError("last_row needs an episode column, and rows in order", field="last_row")
        contents.require("action")
        keep = ~_cut_off_before_arriving(contents, terminated, truncated)
    else:
        terminated, keep = _close_episodes(contents, starts, terminated, truncated, last_row)
    return _log_of(contents, starts, terminated, keep)


def _settle_done(contents: Contents, mapping: ColumnMapping, last_row: str | None) -> None:
    """A lone `done` column marks last rows, but does not say what they mean."""
    done = next(filter(is_done, (*contents.signals, *contents.defects)), None)
    if done is None or {"terminated", "truncated"} & {*contents.names} or "terminated" in mapping:
        return
    if last_row is None:
        raise InputError(
            f"column {done!r} could mark endings or time-outs. Map it in columns, as in "
            f'{{"terminated": "{done}"}}, add a truncated column, or set last_row to {_CHOICE}',
            field="last_row",
            column=done,
        )
    if defect := contents.defects.get(done):
        raise InputError(defect.message, row=defect.row, column=done)
    contents.names[last_row] = done
    contents.numbers[last_row] = contents.signals.pop(done)
    contents.notes.append(f"Column {done!r} was read as {last_row}, following last_row.")


def _flags(contents: Contents, no_action: Flags) -> tuple[Flags, Flags]:
    terminated = contents.flags("terminated", optional=no_action)
    truncated = contents.flags("truncated", optional=no_action)
    # Gym's `done` is also set by a time-out. Gymnasium's `terminated` is an ending even on the last step.
    if is_done(contents.names.get("terminated", "")) and (terminated & truncated).any():
        terminated &= ~truncated
        contents.notes.append("Rows that are both done and timed out were read as cut off, not as endings.")
    return terminated, truncated


def _starts_that_the_states_confirm(
    contents: Contents, starts: Flags | None, stops: Flags, no_action: Flags
) -> Flags | None:
    """The file's order counts only if each row begins where the last one arrived.

    Otherwise the first row of an episode need not hold its first state, and would bias `initial`.
    """
    after_stop = np.append(True, stops[:-1])
    if starts is None:
        if chain_breaks(contents, after_stop).any() or no_action.any():
            return None
        contents.notes.append("Each row follows from the one before, so episodes were told from their order.")
        return after_stop
    if "episode" not in contents.names:
        # The step may be a clock that runs on from one episode to the next.
        starts = starts | (after_stop & ~no_action)
    breaks = chain_breaks(contents, starts | no_action | after_stop)
    if breaks.any():
        row = contents.rows[breaks.argmax()]
        problem = f"Row {row} does not begin in the next_state of the row before it in its episode"
        if "step" not in contents.names:
            contents.notes.append(f"{problem}, and there is no step column, so episodes were not kept.")
            return None
        contents.notes.append(f"{problem}. Each row's own next_state was used.")
    return starts


def _close_episodes(
    contents: Contents, starts: Flags, terminated: Flags, truncated: Flags, last_row: str | None
) -> tuple[Flags, Flags]:
    """Which rows end their episode, and which rows are transitions."""
    last = np.append(starts[1:], True)
    closing = _closing_observations(contents, last)
    # A closing observation takes no step, so what it says of the ending belongs to the row before.
    before_closing = np.append((closing & ~starts)[1:], False)
    final = (last & ~closing) | before_closing
    for role, flags in (("terminated", terminated), ("truncated", truncated)):
        flags[:-1] |= flags[1:] & before_closing[:-1]
        contents.refuse(
            flags & ~final & ~closing,
            role,
            f"the row is {role}, but its episode goes on. Give the later rows an episode of their own, or "
            "remove them",
        )
    meaning = _meaning_of_unmarked_last_rows(contents, last_row)
    if meaning == "terminated":
        terminated |= final & ~truncated
    if "next_state" in contents.codes:
        if meaning == "truncated":
            truncated |= final
        arrival = contents.codes["next_state"][:-1]
        np.copyto(arrival, contents.codes["state"][1:], where=before_closing[:-1] & (arrival == EMPTY))
        return terminated, ~closing & ~_cut_off_before_arriving(contents, terminated | closing, truncated)
    contents.require("state")
    contents.codes["next_state"] = np.where(last, np.int32(EMPTY), np.roll(contents.codes["state"], -1))
    contents.notes.append("There is no next_state column, so it is the state in the episode's next row.")
    return terminated, ~closing & ~_cut_off_before_arriving(contents, terminated | closing, last)


def _meaning_of_unmarked_last_rows(contents: Contents, last_row: str | None) -> str | None:
    """None where they just do not end the episode."""
    if "terminated" in contents.names:
        if last_row == "terminated":
            contents.notes.append(f"Only the rows that {contents.names['terminated']!r} marks are endings.")
        return "truncated" if last_row == "truncated" else None
    if last_row or "next_state" in contents.codes:
        return last_row
    if "truncated" in contents.names:
        contents.notes.append("An episode's last row was read as an ending unless it is marked truncated.")
        return "terminated"
    raise InputError(
        "the log has no next_state, terminated or truncated column, so it must say what the last row of an "
        f"episode means: set last_row to {_CHOICE}",
        field="last_row",
    )


def _closing_observations(contents: Contents, last: Flags) -> Flags:
    """Last rows that hold only the state where their episode stopped. No other row may lack an action."""
    closing = last & (contents.codes["action"] == EMPTY)
    if "next_state" in contents.codes:
        closing &= contents.codes["next_state"] == EMPTY
    if closing.any() and (last & ~closing).any():
        # Unless every episode closes so, a row that lacks only its action has lost a cell.
        closing &= np.logical_or.reduce([np.isnan(values) for values in contents.signals.values()])
    contents.require("action", unless=closing)
    if closing.any():
        contents.notes.append(
            f"Last rows with no action were read as the state where the episode stopped ({closing.sum():,})."
        )
        for name, values in list(contents.signals.items()):
            if (lost := closing & (np.abs(values) > 0)).any():
                problem = "the row has no action, so its value would be lost. Put it on the row of the action"
                error = cell_error(contents.rows[lost.argmax()], name, problem)
                contents.defects[name] = Defect(str(error), error.row)
                del contents.signals[name]
    return closing


def _cut_off_before_arriving(contents: Contents, ended: Flags, cut_off: Flags) -> Flags:
    """The rows whose next state was never seen. Raises if one is missing for no such reason."""
    unknown = (contents.codes["next_state"] == EMPTY) & ~ended
    contents.refuse(
        unknown & ~cut_off,
        "next_state",
        "the next_state is empty, but the row is neither terminated nor truncated. Fill it, mark the row or, "
        "if it is an episode's last, set last_row",
    )
    if unknown.any():
        contents.notes.append(
            f"Last rows that were cut off have no next state, and give no transition ({unknown.sum():,})."
        )
    return unknown


def _log_of(contents: Contents, starts: Flags | None, terminated: Flags, keep: Flags) -> Log:
    if not keep.any():
        raise InputError("the log has no transition: each of its episodes is cut off at its first row")
    if not keep.all():
        contents.keep(keep)
    # Only the last rows of an episode are ever dropped, so it keeps its start or is lost whole.
    first = None if starts is None else np.append(np.flatnonzero(starts[keep]), len(contents))
    return Log(episode_first=first, **contents.transitions(terminated[keep]))
