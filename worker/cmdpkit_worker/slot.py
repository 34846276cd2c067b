"""A slot: a thread that keeps one solver process alive, hands it jobs and holds them to their limits."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from cmdpkit_app.processes import PROCESS_DIED, ChildProcess
from cmdpkit_app.settings import Settings
from cmdpkit_app.store import queue
from cmdpkit_app.store.queue import Claim
from cmdpkit_app.store.sql.database import Database
from cmdpkit_worker import runner, warm_up
from cmdpkit_worker.retry import RETRY_SECONDS, write_with_retries

logger = logging.getLogger(__name__)

WATCH_SECONDS = 0.05
# A process that a job leaves larger than this is replaced, which gives the memory back.
MAX_IDLE_MB = 600


@dataclass(eq=False)
class Run:
    """A claim in a slot. The pool steers it through these fields."""

    claim: Claim
    slice_seconds: float | None = None
    """The CPU time after which a job in the extra slot returns to the queue."""
    interrupted: bool = False
    cpu_seconds: float = 0.0
    started: float = field(default_factory=time.monotonic)

    @property
    def age(self) -> float:
        return time.monotonic() - self.started


Stop = tuple[str, Callable[..., None], *tuple[object, ...]]
"""Why a job stopped: the event for the log, the function of the queue that records it, and its arguments."""


class Slot:
    def __init__(self, settings: Settings, database: Database, wake_pool: Callable[[], None]) -> None:
        self.run: Run | None = None
        self.is_warm = False
        self._settings = settings
        self._database = database
        self._wake_pool = wake_pool
        self._process: ChildProcess | None = None
        self._kernels_are_compiled = False
        self._closed = False
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._work_until_closed, daemon=True)
        self._thread.start()

    @property
    def is_free(self) -> bool:
        return self._process is not None and self.run is None

    def start(self, run: Run) -> None:
        self.run = run
        self._woken.set()

    def allow_warm_up(self) -> None:
        """Before this, a warm-up would compile what another process is compiling."""
        self._kernels_are_compiled = True
        self._woken.set()

    def close(self) -> None:
        """A job that is still running returns to the queue, if the database answers soon."""
        self._closed = True
        self._woken.set()
        if self.run:
            self._thread.join(5 * RETRY_SECONDS)

    def _work_until_closed(self) -> None:
        while self.run or not self._closed:
            try:
                self._work_with(ChildProcess(self._settings.log_level))
            except Exception as error:
                if not self._closed:
                    logger.warning("a slot starts a new process", extra={"cause": repr(error)})
                time.sleep(RETRY_SECONDS)

    def _work_with(self, process: ChildProcess) -> None:
        """Returns when the process can serve no longer. It warms up a run at a time, between jobs."""
        try:
            process.call(runner.connect, self._settings)
            self._process = process
            self._wake_pool()
            # An idle process has nothing to say, unless it has died.
            while not process.is_done():
                self._woken.clear()
                if self.run:
                    self._supervise(self.run, process)
                    if self._process is None or process.memory_mb() > MAX_IDLE_MB:
                        return
                elif self._closed:
                    return
                elif self._kernels_are_compiled and not self.is_warm:
                    self.is_warm = not process.call(warm_up.run_next)
                    if self.is_warm:
                        self._wake_pool()
                else:
                    self._woken.wait(RETRY_SECONDS)
        finally:
            self._discard(process)

    def _supervise(self, run: Run, process: ChildProcess) -> None:
        logger.info("job started", extra=run.claim.log_fields)
        try:
            try:
                stop = self._watch(run, process)
            except PROCESS_DIED:
                stop = "crashed", queue.record_crash, self._discard(process)
            if stop is not None:
                event, record, *details = stop
                write_with_retries(self._database, record, run.claim, *details)
                logger.info("job %s", event, extra=run.claim.log_fields | {"details": details})
        finally:
            self.run = None
            self._wake_pool()

    def _watch(self, run: Run, process: ChildProcess) -> Stop | None:
        """None if the job ran to its end, since the process commits that itself."""
        memory_before, cpu_before = process.memory_mb(), process.cpu_seconds()
        started = time.monotonic()
        process.begin(runner.run_job, run.claim)
        while not process.is_done(WATCH_SECONDS):
            run.cpu_seconds = process.cpu_seconds() - cpu_before
            memory_mb = process.memory_mb() - memory_before
            if stop := self._reason_to_stop(run, time.monotonic() - started, memory_mb):
                self._discard(process)
                return stop
        error = process.result()
        return None if error is None else ("failed", queue.fail, error)

    def _reason_to_stop(self, run: Run, seconds: float, memory_mb: float) -> Stop | None:
        claim, slice_seconds = run.claim, run.slice_seconds
        if seconds > claim.limit_seconds:
            return "failed", queue.fail, f"the job passed its time limit of {claim.limit_seconds:g} s"
        if memory_mb > claim.limit_memory_mb:
            return "failed", queue.fail, f"the job passed its memory limit of {claim.limit_memory_mb:,} MB"
        if run.interrupted or self._closed:
            return "stopped", queue.release
        if slice_seconds is not None and run.cpu_seconds >= slice_seconds:
            return "outlasted its time slice", queue.end_slice, run.cpu_seconds
        return None

    def _discard(self, process: ChildProcess) -> str:
        self._process, self.is_warm = None, False
        return process.kill()
