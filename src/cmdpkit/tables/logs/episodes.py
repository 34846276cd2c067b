"""Putting a log's rows in order, and finding where its episodes start."""

import numpy as np

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.common.labels import preview
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.cells.time_column import DAY, Clock, numbers_as_dates
from cmdpkit.tables.common.refusals import cell_error
from cmdpkit.tables.common.roles import ColumnMapping
from cmdpkit.tables.logs import clocks
from cmdpkit.tables.logs.chains import NEWEST_FIRST, chain_breaks, orient_forwards
from cmdpkit.tables.logs.clocks import moves
from cmdpkit.tables.logs.flagged import split_at_flags
from cmdpkit.tables.logs.spacing import in_words, rows_after_gaps, usual_stride

# Steps such as 0.1, 0.2 and 0.3 are not evenly spaced in floating point.
STRIDE_TOLERANCE = 1e-6
# A trial knows these notes by their openings, since it cannot count part of an episode.
MISSING_STEPS, LATE_STARTS = "Steps are missing within episodes", "Episodes start at different steps"
_REPEATED = (
    "an earlier row has the same episode and step. Remove repeated rows, or give each episode its own id"
)


def order_episodes(contents: Contents, mapping: ColumnMapping) -> Flags | None:
    """Sort the rows by episode and step. Returns which rows start an episode, or None if nothing says."""
    starts, has_step = None, "step" in contents.names
    may_be_many = "episode" not in {*contents.names, *mapping}
    if "episode" in contents.codes:
        contents.require("episode")
        starts = _sort_by_episode(contents)
    elif has_step:
        starts = _split_by_step(contents)
    elif "next_state" not in contents.codes and {"terminated", "truncated"} & contents.numbers.keys():
        starts = split_at_flags(contents, may_be_many=may_be_many)
    if starts is None:
        if has_step and "next_state" not in contents.codes:
            raise InputError(
                "the step repeats, so the log needs an episode or a next_state column to say which row "
                f"follows which. It has {preview(contents.header, 20)}. Add one, or map it in columns",
                field="columns.episode",
            )
    elif "step" in contents.numbers:
        _check_steps(contents, starts, may_be_many=may_be_many)
    elif has_step:
        _follow_clock(contents, starts, contents.clocks[0], may_be_many=may_be_many)
    elif "step" not in mapping:
        _follow_other_columns(contents, starts)
    elif "next_state" not in contents.codes:
        clocks.refuse_falling_times(contents, starts)
    contents.numbers.pop("step", None)
    if "next_state" in contents.codes:
        orient_forwards(contents, starts, is_ordered=has_step and starts is not None)
    contents.clocks, contents.index = [], {}
    return starts


def confirmed_starts(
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
        row = contents.first_row(breaks)
        problem = f"Row {row} does not begin in the next_state of the row before it in its episode"
        if missing := {"episode", "step"}.difference(contents.names):
            contents.notes.append(f"{problem}, and there is no {min(missing)} column, so no order was kept.")
            return None
        contents.notes.append(f"{problem}. Each row's own next_state was used.")
    return starts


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
        by = ", and ordered by step" if "step" in contents.names else ""
        contents.notes.append(f"The rows of each episode were brought together{by}.")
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
    step = contents.clocks[0].seconds if contents.clocks else contents.filled("step")
    is_distinct = _restarts(step) is None and len(np.unique(step)) == len(step)
    for rows in () if is_distinct else (slice(None), slice(None, None, -1)):
        if (starts := _restarts(step[rows])) is not None:
            first = "returns to its first value" if contents.clocks else f"is {step[rows][0]:g}"
            contents.notes.append(f"There is no episode column, so one starts wherever the step {first}.")
            if rows.step:
                contents.keep(np.arange(len(step))[rows])
                contents.notes.append(NEWEST_FIRST)
            return starts
    if is_distinct:
        if not contents.clocks:
            contents.keep(np.argsort(step))
        contents.notes.append("There is no episode column, so the rows were ordered by step as one episode.")
        return np.arange(len(step)) == 0
    if "next_state" not in contents.codes:
        problem = "the step repeats or goes back, but not to the first step. Add an episode column"
        contents.refuse(np.append(False, step[1:] <= step[:-1]) & (step != step[0]), "step", problem)
    return None


def _restarts(step: Floats) -> Flags | None:
    """The rows where the step does not rise, if it is back at its first value in each of them."""
    starts = np.append(True, step[1:] <= step[:-1])
    return starts if (step[starts] == step[0]).all() else None


def _follow_other_columns(contents: Contents, starts: Flags) -> None:
    """With no step, the file's order holds only if no column of times and no counter runs against it."""
    has_next_state = "next_state" in contents.codes
    if has_next_state and not chain_breaks(contents, starts).any():
        return
    if starts.all():
        return
    # Where only their order tells the episodes apart, rows cannot be sorted into them.
    if "episode" in contents.names and (clock := clocks.clock_of_rows(contents, starts)):
        contents.notes.append(f"There is no step column, so each episode was ordered by {clock.name!r}.")
        _follow_clock(contents, starts, clock)
    elif not has_next_state:
        clocks.refuse_contrary_columns(contents, starts)
        contents.notes.append(
            "There is no step column, so each episode's rows were taken in the file's order."
        )


def _follow_clock(contents: Contents, starts: Flags, clock: Clock, *, may_be_many: bool = False) -> None:
    """Sort each episode by a column of times. `may_be_many` says that one episode could really be several."""
    contents.clocks = [clock := clocks.past_midnight(clock, starts)]
    if (moves(clock.seconds, starts) < 0).any():
        contents.keep(_sorting_order(np.cumsum(starts, dtype=np.int32), clock.seconds))
        if (clock := contents.clocks[0]).kind == "time of day":
            _refuse_if_past_midnight(contents, starts, clock)
    if (repeated := (moves(clock.seconds, starts) == 0) & ~starts).any():
        raise cell_error(contents.first_row(repeated), clock.name, _REPEATED)
    if "next_state" not in contents.codes and not starts.all():
        _check_spacing(contents, starts, clock, may_be_many=may_be_many)


def _refuse_if_past_midnight(contents: Contents, starts: Flags, clock: Clock) -> None:
    """An episode is taken to lie within one day only if its longest pause is the one around midnight."""
    first = np.flatnonzero(starts)
    night = DAY - (np.maximum.reduceat(clock.seconds, first) - clock.seconds[first])
    if (doubtful := moves(clock.seconds, starts) >= night[np.cumsum(starts) - 1]).any():
        problem = "the episode's times are not in order, and may run past midnight. Add the date to them"
        raise cell_error(contents.first_row(doubtful), clock.name, problem)


def _check_spacing(contents: Contents, starts: Flags, clock: Clock, *, may_be_many: bool = False) -> None:
    usual = usual_stride(clock, starts)
    if usual is None and may_be_many and not starts[1:].any():
        raise InputError(
            f"the times in {clock.name!r} are uneven and there is no episode column, so the rows may come "
            "from many patients or machines. Map the column that tells them apart to episode in columns or, "
            'if they are all one episode, say so with {"episode": null}',
            field="columns.episode",
            column=clock.name,
        )
    if usual is None:
        contents.notes.append(f"The times in {clock.name!r} are uneven. Each row was taken as one step.")
    elif (gaps := rows_after_gaps(clock, starts, usual)).any():
        raise cell_error(
            contents.first_row(gaps),
            clock.name,
            f"most rows are {in_words(usual)} apart, but this one comes "
            f"{in_words(moves(clock.seconds, starts)[gaps.argmax()])} after the row before, so what followed "
            "that row is unknown. Add the missing rows, or start a new episode here. If none is missing, "
            'number the steps, or sort the rows oldest first and say {"step": null} in columns',
            field="columns.step",
        )
    else:
        contents.notes.append(f"Rows are usually {in_words(usual)} apart. Each was taken as one step.")


def _check_steps(contents: Contents, starts: Flags, *, may_be_many: bool) -> None:
    step = contents.numbers["step"]
    stride = np.empty(len(step))
    np.subtract(step[1:], step[:-1], out=stride[1:])
    stride[starts] = np.nan
    contents.refuse(stride == 0, "step", _REPEATED)
    usual = np.fmin.reduce(stride)
    gaps = stride > usual * (1 + STRIDE_TOLERANCE)
    if "next_state" not in contents.codes:
        if gaps.any() and (clock := numbers_as_dates(contents.names["step"], step)):
            _check_spacing(contents, starts, clock, may_be_many=may_be_many)
            return
        contents.refuse(
            gaps,
            "step",
            f"the step rises by more than the usual {usual:g}, so the state after the row before is unknown. "
            "Add the missing rows, start a new episode here, or number the steps without gaps",
        )
        if usual > 1:
            contents.notes.append(f"Steps rise by {usual:g}, which was taken as one transition.")
    elif gaps.any():
        contents.notes.append(f"{MISSING_STEPS}, first before row {contents.first_row(gaps)}.")
    if (late := starts & (step > step.min())).any():
        contents.notes.append(
            f"{LATE_STARTS}, as in row {contents.first_row(late)}. If their first "
            "rows are missing, give initial in the problem."
        )
