"""The figures behind the readiness check and the metrics."""

from typing import get_args

from sqlalchemy import Connection, func, select

from cmdpkit.results.http_records import JobState
from cmdpkit_app.store.sql.database import Now
from cmdpkit_app.store.sql.schema import jobs, workers


def ready_slots(connection: Connection) -> int:
    """How many jobs can run at once, on workers that are alive and have compiled their kernels."""
    slots = select(func.sum(workers.c.slots)).where(workers.c.warm, workers.c.expires_at > Now())
    return connection.scalar(slots) or 0


def jobs_by_state(connection: Connection) -> dict[str, int]:
    counts = connection.execute(select(jobs.c.state, func.count()).group_by(jobs.c.state))
    return dict.fromkeys(get_args(JobState), 0) | dict(counts.all())


def longest_wait(connection: Connection) -> float:
    """The age in seconds of the oldest queued job."""
    oldest = select(Now() - jobs.c.created_at).where(jobs.c.state == "queued").order_by(jobs.c.number)
    return connection.scalar(oldest.limit(1)) or 0.0
