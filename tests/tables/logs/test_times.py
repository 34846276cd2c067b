"""Dates and times as steps, and columns that run against the order of a log's rows."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cmdpkit.errors import InputError
from cmdpkit.tables.formats import delimited
from cmdpkit.tables.logs.reading import read_log
from tests.tables.helpers import saved
from tests.tables.writers import workbook

DAYS = pd.date_range("2024-12-25", periods=40)
HOURS = pd.date_range("2025-01-30 06:00", periods=12, freq="h")
WORKING_DAYS = pd.bdate_range("2025-01-01", periods=60)
OFFICE_HOURS = pd.DatetimeIndex(
    [day + pd.Timedelta(hours=hour) for day in WORKING_DAYS[:12] for hour in (9, 10, 11, 13, 14, 15, 16)]
)
VISITS = DAYS[0] + pd.to_timedelta(np.random.default_rng(0).integers(3, 60, 30).cumsum(), "D")


def panel(times, name="when", episodes=2):
    """Each row's state is its true place in its episode."""
    one = pd.DataFrame({name: times, "state": np.arange(len(times)), "action": "x"})
    return pd.concat([one.assign(episode=each) for each in range(episodes)], ignore_index=True)


def shuffled(frame):
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def assert_in_order(source, **columns):
    log = read_log(source, columns=columns, last_row="truncated")
    places = [np.arange(length) for length in np.diff(log.episode_first)]
    assert [int(log.states[state]) for state in log.state] == np.concatenate(places).tolist()
    return log


def refusal(source, **columns):
    with pytest.raises(InputError) as caught:
        read_log(source, columns=columns, last_row="truncated")
    return str(caught.value)


WRITTEN = {
    **{form: DAYS.strftime(form) for form in ("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y")},
    **{form: DAYS.strftime(form) for form in ("%m/%d/%y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y%m%d")},
    **{form: HOURS.strftime(form) for form in ("%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %I:%M %p", "%H:%M:%S")},
    "fractions": pd.date_range("2025-01-01", periods=9, freq="250ms").strftime("%Y-%m-%d %H:%M:%S.%f"),
    "end of summer time": pd.date_range("2025-10-26", periods=6, freq="h", tz="Europe/Berlin").astype(str),
    "months": pd.period_range("2024-11", periods=14, freq="M").astype(str),
    "months as numbers": pd.period_range("2024-11", periods=14, freq="M").strftime("%Y%m"),
    "quarters": pd.period_range("2024-11", periods=6, freq="Q").astype(str),
    "weeks": pd.date_range("2024-12-01", periods=8, freq="W").strftime("%G-W%V"),
    "durations": pd.timedelta_range("-8h", periods=12, freq="4h").astype(str),
}


@pytest.mark.parametrize("form", WRITTEN)
def test_a_step_may_be_a_written_date_or_time(tmp_path, form):
    assert_in_order(saved(tmp_path, shuffled(panel(WRITTEN[form])).to_csv(index=False)), step="when")


STORED = {
    "timestamps": HOURS,
    "nanoseconds": HOURS.as_unit("ns") + pd.Timedelta(1),
    "zoned": pd.date_range("2025-03-28", periods=6, tz="Europe/London"),
    "dates": DAYS.date,
    "times": HOURS.time,
    "periods": pd.period_range("2024-11", periods=14, freq="M"),
    "durations": HOURS - HOURS[0],
}


@pytest.mark.parametrize("kind", STORED)
def test_a_step_may_be_a_stored_date_or_time(tmp_path, kind):
    frame = shuffled(panel(STORED[kind]))
    for source in (frame, pa.Table.from_pandas(frame), saved(tmp_path, frame.to_parquet())):
        assert_in_order(source, step="when")


@pytest.mark.parametrize("times", [DAYS.date, HOURS.time, pd.date_range(DAYS[0], periods=5, freq="12h")])
def test_a_step_may_be_a_workbooks_date_or_time(tmp_path, times):
    frame = shuffled(panel(times, "step"))
    assert_in_order(saved(tmp_path, workbook(Log=[list(frame), *frame.to_numpy().tolist()])))


def test_a_cell_far_down_settles_whether_the_day_comes_first(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**10)
    monkeypatch.setattr(delimited, "BLOCK_BYTES_PER_COLUMN", 1)
    frame = panel(["01/02/2025", "02/01/2025"], "step", episodes=200)
    assert "the day, the month or the year first" in refusal(frame)
    for last, states in (("01/13/2025", ["0", "1"]), ("13/01/2025", ["1", "0"])):
        log = read_log(saved(tmp_path, frame.to_csv(index=False) + f"{last},0,x,200\n"), last_row="truncated")
        assert [log.states[state] for state in log.state[:2]] == states


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["2025-02-27", "2025-02-28", "2025-02-29"], "row 3, column 'step': '2025-02-29' is not a date"),
        (["2025-02-27", None, "2025-03-01"], "row 2, column 'step'"),
        (["13/01/2025", "01/14/2025"], "written like the others"),
        (["2025-01-01 10:00Z", "2025-01-01 11:00"], "no time zone"),
        (["2025-01-01", "2025-01-01"], "same episode and step"),
        (["01:00", "23:00", "00:00"], "past midnight"),
        (["first", "second"], "not a number, a date or a time"),
    ],
)
def test_a_doubtful_time_is_refused_with_the_cause(cells, cause):
    assert cause in refusal(panel(cells, "step"))


def test_times_of_day_may_run_past_midnight():
    night = panel(["22:00", "23:00", "00:00", "01:00"], "time")
    assert_in_order(night, step="time")
    assert_in_order(night)


SCHEDULES = {
    "days": DAYS,
    "hours": HOURS,
    "late readings": DAYS + pd.to_timedelta(np.random.default_rng(0).integers(400, 460, 40), "min"),
    "weeks": pd.date_range("2025-01-01", periods=20, freq="W"),
    "month ends": pd.date_range("2024-01-01", periods=20, freq="ME"),
    "first working days": pd.date_range("2024-01-01", periods=20, freq="BMS"),
    "years": pd.date_range("2001-01-01", periods=20, freq="YS"),
    "working days": WORKING_DAYS,
    "working days with holidays": WORKING_DAYS.delete([20, 41, 42]),
    "Sunday to Thursday": WORKING_DAYS - pd.Timedelta(days=1),
    "working days in London": pd.bdate_range("2025-03-01", periods=40, tz="Europe/London"),
    "office hours": OFFICE_HOURS,
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_real_schedule_is_read_but_not_with_a_row_missing(schedule):
    frame = panel(SCHEDULES[schedule], "step")
    assert_in_order(frame)
    assert "row 6, column 'step': most rows are" in refusal(frame.drop(index=5))


def test_a_day_that_every_episode_lacks_is_a_holiday_only_among_working_days():
    assert "1 day apart, but this one comes 2 days after" in refusal(panel(DAYS.delete(9), "step"))


def test_visits_may_come_at_any_times():
    assert "uneven" in " ".join(assert_in_order(shuffled(panel(VISITS, "step"))).notes)


def test_visits_with_no_episode_column_are_not_taken_for_one_patients():
    frame = panel(VISITS, "step", episodes=1).drop(columns="episode")
    assert "many patients" in refusal(frame)
    assert_in_order(frame, episode=None)


@pytest.mark.parametrize("steps", [DAYS, np.arange(5)])
def test_steps_alone_tell_episodes_apart_whichever_comes_first(steps):
    frame = panel(steps, "step").drop(columns="episode")
    assert assert_in_order(frame).episodes == assert_in_order(frame[::-1]).episodes == 2


@pytest.mark.parametrize("name", ["date", "Seen on"])
@pytest.mark.parametrize("times", [DAYS, VISITS, DAYS.strftime("%d/%m/%Y")])
def test_a_log_that_is_newest_first_is_ordered_by_its_dates(times, name):
    frame = panel(times, name).assign(born=dt.date(1970, 1, 1))
    assert f"ordered by {name!r}" in " ".join(assert_in_order(frame[::-1]).notes)


def test_a_date_and_a_time_in_two_columns_order_the_rows_together():
    frame = panel(OFFICE_HOURS.date, "date").assign(time=np.tile(OFFICE_HOURS.time, 2))
    assert_in_order(frame[::-1])
    assert_in_order(frame.sort_values(["date", "time"], ascending=[True, False]))


def test_shuffled_dates_order_the_rows_only_if_their_name_says_that_they_are_the_rows_own():
    assert_in_order(shuffled(panel(DAYS, "date")))
    assert "'due' runs against" in refusal(shuffled(panel(DAYS, "due")))


def test_a_date_column_shows_that_a_row_is_missing():
    assert "column 'date': most rows are 1 day apart" in refusal(panel(DAYS, "date").drop(index=5))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("day", np.arange(3)),
        ("Month", np.arange(30) % 12),
        ("timestamp", VISITS.as_unit("ns").astype(int)),
        ("odometer", np.arange(12) ** 2),
        ("steps_left", np.arange(12)[::-1]),
        ("date", DAYS.repeat(2)),
        ("date", DAYS[7:12].strftime("%d/%m/%Y")),
    ],
)
def test_a_column_that_runs_against_the_rows_is_refused(name, values):
    frame = panel(values, name)
    assert_in_order(frame)
    assert f"column {name!r}" in refusal(frame[::-1])


def test_saying_that_there_is_no_step_overrules_a_doubt_but_not_a_date_that_falls():
    assert_in_order(panel(np.arange(12)[::-1], "stock"), step=None)
    assert_in_order(panel(DAYS.delete(9), "date"), step=None)
    assert "'date' runs against" in refusal(panel(DAYS, "date")[::-1], step=None)


def test_dates_that_cannot_be_read_leave_the_order_in_doubt():
    frame = panel(["30. Januar 2025", "31. Januar 2025"], "date")
    assert "cannot be checked" in refusal(frame)
    assert_in_order(frame, step=None)


def test_a_shuffled_counter_and_a_reversed_index_are_refused(tmp_path):
    frame = panel(np.arange(12), "k")
    assert "'k' runs against" in refusal(shuffled(frame))
    assert "no name runs against" in refusal(saved(tmp_path, frame.drop(columns="k")[::-1].to_csv().encode()))


def test_two_dates_that_disagree_are_refused():
    assert "runs against" in refusal(panel(DAYS, "date").assign(exported=np.tile(DAYS[::-1], 2)))


def test_ordinary_columns_do_not_put_the_order_in_doubt():
    rng = np.random.default_rng(0)
    frame = panel(np.linspace(1, 0, 40), "battery").assign(
        time=rng.random(80),
        cost=rng.integers(9, size=80),
        wait=pd.to_timedelta(rng.integers(3_000, size=80), "s"),
        month=np.arange(80) % 12,
    )
    assert_in_order(frame)
    assert_in_order(panel(DAYS, "date").assign(due=rng.choice(DAYS, 80), stock=np.arange(80)[::-1]))
