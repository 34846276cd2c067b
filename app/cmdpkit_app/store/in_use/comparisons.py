"""A job's policy, compared with another policy or with a log's behaviour."""

from contextlib import suppress

from sqlalchemy import select

from cmdpkit.comparing import Side, compare_on_log, compare_on_model
from cmdpkit.errors import InputError
from cmdpkit.results.in_use import ComparisonQuery, PolicyComparison
from cmdpkit_app.memory import require_memory
from cmdpkit_app.store import jobs, resources
from cmdpkit_app.store.encoding.records import load_log, load_policy, load_problem
from cmdpkit_app.store.in_use.decisions import usage_of
from cmdpkit_app.store.sql import schema
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import NotFoundError

BYTES_PER_CASE, BYTES_PER_CHOICE = 200, 64


def compare(database: Database, job_id: str, query: ComparisonQuery) -> PolicyComparison:
    sides, job_ids = [_of_job(database, job_id, query.which)], [job_id]
    with database.read() as connection:
        is_job = connection.scalar(select(schema.jobs.c.id).filter_by(id=query.against)) is not None
        if query.against_which and not is_job:
            raise InputError("against_which needs against to name a job", field="against_which")
        if query.against and not is_job:
            resources.lock_shared(connection, schema.policies, query.against, field="against")
            sides.append(Side(load_policy(connection, query.against), sides[0].fallback))
    if query.against and is_job:
        sides.append(_of_job(database, query.against, query.against_which))
        job_ids.append(query.against)
    per_case = BYTES_PER_CASE + BYTES_PER_CHOICE * sum(side.most_choices for side in sides)
    sources, horizon = [jobs.get_job(database, each) for each in job_ids], usage_of(database, job_id).horizon
    with database.read() as connection:
        if query.dataset_id:
            resources.lock_shared(connection, schema.datasets, query.dataset_id, field="dataset_id")
        # A finished job outlives its inputs.
        for dataset_id in filter(None, (query.dataset_id, *(job.dataset_id for job in sources))):
            with suppress(NotFoundError):
                log = load_log(connection, dataset_id)
                require_memory(per_case * len(log))
                return compare_on_log(sides, log, horizon, query.limit)
        for job in sources:
            with suppress(NotFoundError):
                if model := (problem := load_problem(connection, job.problem_id)).model:
                    require_memory(per_case * model.space.pairs * (problem.spec.horizon or 1))
                    return compare_on_model(sides, problem, query.limit)
    return compare_on_model(sides, None, query.limit)


def _of_job(database: Database, job_id: str, which: str | None) -> Side:
    owner_id, fallback = jobs.policy_owner(database, job_id, which), usage_of(database, job_id).fallback
    with database.read() as connection:
        return Side(load_policy(connection, owner_id), fallback)
