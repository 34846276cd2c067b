"""Each database that an earlier version wrote still opens, and says all that it said then."""

import gzip
import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import func, select

from cmdpkit.certificates.betting import upper_bound
from cmdpkit.data.digests import log_digest
from cmdpkit_app.store.encoding.chunks import pack, save_chunks
from cmdpkit_app.store.encoding.records import load_log
from cmdpkit_app.store.sql.schema import datasets, metadata
from cmdpkit_app.store.tasks import load_task
from tests.api import inputs
from tests.api.inputs import get, refusal
from tests.harness.api_only import ApiOnly
from tests.offline.logs import END, always, evaluate, log_of, problem_of
from tests.store import stored

REVISIONS = sorted(path.name.split(".")[0] for path in stored.FOLDER.glob("*.sql.gz"))


def open_stored(revision, folder):
    def read(suffix):
        return gzip.decompress((stored.FOLDER / f"{revision}.{suffix}.gz").read_bytes()).decode()

    with closing(sqlite3.connect(folder / "stored.sqlite")) as connection:
        connection.executescript(read("sql"))
    api = ApiOnly(folder, database_url=f"sqlite:///{folder / 'stored.sqlite'}", api_key=stored.KEY)
    api.key = stored.KEY
    return api, json.loads(read("json"))


def as_then(now, then):
    """Today's reply without the fields that were added since."""
    if isinstance(then, dict):
        return {name: as_then(now[name], value) for name, value in then.items()}
    if isinstance(then, list):
        return [as_then(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.parametrize(
    ("name", "checksum"),
    [
        ("0002.json.gz", "a2581b1267cd3f14aa67054732e8ac8a2f4c20ee68bfe67e29d8370aa8a00b6e"),
        ("0002.sql.gz", "58d9dd329c0f21d45da6d8175c44bc2f74ff88d6bc10182714df75598ce3ec26"),
    ],
)
def test_the_first_releases_database_is_as_it_was_released(name, checksum):
    assert hashlib.sha256((stored.FOLDER / name).read_bytes()).hexdigest() == checksum


def test_the_newest_schema_is_frozen_and_cannot_be_frozen_again(tmp_path):
    copy = shutil.copytree(stored.FOLDER, tmp_path / "databases")
    with pytest.raises(SystemExit, match=f"{REVISIONS[-1]} is frozen already"):
        stored.main(copy)
    assert all(path.read_bytes() == (stored.FOLDER / path.name).read_bytes() for path in copy.iterdir())


def test_the_newest_stored_database_has_a_record_in_each_table(tmp_path):
    with open_stored(REVISIONS[-1], tmp_path)[0] as api, api.database.read() as connection:
        rows = {
            name: connection.scalar(select(func.count()).select_from(table))
            for name, table in metadata.tables.items()
        }
    assert [name for name, count in rows.items() if not count] == []


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_stored_database_reads_back_and_works(revision, tmp_path):
    api, said = open_stored(revision, tmp_path)
    ids = said["ids"]
    with api:
        for path, reply in said["replies"].items():
            assert as_then(get(api, path), reply) == reply, path
        session = "cmdpkit_session=" + said["cookie"].partition("=")[2]
        by_cookie = {"Authorization": "", "Host": "localhost", "Cookie": session}
        assert api.http.get("/v1/jobs", headers=by_cookie).status_code == 200

        request = {"algorithm": "evaluate", "problem_id": ids["problem"], "dataset_id": None, "options": {}}
        for policy, value in (("policy", 10), ("plan", inputs.OPTIMUM)):
            output = load_task(api.database, request | {"policy_id": ids[policy]}).run()
            assert output.result.objective.value == pytest.approx(value)

        with api.database.read() as connection:
            log = load_log(connection, ids["dataset"])
            assert log_digest(log) == connection.scalar(select(datasets.c.digest))
        assert log.signals["pay"].mean() == said["replies"]["datasets"]["items"][0]["signals"]["pay"]["mean"]
        reused = request | {"dataset_id": ids["dataset"], "policy_id": ids["adaptive-dpdl"]}
        assert "learned this policy" in refusal(api.http.post("/v1/jobs", json=reused), 422)["detail"]

        assert {each["role"] for each in get(api, "keys")["items"] if each["name"] != "revoked"} == {"admin"}
        plan = f"jobs/{ids['plan']}"
        assert inputs.post(api, f"{plan}/decisions", {"rows": [{"state": "wet"}]})["decisions"] == [
            {"action": "slow", "propensity": pytest.approx(1)}
        ]
        assert inputs.post(api, f"{plan}/trial/episodes", inputs.batch("first"))["episodes"] == 1
        assert get(api, f"{plan}/trial")["certificate"]["constraints"][0]["at_most"] == 3
        if "trial" in ids:
            assert inputs.post(api, f"{ids['trial']}/episodes", inputs.batch("first"))["repeated"]
            assert len(get(api, ids["trial"])["history"]) == 1

        assert get(api, ids["frozen"])["learned_from"] == 1
        chances = [row["probability"] for row in get(api, f"{ids['learner']}/policy", step=0)["rows"]]
        assert sum(chances) == pytest.approx(2)
        receipts = [
            api.http.post(f"/v1/{ids['learner']}/episodes", json=inputs.batch(name)).json()
            for name in ("first", "second")
        ]
        assert [(each["repeated"], each["episodes"]) for each in receipts] == [(True, 1), (False, 2)]


def opened_after(statement, values, folder):
    """The first release's database, as it would be after one more change."""
    api, said = open_stored("0002", folder)
    with closing(sqlite3.connect(folder / "stored.sqlite")) as connection, connection:
        connection.execute(statement, values(said["ids"]))
    return api, said["ids"]


@pytest.mark.parametrize(
    ("declared", "exceeded", "verdict"),
    [([0, 6], False, "certified"), ([0, 4], False, "certified"), ([0, 6], True, "not_certified")],
)
def test_a_frozen_policy_of_the_first_release_keeps_its_evidence(declared, exceeded, verdict, tmp_path):
    tally = {"declared": declared, "exceeded": exceeded, "mean": 2.5, "scatter": 900.0}
    trial = {"confidence": 0.95, "ordinal": 2, "episodes": 1000, "starts": {"dry": 500, "wet": 500}}
    trial |= {"tallies": {"risk": tally, "pay": tally | {"declared": [0, 30]}}}
    trial |= {"against_policy": [0.0] * 16, "against_budgets": [[0.0] * 14]}
    api, ids = opened_after("UPDATE frozen_policies SET trial = ?", lambda _: [json.dumps(trial)], tmp_path)
    with api:
        [report] = get(api, ids["frozen"])["certificate"]["constraints"]
        assert inputs.post(api, f"{ids['frozen']}/episodes", inputs.batch("next"))["episodes"] == 1001
    bound = None if exceeded else pytest.approx(upper_bound(1000, 2.5, 900, declared[1], 0.05 / 6))
    assert (report["verdict"], report["value"], report["bound"]) == (verdict, 2.5, bound)


def test_a_job_whose_problem_the_first_release_deleted_decides_but_has_no_trial(tmp_path):
    api, ids = opened_after("DELETE FROM chunks WHERE owner_id = ?", lambda ids: [ids["problem"]], tmp_path)
    with api:
        assert inputs.post(api, f"jobs/{ids['plan']}/decisions", {"rows": [{"state": "wet"}]})["decisions"]
        assert "run evaluate" in refusal(api.http.get(f"/v1/jobs/{ids['plan']}/trial"), 409)["detail"]


def test_a_log_that_the_first_release_read_selectively_supports_no_certificate(tmp_path):
    log = log_of((900, 0, 0, 0, 1, 1), (100, 0, 0, END, 1, 1))
    fields = {"states": log.states, "actions": log.actions, "defects": {}}
    fields["notes"] = ["Last rows that were cut off have no next state, and give no transition (300)."]
    arrays = {name: getattr(log, name) for name in ("state", "action", "next_state", "terminated")}
    arrays |= {f"signal:{name}": log.signals["cost"] for name in ("reward", "cost", "pscore")}
    with ApiOnly(tmp_path) as api, api.database.write() as connection:
        save_chunks(connection, "old", pack(fields, arrays))
        opened = load_log(connection, "old")
    assert (opened.propensity == 1).all()
    assert "Upload the file again" in evaluate(problem_of(9), opened, always(0)).certificate.reason
