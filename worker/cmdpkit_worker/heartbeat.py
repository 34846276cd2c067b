"""A worker's heartbeat: it renews its leases, says that it is alive, and requeues dead workers' jobs."""

import logging
import math
from collections.abc import Sequence
from time import monotonic

from cmdpkit_app.settings import Settings
from cmdpkit_app.store import queue, workers
from cmdpkit_app.store.queue import Claim
from cmdpkit_app.store.sql.database import Database

logger = logging.getLogger(__name__)

BEATS_PER_LEASE = 8


class Heartbeat:
    def __init__(self, database: Database, settings: Settings, name: str) -> None:
        self._database = database
        self._name = name
        self._slots = settings.workers
        self._lease = settings.lease_seconds
        self._warm = False
        self._last_beat = self._connected_since = -math.inf

    def beat_if_due(self, claims: Sequence[Claim], *, warm: bool) -> None:
        """Call it often. It beats when a beat is due or there is news."""
        if warm == self._warm and monotonic() < self._last_beat + self._lease / BEATS_PER_LEASE:
            return
        with self._database.write() as connection:
            queue.renew(connection, claims, self._lease)
            workers.announce(connection, self._name, slots=self._slots, warm=warm, lease=self._lease)
            requeued = queue.requeue_expired(connection) if self._others_have_had_time() else []
        now = monotonic()
        if self._was_cut_off(now):
            self._connected_since = now
        if warm and not self._warm:
            logger.info("worker ready", extra={"worker": self._name, "slots": self._slots})
        self._last_beat, self._warm = now, warm
        for job_id in requeued:
            logger.warning("job lost its worker", extra={"job_id": job_id})

    def _others_have_had_time(self) -> bool:
        """Leases also run out while the database is down. Live workers get the chance to renew theirs."""
        now = monotonic()
        return not self._was_cut_off(now) and now > self._connected_since + self._lease / 3

    def _was_cut_off(self, now: float) -> bool:
        return now > self._last_beat + self._lease * 2 / 3
