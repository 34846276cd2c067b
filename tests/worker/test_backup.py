"""The backups that docs/deployment.md describes, taken while the service runs."""

import sqlite3
import subprocess
from contextlib import closing

from cmdpkit_app.settings import Settings
from cmdpkit_app.store.encoding.records import load_policy
from cmdpkit_app.store.jobs import get_job
from cmdpkit_app.store.sql.database import Database
from tests.harness.processes import require_program
from tests.harness.services import Distributed
from tests.worker.scripted import SPEC


def restored_copy(service, folder):
    if isinstance(service, Distributed):
        dump = subprocess.check_output([require_program("pg_dump"), "--format=custom", service.database_url])
        url = service.postgres.new_database()
        subprocess.run([require_program("pg_restore"), f"--dbname={url}"], input=dump, check=True)
        return Database(Settings(database_url=url))
    with closing(sqlite3.connect(service.data_dir / "cmdpkit.sqlite")) as live:
        live.execute("VACUUM INTO ?", [str(folder / "cmdpkit.sqlite")])
    return Database(Settings(data_dir=folder, database_url=None))


def test_one_dump_holds_a_jobs_result_and_policy(any_service, tmp_path):
    job = any_service.run(algorithm="plan", problem_id=any_service.add_problem(SPEC))
    policy = any_service.http.get(f"/v1/jobs/{job['id']}/policy").json()["rows"]
    with closing(restored_copy(any_service, tmp_path)) as database, database.read() as connection:
        assert get_job(database, job["id"]).result.model_dump(mode="json") == job["result"]
        assert list(load_policy(connection, job["id"]).rows()) == policy
