"""Cells that a file stores as numbers or labels, but that are neither."""

import datetime as dt
import io
import re
import subprocess
import sys
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from cmdpkit.errors import InputError
from cmdpkit.tables.logs.reading import read_log
from tests.tables.helpers import instance_of, saved
from tests.tables.writers import workbook, xlsxwriter_workbook, zipped

HEADER = ["state", "action", "next_state", "hours", "reward"]


def sheet(*rewards):
    return [HEADER, *(["a", "x", "a", hours, reward] for hours, reward in enumerate(rewards))]


UNCALCULATED = {
    "XlsxWriter": lambda: xlsxwriter_workbook(sheet(5, "=D3*2", "=D4*2")),
    "manual calculation": lambda: xlsxwriter_workbook(sheet(5, "=D3*2"), mode="manual"),
    "array formula": lambda: xlsxwriter_workbook(sheet(5, ("{=D3:D4*2}", "E3:E4"), None)),
    "openpyxl": lambda: workbook(Log=sheet(5, "=D3*2")),
}


@pytest.mark.parametrize("writer", UNCALCULATED)
def test_a_formula_that_was_never_calculated_stops_only_the_job_that_uses_it(log_from, writer):
    log = log_from(UNCALCULATED[writer]())
    with pytest.raises(InputError, match="row 3, column 'reward': the cell's formula was never calculated"):
        instance_of(log)
    assert instance_of(log, maximize="hours").log.signals["hours"][:2].tolist() == [0, 1]


@pytest.mark.parametrize("write", [xlsxwriter_workbook, lambda rows: workbook(Log=rows)])
@pytest.mark.parametrize("role", ["state", "next_state", "terminated", "step"])
def test_a_formula_that_was_never_calculated_is_no_label_flag_or_step(log_from, write, role):
    cells = {"state": 0, "action": 0, "next_state": 0, "terminated": 1, "step": 0} | {role: "=1+0"}
    with pytest.raises(InputError, match=f"row 2, column '{role}': the cell's formula was never"):
        log_from(write([list(cells), list(cells.values())]))


def test_results_that_the_writer_saved_with_its_formulas_are_read(log_from):
    log = log_from(xlsxwriter_workbook(sheet(("=D2*2", 0), ("=D3*2", 2))))
    assert log.signals["reward"].tolist() == [0, 2]


@pytest.mark.parametrize(
    "properties",
    [b'<calcPr calcId="191029"/>', b'<calcPr iterateCount="100" refMode="A1" iterate="false"/>'],
    ids=["Excel", "LibreOffice"],
)
def test_formulas_that_a_spreadsheet_calculated_as_0_are_read(log_from, properties):
    with zipfile.ZipFile(io.BytesIO(xlsxwriter_workbook(sheet("=D2*0", "=D3*0")))) as book:
        parts = {name: re.sub(rb"<calcPr[^>]*>", properties, book.read(name)) for name in book.namelist()}
    assert log_from(zipped(parts)).signals["reward"].tolist() == [0, 0]


def test_a_spreadsheets_error_is_no_label(log_from):
    for content in (workbook(Log=[HEADER, ["#N/A", "x", "a"]]), "state,action,next_state\n#REF!,x,a\n"):
        with pytest.raises(InputError, match=r"row 2, column 'state': .* a spreadsheet's error"):
            log_from(content)


HOUR = dt.timedelta(hours=1)
TIMES = {
    **{unit: pa.array([HOUR, 2 * HOUR], pa.duration(unit)) for unit in ("s", "ms", "us", "ns")},
    "dictionary": pa.array([HOUR, None]).dictionary_encode(),
    "interval": pa.array([(1, 0, 0), (0, 1, 0)], pa.month_day_nano_interval()),
    "time": pa.array([1, 2], pa.time32("s")),
    "date": pa.array([1, 2], pa.date32()),
    "period": pa.array(pd.period_range("2025-01", periods=2, freq="M")),
}


@pytest.mark.parametrize("kind", TIMES)
def test_a_time_is_not_read_as_the_count_that_stores_it(tmp_path, kind):
    table = pa.table({"state": [0, 0], "action": [0, 0], "next_state": [0, 0], "reward": TIMES[kind]})
    sources = [table]
    if kind != "interval":  # which Parquet cannot hold
        parquet.write_table(table, tmp_path / "log")
        sources.append(tmp_path / "log")
    for source in sources:
        with pytest.raises(InputError, match=r"row 1, column 'reward': .* is not a number"):
            instance_of(read_log(source))


def test_a_period_is_no_signal_where_pandas_is_not_loaded(tmp_path):
    frame = pd.DataFrame({"state": 0, "action": 0, "next_state": 0, "month": TIMES["period"].to_pandas()})
    script = "import sys, cmdpkit; print(cmdpkit.read_log(sys.argv[1]).defects['month'].message)"
    output = subprocess.check_output([sys.executable, "-c", script, saved(tmp_path, frame.to_parquet())])
    assert b"'2025-01' is not a number" in output


def test_endings_in_a_nested_column_are_not_ignored(log_from):
    frame = pd.DataFrame({"state": [0], "action": 0, "next_state": 0, "terminals": [[True]]})
    with pytest.raises(InputError, match="'terminals' holds lists"):
        log_from(frame.to_parquet())


@pytest.mark.parametrize(("delimiter", "mark"), [("\t", "."), (";", ",")])
def test_thousands_beside_smaller_whole_numbers_are_not_read_as_decimals(log_from, delimiter, mark):
    text = f"state action next_state reward\na x a 950\na x a 1{mark}200\n".replace(" ", delimiter)
    with pytest.raises(InputError, match="could be 1200"):
        instance_of(log_from(text))


def test_counts_for_each_cost_of_one_successor_are_not_taken_for_observations(log_from):
    with pytest.raises(InputError, match="a table of counts"):
        log_from("state,action,next_state,cost,count\na,x,a,0,3\na,x,a,1,97\n")
