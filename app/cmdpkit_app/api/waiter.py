"""Long polls. However many clients wait, one query watches all of their jobs."""

import asyncio

from anyio import move_on_after, to_thread

from cmdpkit_app.store.jobs import ages_of_unfinished
from cmdpkit_app.store.sql.database import UNAVAILABLE, Database

# The pause between queries is a small share of the youngest job's age, so that no job seems much slower than
# it was. It grows with the number of jobs, so that watching takes a small share of the processor.
SHARE_OF_AGE = 0.05
SHORTEST_PAUSE = 0.001
LONGEST_PAUSE = 0.05
PAUSE_PER_JOB = 0.0002


class JobWaiter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[asyncio.Event, str] = {}
        self._arrived = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None

    async def wait(self, job_id: str, seconds: float) -> None:
        """Return once the job has finished, or the time is up, or the database is down."""
        released = asyncio.Event()
        self._waiting[released] = job_id
        self._arrived.set()
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            with move_on_after(seconds):
                await released.wait()
        finally:
            del self._waiting[released]

    def release_all(self) -> None:
        for released in self._waiting:
            released.set()

    async def _watch(self) -> None:
        while watched := self._waiting.copy():
            self._arrived.clear()
            try:
                ages = await to_thread.run_sync(ages_of_unfinished, self._database, set(watched.values()))
            except UNAVAILABLE:
                ages = {}
            for released, job_id in watched.items():
                if job_id not in ages:
                    released.set()
            await asyncio.sleep(max(SHORTEST_PAUSE, PAUSE_PER_JOB * len(ages)))
            with move_on_after(min(SHARE_OF_AGE * min(ages.values(), default=0), LONGEST_PAUSE)):
                await self._arrived.wait()
