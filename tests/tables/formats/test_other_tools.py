"""Tables as other tools write them, and messages that name the real cause."""

import io
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from cmdpkit.errors import InputError
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.policies import read_policy
from cmdpkit.tables.preview import preview_table
from tests.tables.helpers import FEATURES, rows_of, saved, steps_of, ward, ward_steps
from tests.tables.writers import workbook

MODEL = "state,action,next_state,probability,reward\nok,run,ok,0.9,5\nok,run,worn,0.1,5\nworn,run,ok,1,0\n"
FLAGS_ONLY = pd.DataFrame(
    {
        "observations": [0, 1, 0, 0, 1, 0, 1],
        "actions": 1,
        "rewards": np.arange(7) / 8,
        "terminals": [0, 1, 0, 0, 0, 0, 1],
        "timeouts": [0, 0, 0, 0, 1, 0, 0],
    }
)


def test_a_model_and_a_policy_may_use_craams_names_or_any_that_are_mapped(problem_from, tmp_path):
    text = "idstatefrom,idaction,idstateto,probability,reward\n0,0,0,1,1\n0,1,1,1,0\n1,0,1,1,2\n"
    assert rows_of(problem_from(text).transitions)[1] == ("0", "1", "1", False, 0)
    assert read_policy(saved(tmp_path, "idstate,idaction\n0,1\n1,0\n")).act(0) == "1"
    path = saved(tmp_path, "where,what,share\nlow,wait,0.25\nlow,order,0.75\n")
    columns = {"state": "where", "action": "what"}
    assert read_policy(path, columns=columns | {"probability": "share"}).probabilities("low")["order"] == 0.75
    with pytest.raises(InputError, match=r"no probability column was recognised.*'share'") as refusal:
        read_policy(path, columns=columns)
    assert refusal.value.field == "columns.probability"
    with pytest.raises(InputError, match="a policy has only"):
        read_policy(path, columns=columns | {"cost": "share"})


def test_episodes_end_at_their_flags():
    log = read_log(FLAGS_ONLY)
    assert log.episode_first.tolist() == [0, 2, 5, 7]
    assert (np.flatnonzero(log.terminated).tolist(), np.flatnonzero(log.censored).tolist()) == ([1, 6], [4])


@pytest.mark.parametrize("flag", ["terminals", "timeouts"])
def test_a_file_that_stops_before_a_flag_is_cut_off(flag):
    log = read_log(FLAGS_ONLY[:6].drop(columns=flag))
    assert (log.episodes, bool(log.censored[-1])) == (2, True)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (FLAGS_ONLY[::-1], "as if newest first"),
        (FLAGS_ONLY.assign(day=[f"2025-01-{20 - day}" for day in range(7)]), "runs against the order"),
        (FLAGS_ONLY.assign(patient=[1, 1, 2, 3, 3, 4, 4]), "'patient' could be one"),
        (FLAGS_ONLY.assign(user_id=[1, 2, 1, 2, 1, 2, 1]), "'user_id' could be one"),
        (FLAGS_ONLY.assign(ward=list("aabccdd")), "'ward' could be one"),
    ],
)
def test_flags_are_not_trusted_to_part_episodes_against_other_signs(frame, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read_log(frame)
    assert refusal.value.field.startswith("columns.")
    if "could be" in cause:
        assert read_log(frame, columns={"episode": None}).episodes == 3


def test_rows_that_all_end_are_an_episode_each(log_from):
    log = log_from("who,state,action,click,terminated\nann,new,a,1,1\nbo,new,b,0,1\ncy,old,a,0,1\n")
    assert (log.episodes, log.terminated.all()) == (3, True)


def test_sp_is_the_next_state(log_from):
    assert rows_of(log_from("s,a,r,sp\n1,1,0,2\n2,1,5,1\n"), "r") == [
        ("1", "1", "2", False, 0),
        ("2", "1", "1", False, 5),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "s,odd\n1,1\n",
        "a,odd\n1,1\n",
        "episode,s,a,odd\n1,1,1,1\n",
        "s,a,terminal,odd\n1,1,0,1\n",
    ],
)
def test_a_message_about_a_missing_column_lists_those_that_were_found(log_from, text):
    with pytest.raises(InputError, match=r"t has .*'odd'") as refusal:
        log_from(text)
    assert refusal.value.field


# As R's write.table wrote them.
@pytest.mark.parametrize(
    "text",
    [
        '"state" "action" "reward" "next_state"\n"1" "new york" "x" 1.5 "b"\n"2" "b" "x" 0 "new york"\n',
        '"state" "action" "reward" "next_state"\n"1" "new york" "x" 1,5 "b"\n"2" "b" "x" 0 "new york"\n',
        '"state" "action" "reward" "next_state"\n"new york" "x" 1.5 "b"\n"b" "x" 0 "new york"\n',
        "state\taction\treward\tnext_state\n1\tnew york\tx\t1.5\tb\n2\tb\tx\t0\tnew york\n",
        '"state","action","reward","next_state"\n"2","new york","x",1.5,"b"\n"1","b","x",0,"new york"\n',
    ],
)
def test_rs_tables_are_read_with_or_without_row_names(log_from, text):
    assert rows_of(log_from(text)) == [("new york", "x", "b", False, 1.5), ("b", "x", "new york", False, 0)]


def test_numpys_savetxt_is_read(log_from):
    file = io.BytesIO()
    np.savetxt(file, [[0, 1, 0.5, 2]], header="state action reward next_state")
    assert rows_of(log_from(file.getvalue())) == [("0", "1", "2", False, 0.5)]


@pytest.mark.parametrize(
    "text",
    [
        "state action reward next_state\nnew york x 1 b\nb x 0 a\nb x 0 a\n",
        "state action reward next_state\na     x      1      b\nb     x      0      a\n",
        "episode when state action\n1 2025-01-01 10:00:00 a x\n2 2025-01-01 11:00:00 a x\n",
        "episode,state,action,reward\n1,a,x,0,5\n2,a,x,1,5\n",
    ],
)
def test_a_delimiter_within_cells_shifts_no_column(log_from, text):
    with pytest.raises(InputError, match=r"row 2 has \d+ cells"):
        log_from(text, last_row="terminated")


def test_spaces_in_a_title_or_in_names_are_no_delimiter(log_from):
    text = "Each state and action\nstate,action,the reward,next state\nnew york,go on,1,b\n"
    assert rows_of(log_from(text), "the reward") == [("new york", "go on", "b", False, 1)]


def test_parquet_with_uuids_and_periods_is_read(tmp_path):
    ids = [uuid.UUID(int=2**127 + at) for at in (0, 0, 1)]
    frame = pd.DataFrame(
        {
            "step": pd.PeriodIndex(["2025-02", "2025-01", "2025-01"], freq="M"),
            "action": "x",
            "reward": [2, 1, 3],
        }
    )
    table = pa.Table.from_pandas(frame)
    for name in ("episode", "state"):
        table = table.append_column(name, pa.array([each.bytes for each in ids], pa.uuid()))
    parquet.write_table(table, tmp_path / "log")
    log = read_log(tmp_path / "log", last_row="terminated")
    assert (log.signals["reward"].tolist(), log.states) == ([1, 2, 3], (str(ids[0]), str(ids[2])))


def test_polars_frames_and_files_are_read(tmp_path):
    frame = pl.from_pandas(ward()).with_columns(pl.col("unit", "action").cast(pl.Categorical))
    frame.write_parquet(tmp_path / "parquet")
    frame.write_csv(tmp_path / "csv")
    frame.write_ndjson(tmp_path / "json")
    for source in (frame, *tmp_path.iterdir()):
        assert steps_of(read_log(source, features=FEATURES)) == ward_steps(ward())


def test_the_message_about_a_sum_points_to_a_mistyped_label(problem_from):
    with pytest.raises(InputError, match=r"sum to 0\.\d.* has both 'RUN' and 'run'"):
        problem_from(MODEL.replace("run,worn", "RUN,worn"))


def test_a_cell_of_text_in_a_models_signal_is_named_where_it_is_offered_or_used(problem_from, tmp_path):
    text, cell = MODEL.replace("0.1,5", "0.1,five"), "row 3, column 'reward': 'five' is not a number"
    preview = preview_table(saved(tmp_path, text))
    assert (preview.signals, preview.unusable_columns) == ([], {"reward": cell})
    assert cell in " ".join(preview.notes)
    with pytest.raises(InputError, match=cell):
        problem_from(text)
    assert cell in " ".join(
        problem_from(text.replace("\n", ",1\n").replace("reward,1", "reward,pay"), maximize="pay").notes
    )


def test_a_model_is_not_read_as_a_log_whatever_its_probabilities_are_called(log_from):
    text = MODEL.replace("probability", "likelihood")
    with pytest.raises(InputError, match=r"'likelihood' this looks like a model.*sums to 1") as refusal:
        log_from(text)
    assert refusal.value.column == "likelihood"
    assert len(log_from(text, columns={"likelihood": "likelihood"})) == 3


def test_a_workbooks_whole_numbers_have_no_decimals(tmp_path):
    path = saved(tmp_path, workbook(Log=[["state", "action", "next_state", "reward"], [0, 2, 1, 2.5]]))
    assert not [note for note in read_log(path).notes if "were read as" in note]
    assert preview_table(path).rows == [["0", "2", "1", "2.5"]]


def test_a_preview_says_of_each_column_whether_it_could_be_a_feature():
    frame = ward().assign(
        seen="2025-01-01", level=lambda frame: frame.step.astype(str).where(frame.index != 1, "high")
    )
    preview = preview_table(frame)
    found = {each.name: each for each in preview.summaries}
    assert (list(found), preview.summarised_rows) == (list(frame), len(frame))
    kinds = {name: each.feature for name, each in found.items() if each.feature}
    assert kinds == {
        "step": "number",
        "pulse": "number",
        "sedated": "flag",
        "unit": "category",
        "reward": "number",
    }
    assert "row 2, column 'level'" in found["level"].refusal
    assert "is the action" in found["action"].refusal
    assert found["unit"].commonest == frame.unit.value_counts().to_dict()
    assert found["step"].histogram.counts == frame.step.value_counts().sort_index().tolist()
    pulse = found["pulse"]
    assert (pulse.next_column, pulse.missing) == ("next_pulse", pytest.approx(frame.pulse.isna().mean()))
    assert pulse.histogram.counts == np.histogram(frame.pulse.dropna(), 16)[0].tolist()
