"""The process for work that is too large for the API, which it could stall or take down."""

import asyncio
import tempfile
import traceback
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

from anyio import to_thread

from cmdpkit.errors import LimitError
from cmdpkit_app.api.disks import scratch_folder
from cmdpkit_app.memory import return_free_memory
from cmdpkit_app.processes import PROCESS_DIED, ChildProcess
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.sql.database import Database

T = TypeVar("T")

WATCH_SECONDS = 0.05
# It stays for the next piece of work, since loading a learner's kernels takes longer than a batch.
IDLE_SECONDS = 10


class OwnProcess:
    """It takes one piece of work at a time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: ChildProcess | None = None
        self._idle_mb = 0.0
        self._retirement: asyncio.TimerHandle | None = None

    async def run(self, work: Callable[[Database], T]) -> T:
        if self._retirement:
            self._retirement.cancel()
        async with scratch_folder() as scratch:
            try:
                result, error = await self._call(work, str(scratch))
            except PROCESS_DIED:
                raise LimitError(f"the request could not be finished: {await self._end()}") from None
            except BaseException:
                await self._end()
                raise
        self._retirement = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._end)
        if error:
            raise error
        return result  # type: ignore[return-value]

    async def close(self) -> None:
        await self._end()

    async def _call(self, work: Callable[[Database], T], scratch: str) -> tuple[T | None, Exception | None]:
        settings = self._settings
        # An idle process has nothing to say, unless it has died.
        if self._process is None or self._process.is_done():
            await self._end()
            self._process = await to_thread.run_sync(ChildProcess, settings.log_level)
            self._idle_mb = self._process.memory_mb()
        process = self._process
        await to_thread.run_sync(process.begin, _run, settings, scratch, work)
        while not await to_thread.run_sync(process.is_done, WATCH_SECONDS):
            if process.memory_mb() - self._idle_mb > settings.job_memory_mb:
                raise LimitError(
                    f"the request is past the limit of {settings.job_memory_mb:,} MB of memory "
                    "(CMDPKIT_JOB_MEMORY_MB)"
                )
        return await to_thread.run_sync(process.result)

    def _end(self) -> asyncio.Future[str]:
        """In a thread, since a large process takes a while to die. Gives how it ended."""
        process, self._process = self._process, None
        return asyncio.get_running_loop().run_in_executor(None, process.kill if process else str)


def _run(
    settings: Settings, scratch: str, work: Callable[[Database], T]
) -> tuple[T | None, Exception | None]:
    # The API empties this folder, even if it had to kill this process.
    tempfile.tempdir = scratch
    try:
        with closing(Database(settings)) as database:
            return work(database), None
    except Exception as error:
        # A traceback does not pickle, and the API may have to log it.
        error.add_note("".join(traceback.format_exception(error)))
        error.__context__ = error.__cause__ = None
        return None, error.with_traceback(None)
    finally:
        return_free_memory()
