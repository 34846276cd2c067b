"""Backups: whole or absent, private from their first byte, and never written over another file."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import URL

from cmdpkit.errors import InputError, ServiceError
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.sql.database import database_url, sqlite_path
from cmdpkit_app.store.sql.sqlite_file import LOCK_WAIT_SECONDS, SqliteFile

_SQLITE_START, _POSTGRESQL_START = b"SQLite format 3\0", b"PGDMP"


def back_up(settings: Settings, target: Path) -> None:
    """It does not migrate, so a new version can back up what an old one stored."""
    url = database_url(settings)
    path = sqlite_path(url)
    if path and not path.is_file():
        raise InputError(f"there is no database at {path}; name its folder with --data-dir")
    with _new_private_file(target) as partial:
        if path is None:
            _run_client("pg_dump", url, "--format=custom", f"--file={partial}")
            return
        # The last connection to close moves the log into the file, which counts as a write.
        with _connected(path, "the backup failed") as connection:
            connection.execute("VACUUM INTO ?", [str(partial)])
            with SqliteFile(path, in_data_folder=False).writing():
                connection.close()


def restore_backup(settings: Settings, source: Path) -> None:
    url = database_url(settings)
    path = sqlite_path(url)
    with source.open("rb") as file:
        if not file.read(16).startswith(_SQLITE_START if path else _POSTGRESQL_START):
            kind = "SQLite" if path else "PostgreSQL"
            raise InputError(f"{source} is not a backup of {kind}, which is the database in the settings")
    if path is None:
        # Where a table exists already, this fails and changes nothing.
        options = "--single-transaction", "--no-owner", "--no-privileges"
        _run_client("pg_restore", url, *options, str(source.resolve()))
        return
    # SQLite would apply a log that another database left here.
    if Path(f"{path}-wal").exists():
        raise InputError(f"{path.parent} holds part of a database already; restore into a new folder")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _new_private_file(path) as partial:
        shutil.copyfile(source, partial)
        with _connected(partial, f"{source} is damaged") as connection:
            if (verdict := connection.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)


@contextmanager
def _new_private_file(target: Path) -> Iterator[Path]:
    """An empty file to fill, which takes the target's name once the block has succeeded."""
    if target.exists():
        raise InputError(f"{target} exists already, and is never replaced; name a new place")
    if not target.parent.is_dir():
        raise InputError(f"there is no folder {target.parent}")
    descriptor, name = tempfile.mkstemp(".partial", f"{target.name}.", target.parent)
    os.close(descriptor)
    partial = Path(name)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.rename(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _connected(path: Path, failure: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, LOCK_WAIT_SECONDS)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise ServiceError(f"{failure}: {error}") from None


def _run_client(name: str, url: URL, *arguments: str) -> None:
    """The password goes in the environment, since every user of the machine can see a command's words."""
    if (program := shutil.which(name)) is None:
        raise ServiceError(f"this needs {name}, which comes with PostgreSQL's client programs")
    password = url.password or url.query.get("password")
    public = url._replace(drivername="postgresql", password=None).difference_update_query(["password"])
    # libpq reads a plus sign as itself. One that the URL means is written as %2B.
    address = public.render_as_string().replace("+", "%20")
    finished = subprocess.run(
        [program, "--no-password", f"--dbname={address}", *arguments],
        env=os.environ | ({"PGPASSWORD": str(password)} if password else {}),
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if finished.returncode:
        raise ServiceError(f"{name} failed: {' '.join(finished.stderr.split())[:500]}")
