"""What the dates and counters of a log with no step column say about the order of its rows.

Each function takes the rows grouped by episode, and `starts` marks the first of each.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.transitions import column_key
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.cells.time_column import DAY, Clock

_TIME_NAME = re.compile(
    "(event|log|record|visit|obs|observation|decision|chart)?(date|time|datetime|timestamp|timeofday|ts|day|"
    "week|month|quarter|year|period|hour|minute|tick|round|turn|visit|cycle|shift|stage|frame|seq|sequence)"
    "(id|no|nr|num|number|index|idx)?"
)
_COUNTDOWN_NAME = re.compile(r"left|remain|until|togo|countdown|ago$|^rul$|^ttl$")
# A counter may wrap, as the days of a week do, and still show its direction in this share of its moves.
TREND_SHARE = 0.75
# An ordinary signal may look like a counter over fewer moves than this.
CONVINCING_MOVES = 8


def moves(values: Floats, starts: Flags) -> Floats:
    """The change since the row before, and 0 at the start of an episode or beside an empty cell."""
    with np.errstate(invalid="ignore", over="ignore"):
        change = np.append(0, np.diff(values))
    return np.where(starts | ~np.isfinite(change), 0, change)


def past_midnight(clock: Clock, starts: Flags) -> Clock:
    """Times of day that run on from 23:00 to 00:00 in the file's order, with a day added at each midnight."""
    if clock.kind != "time of day":
        return clock
    change = moves(clock.seconds, starts)
    midnight = change < 0
    if not midnight.any() or not (change[midnight] + DAY).max() <= 1.5 * change.max() < 0.75 * DAY:
        return clock
    days = np.cumsum(midnight, dtype=np.int32)
    days -= np.maximum.accumulate(np.where(starts, days, 0))
    return replace(clock, seconds=clock.seconds + DAY * days)


def direction_of_time(contents: Contents, starts: Flags) -> int:
    """1 if time runs down the rows, -1 if it runs up them, and 0 if no column says or two disagree."""
    of_clocks = {_trend(clock.seconds, starts) for clock in _clocks(contents, starts)} - {0}
    return sum(of_clocks or _counter_trends(contents, starts))


def clock_of_rows(contents: Contents, starts: Flags) -> Clock | None:
    """The column that can stand for the step: a time that is clearly the row's own, and does not repeat."""
    clocks = _clocks(contents, starts)
    rising, falling, mixed = _by_direction(clocks, starts)
    # A shuffled column may as well be a due date, or the length of a call.
    named = [clock for clock in mixed if _is_named_for_time(clock.name)]
    if rising and (falling or named):
        return None
    if not rising and 1 in _counter_trends(contents, starts):
        return None
    shuffled = [clock for clock in named if clock.kind == "date" and len(named) == 1]
    for clock in sorted(rising or shuffled or falling, key=lambda clock: not _is_named_for_time(clock.name)):
        if not clock.doubt and _sorted_strides(clock.seconds, starts).all():
            return clock
    return None


def refuse_falling_times(contents: Contents, starts: Flags) -> None:
    """Raises if a time says plainly that the newest row comes first, even where the user says otherwise."""
    rising, falling, _ = _by_direction(_clocks(contents, starts), starts)
    advice = "If it does not order them, remove it"
    for clock in falling:
        raise clock.doubt or _out_of_order(contents, clock.name, moves(clock.seconds, starts), advice)
    for name, values in () if rising else _counters(contents):
        if _is_named_for_time(name) and _trend(values, starts) < 0:
            raise _out_of_order(contents, name, moves(values, starts), advice)


def refuse_contrary_columns(contents: Contents, starts: Flags) -> None:
    """Raises if the file's order is in any doubt."""
    refuse_falling_times(contents, starts)
    rising, _, mixed = _by_direction(_clocks(contents, starts), starts)
    is_confirmed = bool(rising) or 1 in _counter_trends(contents, starts)
    advice = 'If the rows are in order, say so with {"step": null}'
    for clock in mixed:
        if not is_confirmed or _is_named_for_time(clock.name):
            raise clock.doubt or _out_of_order(contents, clock.name, moves(clock.seconds, starts), advice)
    if is_confirmed:
        return
    for name, values in _counters(contents):
        if _counts_out_of_order(values, starts):
            raise _out_of_order(contents, name, moves(values, starts), advice)
    for name in sorted(contents.defects.keys() - {clock.name for clock in contents.clocks}):
        if column_key(name) in ("date", "datetime", "timestamp"):
            raise InputError(
                f"the dates in column {name!r} cannot be read, so the order of the rows cannot be checked. "
                f"Write them as in 2025-01-31. {advice} in columns",
                field="columns.step",
                column=name,
            )


def _out_of_order(contents: Contents, name: str, change: Floats, advice: str) -> InputError:
    row = contents.first_row(change < 0)
    return InputError(
        f"row {row}: {f'column {name!r}' if name else 'the column with no name'} runs against the order of "
        "the episode's rows, as when the newest comes first. Sort the rows oldest first, or map the column "
        f"that orders them to step in columns. {advice}",
        field="columns.step",
        row=row,
        column=name,
    )


def _is_named_for_time(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(column_key(name)))


def _clocks(contents: Contents, starts: Flags) -> list[Clock]:
    """The times that change within an episode. A time of day counts only if its name says what it is."""
    dates = [each for each in contents.clocks if each.kind == "date" and moves(each.seconds, starts).any()]
    times = [each for each in contents.clocks if each.kind != "date" and _is_named_for_time(each.name)]
    if not dates:
        return [past_midnight(each, starts) for each in times if moves(each.seconds, starts).any()]
    if len(times) != 1 or times[0].kind != "time of day":
        return dates
    return [
        each
        if (each.seconds % DAY > 0).any() or _sorted_strides(each.seconds, starts).all()
        else replace(each, seconds=each.seconds + times[0].seconds, doubt=each.doubt or times[0].doubt)
        for each in dates
    ]


def _by_direction(clocks: list[Clock], starts: Flags) -> tuple[list[Clock], list[Clock], list[Clock]]:
    """Those that never fall, those that never rise, and the rest."""
    changes = [(clock, moves(clock.seconds, starts)) for clock in clocks]
    rising = [clock for clock, change in changes if change.min() >= 0]
    falling = [clock for clock, change in changes if change.min() < 0 >= change.max()]
    # Read with the day for the month, dates that are in order look shuffled.
    steady = {clock.name for clock in rising + falling}
    return rising, falling, [clock for clock in clocks if clock.name not in steady]


def _counters(contents: Contents) -> Iterator[tuple[str, Floats]]:
    """Each column that could count the rows, turned so that it would rise with time."""
    times = {clock.name: clock.seconds for clock in contents.clocks if clock.kind != "date"}
    for name, values in chain(
        (contents.index | contents.signals | times).items(), contents.numeric_features()
    ):
        yield name, -values if _COUNTDOWN_NAME.search(column_key(name)) else values


def _counter_trends(contents: Contents, starts: Flags) -> set[int]:
    columns = chain(contents.signals.items(), contents.numeric_features())
    return {_trend(values, starts) for name, values in columns if _is_named_for_time(name)}


def _trend(values: Floats, starts: Flags) -> int:
    change = moves(values, starts)
    rises, falls = np.count_nonzero(change > 0), np.count_nonzero(change < 0)
    most, least = max(rises, falls), min(rises, falls)
    is_clear = most >= TREND_SHARE * (most + least) and most >= (CONVINCING_MOVES if least else 1)
    return int(np.sign(rises - falls)) if is_clear else 0


def _counts_out_of_order(values: Floats, starts: Flags) -> bool:
    """Whole numbers that fall at every row, or that would rise evenly if each episode were sorted."""
    change = moves(values, starts)[~starts]
    if len(change) < CONVINCING_MOVES or not change.all() or change.min() > 0 or (change % 1).any():
        return False
    if len(np.unique(values)) <= 2:  # a flag
        return False
    return bool(change.max() < 0 or np.ptp(_sorted_strides(values, starts)) == 0)


def _sorted_strides(values: Floats, starts: Flags) -> Floats:
    if (moves(values, starts) < 0).any():
        values = values[np.lexsort((values, np.cumsum(starts)))]
    return np.diff(values)[~starts[1:]]
