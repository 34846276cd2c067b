"""SQLite's file on its disk: one writer at a time, a way out of a full disk, and space given back.

Even a deletion writes to the log first, so a reserve file holds a little space for it. Other writes stop
while the reserve is short.
"""

import logging
import os
import shutil
import sqlite3
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection

from cmdpkit_app.settings import MB
from cmdpkit_app.store.sql.errors import DiskFullError

logger = logging.getLogger(__name__)

LOCK_WAIT_SECONDS = 20
LOCK_POLL_SECONDS = 0.001
# Enough to move a log of the usual size into the file, and then to take one step of a deletion.
RESERVE_BYTES = 4 * MB
# A commit also writes the pages that are still in SQLite's cache, which is of this size.
LEAST_FREE_BYTES = 2 * MB
# How long emptying the log waits for readers. Writers wait meanwhile.
READER_WAIT_MS = 500
# Writers wait for a rewrite, and a worker's lease must outlast that wait on a slow disk.
QUICK_REWRITE_BYTES = 128 * MB
_INCREMENTAL = 2
# SQLite reports a quota, or a limit on a file's size, as a failed write.
_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)


def configure(connection: sqlite3.Connection, record: object) -> None:
    # Whole pages are not zeroed, which would need as much log as the data. Shrinking overwrites or cuts them.
    connection.executescript(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST;"
        f"PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = {2 * MB};"
    )


def is_full(error: object) -> bool:
    return isinstance(error, DiskFullError) or getattr(error, "sqlite_errorcode", None) in _FULL


def let_others_write() -> None:
    """Between the steps of long work, since the lock goes to whoever asks first and not to who has waited."""
    time.sleep(2 * LOCK_POLL_SECONDS)


class SqliteFile:
    def __init__(self, path: Path, *, in_data_folder: bool) -> None:
        self.path = path
        self._reserve = Path(f"{path}-reserve")
        self._lock = FileLock(f"{path}-writer")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Closing a file that SQLite has open in this process would drop its locks.
        if not path.exists():
            path.touch(mode=0o600)
        elif in_data_folder and path.stat().st_mode & 0o077:
            # A copy that was restored by hand is usually open to all.
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    Path(f"{path}{suffix}").chmod(0o600)

    def writing(self) -> AbstractContextManager[object]:
        """The lock for every change to the files. A thread that holds it may take it again.

        Before 3.51.3, SQLite can corrupt a write-ahead log if one connection commits while another
        checkpoints. A checkpoint runs inside a commit, after SQLite's own lock is released, so a lock
        that is held until the commit returns rules this out. Readers never wait for it.
        """
        return self._lock.acquire(LOCK_WAIT_SECONDS, poll_interval=LOCK_POLL_SECONDS)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path.parent).free

    def has_room(self) -> bool:
        return self.free_bytes() >= LEAST_FREE_BYTES + self._missing_reserve()

    def fill_reserve(self) -> bool:
        """As far as it fits. Returns whether it is whole."""
        if missing := self._missing_reserve():
            # Zeros would take no space on a disk that compresses.
            with suppress(OSError), self._reserve.open("ab", buffering=0) as file:
                file.write(os.urandom(missing))
        return not (missing and self._missing_reserve())

    def release_reserve(self) -> None:
        self._reserve.unlink(missing_ok=True)

    def check_room(self, connection: Connection) -> None:
        """Before a commit. A log that did not fit in the file could never be emptied, and would only grow."""
        growth = (
            _pragma(connection, "page_count") * _pragma(connection, "page_size") - self.path.stat().st_size
        )
        if growth > 0 and self.free_bytes() < growth + LEAST_FREE_BYTES:
            raise DiskFullError

    def enable_write_ahead_log(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def enable_shrinking(self, connection: Connection) -> None:
        """A file that was made without it, as by release 0.1.0, is rewritten once."""
        if _pragma(connection, "auto_vacuum") == _INCREMENTAL:
            return
        size = _used_bytes(connection)
        if self.free_bytes() < size:
            raise DiskFullError
        if size > MB:
            logger.info("rewriting the database's file, once, so that it can shrink")
        connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
        connection.exec_driver_sql("VACUUM")
        with suppress(Timeout):
            self.empty_log(connection)

    def rewrite_if_small(self, connection: Connection) -> None:
        """SQLite may leave a copy of a row's start in a page that it moved the row from.

        About one deletion in a thousand leaves such a scrap, which only a rewrite removes.
        """
        # It makes two copies on the way.
        if _used_bytes(connection) <= min(QUICK_REWRITE_BYTES, (self.free_bytes() - LEAST_FREE_BYTES) // 3):
            connection.exec_driver_sql("VACUUM")
            self.empty_log(connection)

    def shrink_a_little(self, connection: Connection) -> bool:
        """Move pages from the end of the file into its free ones. Returns whether any free ones are left."""
        # Moving a page also changes its parent and the map of parents.
        room = min(self.free_bytes() // 4, 16 * MB)
        pages = max(room // _pragma(connection, "page_size"), 64)
        driver: sqlite3.Connection = connection.connection.driver_connection  # type: ignore[assignment]
        # Only a script runs this pragma to its end. A statement would free one page.
        driver.executescript(f"PRAGMA incremental_vacuum({pages})")
        self.empty_log(connection)
        return _pragma(connection, "freelist_count") > 0

    def empty_log(self, connection: Connection) -> None:
        """Raises Timeout while a long read, such as a backup, still needs the log."""
        _pragma(connection, f"busy_timeout = {READER_WAIT_MS}")
        try:
            if _pragma(connection, "wal_checkpoint(TRUNCATE)"):
                raise Timeout(f"{self.path}-wal")
        finally:
            _pragma(connection, f"busy_timeout = {1000 * LOCK_WAIT_SECONDS}")

    def _missing_reserve(self) -> int:
        try:
            return max(RESERVE_BYTES - self._reserve.stat().st_size, 0)
        except FileNotFoundError:
            return RESERVE_BYTES


def _used_bytes(connection: Connection) -> int:
    pages = _pragma(connection, "page_count") - _pragma(connection, "freelist_count")
    return pages * _pragma(connection, "page_size")


def _pragma(connection: Connection, text: str) -> int:
    return connection.exec_driver_sql(f"PRAGMA {text}").scalar_one()
