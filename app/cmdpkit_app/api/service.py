"""What the routes of one running app share."""

from collections.abc import Callable
from typing import TypeVar

from anyio import CapacityLimiter, fail_after, to_thread
from sqlalchemy import Connection

from cmdpkit.results.http_records import Job, JobRequest
from cmdpkit_app.api.metrics import Metrics
from cmdpkit_app.api.waiter import JobWaiter
from cmdpkit_app.settings import Settings
from cmdpkit_app.store import jobs
from cmdpkit_app.store.sql.database import Database

T = TypeVar("T")

# Reading a table and checking a job each take memory in proportion to the input, so others wait their turn.
TABLES_READ_AT_ONCE = 2
JOBS_CHECKED_AT_ONCE = 4
LOOK_UPS_AT_ONCE = 8
LOOK_UP_SECONDS = 5


class Service:
    def __init__(self, settings: Settings, wake: Callable[[], None]) -> None:
        self.settings = settings
        self.wake = wake
        """Tells the workers, without blocking, that the queue has changed."""
        self.database = Database(settings)
        self.waiter = JobWaiter(self.database)
        self.metrics = Metrics(self.database)
        self._table_readers = CapacityLimiter(TABLES_READ_AT_ONCE)
        self._job_checkers = CapacityLimiter(JOBS_CHECKED_AT_ONCE)
        self._look_ups = CapacityLimiter(LOOK_UPS_AT_ONCE)

    async def read_table(self, work: Callable[[], T]) -> T:
        return await to_thread.run_sync(work, limiter=self._table_readers)

    async def submit(self, request: JobRequest, idempotency_key: str | None) -> Job:
        job = await to_thread.run_sync(
            jobs.submit, self.database, self.settings, request, idempotency_key, limiter=self._job_checkers
        )
        self.wake()
        return job

    async def look_up(self, query: Callable[[Connection], T]) -> T:
        """Run a small query. Raises TimeoutError, rather than hang, if the database is frozen."""

        def run() -> T:
            with self.database.read() as connection:
                return query(connection)

        with fail_after(LOOK_UP_SECONDS):
            return await to_thread.run_sync(run, abandon_on_cancel=True, limiter=self._look_ups)
