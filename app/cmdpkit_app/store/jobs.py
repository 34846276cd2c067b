"""Jobs as users see them: submitting, reading, listing, cancelling and deleting."""

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any, get_args

from sqlalchemy import Connection, Row, RowMapping, bindparam, case, func, select, update
from sqlalchemy.exc import IntegrityError

from cmdpkit.errors import InputError, LimitError
from cmdpkit.results.http_records import (
    UNFINISHED,
    Curves,
    Job,
    JobLimits,
    JobRequest,
    JobState,
    JobSummary,
    Page,
)
from cmdpkit.results.result import Result
from cmdpkit_app.settings import Settings
from cmdpkit_app.store import resources
from cmdpkit_app.store.curves import load_curves
from cmdpkit_app.store.encoding.chunks import discard_chunks
from cmdpkit_app.store.outputs import owner_of
from cmdpkit_app.store.policy_parts import Matches, stored_matches
from cmdpkit_app.store.sql.database import Database, Now
from cmdpkit_app.store.sql.errors import ConflictError, NotFoundError, QueueFullError
from cmdpkit_app.store.sql.schema import datasets, jobs, policies, problems
from cmdpkit_app.store.tasks import load_task

_SUMMARIES = select(jobs.c.number, *jobs.c[*JobSummary.model_fields])
_FINDING = case(
    (jobs.c.policy_rows.is_(None) & jobs.c.outcome.in_(("infeasible", "unbounded")), jobs.c.outcome),
    else_=jobs.c.verdict,
)
_QUEUED = select(func.count()).where(jobs.c.state == "queued")
_OUTLINE = select(jobs.c.state, jobs.c.outcome, jobs.c.policy_rows).where(jobs.c.id == bindparam("id"))
_AGES = select(jobs.c.id, jobs.c.state, Now() - jobs.c.created_at).where(
    jobs.c.id.in_(bindparam("ids", expanding=True))
)


def submit(
    database: Database, settings: Settings, request: JobRequest, idempotency_key: str | None = None
) -> Job:
    """Check a request in full, and only then queue it. A key that was seen before gives its first job."""
    fields = request.model_dump()
    digest = _digest(fields)
    with database.read() as connection:
        if earlier := _submitted_with(connection, idempotency_key, digest):
            return earlier
        _check_room(connection, settings)
        _lock_inputs(connection, request)
    columns = _limits(request.limits, settings) | request.model_dump(exclude={"options", "limits"})
    try:
        columns["options"] = load_task(database, fields).options.model_dump(mode="json")
    except NotFoundError:
        raise InputError("one of the job's inputs has just been deleted") from None
    columns["kind"] = _digest(columns | {"seed": None})
    columns |= {"idempotency_key": idempotency_key, "request_digest": digest}
    try:
        with database.write() as connection:
            _check_room(connection, settings)
            columns["problem_name"] = _lock_inputs(connection, request)
            return _job(resources.add(connection, jobs, **columns))
    except IntegrityError:
        # The same key was submitted while this request was being checked.
        with database.read() as connection:
            if earlier := _submitted_with(connection, idempotency_key, digest):
                return earlier
        raise


def get_job(database: Database, job_id: str) -> Job:
    with database.read() as connection:
        return _job(resources.get(connection, jobs, job_id))


def get_result(database: Database, job_id: str) -> Result:
    job = get_job(database, job_id)
    if job.result is None:
        raise _without_result(job_id, job.state)
    return job.result


def get_curves(
    database: Database, job_id: str, after: int, max_points: int | None, extremes: bool = False
) -> Curves:
    with database.read() as connection:
        _outline(connection, job_id)
        return load_curves(connection, job_id, after, max_points, extremes)


def check_has_policy(database: Database, job_id: str) -> None:
    with database.read() as connection:
        state, outcome, policy_rows = _outline(connection, job_id)
    if state != "succeeded":
        raise _without_result(job_id, state)
    if policy_rows is None:
        raise NotFoundError(f"job {job_id} returned no policy; its outcome is {outcome}")


def policy_owner(database: Database, job_id: str, which: str | None) -> str:
    """The id under which this policy of the job is stored."""
    check_has_policy(database, job_id)
    if which and which not in (names := get_result(database, job_id).alternatives):
        raise NotFoundError(
            f"job {job_id} has no {which}" + (f"; it has {', '.join(names)}" if names else "")
        )
    return owner_of(job_id, which)


def policy_matches(
    database: Database, job_id: str, text: str, step: int | None, *, which: str | None
) -> Matches:
    return stored_matches(database, policy_owner(database, job_id, which), text, step)


def list_jobs(
    database: Database, filters: Mapping[str, str], limit: int, cursor: str | None
) -> Page[JobSummary]:
    columns, query = dict(filters), _SUMMARIES
    if text := columns.pop("search", None):
        named = jobs.c.problem_name.icontains(text, autoescape=True)
        query = query.where(named | jobs.c.id.endswith(text, autoescape=True))
    if finding := columns.pop("finding", None):
        query = query.where(_FINDING.in_([finding]))
    with database.read() as connection:
        rows, cursor = resources.page(connection, query.filter_by(**columns), limit, cursor)
    return Page[JobSummary].model_validate({"items": rows, "next_cursor": cursor}, extra="ignore")


def ages_of_unfinished(database: Database, job_ids: Collection[str]) -> dict[str, float]:
    """The seconds since each of these jobs was submitted, leaving out those that have finished."""
    # The state is tested here, since in SQL it would tempt the planner to walk the whole queue.
    with database.read() as connection:
        rows = connection.execute(_AGES, {"ids": list(job_ids)})
        return {job_id: age for job_id, state, age in rows if state in UNFINISHED}


def count_by_state(connection: Connection) -> dict[str, int]:
    counts = connection.execute(select(jobs.c.state, func.count()).group_by(jobs.c.state))
    return dict.fromkeys(get_args(JobState), 0) | dict(counts.all())


def longest_wait(connection: Connection) -> float:
    """The age in seconds of the oldest queued job."""
    oldest = select(Now() - jobs.c.created_at).where(jobs.c.state == "queued").order_by(jobs.c.number)
    return connection.scalar(oldest.limit(1)) or 0.0


def cancel_job(database: Database, job_id: str) -> Job:
    """A job that has finished is left as it is. A running job's worker finds that it has lost it."""
    with database.write() as connection:
        unfinished = update(jobs).where(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED))
        connection.execute(unfinished.values(state="cancelled", finished_at=Now()))
        return _job(resources.get(connection, jobs, job_id))


def delete_job(database: Database, job_id: str) -> list[str]:
    """Returns the ids of its alternative policies, which are left to erase."""
    with database.write() as connection:
        if (job := _job(resources.get(connection, jobs, job_id))).state in UNFINISHED:
            raise ConflictError(f"job {job_id} is {job.state}; cancel it first")
        resources.remove(connection, jobs, job_id)
        others = [owner_of(job_id, which) for which in job.result.alternatives] if job.result else []
        for owner_id in others:
            discard_chunks(connection, owner_id)
        return others


def _outline(connection: Connection, job_id: str) -> Row[str, str | None, int | None]:
    """Without the result, which may be large."""
    if (row := connection.execute(_OUTLINE, {"id": job_id}).first()) is None:
        raise resources.not_found(jobs, job_id)
    return row


def _without_result(job_id: str, state: str) -> ConflictError:
    return ConflictError(f"job {job_id} has no result; its state is {state}")


def _job(row: RowMapping) -> Job:
    limits = {"seconds": row["limit_seconds"], "memory_mb": row["limit_memory_mb"]}
    return resources.describe(Job, {**row, "limits": limits})


def _digest(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _submitted_with(connection: Connection, idempotency_key: str | None, digest: str) -> Job | None:
    if idempotency_key is None:
        return None
    row = connection.execute(select(jobs).where(jobs.c.idempotency_key == idempotency_key)).mappings().first()
    if row and row["request_digest"] != digest:
        raise InputError(
            f"this Idempotency-Key was used for a different request, which became job {row['id']}",
            field="Idempotency-Key",
        )
    return _job(row) if row else None


def _check_room(connection: Connection, settings: Settings) -> None:
    if connection.execute(_QUEUED).scalar_one() >= settings.max_queued_jobs:
        raise QueueFullError(
            f"the queue is at its limit of {settings.max_queued_jobs:,} jobs (CMDPKIT_MAX_QUEUED_JOBS); "
            "try again when some have started"
        )


def _limits(asked: JobLimits, settings: Settings) -> dict[str, Any]:
    limits = {}
    for name, most in (("seconds", settings.job_seconds), ("memory_mb", settings.job_memory_mb)):
        limits[f"limit_{name}"] = value = getattr(asked, name) or most
        if value > most:
            raise LimitError(
                f"limits.{name} is past the limit of {most:,.0f} (CMDPKIT_JOB_{name.upper()})",
                field=f"limits.{name}",
            )
    return limits


def _lock_inputs(connection: Connection, request: JobRequest) -> str | None:
    """Check that the inputs exist, and keep them until the transaction ends. Returns the problem's name."""
    if request.dataset_id:
        resources.lock_shared(connection, datasets, request.dataset_id, field="dataset_id")
    if request.policy_id:
        of_job = connection.scalar(select(jobs.c.id).where(jobs.c.id == request.policy_id))
        row = resources.lock_shared(
            connection, jobs if of_job else policies, request.policy_id, field="policy_id"
        )
        if of_job and row["policy_rows"] is None:
            raise InputError(f"job {of_job} has no policy; its state is {row['state']}", field="policy_id")
    return resources.lock_shared(connection, problems, request.problem_id, field="problem_id")["name"]
