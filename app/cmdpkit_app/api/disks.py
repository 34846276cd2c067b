"""The two disks that the API writes to: the temporary folder's and the database's."""

import errno
import math
import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from anyio import CancelScope, to_thread

from cmdpkit_app.settings import MB
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import DiskFullError

TEMPORARY_FOLDER_FULL = (
    "the disk that holds the service's temporary folder is full; give it more space, or set TMPDIR to a "
    "folder that has more"
)
# A quota, or PostgreSQL's disk, shows only when a write fails. And no write may come to show it mended.
REMEMBER_REFUSAL_SECONDS = 60
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def lack_of_space(error: BaseException | None) -> str | None:
    """Which disk is full, if that is behind this error. FastAPI wraps what fails while it reads a form."""
    while error is not None:
        if isinstance(error, DiskFullError):
            return str(error)
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            return TEMPORARY_FOLDER_FULL
        error = error.__cause__
    return None


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix="cmdpkit-", ignore_cleanup_errors=True)
    try:
        yield Path(folder.name)
    finally:
        # Removing a large file takes long enough to stall the event loop.
        with CancelScope(shield=True):
            await to_thread.run_sync(folder.cleanup)


class Disks:
    """What readiness knows of them."""

    def __init__(self, database: Database) -> None:
        self._file = database.file
        # Chosen now, since Python passes over a full folder in silence, even for the working directory.
        self._temporary = tempfile.gettempdir()
        self._refused_at = -math.inf
        self._free_at_refusal = 0

    def note_refusal(self) -> None:
        self._refused_at, self._free_at_refusal = time.monotonic(), self._free_for_database()

    def note_write(self) -> None:
        self._refused_at = -math.inf

    def fault(self) -> str | None:
        is_recent = time.monotonic() < self._refused_at + REMEMBER_REFUSAL_SECONDS
        if is_recent and self._free_for_database() < self._free_at_refusal + MB:
            return str(DiskFullError())
        if self._file and not self._file.has_room():
            return str(DiskFullError())
        return TEMPORARY_FOLDER_FULL if shutil.disk_usage(self._temporary).free < MB else None

    def _free_for_database(self) -> int:
        return self._file.free_bytes() if self._file else 0
