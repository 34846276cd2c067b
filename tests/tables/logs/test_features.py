"""A log whose situation is several columns: what each is read as, and where each step leads."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cmdpkit import limits
from cmdpkit.data.digests import log_digest
from cmdpkit.data.features import FLAG, as_codes, as_numbers
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import NO_STATE
from cmdpkit.errors import InputError, LimitError
from cmdpkit.tables.common.roles import LOG
from cmdpkit.tables.logs.reading import read_log
from tests.tables.helpers import FEATURES, SPEC, saved, steps_of, ward, ward_steps
from tests.tables.writers import workbook

NEXT = [f"next_{name}" for name in FEATURES]
FORMS = {
    "frame": lambda frame: frame,
    "nullable frame": lambda frame: frame.convert_dtypes(),
    "arrow frame": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "arrow": pa.Table.from_pandas,
    "records": lambda frame: frame.to_dict("records"),
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0),
    "csv": lambda frame: frame.to_csv().encode(),
    "csv with commas": lambda frame: frame.to_csv(sep=";", decimal=",").encode(),
    "json lines": lambda frame: frame.to_json(orient="records", lines=True).encode(),
    "parquet": lambda frame: frame.to_parquet(row_group_size=7),
    "xlsx": lambda frame: workbook(
        Log=[list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]
    ),
}


def aligned(log, **fields):
    return log.aligned(Spec.parse(SPEC | fields), (), ("other", *log.actions), np.zeros(0, bool), field="log")


def feature_of(log_from, cells, **columns):
    text = pd.DataFrame({"x": cells, "action": "go", **columns}).to_csv(index=False)
    features = log_from(text, features=["x"]).features
    return features.categories[0], features.values[0].tolist()


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_features(tmp_path, form):
    frame = ward()
    source = FORMS[form](frame)
    log = read_log(saved(tmp_path, source) if isinstance(source, bytes) else source, features=FEATURES)
    assert steps_of(log) == ward_steps(frame)
    assert log.features.categories == (None, FLAG, ("NA", "east", "west"))
    assert (log.states, list(log.signals)) == ((), ["reward"])
    assert log_digest(log) == log_digest(read_log(frame, features=FEATURES))


def test_only_successors_that_are_not_the_next_row_are_stored_again():
    frame = ward()
    frame.loc[frame.index[frame.step == 1][0], "pulse"] = -1.0
    log = read_log(frame, features=FEATURES)
    assert steps_of(log) == ward_steps(frame)
    assert log.state.tolist() == list(range(len(frame)))
    assert log.features.values.shape == (3, len(frame) + log.episodes + 1)
    assert np.count_nonzero(log.next_state == log.state + 1) >= len(frame) - log.episodes - 1


@pytest.mark.parametrize("dropped", [NEXT, NEXT[:1], NEXT[1:]])
def test_a_feature_with_no_next_column_comes_from_the_next_row(dropped):
    frame = ward()
    log = read_log(frame.drop(columns=dropped), features=FEATURES)
    is_last = (frame.episode != frame.episode.shift(-1)).to_numpy()
    assert steps_of(log) == [
        (*step[:2], None, *step[3:]) if last else step
        for step, last in zip(ward_steps(frame), is_last, strict=True)
    ]
    assert log.censored.tolist() == (is_last & ~frame.terminated).tolist()
    assert log.features.values.shape == (3, len(frame))


def test_a_closing_observation_is_the_last_successor():
    frame = ward()
    closing = frame.groupby("episode").tail(1)
    closing = (
        closing[["episode", *NEXT]]
        .rename(columns=dict(zip(NEXT, FEATURES, strict=True)))
        .assign(step=closing.step + 1)
    )
    log = read_log(pd.concat([frame.drop(columns=NEXT), closing]), features=FEATURES)
    assert steps_of(log) == ward_steps(frame)


def test_next_columns_give_the_episodes_or_show_that_there_is_no_order():
    frame = ward().drop(columns=["episode", "step"])
    marked = frame.assign(truncated=(ward().episode != ward().episode.shift(-1)) & ~frame.terminated)
    assert read_log(marked, features=FEATURES).episodes == ward().episode.nunique()
    shuffled = frame.sample(frac=1, random_state=0)
    log = read_log(shuffled, features=FEATURES)
    assert (log.episode_first, steps_of(log)) == (None, ward_steps(shuffled))
    with pytest.raises(InputError, match="no column such as 'next_unit'"):
        read_log(shuffled.drop(columns="next_unit"), features=FEATURES)


def test_features_that_were_swapped_with_their_next_columns_are_refused():
    swapped = ward().rename(columns=dict(zip(FEATURES + NEXT, NEXT + FEATURES, strict=True)))
    with pytest.raises(InputError, match="look swapped"):
        read_log(swapped, features=FEATURES)


def test_empty_next_cells_are_missing_values_within_an_episode_and_no_successor_at_its_end(log_from):
    text = "episode,step,x,action,next_x,truncated\n1,0,1,a,,0\n1,1,,a,3,0\n1,2,3,a,,1\n"
    assert log_from(text, features=["x"]).next_state.tolist() == [1, 2, NO_STATE]
    with pytest.raises(InputError, match="row 2, column 'next_x': all the next_ columns are empty"):
        log_from(text.replace("1,1,,", "1,1,2,"), features=["x"])


def test_a_counter_among_the_features_still_shows_that_the_newest_row_is_first():
    frame = ward().drop(columns=NEXT).rename(columns={"step": "day"}).assign(terminated=False)
    with pytest.raises(InputError, match="'day' runs against the order"):
        read_log(frame[::-1], features=["pulse", "day"])


def test_the_step_may_be_a_feature_but_a_temperature_is_not_the_step():
    frame = ward().drop(columns=NEXT)
    log = read_log(frame[::-1], features=["step", "pulse"])
    assert log.features.values[0].tolist() == frame.step.tolist()
    log = read_log(frame.drop(columns="step").assign(t=frame.pulse.fillna(0)), features=["t"])
    assert log.features.values[0].tolist() == frame.pulse.fillna(0).tolist()


@pytest.mark.parametrize(
    ("cells", "categories", "values"),
    [
        (["1.5", "", "NA", "NaN", "null", "?", "-2e3"], None, [1.5, *[np.nan] * 5, -2000]),
        (["0", "1", "1"], None, [0, 1, 1]),
        (["TRUE", "false", "NA", "1", "Yes"], FLAG, [1, 0, np.nan, 1, 1]),
        (["yes", "no", "maybe"], ("maybe", "no", "yes"), [2, 1, 0]),
        (["M", "F", "", " F"], ("F", "M"), [1, 0, np.nan, 0]),
        (["NA", "EU", "None"], ("EU", "NA", "None"), [1, 0, 2]),
        (["10-19", "20-29", "(0, 5]"], ("(0, 5]", "10-19", "20-29"), [1, 2, 0]),
    ],
)
def test_all_cells_settle_a_features_kind_and_predictions_read_them_alike(
    log_from, cells, categories, values
):
    found = feature_of(log_from, cells)
    assert found[0] == categories
    np.testing.assert_array_equal(found[1], values)
    for column in (
        cells,
        pd.Series(cells),
        pd.Series(cells, dtype="category"),
        pd.Series(cells, dtype=object),
    ):
        again = as_numbers(column, "x") if categories is None else as_codes(column, categories)
        np.testing.assert_array_equal(again, values)


@pytest.mark.parametrize("rows", [9, 50_000])
@pytest.mark.parametrize("word", ["high", "yes", "1O", "#DIV/0!", "inf", "1e99"])
def test_a_stray_word_among_numbers_is_named(log_from, word, rows):
    cells = list(map(str, np.arange(rows) / 8))
    cells[-2] = word
    with pytest.raises(InputError) as refusal:
        feature_of(log_from, cells)
    assert (refusal.value.row, refusal.value.column) == (rows, "x")
    if word not in ("1e99", "yes"):
        with pytest.raises(InputError, match=f"row {rows - 1}, column 'x'"):
            as_numbers(cells, "x")


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["unknown"] * 9 + ["1.5", "2.5"], "'unknown' is not a number"),
        ([f"{each}.5 kg" for each in range(30)], "with a unit"),
        ([f"${each}" for each in range(30)], "with a unit"),
        (["2025-01-01", "2025-01-02"], "holds dates"),
        ([f"[0.{each} 1.5]" for each in range(30)], "holds lists"),
        (["east", "west", "#REF!"], "row 4, column 'x': '#REF!' is a spreadsheet's error"),
        ([f"p{each}" for each in range(10_001)], "limit of 10,000 categories"),
        ([f"p{each}" for each in range(50_000)], "limit of 10,000 categories"),
    ],
)
def test_what_is_not_a_category_does_not_become_one(log_from, cells, cause):
    with pytest.raises(InputError, match=cause):
        feature_of(log_from, cells)


def test_a_categorical_column_is_a_category_whatever_it_holds(tmp_path):
    frame = pd.DataFrame(
        {"x": pd.Categorical([10, 2, None]), "y": pd.Categorical([True, False, None]), "action": 0}
    )
    for source in (frame, pa.Table.from_pandas(frame), saved(tmp_path, frame.to_parquet())):
        features = read_log(source, features=["x", "y"]).features
        assert features.categories == (("2", "10"), FLAG)
        np.testing.assert_array_equal(features.values, [[1, 0, np.nan], [1, 0, np.nan]])
    np.testing.assert_array_equal(as_codes(frame.x, ("2", "10")), [1, 0, np.nan])


def test_predictions_take_any_type_of_cell():
    cells = [True, "TRUE", 1, 1.0, np.False_, "no", None, np.nan, pd.NA, "maybe", 2]
    for column in (cells, pd.Series(cells)):
        np.testing.assert_array_equal(as_codes(column, FLAG), [1, 1, 1, 1, 0, 0, *[np.nan] * 3, 2, 2])
    np.testing.assert_array_equal(as_codes([3, 3.0, "3", (1, 2), True], ("3", "(1, 2)")), [0, 0, 0, 1, 2])
    for dtype in ("Int64", "float32", "boolean", "int64[pyarrow]"):
        np.testing.assert_array_equal(as_numbers(pd.Series([1, None], dtype=dtype), "x"), [1, np.nan])


@pytest.mark.parametrize("form", ["frame", "arrow", "records", "json lines", "parquet"])
def test_naming_a_vector_selects_its_parts(tmp_path, form):
    frame = pd.DataFrame(
        {
            "obs": [{"at": [0.5, 1], "lamp": "red"}, {"at": [2, 3], "lamp": "green"}],
            "action": [[0, 1], [1, 1]],
            "new_obs": [{"at": [2, 3], "lamp": "green"}, None],
            "reward": 1,
            "terminated": [False, True],
        }
    )
    source = FORMS[form](frame)
    source = saved(tmp_path, source) if isinstance(source, bytes) else source
    log = read_log(source, features=["obs"])
    assert log.features.names == ("obs_at_0", "obs_at_1", "obs_lamp")
    assert steps_of(log) == [
        ((0.5, 1, "red"), "(0, 1)", (2, 3, "green"), False, 1),
        ((2, 3, "green"), "(1, 1)", None, True, 1),
    ]
    part = read_log(source, features=["obs_at"])
    assert (part.features.names, list(part.signals)) == (("obs_at_0", "obs_at_1"), ["reward"])


def test_numbered_columns_are_a_vector_too():
    frame = pd.DataFrame(
        {"obs_0": [1, 2], "obs_1": 5, "obs_note": 0, "action": 0, "next_obs_0": [2, 3], "next_obs_1": 5}
    )
    assert read_log(frame, features=["obs"]).features.values.tolist() == [[1, 2, 3], [5, 5, 5]]


@pytest.mark.parametrize(
    ("feature", "columns"),
    [
        *(
            (name, {})
            for name in ("next_pulse", "Action", "episode", "terminated", "pscore", "done", "NextWeek")
        ),
        ("reward", {"pay": "reward"}),
        ("reward", {"next_pulse": "reward"}),
        ("unit", {"action": "unit"}),
    ],
)
def test_a_feature_that_could_leak_the_outcome_is_refused(feature, columns):
    frame = ward().assign(pscore=0.5, done=0, NextWeek=1)
    with pytest.raises(InputError, match="cannot be a feature") as refusal:
        read_log(frame, features=["pulse", feature], columns=columns)
    assert (refusal.value.field, refusal.value.column.lower()) == ("features", feature.lower())


def test_a_feature_that_the_spec_uses_as_a_signal_is_refused():
    with pytest.raises(InputError, match="'reward' is a feature of the log") as refusal:
        aligned(read_log(ward(), features=["pulse", "reward"]))
    assert refusal.value.field == "maximize"


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ("pulse", "must be a list"),
        (["pulse", "Pulse"], "twice"),
        (["pluse"], "it has 'episode', 'step', 'pulse'"),
    ],
)
def test_features_that_name_no_one_column_are_refused(features, cause):
    with pytest.raises(InputError, match=cause):
        read_log(ward(), features=features)


def test_the_number_of_features_is_limited():
    frame = pd.DataFrame(np.zeros((1, limits.MAX_FEATURES + 1))).add_prefix("x_").assign(action=0)
    with pytest.raises(LimitError, match="1,001 features"):
        read_log(frame, features=["x"])


def test_a_state_beside_features_is_used_only_if_it_is_listed():
    frame = ward().rename(columns={"pulse": "state", "next_pulse": "next_state"})
    log = read_log(frame, features=["sedated", "unit"])
    assert "'state' is not one of the features" in " ".join(log.notes)
    assert list(log.signals) == ["reward"]
    assert steps_of(read_log(frame, features=["state", "sedated", "unit"])) == ward_steps(ward())


@pytest.mark.parametrize(("rows", "digits"), [(5, 8), (2000, 3)])
@pytest.mark.parametrize(("column", "remedy"), [("state", "features"), ("action", "cannot be continuous")])
def test_measurements_are_not_taken_for_labels(column, remedy, rows, digits):
    measured = np.random.default_rng(0).normal(size=rows).round(digits)
    frame = pd.DataFrame({"state": "a", "action": "x", "reward": np.ones(rows)})
    for cells in (measured, list(zip(measured.tolist(), measured.tolist(), strict=True))):
        with pytest.raises(InputError, match=remedy):
            read_log(frame.assign(**{column: cells}))
    assert len(read_log(frame.assign(**{column: measured.round(1)}))) == rows


@pytest.mark.parametrize("features", [None, ["state", "age"]])
def test_a_table_of_single_decisions_is_rows_in_no_order_that_are_all_cut_off(log_from, features):
    text = "state,age,action,reward\nnew,30,mail,1\nold,41,none,0\n"
    log = log_from(text, features=features)
    assert (log.episode_first, log.censored.tolist(), log.is_single_decisions) == (None, [True, True], True)
    assert "single decision" in " ".join(log.notes)
    assert read_log(pd.DataFrame(log.columns()), features=features).is_single_decisions
    with pytest.raises(InputError, match="last_row needs an episode column"):
        log_from(text, features=features, last_row="terminated")


def test_counts_of_single_decisions_are_not_taken_for_observations(log_from):
    for features in (None, ["state"]):
        with pytest.raises(InputError, match="a table of counts"):
            log_from("state,action,click,count\nnew,a,1,20\nnew,a,0,980\n", features=features)


def test_a_log_gives_back_the_table_that_it_was_read_from():
    frame = ward().rename(columns={"reward": "truncated"})
    features = ["step", *FEATURES]
    log = read_log(frame.drop(columns=NEXT), features=features, columns={"truncated": None})
    again = read_log(pd.DataFrame(log.columns()), features=features, columns=log.mapping(LOG.roles))
    assert steps_of(again, "truncated") == steps_of(log, "truncated")
    assert again.episode_first.tolist() == log.episode_first.tolist()


def test_aligning_changes_only_the_actions_and_the_signals():
    log = read_log(ward().assign(unused=1), features=FEATURES)
    seen = aligned(log)
    assert (steps_of(seen), list(seen.signals), seen.actions[0]) == (steps_of(log), ["reward"], "other")
    assert "features 'pulse', 'sedated', 'unit'" in repr(log)
    with pytest.raises(InputError, match=r"reward = .* at pulse \S+, sedated \w+, unit \S+, action '"):
        aligned(log, ranges={"reward": [5, 6]})


def test_a_dropped_last_row_stays_the_successor_of_the_row_before():
    log = read_log(ward().drop(columns=NEXT), features=FEATURES)
    last = log.order.remaining == 1
    shorter = log.without_last_rows(last)
    assert steps_of(shorter) == [step for step, gone in zip(steps_of(log), last, strict=True) if not gone]
    assert shorter.state.tolist() == list(range(len(shorter)))


def test_the_digest_follows_the_situations_and_actions_alone():
    frame = ward()
    digest = log_digest(read_log(frame, features=FEATURES))
    same = frame.drop(columns=NEXT).assign(reward=0, sedated=frame.sedated.astype(float))
    assert log_digest(read_log(same.astype({"pulse": np.float32}), features=FEATURES[::-1])) == digest
    for column in ("action", *FEATURES):
        moved = frame.drop(columns=NEXT).assign(**{column: np.roll(frame[column], 1)})
        assert log_digest(read_log(moved, features=FEATURES)) != digest


def test_a_column_that_starts_with_long_decimals_is_still_read_to_its_end(log_from):
    values = [*np.random.default_rng(0).normal(size=100), 2.0, 2.0, np.nan]
    np.testing.assert_array_equal(feature_of(log_from, values)[1], values)
    with pytest.raises(InputError, match="row 105, column 'x': 'high' is not a number"):
        feature_of(log_from, [*values, "high"])
