"""The decisions of a job's policy."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from cmdpkit.deciding import draw_decisions, within
from cmdpkit.results.in_use import DecisionRequest
from cmdpkit_app.store import jobs
from cmdpkit_app.store.in_use.held_policies import chooser_for
from cmdpkit_app.store.outputs import owner_of
from cmdpkit_app.store.sql import schema
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import NotFoundError

_USAGE = (
    select(schema.job_specs.c.fallback, schema.job_specs.c.horizon)
    .select_from(schema.jobs.outerjoin(schema.job_specs))
    .where(schema.jobs.c.id == bindparam("id"), schema.jobs.c.policy_rows.is_not(None))
)


class Usage(NamedTuple):
    fallback: str | None = None
    horizon: int | None = None


def usage_of(database: Database, job_id: str) -> Usage:
    """Raises unless the job has a policy now, which is what makes a deletion take effect everywhere."""
    with database.read() as connection:
        row = connection.execute(_USAGE, {"id": job_id}).first()
    if row is None:
        jobs.check_has_policy(database, job_id)
        return usage_of(database, job_id)  # it has just succeeded
    return Usage(*row)


def decide(database: Database, job_id: str, which: str | None, request: DecisionRequest) -> dict[str, Any]:
    """The fields of `Decisions`."""
    usage = usage_of(database, job_id)
    rows = within(request.rows, usage.horizon)
    try:
        policy = chooser_for(database, owner_of(job_id, which), rows)
    except NotFoundError:
        jobs.policy_owner(database, job_id, which)  # for its clearer error
        raise
    return {"decisions": draw_decisions(policy, rows, usage.fallback, request.seed)}
