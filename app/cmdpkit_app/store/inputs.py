"""Problems, datasets and uploaded policies, each kept beside the summary that the API shows."""

from typing import Any, TypeVar

import numpy as np
from sqlalchemy import RowMapping, Table, select

from cmdpkit.data.digests import log_digest
from cmdpkit.data.problem import Problem
from cmdpkit.data.transitions import Log
from cmdpkit.policies.table import Policy
from cmdpkit.results.http_records import DatasetInfo, Page, PolicyInfo, ProblemInfo, Resource
from cmdpkit_app.store.encoding import stored_rows
from cmdpkit_app.store.encoding.chunks import Packed, load_fields
from cmdpkit_app.store.encoding.records import pack_log, pack_policy, pack_problem
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.schema import datasets, policies, problems

Info = TypeVar("Info", bound=Resource)

_TABLES: dict[type[Resource], Table] = {ProblemInfo: problems, DatasetInfo: datasets, PolicyInfo: policies}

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


def get_input(database: Database, info: type[Info], input_id: str) -> Info:
    with database.read() as connection:
        return _describe(info, stored_rows.get(connection, _TABLES[info], input_id))


def get_spec(database: Database, problem_id: str) -> dict[str, Any]:
    with database.read() as connection:
        stored_rows.get(connection, problems, problem_id)
        return load_fields(connection, problem_id)["spec"]


def list_inputs(database: Database, info: type[Info], limit: int, cursor: str | None) -> Page[Info]:
    with database.read() as connection:
        rows, cursor = stored_rows.page(connection, select(_TABLES[info]), limit, cursor)
    return Page(items=[_describe(info, row) for row in rows], next_cursor=cursor)


def delete_input(database: Database, info: type[Info], input_id: str) -> None:
    with database.write() as connection:
        stored_rows.remove(connection, _TABLES[info], input_id)


def _describe(info: type[Info], row: RowMapping) -> Info:
    return info.model_validate({**row, **row["summary"]}, extra="ignore")


def _add(database: Database, info: type[Info], content: Packed, **columns: Any) -> Info:
    with database.write() as connection:
        return _describe(info, stored_rows.add(connection, _TABLES[info], content, **columns))


def _count(labels: int | list[str] | None) -> int | None:
    return len(labels) if isinstance(labels, list) else labels
