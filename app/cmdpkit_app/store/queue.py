"""The job queue: claims, leases, fenced writes, and the requeueing of jobs whose lease ran out.

A claim gives a job its next attempt number and a lease on the database's clock. The number is a fencing
token: a write holds only while the job is running under it. So a job may start twice, but commits once.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import Connection, Select, Update, bindparam, case, select, tuple_, update

from cmdpkit.tasks.interface import Point
from cmdpkit_app.store import curves
from cmdpkit_app.store.outputs import PackedOutput, save_output
from cmdpkit_app.store.sql.database import Now
from cmdpkit_app.store.sql.schema import jobs

MAX_CRASHES = 5
# A worker with a free slot gets this long to take a job before a busy one gives it a time slice.
SLICE_DELAY_SECONDS = 0.2


@dataclass(frozen=True)
class Claim:
    """One attempt at a job. The fields are the job's columns."""

    id: str
    attempt: int
    algorithm: str
    problem_id: str
    dataset_id: str | None
    policy_id: str | None
    options: dict[str, Any]
    seed: int
    limit_seconds: float
    limit_memory_mb: int
    kind: str

    @property
    def log_fields(self) -> dict[str, object]:
        return {"job_id": self.id, "attempt": self.attempt, "algorithm": self.algorithm}


_other = jobs.alias("other")
_QUEUED = select(_other.c.id).where(_other.c.state == "queued").limit(1)
_FENCED = update(jobs).where(
    jobs.c.id == bindparam("job_id"), jobs.c.attempt == bindparam("token"), jobs.c.state == "running"
)
_SUCCEED = _FENCED.values(state="succeeded", finished_at=Now(), progress=1.0)
_REQUEUED = {"state": "queued", "started_at": None, "progress": 0.0}


def _claiming(choice: Select[str]) -> Update:
    return (
        update(jobs)
        .where(jobs.c.id == choice.with_for_update(skip_locked=True).scalar_subquery())
        .values(
            state="running",
            attempt=jobs.c.attempt + 1,
            started_at=Now(),
            lease_expires_at=Now() + bindparam("lease"),
        )
        .returning(*(jobs.c[field.name] for field in fields(Claim)))
    )


_CLAIM_OLDEST = _claiming(_QUEUED.order_by(_other.c.number))
_CLAIM_BY_ID = _claiming(_QUEUED.where(_other.c.id == bindparam("job_id")))


def claim(connection: Connection, lease: float, job_id: str | None = None) -> Claim | None:
    """Take the oldest queued job, or the given one if it is still queued."""
    if job_id is None:
        row = connection.execute(_CLAIM_OLDEST, {"lease": lease}).first()
    else:
        row = connection.execute(_CLAIM_BY_ID, {"lease": lease, "job_id": job_id}).first()
    if row is None:
        return None
    if row.attempt > 1:
        curves.clear_points(connection, row.id)
    return Claim(*row)


def likeliest_short_job(
    connection: Connection, tried_below: float, busy_kinds: Collection[str]
) -> str | None:
    """The id of the queued job that has outlasted the shortest time slice, and of those the newest."""
    return connection.scalar(
        _QUEUED.where(
            _other.c.tried_seconds < tried_below,
            _other.c.kind.not_in(busy_kinds),
            _other.c.created_at < Now() - SLICE_DELAY_SECONDS,
        ).order_by(_other.c.tried_seconds, _other.c.number.desc())
    )


def renew(connection: Connection, claims: Sequence[Claim], lease: float) -> None:
    mine = tuple_(jobs.c.id, jobs.c.attempt).in_([(each.id, each.attempt) for each in claims])
    connection.execute(
        update(jobs).where(mine, jobs.c.state == "running").values(lease_expires_at=Now() + lease)
    )


def lost(connection: Connection, claims: Sequence[Claim]) -> list[Claim]:
    """The claims whose job was cancelled, deleted or given up for dead."""
    query = select(jobs.c.id, jobs.c.attempt).where(
        jobs.c.id.in_([each.id for each in claims]), jobs.c.state.in_(["running", "succeeded"])
    )
    held = set(connection.execute(query))
    return [each for each in claims if (each.id, each.attempt) not in held]


def report(
    connection: Connection, claim: Claim, progress: float, first_index: int, points: Sequence[Point]
) -> None:
    """Safe to repeat, as after a commit whose answer never came."""
    if _fenced(connection, _FENCED.values(progress=progress), claim) and points:
        curves.clear_points(connection, claim.id, first_index)
        curves.append_points(connection, claim.id, first_index, points)


def succeed(
    connection: Connection, claim: Claim, output: PackedOutput, first_index: int, points: Sequence[Point]
) -> bool:
    """Commit the output with the last points of the curves. False if the claim is no longer held."""
    if held := _fenced(connection, _SUCCEED, claim):
        save_output(connection, claim.id, output)
        if points:
            curves.append_points(connection, claim.id, first_index, points)
    return held


def fail(connection: Connection, claim: Claim, error: str) -> None:
    _fenced(connection, _FENCED.values(state="failed", finished_at=Now(), error=error), claim)


def release(connection: Connection, claim: Claim) -> None:
    """Put a job back in its place in the queue, through no fault of its own."""
    _fenced(connection, _FENCED.values(_REQUEUED), claim)


def end_slice(connection: Connection, claim: Claim, seconds: float) -> None:
    """Release a job, and note that it and the others of its kind need more than so many seconds."""
    release(connection, claim)
    alike = (jobs.c.state == "queued", jobs.c.kind == claim.kind, jobs.c.tried_seconds < seconds)
    connection.execute(update(jobs).where(*alike).values(tried_seconds=seconds))


def record_crash(connection: Connection, claim: Claim, cause: str) -> None:
    _fenced(connection, _FENCED.values(_after_crash(cause)), claim)


def requeue_expired(connection: Connection) -> Sequence[str]:
    """Count a crash against each job whose lease has run out. Returns their ids."""
    expired = select(_other.c.id).where(_other.c.state == "running", _other.c.lease_expires_at < Now())
    return connection.scalars(
        update(jobs)
        .where(jobs.c.id.in_(expired.with_for_update(skip_locked=True)))
        .values(_after_crash("its worker stopped answering"))
        .returning(jobs.c.id)
    ).all()


def _after_crash(cause: str) -> dict[str, Any]:
    last = jobs.c.crashes + 1 >= MAX_CRASHES
    return {
        "crashes": jobs.c.crashes + 1,
        "state": case((last, "failed"), else_="queued"),
        "progress": 0.0,
        "started_at": case((last, jobs.c.started_at)),
        "finished_at": case((last, Now())),
        "error": case((last, f"given up after {MAX_CRASHES} attempts that crashed; on the last, {cause}")),
    }


def _fenced(connection: Connection, statement: Update, claim: Claim) -> bool:
    return connection.execute(statement, {"job_id": claim.id, "token": claim.attempt}).rowcount == 1
