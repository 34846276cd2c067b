"""Putting a log's rows in order, and finding where its episodes start."""

import numpy as np

from cmdpkit.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.errors import InputError
from cmdpkit.tables.contents import Contents

# Steps such as 0.1, 0.2 and 0.3 are not evenly spaced in floating point.
STRIDE_TOLERANCE = 1e-6


def order_episodes(contents: Contents) -> Flags | None:
    """Sort the rows by episode and step. Returns which rows start an episode, or None if nothing says."""
    starts = None
    if "episode" in contents.codes:
        contents.require("episode")
        starts = _sort_by_episode(contents)
    elif "step" in contents.numbers:
        starts = _split_by_step(contents)
    if starts is not None and "step" in contents.numbers:
        _check_steps(contents, starts)
    elif starts is None and "next_state" not in contents.codes:
        raise InputError(
            "the log has no next_state column, so it needs episode or step to say which row follows which. "
            "Add one of the three, or map it in columns",
            field="columns.next_state",
        )
    contents.numbers.pop("step", None)
    return starts


def confirmed_starts(
    contents: Contents, starts: Flags | None, stops: Flags, no_action: Flags
) -> Flags | None:
    """The file's order counts only if each row begins where the last one arrived.

    Otherwise the first row of an episode need not hold its first state, and would bias `initial`.
    """
    after_stop = np.append(True, stops[:-1])
    if starts is None:
        if _chain_breaks(contents, after_stop).any() or no_action.any():
            return None
        contents.notes.append("Each row follows from the one before, so episodes were told from their order.")
        return after_stop
    if "episode" not in contents.names:
        # The step may be a clock that runs on from one episode to the next.
        starts = starts | (after_stop & ~no_action)
    breaks = _chain_breaks(contents, starts | no_action | after_stop)
    if breaks.any():
        row = contents.rows[breaks.argmax()]
        problem = f"Row {row} does not begin in the next_state of the row before it in its episode"
        if missing := {"episode", "step"}.difference(contents.names):
            contents.notes.append(f"{problem}, and there is no {min(missing)} column, so no order was kept.")
            return None
        contents.notes.append(f"{problem}. Each row's own next_state was used.")
    return starts


def _chain_breaks(contents: Contents, starts: Flags) -> Flags:
    """The rows that do not begin in the state where the row before, in their episode, arrived."""
    state, arrived = contents.codes["state"][1:], contents.codes["next_state"][:-1]
    return np.append(False, state != arrived) & ~starts


def _sort_by_episode(contents: Contents) -> Flags:
    episode = contents.codes["episode"]
    step = contents.filled("step") if "step" in contents.numbers else None
    same = episode[1:] == episode[:-1]
    steps_rise = step is None or not (same & (step[1:] < step[:-1])).any()
    if not steps_rise or (episode[1:] < episode[:-1]).any():
        order = _sorting_order(episode, step)
        del episode, step
        contents.keep(order)
    episode = contents.codes.pop("episode")
    starts = np.append(True, episode[1:] != episode[:-1])
    if np.count_nonzero(~same) >= np.count_nonzero(starts) or not steps_rise:
        by = "step" if "step" in contents.numbers else "their order in the file"
        contents.notes.append(f"The rows of each episode were brought together, and ordered by {by}.")
    elif "step" not in contents.numbers and "next_state" not in contents.codes:
        contents.notes.append(
            "There is no step column, so each episode's rows were taken in the file's order."
        )
    return starts


def _sorting_order(episode: Codes, step: Floats | None) -> Offsets:
    """Stable. Sorting one number that packs episode, step and row is several times quicker than lexsort."""
    rows, span = len(episode), 1
    key = episode.astype(np.int64)
    if step is not None:
        span = int(step.max()) - int(step.min()) + 1
        if (int(episode.max()) + 1) * span * rows >= 2**63 or (step != np.floor(step)).any():
            return np.lexsort((step, episode))
        key *= span
        key += (step - step.min()).astype(np.int64)
    key *= rows
    key += np.arange(rows, dtype=np.int32)
    key.sort()
    return np.remainder(key, rows, out=key)


def _split_by_step(contents: Contents) -> Flags | None:
    step = contents.filled("step")
    starts = np.append(True, step[1:] <= step[:-1])
    if (step[starts] == step[0]).all():
        contents.notes.append(f"There is no episode column, so one starts wherever the step is {step[0]:g}.")
        return starts
    if len(np.unique(step)) == len(step):
        contents.keep(np.argsort(step))
        contents.notes.append("There is no episode column, so the rows were ordered by step as one episode.")
        return np.arange(len(step)) == 0
    if "next_state" not in contents.codes:
        problem = "the step repeats or goes back, but not to the first step. Add an episode column"
        contents.refuse(starts & (step != step[0]), "step", problem)
    return None


def _check_steps(contents: Contents, starts: Flags) -> None:
    step = contents.numbers["step"]
    stride = np.empty(len(step))
    np.subtract(step[1:], step[:-1], out=stride[1:])
    stride[starts] = np.nan
    contents.refuse(
        stride == 0,
        "step",
        "an earlier row has the same episode and step. Remove repeated rows, or give each episode its own id",
    )
    usual = np.fmin.reduce(stride)
    gaps = stride > usual * (1 + STRIDE_TOLERANCE)
    if "next_state" not in contents.codes:
        contents.refuse(
            gaps,
            "step",
            f"the step rises by more than the usual {usual:g}, so the state after the row before is unknown. "
            "Add the missing rows, start a new episode here, or number the steps without gaps",
        )
        if usual > 1:
            contents.notes.append(f"Steps rise by {usual:g}, which was taken as one transition.")
    elif gaps.any():
        contents.notes.append(
            f"Steps are missing within episodes, first before row {_first(contents, gaps)}."
        )
    if (late := starts & (step > step.min())).any():
        contents.notes.append(
            f"Episodes start at different steps, as in row {_first(contents, late)}. If their first rows are "
            "missing, give initial in the problem."
        )


def _first(contents: Contents, rows: Flags) -> int:
    return int(contents.rows[rows.argmax()])
