"""One attempt at a job, inside a solver process: load, solve, commit."""

import logging
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import Self

from cmdpkit.errors import InputError
from cmdpkit.tasks.interface import Point
from cmdpkit_app.settings import Settings
from cmdpkit_app.store import queue
from cmdpkit_app.store.outputs import pack_output
from cmdpkit_app.store.queue import Claim
from cmdpkit_app.store.sql.database import UNAVAILABLE, Database
from cmdpkit_app.store.tasks import load_task
from cmdpkit_worker.retry import with_retries, write_with_retries

logger = logging.getLogger(__name__)

REPORT_SECONDS = 0.25

_database: ContextVar[Database] = ContextVar("database")
_writer = ThreadPoolExecutor(1)


def connect(settings: Settings) -> None:
    """Give this process the database that all of its jobs will use."""
    _database.set(database := Database(settings))
    with suppress(*UNAVAILABLE):
        database.read().close()


def run_job(claim: Claim) -> str | None:
    """Returns why the job failed, or None."""
    database = _database.get()
    try:
        task = with_retries(lambda: load_task(database, vars(claim)))
        with Reporter(database, claim) as reporter:
            output = pack_output(task, task.run(claim.seed, reporter))
        if write_with_retries(
            database, queue.succeed, claim, output, reporter.stored, reporter.take_points()
        ):
            logger.info("job succeeded", extra=claim.log_fields)
    except InputError as error:
        return str(error)
    except MemoryError:
        return "the job asked for more memory than its worker's machine could give"
    except Exception as error:
        logger.exception("the solver raised an error", extra=claim.log_fields)
        return f"internal error: {error!r}"
    return None


class Reporter:
    """A progress callback that never waits: a thread writes what it has gathered, in batches."""

    def __init__(self, database: Database, claim: Claim) -> None:
        self.stored = 0
        self._database = database
        self._claim = claim
        self._fraction = 0.0
        self._points: deque[Point] = deque()
        self._done = threading.Event()

    def __call__(self, fraction: float, point: Point | None = None) -> None:
        self._fraction = fraction
        if point is not None:
            self._points.append(dict(point))

    def __enter__(self) -> Self:
        self._writing = _writer.submit(self._write_until_done)
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        # Its error is raised here, or the job would succeed with a hole in its curves.
        self._writing.result()

    def take_points(self) -> list[Point]:
        return [self._points.popleft() for _ in range(len(self._points))]

    def _write_until_done(self) -> None:
        written = 0.0
        while not self._done.wait(REPORT_SECONDS):
            fraction, points = float(self._fraction), self.take_points()
            if points or fraction != written:
                write_with_retries(self._database, queue.report, self._claim, fraction, self.stored, points)
                written = fraction
                self.stored += len(points)
