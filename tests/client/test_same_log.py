"""The library, the client and an upload make the same log of the same table."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import cmdpkit
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.encoding.records import load_log
from cmdpkit_app.store.sql.database import Database
from tests.tables.helpers import FEATURES, ward
from tests.tables.writers import save_with_minari

# Each turns small whole numbers into a column of one type.
LABELS = {
    "whole": pd.Series,
    "float": lambda codes: pd.Series(codes / 2),
    "text": lambda codes: pd.Series(np.array(["07", "=é", "NA", "a b"])[codes]),
    "cut": lambda codes: pd.Series(pd.cut(codes, [-1, 0, 1, 5])),
    "tuple": lambda codes: pd.Series([(int(code), 1) for code in codes]),
    "mixed": lambda codes: pd.Series([[1, "dead", 2.5, True][code] for code in codes]),
    "flag": lambda codes: pd.Series(codes > 1),
    "categorical": lambda codes: pd.Series(codes, dtype="category"),
}
VALUES = LABELS | {
    "single": lambda codes: pd.Series(codes / 10, dtype=np.float32),
    "gaps": lambda codes: pd.Series(codes, dtype="Int64").mask(codes == 0),
    "flag with gaps": lambda codes: pd.Series(codes > 1, dtype="boolean").mask(codes == 0),
    "dates": lambda codes: pd.Series(pd.to_datetime(codes, unit="D")),
    "dicts": lambda codes: pd.Series([{"at": [code / 3, 1], "lamp": "ab"[code % 2]} for code in codes]),
    "matrices": lambda codes: pd.Series(list(np.ones((len(codes), 2, 2)) * codes[:, None, None] / 3)),
    "empty categorical": lambda codes: pd.Series([None] * len(codes), dtype="category"),
    "empty": lambda codes: pd.Series([None] * len(codes)),
}
STEPS = [
    pd.Series,
    lambda step: pd.to_datetime(step, unit="D"),
    lambda step: pd.PeriodIndex.from_ordinals(step, freq="M"),
]


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    episode, step = np.divmod(np.arange(draw(st.integers(1, 12))), 3)

    def column(kinds):
        return kinds[draw(st.sampled_from(list(kinds)))](rng.integers(4, size=len(step)))

    features = draw(st.sampled_from([None, ["x"], ["x", "state"]]))
    frame = pd.DataFrame(
        {"state": column(LABELS), "x": column(VALUES), "action": column(LABELS), "pay": column(VALUES)}
    )
    if draw(st.booleans()):
        frame = frame.assign(episode=episode, step=draw(st.sampled_from(STEPS))(step), terminated=step == 2)
        frame = frame.set_index(["episode", "step"]) if draw(st.booleans()) else frame
    return frame.assign(propensity=1.0) if draw(st.booleans()) else frame, features


def view(log, *, notes=True):
    columns = {
        name: [None if cell != cell else cell for cell in cells] for name, cells in log.columns().items()
    }
    kinds = log.features and (log.features.names, log.features.categories)
    return columns, kinds, log.batch_rows, (log.notes, log.defects) if notes else None


@pytest.fixture(scope="module")
def client(service):
    with cmdpkit.Client(service.url, service.key) as client:
        yield client


@pytest.fixture(scope="module")
def stored(service):
    database = Database(Settings(database_url=service.database_url))

    def load(dataset_id):
        with database.read() as connection:
            return load_log(connection, dataset_id)

    yield load
    database.close()


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(table=tables())
def test_the_library_the_client_and_an_upload_agree(service, client, stored, table):
    frame, features = table
    try:
        log = cmdpkit.read_log(frame, features=features)
    except cmdpkit.InputError as error:
        with pytest.raises(cmdpkit.ServiceError) as refusal:
            client.upload_dataset(frame, features=features)
        assert (str(refusal.value), refusal.value.field) == (str(error), error.field)
        return
    assert view(stored(client.upload_dataset(frame, features=features).id)) == view(log)
    assert view(stored(client.upload_dataset(log).id), notes=False) == view(log, notes=False)
    # pandas cannot save intervals as categories, or cells of several types.
    if not any(
        str(dtype) == "object" or "interval" in str(getattr(dtype, "categories", ""))
        for dtype in frame.dtypes
    ):
        fields = {"features": json.dumps(features)} if features else {}
        reply = service.http.post("/v1/datasets", files={"file": frame.to_parquet()}, data=fields)
        assert view(stored(reply.json()["id"]), notes=False) == view(log, notes=False)


@pytest.mark.parametrize(
    "source",
    [
        pl.from_pandas(ward()).with_columns(pl.col("unit").cast(pl.Categorical)),
        ward().to_dict("records"),
        pd.concat([ward(), ward().reward], axis=1),
        [ward(0), ward(1)],
        cmdpkit.read_log([ward(0), ward(1)], features=FEATURES),
        [cmdpkit.read_log(ward(0), features=FEATURES), ward(1)],
    ],
    ids=["polars", "records", "repeated name", "several", "log of several", "log and frame"],
)
def test_the_client_takes_whatever_read_log_takes(client, stored, source):
    uploaded = stored(client.upload_dataset(source, features=FEATURES).id)
    assert view(uploaded, notes=False) == view(cmdpkit.read_log(source, features=FEATURES), notes=False)


@pytest.mark.parametrize("layout", ["hdf5", "arrow"])
def test_the_client_takes_a_minari_folder(client, stored, tmp_path, layout):
    folder = save_with_minari(tmp_path, layout, spaces.Discrete(3), np.arange(3), episodes=2)
    info = client.upload_dataset(folder)
    assert (info.name, view(stored(info.id))) == ("walk-v0", view(cmdpkit.read_log(folder)))


def test_the_client_maps_the_columns_of_a_model_and_a_policy(client):
    rows = [{"at": "a", "do": "x", "to": "a", "chance": 1, "pay": 1}]
    columns = {"state": "at", "action": "do", "probability": "chance"}
    spec = {"criterion": {"type": "discounted", "gamma": 0.5}, "maximize": "pay", "constraints": []}
    assert client.upload_problem(spec, rows, columns=columns | {"next_state": "to"}).transitions == 1
    assert client.upload_policy(pl.DataFrame(rows), columns=columns).rows == 1


def test_a_table_with_no_rows_is_refused_as_the_library_does(client):
    with pytest.raises(cmdpkit.ServiceError, match="a header but no rows"):
        client.upload_dataset(ward()[:0], features=FEATURES)
