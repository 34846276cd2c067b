"""Uploading a log with features, from several files, and on top of a stored one."""

import json

import pandas as pd
import pytest

from cmdpkit.data.digests import batch_digests
from cmdpkit.tables.logs.reading import read_log
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.encoding.records import load_log
from cmdpkit_app.store.sql.database import Database
from tests.store.test_stored_databases import open_stored
from tests.tables.helpers import FEATURES, steps_of, ward

NAMED = {"features": json.dumps(FEATURES)}


def post(service, *frames, path="datasets", **fields):
    files = [("file", (f"{at}.csv", frame.to_csv(index=False))) for at, frame in enumerate(frames)]
    return service.http.post(f"/v1/{path}", files=files, data=fields).json()


def stored(service, dataset):
    database = Database(Settings(database_url=service.database_url))
    try:
        with database.read() as connection:
            return load_log(connection, dataset["id"])
    finally:
        database.close()


def test_a_dataset_describes_each_feature(service):
    frame = ward()
    dataset = post(service, frame, **NAMED)
    assert dataset == service.http.get(f"/v1/datasets/{dataset['id']}").json()
    assert (dataset["states"], dataset["first_states"], list(dataset["signals"])) == (0, {}, ["reward"])
    pulse = {
        "kind": "number",
        "missing": frame.pulse.isna().mean(),
        **frame.pulse.agg(["min", "max", "mean"]),
    }
    assert list(dataset["features"]) == FEATURES
    assert dataset["features"]["pulse"] == pytest.approx(pulse)
    assert dataset["features"]["sedated"]["kind"] == "flag"
    assert dataset["features"]["unit"]["category_labels"] == ["NA", "east", "west"]


def test_an_extended_dataset_has_the_old_ones_files_and_then_the_new(any_service):
    frames = [ward(seed) for seed in range(4)]
    old = post(any_service, *frames[:2], **NAMED)
    new = post(any_service, *frames[2:], extends=old["id"])
    log, expected = stored(any_service, new), read_log(frames, features=FEATURES)
    assert (steps_of(log), batch_digests(log)) == (steps_of(expected), batch_digests(expected))
    assert new["file_rows"] == list(map(len, frames))
    assert batch_digests(stored(any_service, old)) == batch_digests(log)[:2]
    again = post(any_service, frames[2], extends=new["id"])
    assert (again["status"], again["field"]) == (422, "file")
    assert "the same rows as the stored dataset" in again["detail"]


@pytest.mark.parametrize(
    ("fields", "field", "column"),
    [
        ({"features": "pulse,unit"}, "features", None),
        ({"features": '{"pulse": 1}'}, "features", None),
        ({"features": '["next_pulse"]'}, "features", "next_pulse"),
        ({"features": '["pluse"]'}, "features", "pluse"),
        ({"features": ['["pulse"]', '["unit"]']}, "features", None),
        ({}, "columns.state", "state"),
        ({"columns": '{"state": "reward"}'}, "features", "reward"),
        (NAMED | {"extends": "absent"}, "extends", None),
    ],
)
def test_a_refusal_says_which_field_and_column_to_mend(service, fields, field, column):
    refusal = post(service, ward(), **fields)
    assert (refusal["status"], refusal.get("field"), refusal.get("column")) == (422, field, column)


def test_a_fault_in_one_of_several_files_names_it(service):
    refusal = post(service, ward(0), ward(1).drop(columns="action"), **NAMED)
    assert refusal["detail"].startswith("in file 2 ('1.csv'): the log has no action column")


def test_a_preview_summarises_each_column(service):
    summaries = post(service, ward(), path="datasets/preview")["summaries"]
    assert [each["name"] for each in summaries if each["feature"]] == ["step", *FEATURES, "reward"]
    assert all(bool(each["histogram"]) != bool(each["commonest"]) for each in summaries)


def test_a_dataset_that_the_first_release_stored_can_be_extended(tmp_path):
    api, said = open_stored("0002", tmp_path)
    with api:
        with api.database.read() as connection:
            old = load_log(connection, said["ids"]["dataset"])
        more = pd.DataFrame(old.columns()).assign(pay=123.0)
        new = post(api, more, extends=said["ids"]["dataset"])
        with api.database.read() as connection:
            assert batch_digests(load_log(connection, new["id"]))[0] == batch_digests(old)[0]
    assert new["file_rows"] == [len(old)] * 2
