"""Datasets as Minari itself saves them, in each of its layouts, and as DSRL and RLlib do."""

import json
import shutil

import h5py
import numpy as np
import pyarrow as pa
import pytest
from gymnasium import spaces
from pyarrow import feather

from cmdpkit.data.features import FLAG
from cmdpkit.errors import InputError, LimitError
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.preview import preview_table
from tests.tables.helpers import rows_of, steps_of
from tests.tables.writers import save_with_minari

BOX = spaces.Box(-9, 9, (2,), np.float32)
PATH = np.array([[0.5, 1], [2, 3], [4, 5]], np.float32)
STEPS = [((0.5, 1), "1", (2, 3), False, 0.25), ((2, 3), "0", (4, 5), True, 1)]


@pytest.fixture(params=["hdf5", "arrow", "parquet"])
def dataset(request, tmp_path):
    return lambda *arguments, **options: save_with_minari(tmp_path, request.param, *arguments, **options)


@pytest.mark.parametrize("packing", ["folder", "data folder", "zip", "gztar"])
def test_a_dataset_is_read_from_its_folder_or_an_archive(dataset, tmp_path, packing):
    folder = dataset(spaces.Discrete(9), np.array([0, 4, 8]), episodes=11)
    source = {"folder": folder, "data folder": folder / "data"}.get(packing)
    log = read_log(source or shutil.make_archive(tmp_path / "packed", packing, folder.parent, folder.name))
    assert rows_of(log) == [("0", "1", "4", False, 0.25), ("4", "0", "8", True, 1)] * 11
    assert log.episodes == 11


def test_a_box_becomes_features_and_is_refused_as_a_state(dataset):
    folder = dataset(BOX, PATH)
    for name in ("observation", "observations"):
        log = read_log(folder, features=[name])
        assert (log.features.names, steps_of(log)) == (("observation_0", "observation_1"), STEPS)
    assert list(read_log(folder, features=["observation_1"]).signals) == ["reward"]
    assert preview_table(folder).columns[:3] == ["observation_0", "observation_1", "next_observation_0"]
    with pytest.raises(InputError, match="list 'observation' in features"):
        read_log(folder)


def test_a_dict_of_several_spaces_gives_a_feature_for_each_value(dataset):
    space = spaces.Dict(
        at=BOX, lamp=spaces.Text(5), load=spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (1,), bool)])
    )
    observations = {
        "lamp": ["red", "red", "green"],
        "at": PATH,
        "load": (np.arange(3), np.ones((3, 1), bool)),
    }
    features = read_log(dataset(space, observations), features=["observation"]).features
    assert [name.removeprefix("observation_") for name in features.names] == [
        "at_0",
        "at_1",
        "lamp",
        "load_0",
        "load_1_0",
    ]
    assert features.categories == (None, None, ("green", "red"), None, FLAG)
    assert features.values.T.tolist() == [[0.5, 1, 1, 0, 1], [2, 3, 1, 1, 1], [4, 5, 0, 2, 1]]


def test_nested_discrete_spaces_become_labels(dataset):
    space = spaces.Dict(
        row=spaces.Discrete(3), held=spaces.Tuple([spaces.Discrete(9), spaces.MultiBinary(2)])
    )
    folder = dataset(space, {"row": np.arange(3), "held": (np.full(3, 7), np.eye(3, 2, dtype=np.int8))})
    assert read_log(folder).states == ("(7, 0, 0, 2)", "(7, 0, 1, 1)", "(7, 1, 0, 0)")
    assert preview_table(folder).mapping["state"] == "observation"


def test_nested_and_column_shaped_infos_are_signals_and_the_rest_are_noted(dataset):
    infos = {
        "cost": np.array([[9.0], [1], [2]]),
        "safety": {"speed": np.array([9, 3, 4])},
        "mask": np.ones((3, 4)),
    }
    folder = dataset(BOX, PATH, infos=infos)
    log = read_log(folder, features=["observation"])
    assert (log.signals["cost"].tolist(), log.signals["safety_speed"].tolist()) == ([1, 2], [3, 4])
    assert "ignored: 'mask'" in " ".join(log.notes)
    with pytest.raises(InputError, match="'safety_speed' cannot be a feature"):
        read_log(folder, features=["observation", "safety_speed"])


def test_continuous_actions_and_images_are_refused(dataset, tmp_path):
    with pytest.raises(InputError, match="the actions are continuous"):
        read_log(dataset(BOX, PATH, action_space=BOX, actions=PATH[:2]), features=["observation"])
    frames = np.random.default_rng(0).integers(256, size=(3, 64, 64, 3), dtype=np.uint8)
    with pytest.raises(InputError, match=r"images|values in one observation"):
        read_log(dataset(spaces.Box(0, 255, (64, 64, 3), np.uint8), frames), features=["observation"])


def test_each_layout_is_limited_in_size_and_survives_damage(dataset):
    folder = dataset(BOX, PATH, episodes=3)
    with pytest.raises(LimitError):
        read_log(folder, features=["observation"], max_bytes=500)
    path = max(folder.rglob("*.*"), key=lambda path: (path.suffix != ".json", path.stat().st_size))
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for cut in (0, 8, 20, *rng.integers(len(whole), size=12)):
        path.write_bytes(whole[:cut])
        try:
            assert steps_of(read_log(folder, features=["observation"])) == STEPS * 3
        except InputError:
            refused += 1
    assert refused >= 3


def test_a_compressed_arrow_file_is_not_unpacked(tmp_path):
    part = save_with_minari(tmp_path, "arrow", BOX, PATH) / "data" / "0" / "part-0.arrow"
    feather.write_feather(pa.ipc.open_file(part.read_bytes()).read_all(), part, compression="zstd")
    with pytest.raises(InputError, match="compressed"):
        read_log(part.parents[2], features=["observation"])


def write_dsrl(path, **changed):
    arrays = {
        "observations": PATH[[0, 1, 0]],
        "next_observations": PATH[[1, 2, 1]],
        "actions": np.array([[1], [0], [1]], np.float32),
        "rewards": np.array([0.25, 1, 0.25], np.float32),
        "costs": np.array([[0], [1], [0]], np.float32),
        "terminals": [False, True, False],
        "timeouts": np.array([0, 0, 1], np.float32),
        "metadata/algorithm": "ppo",
    } | changed
    with h5py.File(path, "w") as file:
        file.update({name: values for name, values in arrays.items() if values is not None})
    return path


def test_dsrls_arrays_are_a_log_with_features(tmp_path):
    log = read_log(write_dsrl(tmp_path / "data"), features=["observation"])
    assert steps_of(log, "rewards") == [*STEPS, STEPS[0]]
    assert (log.episode_first.tolist(), log.signals["costs"].tolist()) == ([0, 2, 3], [0, 1, 0])
    log = read_log(write_dsrl(tmp_path / "data", next_observations=None), features=["observation"])
    assert (log.episode_first.tolist(), log.next_state.tolist()) == ([0, 2, 3], [1, -1, -1])


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"actions": PATH}, "the actions are continuous"),
        ({"terminals": [0, 1]}, "one true or false for each of the 3 actions"),
        ({"observations": PATH[:2]}, "an entry for each of the 3 actions"),
        ({"actions": None}, "neither Minari's"),
    ],
)
def test_other_flat_hdf5_is_refused(tmp_path, changed, cause):
    with pytest.raises(InputError, match=cause):
        read_log(write_dsrl(tmp_path / "data", **changed), features=["observation"])


# As the JsonWriter of Ray 2.61 wrote it.
BATCH = (
    '{"type": "SampleBatch", "obs": [[0.5, 1.0], [2.0, 3.0]], "new_obs": [[2.0, 3.0], [4.0, 5.0]], '
    '"actions": [1, 0], "rewards": [0.25, 1.0], "terminateds": [false, true], "truncateds": [false, false], '
    '"infos": [{}, {"cost": 1}], "eps_id": [7, 7], "t": [0, 1], "action_prob": [0.5, 0.25]}\n'
)


def test_rllibs_lines_of_lists_are_steps(log_from):
    log = log_from(BATCH + BATCH.replace("7", "8"), features=["obs"])
    assert (steps_of(log, "rewards"), log.propensity.tolist()) == (STEPS * 2, [0.5, 0.25] * 2)
    discrete = json.loads(BATCH) | {"obs": [0, 1], "new_obs": [1, 2]}
    assert rows_of(log_from(json.dumps(discrete)), "rewards") == [
        ("0", "1", "1", False, 0.25),
        ("1", "0", "2", True, 1),
    ]


@pytest.mark.parametrize(
    ("changed", "cause"), [({"obs": "BCJNGGhAkQ"}, "output_compress_columns"), ({"t": [0]}, "one length")]
)
def test_a_batch_that_cannot_be_split_into_steps_is_refused(log_from, changed, cause):
    with pytest.raises(InputError, match=cause):
        log_from(json.dumps(json.loads(BATCH) | changed))
