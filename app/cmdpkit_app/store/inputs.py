"""Problems, datasets and uploaded policies, each kept beside the summary that the API shows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cmdpkit.data.digests import log_digest
from cmdpkit.data.features import kind_of
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.http_records import DatasetInfo, PolicyInfo, ProblemInfo
from cmdpkit.tables.logs.joining import join_logs, with_origin
from cmdpkit_app.store import resources
from cmdpkit_app.store.encoding.chunks import Packed, load_fields
from cmdpkit_app.store.encoding.records import load_log, load_problem, pack_log, pack_policy, pack_problem
from cmdpkit_app.store.resources import Info
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import NotFoundError
from cmdpkit_app.store.sql.schema import datasets, problems

SHOWN_LABELS = 200
SHOWN_FIRST_STATES = 20
LONGEST_NAME = 200
# A model is built and checked for the rest of its spec.
_FREE_OF_THE_MODEL = ("name", "maximize", "minimize", "constraints")


def add_problem(database: Database, problem: Problem, model_rows: int | None = None) -> ProblemInfo:
    spec, model = problem.spec, problem.model
    summary = spec.model_dump(
        mode="json", include={"criterion", "maximize", "minimize", "constraints", "ranges", "prices"}
    )
    summary |= {
        "states": len(model.space.states) if model else _count(spec.states),
        "actions": len(model.space.actions) if model else _count(spec.actions),
        "transitions": model_rows if problem.transitions is None else len(problem.transitions),
        "notes": problem.notes,
    }
    return _add(database, ProblemInfo, pack_problem(problem), name=spec.name, summary=summary)


def add_with_model(database: Database, spec: Spec, model_of: str) -> ProblemInfo:
    """A new problem that asks another question of a stored one's model."""
    with _naming("model_of"), database.read() as connection:
        rows = resources.get(connection, problems, model_of)["summary"]["transitions"]
        stored = load_problem(connection, model_of)
    if stored.model is None:
        raise InputError(f"problem {model_of} has no model", field="model_of")
    for name in Spec.model_fields:
        if name not in _FREE_OF_THE_MODEL and getattr(spec, name) != getattr(stored.spec, name):
            raise InputError(f"{name} differs from the stored problem's: send the model again", field=name)
    for signal in spec.signals:
        if signal not in stored.spec.signals:
            raise InputError(f"the stored model lacks {signal!r}: send the model again", field="constraints")
    return add_problem(database, Problem(spec, model=stored.model), rows)


def add_dataset(database: Database, log: Log, name: str | None = None) -> DatasetInfo:
    starts = np.bincount(log.state[:0] if log.features else log.first_states)
    commonest = np.argsort(-starts, kind="stable")[:SHOWN_FIRST_STATES]
    summary = {
        "rows": len(log),
        "episodes": log.episodes,
        "states": len(log.states),
        "actions": len(log.actions),
        "state_labels": log.states[:SHOWN_LABELS],
        "action_labels": log.actions[:SHOWN_LABELS],
        "first_states": {log.states[state]: int(starts[state]) for state in commonest if starts[state]},
        "features": dict(_feature_summaries(log)),
        "has_propensities": log.propensity is not None,
        "single_decisions": log.is_single_decisions,
        "file_rows": None if log.batch_first is None else np.diff(log.batch_first).tolist(),
        "signals": {
            signal: {"min": values.min(), "max": values.max(), "mean": values.mean()}
            for signal, values in log.signals.items()
        },
        "unusable_columns": {column: defect.message for column, defect in log.defects.items()},
        "notes": log.notes,
    }
    return _add(database, DatasetInfo, pack_log(log), name=name, summary=summary, digest=log_digest(log))


def _feature_summaries(log: Log) -> Iterator[tuple[str, dict[str, Any]]]:
    if not (features := log.features):
        return
    for at, (name, categories) in enumerate(zip(features.names, features.categories, strict=True)):
        known = features.known(at, len(log))
        summary: dict[str, Any] = {"kind": kind_of(categories), "missing": 1 - len(known) / len(log)}
        if categories is not None:
            summary |= {"categories": len(categories), "category_labels": categories[:SHOWN_LABELS]}
        elif len(known):
            summary |= {"min": known.min(), "max": known.max(), "mean": known.mean()}
        yield name, summary


def extend_dataset(database: Database, log: Log, name: str | None, *, extends: str) -> DatasetInfo:
    """A new dataset, with the rows of a stored one and then these."""
    with _naming("extends"), database.read() as connection:
        earlier_name = resources.get(connection, datasets, extends)["name"]
        earlier = load_log(connection, extends)
    titled = log if log.batch_first is not None else with_origin(log, repr(name or "upload"))
    joined = join_logs([("the stored dataset", earlier), ("the upload", titled)])
    # The newest files are the ones that tell it from the dataset that it extends.
    names = ", ".join(filter(None, (earlier_name, name)))
    return add_dataset(
        database, joined, (names if len(names) <= LONGEST_NAME else f"…{names[1 - LONGEST_NAME :]}") or None
    )


def get_feature_names(database: Database, extends: str) -> tuple[str, ...]:
    with _naming("extends"), database.read() as connection:
        resources.get(connection, datasets, extends)
        return tuple(load_fields(connection, extends).get("features", {}).get("names", ()))


@contextmanager
def _naming(field: str) -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise InputError(str(error), field=field) from None


def add_policy(database: Database, policy: AnyPolicy, name: str | None = None) -> PolicyInfo:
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
