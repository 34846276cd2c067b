"""A file can neither spend more than its limits nor make the reader open another."""

import gzip
import json
import pickle
import sys

import h5py
import numpy as np
import pandas as pd
import pytest

from cmdpkit import limits
from cmdpkit.errors import InputError, LimitError
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.problems import read_problem
from tests.tables.helpers import CLEAN_LOG, SPEC, saved
from tests.tables.writers import tarred, workbook, write_minari, zipped

REPEATED = b"state,action,next_state\n" + b"0,0,0\n" * 50_000
HEADER = ["state", "action", "next_state"]


@pytest.mark.parametrize(
    "packed",
    [
        lambda: gzip.compress(REPEATED),
        lambda: zipped({"log.csv": REPEATED}),
        lambda: gzip.compress(tarred({"log.csv": REPEATED})),
        lambda: pd.DataFrame(dict.fromkeys(HEADER, np.zeros(50_000, int))).to_parquet(),
        lambda: workbook(Log=[HEADER] + [["s" * 900, 0, 0]] * 300),
    ],
)
def test_size_is_limited_after_decompression(log_from, packed):
    content = packed()
    assert len(content) < 100_000
    assert len(log_from(content)) >= 300
    with pytest.raises(LimitError, match="100,000"):
        log_from(content, max_bytes=100_000)


def test_an_hdf5_array_is_measured_before_it_is_read(tmp_path):
    with h5py.File(write_minari(tmp_path / "data"), "a") as file:
        del file["episode_2/observations"]
        file.create_dataset("episode_2/observations", (10**12,), np.int64, chunks=(1024,))
    with pytest.raises(LimitError, match="bytes after decompression"):
        read_log(tmp_path / "data")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_a_far_cell_in_a_workbook_cannot_exhaust_memory(log_from):
    with pytest.raises(LimitError, match="stray cells"):
        log_from(workbook(Log={"A1": "state", "CV900000": 1}))


@pytest.mark.parametrize(
    ("limit", "what"),
    [("MAX_ROWS", "rows"), ("MAX_COLUMNS", "columns"), ("MAX_CELLS", "cells")],
)
def test_the_size_of_a_table_is_limited(log_from, monkeypatch, limit, what):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(LimitError, match=f"{what} is past the limit of 3"):
        log_from(CLEAN_LOG)


def test_the_number_of_labels_is_limited():
    with pytest.raises(LimitError, match="100,001 actions"):
        read_log(pd.DataFrame({"state": 0, "action": range(100_001), "next_state": 0}))


def test_labels_names_and_rows_are_limited_in_length(log_from):
    with pytest.raises(LimitError, match="row 4, column 'action'"):
        log_from(CLEAN_LOG.replace("repair", "x" * 1001))
    with pytest.raises(LimitError, match="column's name"):
        log_from(CLEAN_LOG.replace("reward", "x" * 1001))
    with pytest.raises(LimitError, match="a row is past the limit"):
        log_from(CLEAN_LOG.replace("repair", "x" * 7_000_000))


@pytest.mark.parametrize("depth", [33, 100_000])
def test_nesting_is_limited(log_from, depth):
    nested = b'{"state": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"
    for read in (read_problem, log_from):
        with pytest.raises(LimitError, match="nesting"):
            read(nested)


def test_brackets_in_text_are_not_nesting():
    assert read_problem(json.dumps(SPEC | {"name": '\\"' + "[" * 50}).encode()).spec.name.endswith("[")


def test_a_pickle_is_not_loaded(log_from):
    with pytest.raises(InputError, match="not UTF-8 text"):
        log_from(pickle.dumps(pd.DataFrame(dict.fromkeys(HEADER, (0,)))))


def test_no_file_can_point_to_another(tmp_path, log_from):
    other = saved(tmp_path, "state,action,next_state,probability,reward\n0,0,0,1,1\n", "other.csv")
    with pytest.raises(InputError, match="must be a list of rows"):
        read_problem(SPEC | {"transitions": str(other)})
    with pytest.raises(InputError, match="holds none"):
        log_from(tarred({"log.csv": other}))
    with pytest.raises(InputError, match="there is no file"):
        read_log(tmp_path / "*.csv")


@pytest.mark.parametrize("way", ["link", "soft link", "storage", "virtual"])
def test_hdf5_data_in_another_file_is_not_read(tmp_path, way):
    other, name = str(write_minari(tmp_path / "other")), "episode_2/actions"
    with h5py.File(write_minari(tmp_path / "data"), "a") as file:
        del file[name]
        if way == "link":
            file[name] = h5py.ExternalLink(other, name)
        elif way == "soft link":
            file["outside"] = h5py.ExternalLink(other, name)
            file[name] = h5py.SoftLink("/outside")
        elif way == "storage":
            file.create_dataset(name, (2,), np.uint8, external=[(other, 0, 2)])
        else:
            layout = h5py.VirtualLayout((2,), np.int64)
            layout[:] = h5py.VirtualSource(other, name, (2,))
            file.create_virtual_dataset(name, layout)
    with pytest.raises(InputError, match="kept elsewhere"):
        read_log(tmp_path / "data")


@pytest.mark.parametrize("form", ["csv", "gzip", "zip", "tar", "json", "parquet", "hdf5"])
def test_damage_never_raises_anything_but_an_input_error(tmp_path, log_from, form):
    frame = pd.read_csv(saved(tmp_path, CLEAN_LOG), keep_default_na=False)
    whole = {
        "csv": CLEAN_LOG.encode,
        "gzip": lambda: gzip.compress(CLEAN_LOG.encode(), mtime=0),
        "zip": lambda: zipped({"log.csv": CLEAN_LOG}),
        "tar": lambda: tarred({"log.csv": CLEAN_LOG.encode()})[:1024],
        "json": frame.to_json(orient="records", lines=True).encode,
        "parquet": frame.to_parquet,
        "hdf5": lambda: write_minari(tmp_path / "data").read_bytes(),
    }[form]()
    rng, refused = np.random.default_rng(0), 0
    for _ in range(60):
        damaged = bytearray(whole)
        for at in rng.integers(len(whole), size=1 + len(whole) // 1000):
            damaged[at] = rng.choice(list(b'\0\xff\n",; 9e-'))
        try:
            log_from(bytes(damaged))
        except InputError:
            refused += 1
    assert refused
