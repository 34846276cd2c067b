"""Several files make one log, in which each keeps its rows, and none counts twice."""

import numpy as np
import pandas as pd
import pytest

from cmdpkit.data.digests import batch_digests, log_digest
from cmdpkit.data.features import FLAG
from cmdpkit.errors import InputError, LimitError
from cmdpkit.tables.logs.reading import read_log
from tests.tables.helpers import FEATURES, instance_of, rows_of, saved, steps_of, ward, ward_steps


def walks(seed, episodes=300, states="abc", length=8):
    rng = np.random.default_rng(seed)
    episode, step = np.divmod(np.arange(episodes * length), length)
    columns = {"state": rng.choice(list(states), len(step)), "action": rng.choice(["x", "y"], len(step))}
    return pd.DataFrame(
        {"episode": episode, "step": step, **columns, "reward": rng.integers(2, size=len(step))}
    ).assign(terminated=step == length - 1)


def customers(seed, rows=2000):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.normal(size=rows),
            "action": rng.integers(2, size=rows),
            "reward": rng.random(rows) < 0.05,
        }
    )


def test_files_with_the_same_episode_ids_and_other_labels_stay_apart(tmp_path):
    frames = [walks(0, 5, "bd"), walks(1, 7, "abc").rename(columns={"reward": "Reward"})]
    alone = [read_log(frame) for frame in frames]
    log = read_log([saved(tmp_path, frames[0].to_csv()), frames[1]])
    assert rows_of(log) == rows_of(alone[0]) + rows_of(alone[1], "Reward")
    assert (log.states, log.episodes, log.batch_first.tolist()) == (tuple("abcd"), 12, [0, 40, 96])
    assert batch_digests(log) == list(map(log_digest, alone))
    assert batch_digests(alone[0]) == [log_digest(alone[0])]
    assert read_log(frames[:1]).batch_first is None


def test_categories_are_merged_and_each_file_keeps_its_digest():
    frames = [
        ward(0),
        ward(1).replace("east", "north"),
        ward(2).assign(unit=None, next_unit=None, next_pulse=1.0),
    ]
    frames[2] = frames[2].astype({"sedated": float, "next_sedated": float})
    log = read_log(frames, features=FEATURES)
    assert steps_of(log) == [step for frame in frames for step in ward_steps(frame)]
    assert log.features.categories == (None, FLAG, ("NA", "east", "north", "west"))
    assert log.state.tolist() == list(range(len(log)))
    assert batch_digests(log) == [log_digest(read_log(frame, features=FEATURES)) for frame in frames]
    assert [steps_of(batch) for batch in log.batches()] == list(map(ward_steps, frames))


def test_a_log_that_is_extended_keeps_its_files_and_lends_its_features():
    frames = [ward(seed) for seed in range(3)]
    extended = read_log([read_log(frames[:2], features=FEATURES), frames[2]])
    at_once = read_log(frames, features=FEATURES)
    assert (steps_of(extended), extended.batch_first.tolist()) == (
        steps_of(at_once),
        at_once.batch_first.tolist(),
    )
    with pytest.raises(InputError, match="table 2 holds the same rows as log 1"):
        read_log([extended, frames[1]])


def test_dropping_last_rows_moves_the_files_borders():
    log = read_log([walks(0, 2), walks(1, 3)])
    assert log.without_last_rows(log.steps == 7).batch_first.tolist() == [0, 14, 35]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame.drop(columns="reward"), "table 1 has the column 'reward', but table 2 does not"),
        (
            lambda frame: frame.assign(unit=2.5, next_unit=2.5),
            "'unit' holds categories in table 1, but numbers",
        ),
        (lambda frame: frame[[*FEATURES, "action", "reward"]], "episodes, but table 2 has single decisions"),
        (lambda frame: frame.drop(columns="pulse"), "in table 2: features names 'pulse'"),
    ],
)
def test_files_that_differ_in_columns_or_kinds_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        read_log([ward(0), change(ward(1))], features=FEATURES)


def test_a_bad_cell_is_named_with_its_file(tmp_path):
    spoiled = saved(tmp_path, walks(1).assign(reward="?!").to_csv(), "june.csv")
    with pytest.raises(InputError, match=r"in file 2 \('june.csv'\): row 2, column 'reward'"):
        instance_of(read_log([walks(0), spoiled]))


def test_the_same_rows_are_refused_in_any_order_and_format(tmp_path):
    frame = walks(0, 3)
    again = saved(
        tmp_path, frame.assign(episode=frame.episode + 9).sample(frac=1, random_state=0).to_parquet()
    )
    with pytest.raises(InputError, match="holds the same rows as table 1"):
        read_log([frame, walks(1), again])


@pytest.mark.parametrize(
    ("frame", "features"),
    [(walks(0), None), (customers(0), ["age"]), (ward(0, 300), FEATURES)],
    ids=["states", "single", "features"],
)
@pytest.mark.parametrize(
    ("first", "second"), [((0, 0.5), (0, 1)), ((0, 0.6), (0.4, 1))], ids=["cumulative", "sliding"]
)
def test_exports_that_overlap_are_refused(frame, features, first, second):
    unit = frame.get("episode", frame.index.to_series())
    parts = [frame[unit.between(*np.multiply(shares, unit.max()))] for shares in (first, second)]
    with pytest.raises(InputError, match=r"table 2 repeats at least [\d,]+ (rows|episodes) of table 1"):
        read_log(parts, features=features)


def test_an_overlap_shows_even_where_every_row_recurs():
    frame = walks(0, 1000)[["state", "action", "reward"]]
    with pytest.raises(InputError, match="runs of rows"):
        read_log([frame[:5000], frame[2000:]])


@pytest.mark.parametrize("rows_per_state", [1, 2, 20, 300])
@pytest.mark.parametrize("design", ["sampled", "enumerated"])
def test_sorted_files_of_the_same_states_are_no_overlap(rows_per_state, design):
    def table(seed):
        rng, rows = np.random.default_rng(seed), np.arange(60_000)
        state = (np.sort(rng.choice(rows, len(rows))) if design == "sampled" else rows) // rows_per_state
        slips = rng.random(len(rows)) < (0.02 if design == "enumerated" else 0)
        return pd.DataFrame({"state": state, "action": "go", "reward": slips})

    assert len(read_log([table(0), table(1)])) == 120_000


@pytest.mark.parametrize("length", [1, 2, 3, 5, 8])
def test_rows_that_are_equal_by_chance_are_no_overlap(length):
    for seed in range(0, 30, 3):
        frames = [walks(seed + at, size, length=length) for at, size in enumerate((20, 300, 900))]
        assert read_log(frames).episodes == 1220


def test_the_same_people_may_come_back_with_new_outcomes():
    january = customers(0)
    for february in (customers(1).assign(age=january.age), january.assign(reward=customers(1).reward)):
        assert len(read_log([january, february], features=["age"])) == 4000


def test_the_files_together_are_limited():
    with pytest.raises(LimitError, match="bytes in the files together"):
        read_log([walks(0), walks(1)], max_bytes=10_000)
