"""Which rows of a log are transitions, and which of those end their episode rather than just its record."""

from dataclasses import replace

import numpy as np

from cmdpkit.common.arrays import Codes, Flags, Offsets
from cmdpkit.common.labels import preview
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.cells.label_column import EMPTY
from cmdpkit.tables.common.refusals import cell_error
from cmdpkit.tables.common.roles import ColumnMapping, is_done
from cmdpkit.tables.common.table import matches

# Where so many endings are expected, chance gives none in one log of 20,000.
EXPECTED_ENDINGS = 10
LAST_ROW_CHOICE = "'terminated' if the process ends there, or 'truncated' if only the record stops"


def settle_done(contents: Contents, mapping: ColumnMapping, last_row: str | None) -> None:
    """A lone `done` column marks last rows, but does not say what they mean."""
    done = next(filter(is_done, (*contents.signals, *contents.defects)), None)
    if done is None or {"terminated", "truncated"} & {*contents.names} or "terminated" in mapping:
        return
    if last_row is None:
        raise InputError(
            f"column {done!r} could mark endings or time-outs. Map it in columns, as in "
            f'{{"terminated": "{done}"}}, add a truncated column, or set last_row to {LAST_ROW_CHOICE}',
            field="last_row",
            column=done,
        )
    if defect := contents.defects.get(done):
        raise InputError(defect.message, row=defect.row, column=done)
    contents.names[last_row] = done
    contents.numbers[last_row] = contents.signals.pop(done)
    contents.notes.append(f"Column {done!r} was read as {last_row}, following last_row.")


def ending_flags(contents: Contents, no_action: Flags) -> tuple[Flags, Flags]:
    terminated = contents.flags("terminated", optional=no_action)
    truncated = contents.flags("truncated", optional=no_action)
    # Gym's `done` is also set by a time-out. Gymnasium's `terminated` is an ending even on the last step.
    if is_done(contents.names.get("terminated", "")) and (terminated & truncated).any():
        terminated &= ~truncated
        contents.notes.append("Rows that are both done and timed out were read as cut off, not as endings.")
    return terminated, truncated


def close_episodes(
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
        terminated |= (final | closing & starts) & ~truncated
    contents.refuse(
        closing & starts & terminated,
        "action",
        "the episode ends before any action, and leaving it out would choose episodes by their outcome. "
        "Remove it if only episodes with a decision count, and otherwise give it an action",
    )
    if "next_state" in contents.codes:
        # Features may well be missing after a last step, which `terminated` says was no ending.
        if meaning == "truncated" or (contents.features and "terminated" in contents.names):
            truncated |= final
        arrival = contents.codes["next_state"][:-1]
        np.copyto(arrival, contents.codes["state"][1:], where=before_closing[:-1] & (arrival == EMPTY))
        check_unknown_arrivals(contents, terminated | closing, truncated)
    else:
        contents.require("state")
        contents.codes["next_state"] = np.where(last, np.int32(EMPTY), np.roll(contents.codes["state"], -1))
        if not last.all():
            contents.notes.append(
                "There are no next_ columns, so each step leads to the features of the episode's next row."
                if contents.features
                else "There is no next_state column, so it is the state in the episode's next row."
            )
        check_unknown_arrivals(contents, terminated | closing, last)
    return terminated, ~closing


def _meaning_of_unmarked_last_rows(contents: Contents, last_row: str | None) -> str | None:
    """None where they just do not end the episode."""
    if "terminated" in contents.names:
        if last_row == "terminated":
            contents.notes.append(f"Only the rows that {contents.names['terminated']!r} marks are endings.")
        return "truncated" if last_row == "truncated" else None
    if last_row or "next_state" in contents.codes:
        return last_row
    if not {"episode", "step"} & contents.names.keys():
        return "truncated"  # each episode ends at its flag, but the file may stop before the last one does
    if "truncated" in contents.names:
        contents.notes.append("An episode's last row was read as an ending unless it is marked truncated.")
        return "terminated"
    raise InputError(
        f"the log has no next_state, terminated or truncated column: it has {preview(contents.header, 20)}. "
        f"So it must say what the last row of an episode means: set last_row to {LAST_ROW_CHOICE}",
        field="last_row",
    )


def _closing_observations(contents: Contents, last: Flags) -> Flags:
    """Last rows that hold only the state where their episode stopped. No other row may lack an action."""
    has_gap = np.zeros(len(contents), np.bool_)
    for values in (*contents.signals.values(), *contents.numbers.values()):
        has_gap |= np.isnan(values)
    _clear_missing_actions(contents, last & has_gap)
    closing = last & (contents.codes["action"] == EMPTY)
    if "next_state" in contents.codes:
        closing &= contents.codes["next_state"] == EMPTY
    if closing.any() and (last & ~closing).any():
        # Unless every episode closes so, a row that lacks only its action has lost a cell.
        closing &= has_gap
    contents.require("action", unless=closing)
    if closing.any():
        contents.notes.append(
            f"Last rows with no action were read as the state where the episode stopped ({closing.sum():,})."
        )
        for name, values in list(contents.signals.items()):
            if (lost := closing & (np.abs(values) > 0)).any():
                problem = "the row has no action, so its value would be lost. Put it on the row of the action"
                contents.set_aside(name, cell_error(contents.first_row(lost), name, problem))
    return closing


def _clear_missing_actions(contents: Contents, may_close: Flags) -> None:
    """R writes NA where others leave a cell empty. It is a label if any other row has it."""
    action = contents.codes["action"]
    for code in np.flatnonzero(matches(contents.labels["actions"], "na|n/a|<na>|nan|null")):
        if may_close[action == code].all():
            action[action == code] = EMPTY


def check_unknown_arrivals(contents: Contents, ended: Flags, cut_off: Flags) -> None:
    """Only a row that ends its episode or its record may lack a next state."""
    unknown = (contents.codes["next_state"] == EMPTY) & ~ended
    if (unexplained := unknown & ~cut_off).any():
        empty = "all the next_ columns are" if contents.features else "the next_state is"
        raise cell_error(
            contents.first_row(unexplained),
            contents.names["next_state"],
            f"{empty} empty, but the row is neither terminated nor truncated. Fill it, mark the row or, if "
            "it is an episode's last, set last_row",
            field="last_row",
        )
    if unknown.any():
        contents.notes.append(
            f"Last rows that were cut off count as steps whose next state is unknown ({unknown.sum():,})."
        )


def pair_of_rows(state: Codes, action: Codes) -> Offsets:
    """Numbers the pairs of a state and an action that occur, from 0."""
    return np.unique(state.astype(np.int64) * 2**32 + action, return_inverse=True)[1]


def without_masked_endings(log: Log) -> Log:
    """For a log in which a time-out hides an ending on the same step, as `terminated or truncated` does.

    That shows when no episode ends at the time limit, although many should. Then the last step is left out
    of every episode that reaches it, whatever came of it.
    """
    if log.episode_first is None:
        return log
    at_limit = log.steps == log.steps.max()
    if log.terminated[at_limit].any() or not log.terminated.any():
        return log
    pair = log.action if log.features else pair_of_rows(log.state, log.action)
    ending_rate = np.bincount(pair, log.terminated) / np.maximum(np.bincount(pair, ~at_limit), 1)
    if ending_rate[pair[at_limit]].sum() < EXPECTED_ENDINGS:
        return log
    note = (
        "No episode ends at the time limit, so a time-out seems to hide an ending there. Those steps were "
        f"left out ({at_limit.sum():,}). Add a terminated column to use them."
    )
    return replace(log.without_last_rows(at_limit), notes=(*log.notes, note))
