"""From the ids in a job to a task that has passed every check."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import select

from cmdpkit.algorithms import Task, prepare
from cmdpkit.data.problem import Problem, count_pairs, declared_count
from cmdpkit.data.transitions import Log
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit_app.memory import require_memory
from cmdpkit_app.store.encoding.records import load_log, load_policy, load_problem
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.schema import lineage

BYTES_PER_STATE, BYTES_PER_PAIR, BYTES_PER_ROW = 200, 48, 24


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
    require_memory(_memory_to_check(problem, log, policy))
    return prepare(job["algorithm"], problem, log=log, policy=policy, options=job["options"])


def _memory_to_check(problem: Problem, log: Log | None, policy: AnyPolicy | None) -> int:
    """A short spec and a short log may still span a large space, which the check builds."""
    spec, tables = problem.spec, [table for table in (log, policy) if table is not None]
    if problem.model:
        states, pairs = len(problem.model.space.states), problem.model.space.pairs
    else:
        allowed = spec.allowed or {}
        named = len(spec.initial or ()) + len(spec.terminal or ()) + len(allowed)
        states = declared_count(spec.states) or named + sum(len(table.states) for table in tables)
        actions = declared_count(spec.actions) or len(
            set().union(*allowed.values(), *(table.actions for table in tables))
        )
        pairs = count_pairs(spec, states, actions)
    policy_cells = 0 if policy is None else pairs * (spec.horizon or 1)
    rows = sum(map(len, tables))
    return BYTES_PER_STATE * states + BYTES_PER_PAIR * pairs + BYTES_PER_ROW * rows + 16 * policy_cells
