"""What the routes of one running app share."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, Lock, fail_after, to_thread
from fastapi import Response
from pydantic_core import to_json
from sqlalchemy import Connection

from cmdpkit_app.api.bodies import Body
from cmdpkit_app.api.disks import Disks
from cmdpkit_app.api.metrics import Metrics
from cmdpkit_app.api.waiter import JobWaiter
from cmdpkit_app.api.work.memory_limit import MemoryLimit
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.erasing import erase, erase_leftovers
from cmdpkit_app.store.sql.database import UNAVAILABLE, Database

logger = logging.getLogger(__name__)

T = TypeVar("T")

LOOK_UPS_AT_ONCE = 8
LOOK_UP_SECONDS = 5
# A run of deletions shares one pass.
ERASING_PAUSE = 10
LONGEST_ERASING_PAUSE = 600


class Service:
    def __init__(self, settings: Settings, wake: Callable[[], None]) -> None:
        self.settings = settings
        self.wake = wake
        """Tells the workers, without blocking, that the queue has changed."""
        self.database = Database(settings)
        self.waiter = JobWaiter(self.database)
        self.metrics = Metrics(self.database)
        self.disks = Disks(self.database)
        self._memory = MemoryLimit(settings, self.database)
        self._look_ups = CapacityLimiter(LOOK_UPS_AT_ONCE)
        self._turns: WeakValueDictionary[str, Lock] = WeakValueDictionary()
        self._has_deleted = asyncio.Event()

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """`work(database, *arguments)`, under the limit on memory. For all whose cost depends on its input.

        It may be run in another process, so it is a function of a module, and its arguments are plain values.
        """
        return await self._memory.run(partial(_with_bodies_read, work, arguments))

    async def reply(self, work: Callable[..., Any], *arguments: Any) -> Response:
        """As `run`, for a result that may be too large to turn into JSON on the event loop."""
        return Response(await self.run(partial(_as_json, work), *arguments), media_type="application/json")

    def turn_of(self, resource_id: str) -> Lock:
        """For changes to one thing, which would otherwise take memory and threads only to lose a race."""
        return self._turns.setdefault(resource_id, Lock())

    async def delete(self, work: Callable[..., list[str] | None], *arguments: Any) -> None:
        """`work(database, *arguments)` deletes the last id, and any that it returns, even on a full disk."""
        others = await to_thread.run_sync(self.database.with_reserve, work, self.database, *arguments)
        await self.erase([arguments[-1], *(others or ())])

    async def erase(self, owner_ids: Iterable[str]) -> None:
        """Call it once these are deleted. What cannot be done now is left to `keep_erasing`."""
        with suppress(*UNAVAILABLE):
            await to_thread.run_sync(erase, self.database, owner_ids)
        self._has_deleted.set()

    async def keep_erasing(self) -> None:
        """Runs while the app does: once for what an earlier process left, and then after deletions."""
        pause = ERASING_PAUSE
        while True:
            await asyncio.sleep(pause)
            self._has_deleted.clear()
            try:
                await to_thread.run_sync(erase_leftovers, self.database)
            except Exception as error:
                logger.warning("deleted data is yet to be erased", extra={"cause": repr(error)})
                pause = min(2 * pause, LONGEST_ERASING_PAUSE)
            else:
                pause = ERASING_PAUSE
                await self._has_deleted.wait()

    async def close(self) -> None:
        await self._memory.close()
        self.database.close()

    async def look_up(self, query: Callable[[Connection], T]) -> T:
        """Run a small query. Raises TimeoutError, rather than hang, if the database is frozen."""

        def run() -> T:
            with self.database.read() as connection:
                return query(connection)

        with fail_after(LOOK_UP_SECONDS):
            return await to_thread.run_sync(run, abandon_on_cancel=True, limiter=self._look_ups)


def _as_json(work: Callable[..., Any], *arguments: Any) -> bytes:
    return to_json(work(*arguments))


def _with_bodies_read(work: Callable[..., T], arguments: tuple[Any, ...], database: Database) -> T:
    return work(database, *(each.read() if isinstance(each, Body) else each for each in arguments))
