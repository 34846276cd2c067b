"""Freezing a database with one of each kind of record, beside what the API said about it.

    python -m tests.store.stored

adds a pair of files for the newest migration. Run it when a migration is added. It never replaces a pair.
"""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from alembic.script import ScriptDirectory
from sqlalchemy import delete, insert, update

from cmdpkit_app.settings import Settings
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.schema import sessions, workers
from tests.api import inputs
from tests.api.inputs import add_learner, add_trial, get, log_rows, post, problem, upload
from tests.harness.services import Embedded

FOLDER = Path(__file__).with_name("databases")
KEY = "key-of-the-stored-databases"


def _add_jobs(service):
    ids = {
        "problem": service.add_problem(problem()),
        "finite": service.add_problem(problem(**inputs.FINITE)),
        "dataset": upload(service, "datasets", [row | {"remark": "é"} for row in log_rows(0, 400)])["id"],
        "policy": upload(service, "policies", inputs.ALWAYS_SLOW)["id"],
    }
    on_log = {"problem_id": ids["problem"], "dataset_id": ids["dataset"]}
    online = {"algorithm": "uopt-rpgpd", "problem_id": ids["finite"]}
    for request in (
        {"algorithm": "plan", "problem_id": ids["problem"]},
        {"algorithm": "frontier", "problem_id": ids["problem"]},
        {"algorithm": "evaluate", "policy_id": ids["policy"], **on_log},
        {"algorithm": "adaptive-dpdl", **on_log},
        online | {"options": {"episodes": 20}},
    ):
        job = service.run(**request)
        assert job["state"] == "succeeded", job["error"]
        ids[job["algorithm"]] = job["id"]
    endless = online | {"options": {"episodes": 10**8}}
    assert service.run(**endless, limits={"seconds": 0.001})["state"] == "failed"
    post(service, f"jobs/{service.submit(**endless)}/cancel")
    return ids


def _fill(service):
    ids = _add_jobs(service) | {"trial": add_trial(service)}
    learner_id, frozen_id = add_learner(service).values()
    learner, frozen = f"learners/{learner_id}", f"learners/{learner_id}/frozen/{frozen_id}"
    service.http.delete("/v1/keys/" + post(service, "keys", {"name": "revoked"})["id"]).raise_for_status()
    cookie = service.http.post("/v1/session").headers["Set-Cookie"].split(";")[0]
    paths = ["problems", "datasets", "policies", "jobs", "keys", "learners"]
    paths += [f"problems/{each['id']}/spec" for each in get(service, "problems")["items"]]
    for job in get(service, "jobs")["items"]:
        parts = ["", *(["/curves"] if job["outcome"] else []), *(["/policy"] if job["policy_rows"] else [])]
        paths += [f"jobs/{job['id']}{part}" for part in parts]
    # A learner's next policy and a frozen one's certificate are computed when read, so a version may differ.
    paths += [f"{learner}/curves", f"{frozen}/policy"]
    return {
        "ids": ids | {"learner": learner, "frozen": frozen},
        "cookie": cookie,
        "replies": {path: get(service, path) for path in paths},
    }


def unused_paths(folder, revision):
    paths = [folder / f"{revision}.{suffix}.gz" for suffix in ("sql", "json")]
    if any(path.exists() for path in paths):
        raise SystemExit(f"revision {revision} is frozen already; only a new migration adds a database")
    return paths


def main(target=FOLDER):
    paths = unused_paths(target, ScriptDirectory(files("cmdpkit_migrations")).get_current_head())
    with tempfile.TemporaryDirectory() as folder:
        service = Embedded(Path(folder), api_key=KEY, workers=1)
        service.key = KEY
        with service:
            said = _fill(service)
            service.api.stop()
        database = Database(Settings(data_dir=service.data_dir))
        with database.write() as connection:
            connection.execute(update(sessions).values(expires_at=1e11))
            connection.execute(delete(workers))
            connection.execute(insert(workers).values(id="worker", slots=1, warm=True, expires_at=0))
        with closing(sqlite3.connect(database.engine.url.database)) as connection:
            dump = "\n".join(connection.iterdump())
    for path, text in zip(paths, (dump, json.dumps(said)), strict=True):
        with path.open("xb") as file:
            file.write(gzip.compress(text.encode()))


if __name__ == "__main__":
    main()
