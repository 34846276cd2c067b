"""The one limit on the memory that requests' work takes.

Work starts in a thread with a small allowance, and says what it needs through `require_memory`. It gets more
at once if there is room, and is otherwise stopped, to wait its turn on the event loop and start again. Work
that needs more than the whole limit runs in a process of its own, one such at a time.
"""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from anyio import Event, Lock, from_thread, to_thread

from cmdpkit.errors import InputError
from cmdpkit_app.api.work.own_process import OwnProcess
from cmdpkit_app.memory import memory_account, return_free_memory
from cmdpkit_app.settings import MB, Settings
from cmdpkit_app.store.sql.database import Database

T = TypeVar("T")

# Work that needs no more than this never waits. The number of threads bounds its total.
LIGHT_BYTES = 4 * MB
# Each busy thread lengthens the event loop's wait for the interpreter.
HEAVY_AT_ONCE = 4
# Below this, what work leaves in the heap is soon used again.
WORTH_RETURNING_BYTES = 32 * MB


class _MustWaitError(BaseException):
    """It is not an Exception, so that no handler inside the work takes it for a fault."""


@dataclass
class _Account:
    share: int = 0
    """What the work holds of the limit."""
    needed: int = 0


class MemoryLimit:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._limit = self._free = settings.api_memory_mb * MB
        self._queue = Lock()
        self._released = Event()
        self._oversized = Lock()
        self._process = OwnProcess(settings)

    async def run(self, work: Callable[[Database], T]) -> T:
        """`work` may be started several times. It and its result must pickle."""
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
            return await self._process.run(work)

    async def close(self) -> None:
        await self._process.close()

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
        except (InputError, _MustWaitError) as error:
            # Until a collection, these would keep all that the work had loaded.
            error.__context__ = None
            traceback.clear_frames(error.__traceback__)
            raise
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
