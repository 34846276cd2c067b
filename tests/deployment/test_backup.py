"""`cmdpkit backup` while the service runs, and `cmdpkit restore`."""

import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest

from cmdpkit.errors import InputError, ServiceError
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.sql.backups import back_up, restore_backup
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.migrate import migrate
from tests.api.inputs import add_trial, get
from tests.harness.api_only import ApiOnly
from tests.harness.processes import require_program
from tests.harness.services import CMDPKIT, Distributed, environment


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def backup(tmp_path):
    settings = Settings(data_dir=tmp_path / "first", database_url=None)
    with closing(Database(settings)) as database:
        migrate(database)
    back_up(settings, tmp_path / "backup")
    return tmp_path / "backup"


def test_a_backup_is_private_and_brings_back_a_jobs_result_policy_and_trial(any_service, tmp_path):
    job = add_trial(any_service).removesuffix("/trial")
    paths, file, place = [job + part for part in ("", "/policy", "/trial")], tmp_path / "backup", {}
    if isinstance(any_service, Distributed):
        require_program("pg_dump")
        place = {"database_url": any_service.postgres.new_database()}

    subprocess.run([*CMDPKIT, "backup", file], env=any_service.env, umask=0, check=True)
    restore = [*CMDPKIT, "restore", file, "--data-dir", tmp_path / "data"]
    subprocess.run(restore, env=environment(**place), umask=0, check=True)

    assert mode(file) == 0o600
    assert place or (mode(tmp_path / "data"), mode(tmp_path / "data/cmdpkit.sqlite")) == (0o700, 0o600)
    with ApiOnly(tmp_path, **place) as restored:
        assert [get(restored, path) for path in paths] == [get(any_service, path) for path in paths]
        assert len(get(restored, paths[2])["history"]) == 1
        with pytest.raises((InputError, ServiceError), match="already"):
            restore_backup(Settings(**{"database_url": None} | restored.settings), file)
        assert get(restored, paths[0])["state"] == "succeeded"


def test_a_backup_replaces_no_file_and_is_not_made_of_a_mistyped_folder(backup, tmp_path):
    content = backup.read_bytes()
    with pytest.raises(InputError, match="exists already"):
        back_up(Settings(data_dir=tmp_path / "first"), backup)
    with pytest.raises(InputError, match="no database"):
        back_up(Settings(data_dir=tmp_path / "frist"), tmp_path / "other")
    assert backup.read_bytes() == content
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup", "first"]


def test_a_damaged_backup_is_not_restored(backup, tmp_path):
    settings = Settings(data_dir=tmp_path / "new")
    backup.write_bytes(backup.read_bytes()[:-9000])
    with pytest.raises(ServiceError, match="damaged"):
        restore_backup(settings, backup)
    backup.write_bytes(b"PGDMP")
    with pytest.raises(InputError, match="not a backup of SQLite"):
        restore_backup(settings, backup)
    assert list(settings.data_dir.iterdir()) == []


def test_a_copy_that_was_restored_by_hand_becomes_private(tmp_path):
    path = tmp_path / "cmdpkit.sqlite"
    sqlite3.connect(path).close()
    path.chmod(0o644)
    with closing(Database(Settings(data_dir=tmp_path))) as database:
        migrate(database)
        assert {mode(tmp_path / f"cmdpkit.sqlite{suffix}") for suffix in ("", "-wal")} == {0o600}
