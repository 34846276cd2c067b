"""The one limit on the memory that requests' work takes, and the threads and processes in which it runs.

Work starts in a thread with a small allowance, and says what it needs through `require_memory`. It gets more
at once if there is room, and is otherwise stopped, to wait its turn on the event loop and start again. Work
that needs more than the whole limit runs in a process of its own, one such at a time, so that it can neither
stall the API nor take it down, and all of its memory goes back to the system.
"""

import tempfile
import traceback
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from anyio import CancelScope, Event, Lock, from_thread, to_thread

from cmdpkit.errors import LimitError
from cmdpkit_app.api.disks import scratch_folder
from cmdpkit_app.memory import memory_account, return_free_memory
from cmdpkit_app.processes import PROCESS_DIED, ChildProcess
from cmdpkit_app.settings import MB, Settings
from cmdpkit_app.store.sql.database import Database

T = TypeVar("T")

# Work that needs no more than this never waits. The number of threads bounds its total.
LIGHT_BYTES = 4 * MB
# Each busy thread lengthens the event loop's wait for the interpreter.
HEAVY_AT_ONCE = 4
# Below this, what work leaves in the heap is soon used again.
WORTH_RETURNING_BYTES = 32 * MB
WATCH_SECONDS = 0.05


class _MustWaitError(BaseException):
    """It is not an Exception, so that no handler inside the work takes it for a fault."""


@dataclass
class _Account:
    share: int = 0
    """What the work holds of the limit."""
    needed: int = 0


class MemoryLimit:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._limit = self._free = settings.api_memory_mb * MB
        self._queue = Lock()
        self._released = Event()
        self._oversized = Lock()

    async def run(self, work: Callable[[Database], T], *, may_move: bool = True) -> T:
        """`work` may be started several times. Unless `may_move` is off, it and its result must pickle."""
        account = _Account()
        while account.needed <= self._limit:
            try:
                if account.needed:
                    # With room to spare, since the next thing that it asks for would send it back.
                    await self._wait_for(account, min(self._share_for(account.needed * 5 // 4), self._limit))
                return await to_thread.run_sync(self._run_on_account, work, account)
            except _MustWaitError:
                pass
            finally:
                self._release(account)
        async with self._oversized:
            if may_move:
                return await self._run_in_process(work)
            try:
                return await to_thread.run_sync(work, self._database)
            finally:
                await to_thread.run_sync(return_free_memory)

    def _run_on_account(self, work: Callable[[Database], T], account: _Account) -> T:
        def charge(size: int) -> None:
            account.needed += size
            if account.needed > max(account.share, LIGHT_BYTES) and not from_thread.run_sync(
                self._grow, account
            ):
                raise _MustWaitError

        account.needed = 0
        memory_account.set(charge)
        try:
            return work(self._database)
        finally:
            if account.share and account.needed > WORTH_RETURNING_BYTES:
                return_free_memory()

    def _share_for(self, needed: int) -> int:
        return max(needed, self._limit // HEAVY_AT_ONCE)

    def _grow(self, account: _Account) -> bool:
        """Work that has a share finishes first. New work does not pass any that waits."""
        more = self._share_for(account.needed) - account.share
        if more > self._free or (self._queue.locked() and not account.share):
            return False
        self._take(account, more)
        return True

    async def _wait_for(self, account: _Account, share: int) -> None:
        async with self._queue:
            while share > self._free:
                self._released = Event()
                await self._released.wait()
            self._take(account, share)

    def _take(self, account: _Account, size: int) -> None:
        self._free -= size
        account.share += size

    def _release(self, account: _Account) -> None:
        self._take(account, -account.share)
        self._released.set()

    async def _run_in_process(self, work: Callable[[Database], T]) -> T:
        settings = self._settings
        async with scratch_folder() as scratch:
            process = await to_thread.run_sync(ChildProcess, settings.log_level)
            try:
                before = process.memory_mb()
                await to_thread.run_sync(process.begin, _run_alone, settings, str(scratch), work)
                while not await to_thread.run_sync(process.is_done, WATCH_SECONDS):
                    if process.memory_mb() - before > settings.job_memory_mb:
                        raise LimitError(
                            f"the request is past the limit of {settings.job_memory_mb:,} MB of memory "
                            "(CMDPKIT_JOB_MEMORY_MB)"
                        )
                result, error = await to_thread.run_sync(process.result)
            except PROCESS_DIED:
                raise LimitError(f"the request could not be finished: {process.kill()}") from None
            finally:
                with CancelScope(shield=True):
                    await to_thread.run_sync(process.kill)
        if error:
            raise error
        return result


def _run_alone(
    settings: Settings, scratch: str, work: Callable[[Database], T]
) -> tuple[T | None, Exception | None]:
    # The parent empties this folder, even if it had to kill this process.
    tempfile.tempdir = scratch
    try:
        with closing(Database(settings)) as database:
            return work(database), None
    except Exception as error:
        # The traceback would not reach the parent's log.
        error.add_note("".join(traceback.format_exception(error)))
        return None, error
