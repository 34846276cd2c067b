"""The pool of slots that both hosts run: it decides which job starts, and when.

Jobs start in order. So that long ones cannot hold up a short one, there is one slot more than `workers`.
While the others are all busy, it gives a waiting job a time slice of a few seconds. A job that outlasts it
goes back to its place in the queue, and gets a longer one only once the running jobs have proved longer too.

A plain lane for small inputs is blocked by one long job, since options set a job's length: behind two such
jobs a plan waited over 20 s in it, against 1.4 s here. Slices that never grow held a 3 s job for over 30 s.
"""

import logging
import threading
import time
from contextlib import suppress
from typing import Self

from cmdpkit_app.processes import PROCESS_DIED, ChildProcess
from cmdpkit_app.settings import Settings
from cmdpkit_app.store import queue
from cmdpkit_app.store.sql.database import UNAVAILABLE, Database
from cmdpkit_worker import warm_up
from cmdpkit_worker.heartbeat import Heartbeat
from cmdpkit_worker.retry import RETRY_SECONDS, pausing_after
from cmdpkit_worker.slot import WATCH_SECONDS, Run, Slot

logger = logging.getLogger(__name__)

# Looking without being woken makes up for any wake-up that is lost.
IDLE_POLL_SECONDS = 1.0
BUSY_POLL_SECONDS = 0.25

# Behind younger jobs than this, a free slot may well come sooner than a slice would end.
LONG_JOB_SECONDS = 0.5
FIRST_SLICE_SECONDS = 2.0
LONGEST_SLICE_SECONDS = 60.0
# Of the age of the youngest running job. It bounds the work that slices throw away.
SLICE_SHARE = 1 / 8


class Pool:
    """A context manager. Leaving it gives running jobs `shutdown_seconds`, then returns them to the queue."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings = settings
        self._database = Database(settings)
        self._heartbeat = Heartbeat(self._database, settings, name)
        self._woken = threading.Event()
        self._is_warm = self._draining = self._closed = False
        self._thread = threading.Thread(target=self._work_until_closed, daemon=True)
        self._slots: list[Slot] = []

    def wake(self) -> None:
        """Look at the queue now. Any thread may call it."""
        self._woken.set()

    def __enter__(self) -> Self:
        # A predecessor of the same name may have left word that it was warm.
        with pausing_after(*UNAVAILABLE):
            self._heartbeat.beat_if_due([], warm=False)
        self._slots = [
            Slot(self._settings, self._database, self.wake) for _ in range(self._settings.workers + 1)
        ]
        self._thread.start()
        if self._settings.warm_up:
            threading.Thread(target=self._compile_kernels, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._draining = True
        self.wake()
        deadline = time.monotonic() + self._settings.shutdown_seconds
        try:
            while self._runs() and time.monotonic() < deadline:
                time.sleep(WATCH_SECONDS)
        finally:
            self._closed = True
            self.wake()
            self._thread.join(RETRY_SECONDS)
            for slot in self._slots:
                slot.close()

    def _compile_kernels(self) -> None:
        """In a process of its own, so that every slot stays free for jobs."""
        # If it dies, the slots' own warm-ups finish the work.
        with suppress(*PROCESS_DIED, OSError):
            compiler = ChildProcess(self._settings.log_level)
            try:
                if not self._draining:
                    compiler.call(warm_up.compile_kernels)
            finally:
                compiler.kill()
        for slot in self._slots:
            slot.allow_warm_up()

    def _runs(self) -> list[Run]:
        return [run for slot in self._slots if (run := slot.run)]

    def _work_until_closed(self) -> None:
        while True:
            # One more step follows the close, so that the last word is that this worker is not ready.
            closed = self._closed
            self._woken.clear()
            try:
                with pausing_after(*UNAVAILABLE):
                    self._step()
            except Exception:
                logger.exception("the pool goes on after an error")
                time.sleep(RETRY_SECONDS)
            if closed:
                return
            self._woken.wait(BUSY_POLL_SECONDS if self._runs() else IDLE_POLL_SECONDS)

    def _step(self) -> None:
        self._interrupt_lost_jobs()
        if not self._draining:
            self._fill_slots()
            self._give_a_slice()
        self._heartbeat.beat_if_due([run.claim for run in self._runs()], warm=self._is_ready())

    def _is_ready(self) -> bool:
        """It stays so while a killed process is replaced, since the kernels stay compiled."""
        if not self._is_warm and (idle := [slot for slot in self._slots if not slot.run]):
            self._is_warm = all(slot.is_warm if self._settings.warm_up else slot.is_free for slot in idle)
        return self._is_warm and not self._draining

    def _interrupt_lost_jobs(self) -> None:
        if runs := self._runs():
            with self._database.read() as connection:
                lost = queue.lost(connection, [run.claim for run in runs])
            for run in runs:
                run.interrupted = run.claim in lost

    def _fill_slots(self) -> None:
        # Counted once, since a stream of tiny jobs would otherwise keep the heartbeat waiting.
        vacancies = self._settings.workers - sum(run.slice_seconds is None for run in self._runs())
        for _ in range(vacancies):
            if not (slot := self._free_slot()):
                return
            if not self._start(slot):
                # Nothing else waits, so a job on a time slice can stay.
                for run in self._runs():
                    run.slice_seconds = None
                return

    def _give_a_slice(self) -> None:
        runs = self._runs()
        ages = [run.age for run in runs if run.slice_seconds is None]
        if len(ages) < self._settings.workers or min(ages) < LONG_JOB_SECONDS:
            return
        if sliced := next((run for run in runs if run.slice_seconds is not None), None):
            # A long slice gives way to a job that has had none.
            if sliced.cpu_seconds > FIRST_SLICE_SECONDS and self._candidate(runs, FIRST_SLICE_SECONDS):
                sliced.slice_seconds = FIRST_SLICE_SECONDS
        elif slot := self._free_slot():
            seconds = min(max(SLICE_SHARE * min(ages), FIRST_SLICE_SECONDS), LONGEST_SLICE_SECONDS)
            if job_id := self._candidate(runs, seconds):
                self._start(slot, job_id, seconds)

    def _candidate(self, runs: list[Run], seconds: float) -> str | None:
        """A job for which a slice of so many seconds would be at least twice its last."""
        with self._database.read() as connection:
            return queue.likeliest_short_job(connection, seconds / 2, {run.claim.kind for run in runs})

    def _free_slot(self) -> Slot | None:
        free = [slot for slot in self._slots if slot.is_free]
        return max(free, key=lambda slot: slot.is_warm, default=None)

    def _start(self, slot: Slot, job_id: str | None = None, slice_seconds: float | None = None) -> bool:
        with self._database.write() as connection:
            claim = queue.claim(connection, self._settings.lease_seconds, job_id)
        if claim:
            slot.start(Run(claim, slice_seconds))
        return claim is not None
