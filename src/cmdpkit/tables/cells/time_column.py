"""A column of dates or times. Whether the day or the month comes first is settled by all of its cells."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.errors import InputError
from cmdpkit.tables.common.refusals import cell_error, unreadable
from cmdpkit.tables.common.table import distinct_cells, is_blank, matches, to_arrow, to_numpy

DAY = 86_400
# So many different cells show whether a column holds times at all.
_PROBED_CELLS = 32
_CELL = (
    r"^(?P<date>.*?)(?:(?:^|[t ,+]+)(?P<hour>\d{1,4}):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))?"
    r"[ \x{202f}]?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?$"
)
_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {name[:size]: at for at, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, len(name))}
_DURATION = re.compile(r"(-?\d{1,9}) days?")


@dataclass(frozen=True)
class Clock:
    """One reading of a column of times. Each array has one entry for each row."""

    name: str
    kind: Literal["date", "time of day", "duration"]
    seconds: Floats
    """Since 1970 in UTC, since midnight, or in all. NaN in a cell that could not be read."""
    utc_offset: Floats | None = None
    doubt: InputError | None = None
    """Why the rows cannot be ordered by it."""

    def taken(self, rows: Offsets | Flags) -> Self:
        offset = None if self.utc_offset is None else self.utc_offset[rows]
        return replace(self, seconds=self.seconds[rows], utc_offset=offset)


class TimeColumn:
    """Takes a column batch by batch, and gives up at once on one that holds something else."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._holds_times: bool | None = None
        self._dates: dict[str, int] = {}
        """The different dates as they were written. A time of day has the empty one."""
        self._parts: list[tuple[Codes, Floats, Floats, Codes]] = []
        """For each batch, the date, the time of day, the offset from UTC and the number of each row."""

    def add(self, column: pa.Array, rows: Codes) -> None:
        if self._holds_times is False or not pa.types.is_dictionary(column.type):
            self._holds_times = False
            return
        texts, codes = distinct_cells(column)
        if self._holds_times is None and len(filled := np.flatnonzero(~is_blank(texts))[:_PROBED_CELLS]):
            dates, seconds, _ = _split(texts.take(to_arrow(filled)))
            readable = np.isfinite([_days(text) for text in dates.to_pylist()]).any(axis=1)
            self._holds_times = bool((readable & np.isfinite(seconds)).mean() >= 0.5)
            if not self._holds_times:
                return
        dates, seconds, offset = _split(texts)
        dates = dates.dictionary_encode()
        known = [self._dates.setdefault(text, len(self._dates)) for text in dates.dictionary.to_pylist()]
        date_of_text = np.array(known, np.int32)[to_numpy(dates.indices)]
        self._parts.append((date_of_text[codes], seconds[codes], offset[codes], rows))

    def readings(self) -> list[Clock]:
        """The different ways to read the most cells. There is none if the column does not hold times."""
        if not self._holds_times:
            return []
        written, seconds, offset, rows = map(np.concatenate, zip(*self._parts, strict=True))
        self._parts = []
        texts = list(self._dates)
        days = np.array([_days(text) for text in texts], np.float64)
        is_date = np.array([bool(text) and not _DURATION.fullmatch(text) for text in texts])
        is_date &= np.isfinite(days).any(axis=1)
        kind: Literal["date", "time of day", "duration"] = "date"
        if is_date.any():
            days[~is_date] = np.nan
        else:
            is_long = (seconds > DAY).any() or any(map(_DURATION.fullmatch, texts))
            kind = "duration" if is_long else "time of day"
        unread = np.bincount(written, minlength=len(texts)) @ np.isnan(days)
        days = days[:, unread == unread.min()]
        days = days[:, np.unique(np.nan_to_num(days), axis=1, return_index=True)[1]]
        zoned = np.isfinite(offset)
        offset = np.nan_to_num(offset)

        def first(wrong: Flags, problem: str) -> InputError | None:
            at = wrong.argmax()
            said = unreadable(text, problem) if (text := texts[written[at]]) else f"the cell {problem}"
            return cell_error(rows[at], self.name, said) if wrong.any() else None

        readings = [each[written] * DAY + seconds - offset for each in days.T]
        doubt = (
            first(np.isnan(readings[0]), "is not a date or a time written like the others")
            or first(zoned.any() & ~zoned, "has no time zone, but other cells have one")
            or first(
                (days != days[:, :1]).any(axis=1)[written],
                "could have the day, the month or the year first, and no other cell settles which. Write "
                "the dates as in 2025-01-31",
            )
        )
        return [Clock(self.name, kind, each, offset if zoned.any() else None, doubt) for each in readings]


def _split(texts: pa.Array) -> tuple[pa.Array, Floats, Floats]:
    """Each cell's date as text, its seconds since midnight (NaN if it is empty), and its offset from UTC."""
    with suppress(pa.ArrowInvalid):  # most columns are plain ISO 8601, and need no pattern
        nanoseconds = to_numpy(texts.cast(pa.timestamp("ns")).cast(pa.int64()))
        seconds = nanoseconds % (DAY * 10**9) / 1e9
        return pc.utf8_slice_codeunits(texts, 0, 10), seconds, np.full(len(texts), np.nan)
    texts = pc.utf8_lower(pc.utf8_trim(pc.replace_substring_regex(texts, r"[\r\n]", " "), ' \t\xa0"'))
    parts = pc.extract_regex(texts, _CELL)

    def number(name: str) -> Floats:
        return to_numpy(pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.float64()))

    hour = number("hour")
    halves, half = distinct_cells(parts.field("half"))
    added = np.array([{"am": 0, "pm": 12}.get(text, np.nan) for text in halves.to_pylist()])[half]
    hour = np.where(np.isnan(added), hour, hour % 12 + added)
    seconds = 3600 * hour + 60 * number("minute") + number("second")
    zones, zone = distinct_cells(parts.field("zone"))
    offset = np.array([_utc_offset(text) for text in zones.to_pylist()])[zone]
    return parts.field("date"), np.where(matches(texts, ""), np.nan, seconds), offset


def _utc_offset(zone: str) -> float:
    if not zone or zone.isalpha():
        return 0 if zone else np.nan
    digits = zone[1:].replace(":", "")
    return (-60 if zone[0] == "-" else 60) * (60 * int(digits[:2]) + int(digits[2:] or 0))


def _days(text: str) -> list[float]:
    """Days since 1970 under each order of day, month and year. NaN where that order gives no date."""
    if not text or (duration := _DURATION.fullmatch(text)):
        return [int(duration[1]) if text and duration else 0] * len(_ORDERS)
    text = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+|(?<=\d)(st|nd|rd|th)\b", "", text)
    # pandas writes a week as its first and last days.
    parts = re.split(r"[-/., ]+", re.sub(r"(?<=-\d\d)/\d{4}-\d\d-\d\d$", "", text), maxsplit=3)
    if quarter := re.fullmatch(r"(\d{4})[- ]?q([1-4])", text):
        parts = [quarter[1], str(3 * int(quarter[2]) - 2), "1"]
    elif week := re.fullmatch(r"(\d{4})-?w(\d\d)", text):
        with suppress(ValueError):
            parts = date.fromisocalendar(int(week[1]), int(week[2]), 1).isoformat().split("-")
    elif len(parts) == 2 and "." not in text and (years := [p for p in parts if re.fullmatch(r"\d{4}", p)]):
        parts = [years[0], parts[parts[0] == years[0]], "1"]
    # 1.2.10 is a version.
    if len(parts) != 3 or ("." in text and max(map(len, parts)) == 2 > min(map(len, parts))):
        return [np.nan] * len(_ORDERS)
    days = [_day(*(parts[order.index(each)] for each in "ymd")) for order in _ORDERS]
    if (len(parts[0]) == 4 and parts[0].isdecimal()) or any(part in _MONTH_OF for part in parts):
        return [next((day for day in days if day == day), np.nan)] * len(_ORDERS)
    return days


def _day(year: str, month: str, day: str) -> float:
    if len(year) in (2, 4) and len(day) <= 2:
        with suppress(ValueError, OverflowError):
            century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as in POSIX
            found = date(century + int(year), _MONTH_OF.get(month) or int(month), int(day))
            return (found - date(1970, 1, 1)).days
    return np.nan


def numbers_as_dates(name: str, values: Floats) -> Clock | None:
    """For numbers that are all like 20250131, or all like 202501."""
    days = values if values.min() > 1e7 else 100 * values.astype(np.float64) + 1
    if not 1900_01_01 <= days.min() <= days.max() <= 2100_12_31 or (days % 1).any():
        return None
    distinct, codes = np.unique(days.astype(np.int64), return_inverse=True)
    found = np.array([_day(text[:4], text[4:6], text[6:]) for text in map(str, distinct)])
    return None if np.isnan(found).any() else Clock(name, "date", DAY * found[codes].astype(np.float64))
