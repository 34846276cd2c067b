"""Every format gives the same log, whatever its file is called."""

import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cmdpkit.errors import InputError
from cmdpkit.tables.formats import records
from cmdpkit.tables.formats.rl_datasets import minari
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.preview import preview_table
from tests.tables.helpers import CLEAN_LOG, CLEAN_ROWS, instance_of, rows_of, saved
from tests.tables.writers import tarred, workbook, write_minari, zipped

FRAME = pd.read_csv(io.StringIO(CLEAN_LOG), dtype={"state": str, "next_state": str}, keep_default_na=False)
CELLS = [list(FRAME), *FRAME.to_numpy().tolist()]
JSON_LINES = FRAME.to_json(orient="records", lines=True).encode()
FILES = {
    "gzip": lambda: gzip.compress(CLEAN_LOG.encode()),
    "gzip in two members": lambda: b"".join(
        gzip.compress(p.encode()) for p in (CLEAN_LOG[:70], CLEAN_LOG[70:])
    ),
    "zip from macOS": lambda: zipped({"log.csv": CLEAN_LOG, "__MACOSX/._log.csv": "x"}),
    "tar": lambda: gzip.compress(tarred({"../log.csv": CLEAN_LOG.encode()})),
    "json lines": lambda: JSON_LINES,
    "json lines from Windows": lambda: b"\xef\xbb\xbf" + JSON_LINES.replace(b"\n", b"\r\n\r\n"),
    "gzipped json lines": lambda: gzip.compress(JSON_LINES),
    "json array": lambda: FRAME.to_json(orient="records", indent=2).encode(),
    "parquet": FRAME.to_parquet,
    "parquet with an index": lambda: FRAME.set_index(["episode", "step"]).to_parquet(row_group_size=1),
    "parquet with deltas": lambda: FRAME.to_parquet(
        use_dictionary=False,
        column_encoding={"state": "DELTA_BYTE_ARRAY", "action": "DELTA_LENGTH_BYTE_ARRAY"},
    ),
    "xlsx": lambda: workbook(Notes=[["From plant 4"]], Log=[["Spring"], [], *CELLS[:2], [], *CELLS[2:]]),
}


@pytest.mark.parametrize("form", FILES)
def test_each_format_gives_the_same_log(tmp_path, form):
    path = saved(tmp_path, FILES[form](), "log [1]*'.txt")
    assert rows_of(read_log(path)) == CLEAN_ROWS
    assert len(preview_table(path).rows) in (1, 4)


@pytest.mark.parametrize("form", ["gzip", "zip from macOS", "tar", "json lines", "parquet", "xlsx"])
@pytest.mark.parametrize("lost", [4, 40])
def test_a_file_that_was_cut_short_is_refused(log_from, form, lost):
    with pytest.raises(InputError, match=r"cut short|not valid JSON"):
        log_from(FILES[form]()[:-lost])


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.astype(object),
        FRAME.astype("category"),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype({"episode": float, "terminated": bool, "reward": np.float32}),
        FRAME.set_index(["episode", "step"]),
        FRAME.iloc[::-1],
        FRAME.assign(when=pd.Timestamp(2027, 1, 2, nanosecond=1), info=[{"a": [1]}] * 4, nothing=None),
        pa.Table.from_pandas(FRAME.assign(when=pd.Timestamp(2027, 1, 2), info=[[1]] * 4, nothing=None)),
    ],
)
def test_a_data_frame_of_any_types_gives_the_same_log(frame):
    assert rows_of(read_log(frame)) == CLEAN_ROWS


@pytest.mark.parametrize("dtype", [float, object, "Int64", "category", "string"])
@pytest.mark.parametrize("column", ["state", "reward"])
def test_a_missing_value_in_a_data_frame_is_an_empty_cell(tmp_path, dtype, column):
    frame = pd.DataFrame({"state": [1, 2], "action": 0, "next_state": [2, 1], "reward": 5})
    frame[column] = pd.Series([1, None]).astype(dtype)
    for source in (frame, saved(tmp_path, frame.to_parquet())):
        with pytest.raises(InputError, match=f"row 2, column '{column}'"):
            instance_of(read_log(source))


def test_a_label_is_the_same_whatever_type_held_it():
    frame = pd.DataFrame({"state": [(np.int64(1), 2), -0.0], "action": [0.1, 3], "next_state": [0, [1, 2.0]]})
    log = read_log(frame.astype({"action": np.float32}))
    assert (log.states, log.actions) == (("0", "(1, 2)"), ("3", "0.1"))


def test_json_lines_are_checked_to_the_end(log_from, monkeypatch):
    monkeypatch.setattr(records, "BATCH_CELLS", 20)
    row = {"state": 1, "action": 0, "next_state": 1}
    start = (json.dumps(row) + "\n") * 20
    assert log_from(start + json.dumps(row | {"state": "07"})).states == ("1", "07")
    for last, message in [
        (json.dumps(row | {"terminated": True}), "the rows before it lack"),
        ('{"state": 1, "state": 2}', "appears twice"),
        ("[1, 0, 1]", "must be an object"),
        (json.dumps(row | {"action": None}), "empty"),
    ]:
        with pytest.raises(InputError, match=message) as refusal:
            log_from(start + last)
        assert refusal.value.row == 21


def test_a_workbook_names_the_row_that_the_user_sees(log_from):
    log = log_from(workbook(Log=[[], *CELLS[:2], [1, 1, "NA", "run", "07", "#DIV/0!", 0]]))
    with pytest.raises(InputError, match="row 4, column 'reward': '#DIV/0!'"):
        instance_of(log)


def test_rows_on_a_second_sheet_or_file_are_not_dropped(log_from):
    with pytest.raises(InputError, match="'May', 'June' each hold a table"):
        log_from(workbook(May=CELLS, June=CELLS))
    with pytest.raises(InputError, match="must hold one table"):
        log_from(zipped({"may.csv": CLEAN_LOG, "june.csv": CLEAN_LOG}))


def test_minari_keeps_the_last_transition_and_aligns_infos(tmp_path, monkeypatch):
    monkeypatch.setattr(minari, "BATCH_CELLS", 1)
    path = write_minari(tmp_path / "walk-v0" / "data" / "main_data.hdf5")
    archive = tarred({"walk-v0/data/main_data.hdf5": path.read_bytes(), "walk-v0/data/metadata.json": b"{}"})
    for source in (path, tmp_path / "walk-v0", saved(tmp_path, gzip.compress(archive))):
        log = read_log(source)
        assert rows_of(log) == [
            ("0", "1", "4", False, 0.1),
            ("4", "2", "9", True, 1),
            ("0", "1", "4", False, 0.1),
            ("4", "2", "9", False, 1),
        ]
        assert log.signals["cost"].tolist() == [5, 7, 5, 7]
        assert log.episode_first.tolist() == [0, 2, 4]


def test_minari_tuples_of_discrete_spaces_become_labels(tmp_path):
    path = write_minari(tmp_path / "data", observations={"_index_0": [12, 20, 25], "_index_1": [True] * 3})
    assert read_log(path).states == ("(12, 1)", "(20, 1)", "(25, 1)")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"observations": np.zeros((3, 4))}, "not from a discrete space"),
        ({"observations": [0, 4]}, "needs 3 observations"),
        ({"rewards": ["a", "b"]}, "array of numbers"),
    ],
)
def test_other_hdf5_is_refused(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        read_log(write_minari(tmp_path / "data", **arrays))


def test_a_preview_needs_no_usual_names(tmp_path):
    preview = preview_table(
        saved(tmp_path, "Fleet\nBus;state;decision;km;depot\n" + "07;3;0;1,5;Nord\n" * 20)
    )
    assert preview.columns == ["Bus", "state", "decision", "km", "depot"]
    assert preview.rows == [["07", "3", "0", "1,5", "Nord"]] * 10
    assert preview.mapping == {"state": "state"}
    assert preview.signals == ["Bus", "decision", "km"]
    assert not preview.needs_last_row


def test_a_preview_tells_a_model_from_a_log():
    assert preview_table([{"s": 0, "a": 0, "s_next": 0, "prob": 1}]).mapping["probability"] == "prob"
    assert "probability" not in preview_table(FRAME.assign(prob=0.5)).mapping
    assert not preview_table(FRAME).needs_last_row
    assert preview_table(FRAME.drop(columns=["next_state", "terminated"])).needs_last_row


def test_reading_a_csv_file_does_not_import_pandas(tmp_path):
    script = "import sys, cmdpkit; cmdpkit.read_log(sys.argv[1]); sys.exit('pandas' in sys.modules)"
    path = saved(tmp_path, CLEAN_LOG.replace(",0\n", ",False\n") + "\n\n")
    subprocess.run([sys.executable, "-c", script, path], check=True)
