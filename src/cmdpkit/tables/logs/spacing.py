"""Whether rows are missing from a log whose steps are times.

Without next_state, a row is taken to lead to the one after it. That is right for visits at any times, and
across a weekend or a short month. It is wrong where a log that keeps a schedule has lost a row.
"""

import numpy as np

from cmdpkit.common.arrays import Flags, Offsets
from cmdpkit.tables.cells.time_column import DAY, Clock

# A stride is k times the usual one if it is within so many usual strides of that. This admits months of 28
# to 31 days, a change to summer time, and a reading that was taken a little late.
SLACK, SLACK_PER_STRIDE = 0.12, 0.03
# A schedule has at least these shares of usual strides, and of whole multiples of them.
USUAL_SHARE, WHOLE_SHARE = 0.5, 0.95
# Public holidays and a works' summer closure together stay below this share of the working days.
HOLIDAY_SHARE = 0.15
# A shorter log may lack a day of the week by chance.
DAYS_TO_SHOW_A_WEEK = 14


def usual_stride(clock: Clock, starts: Flags) -> float | None:
    """The seconds from one row to the next, or None if they keep no schedule. Some episode has two rows."""
    strides = np.diff(clock.seconds)[~starts[1:]]
    usual = float(np.quantile(strides, 0.5, method="lower"))
    multiple = np.maximum(np.rint(strides / usual), 1)
    whole = np.abs(strides / usual - multiple) <= SLACK + SLACK_PER_STRIDE * multiple
    return usual if (whole & (multiple == 1)).mean() >= USUAL_SHARE and whole.mean() >= WHOLE_SHARE else None


def rows_after_gaps(clock: Clock, starts: Flags, usual: float) -> Flags:
    """The rows that come late, other than across times when the whole log rests."""
    gaps = np.append(False, np.diff(clock.seconds) > 1.5 * usual) & ~starts
    if gaps.any() and clock.kind == "date" and usual <= (1 + SLACK) * DAY:
        local = clock.seconds if clock.utc_offset is None else clock.seconds + clock.utc_offset
        day, after = (local // DAY).astype(np.int64), np.flatnonzero(gaps)
        rests = _skips_only_days_off(day, after)
        if usual < (1 - SLACK) * DAY:
            rests &= _skips_only_hours_off(day, np.rint(local % DAY / usual).astype(np.int64), after)
        gaps[after[rests]] = False
    return gaps


def _skips_only_days_off(day: Offsets, after: Offsets) -> Flags:
    """Days of the week that have no row and, in a log that has such days, holidays that all episodes keep."""
    days = np.unique(day)
    is_worked = np.bincount((days + 3) % 7, minlength=7) > 0  # from Monday; 1970 began on a Thursday
    is_worked[:5] |= days[-1] - days[0] < DAYS_TO_SHOW_A_WEEK
    left, resumed = day[after - 1], day[after]
    between = (np.minimum(left + 1, resumed).astype("M8[D]"), resumed.astype("M8[D]"))
    skipped = np.busday_count(*between, weekmask=is_worked.tolist())
    by_all = np.searchsorted(days, resumed) - np.searchsorted(days, left) == 1
    holidays = skipped[by_all][np.unique(left[by_all], return_index=True)[1]].sum()
    return (skipped == 0) | (by_all & (not is_worked.all() and holidays <= HOLIDAY_SHARE * len(days)))


def _skips_only_hours_off(day: Offsets, slot: Offsets, after: Offsets) -> Flags:
    """Nights, and breaks that recur: times of day that have no row."""
    slots = np.unique(slot)
    left, resumed = np.searchsorted(slots, slot[after - 1]), np.searchsorted(slots, slot[after])
    days_left_at = np.bincount(np.unique([left, day[after]], axis=1)[0])
    is_break = (resumed == left + 1) & (days_left_at[left] > 1)
    return np.where(day[after] == day[after - 1], is_break, (left == len(slots) - 1) & (resumed == 0))


def in_words(seconds: float) -> str:
    units = (("day", DAY), ("hour", 3600), ("minute", 60), ("second", 1))
    unit, size = next((each for each in units if seconds >= each[1]), units[-1])
    count = f"{seconds / size:.3g}"
    return f"{count} {unit}{'' if count == '1' else 's'}"
