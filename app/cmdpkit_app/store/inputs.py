"""Problems, datasets and uploaded policies, each kept beside the summary that the API shows."""

from typing import Any

import numpy as np

from cmdpkit.data.digests import log_digest
from cmdpkit.data.problem import Problem
from cmdpkit.data.transitions import Log
from cmdpkit.policies.table import Policy
from cmdpkit.results.http_records import DatasetInfo, PolicyInfo, ProblemInfo
from cmdpkit_app.store import resources
from cmdpkit_app.store.encoding.chunks import Packed, load_fields
from cmdpkit_app.store.encoding.records import pack_log, pack_policy, pack_problem
from cmdpkit_app.store.resources import Info
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.schema import problems

SHOWN_LABELS = 200
SHOWN_FIRST_STATES = 20


def add_problem(database: Database, problem: Problem) -> ProblemInfo:
    spec, model = problem.spec, problem.model
    summary = spec.model_dump(
        mode="json", include={"criterion", "maximize", "minimize", "constraints", "ranges"}
    )
    summary |= {
        "states": len(model.space.states) if model else _count(spec.states),
        "actions": len(model.space.actions) if model else _count(spec.actions),
        "transitions": None if problem.transitions is None else len(problem.transitions),
        "notes": problem.notes,
    }
    return _add(database, ProblemInfo, pack_problem(problem), name=spec.name, summary=summary)


def add_dataset(database: Database, log: Log, name: str | None = None) -> DatasetInfo:
    starts = np.bincount(log.first_states)
    commonest = np.argsort(-starts, kind="stable")[:SHOWN_FIRST_STATES]
    summary = {
        "rows": len(log),
        "episodes": log.episodes,
        "states": len(log.states),
        "actions": len(log.actions),
        "state_labels": log.states[:SHOWN_LABELS],
        "action_labels": log.actions[:SHOWN_LABELS],
        "first_states": {log.states[state]: int(starts[state]) for state in commonest if starts[state]},
        "signals": {
            signal: {"min": values.min(), "max": values.max(), "mean": values.mean()}
            for signal, values in log.signals.items()
        },
        "unusable_columns": {column: defect.message for column, defect in log.defects.items()},
        "notes": log.notes,
    }
    return _add(database, DatasetInfo, pack_log(log), name=name, summary=summary, digest=log_digest(log))


def add_policy(database: Database, policy: Policy, name: str | None = None) -> PolicyInfo:
    summary = {
        "rows": len(policy),
        "states": len(policy.states),
        "actions": len(policy.actions),
        "notes": policy.notes,
    }
    return _add(database, PolicyInfo, pack_policy(policy), name=name, summary=summary)


def get_spec(database: Database, problem_id: str) -> dict[str, Any]:
    with database.read() as connection:
        resources.get(connection, problems, problem_id)
        return load_fields(connection, problem_id)["spec"]


def delete_input(database: Database, info: type[Info], input_id: str) -> None:
    with database.write() as connection:
        resources.remove(connection, resources.TABLES[info], input_id)


def _add(database: Database, info: type[Info], content: Packed, **columns: Any) -> Info:
    with database.write() as connection:
        return resources.describe(info, resources.add(connection, resources.TABLES[info], content, **columns))


def _count(labels: int | list[str] | None) -> int | None:
    return len(labels) if isinstance(labels, list) else labels
