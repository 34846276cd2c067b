"""From the ids in a job to a task that has passed every check."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import select

from cmdpkit.algorithms import Task, prepare
from cmdpkit_app.store.encoding.records import load_log, load_policy, load_problem
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.schema import lineage


def load_task(database: Database, job: Mapping[Any, Any]) -> Task:
    """`job` is a row of the table of jobs, or a request with the same names."""
    with database.read() as connection:
        problem = load_problem(connection, job["problem_id"])
        log = load_log(connection, job["dataset_id"]) if job["dataset_id"] else None
        policy = load_policy(connection, job["policy_id"]) if job["policy_id"] else None
        if policy is not None and log is not None:
            # An edited download may not name the logs that some job learned this same policy from.
            known = select(lineage.c.dataset_digest).where(lineage.c.policy_digest == policy.digest())
            logs = {*policy.learned_from, *connection.scalars(known)}
            policy = replace(policy, learned_from=tuple(sorted(logs)))
    return prepare(job["algorithm"], problem, log=log, policy=policy, options=job["options"])
