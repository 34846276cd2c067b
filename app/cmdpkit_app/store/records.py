"""Problems, logs and policies, to chunks and back."""

from dataclasses import asdict
from typing import Any

from numpy.typing import NDArray
from sqlalchemy import Connection

from cmdpkit.policy import Policy
from cmdpkit.problem import Problem
from cmdpkit.spec import Spec
from cmdpkit.transitions import Defect, Log, ModelTable, Transitions
from cmdpkit_app.store.chunks import Packed, load_chunks, pack

_TEXTS = ("states", "actions", "notes")
_ROWS = ("state", "action", "next_state", "terminated")
_SIGNAL = "signal:"


def pack_problem(problem: Problem) -> Packed:
    spec = {"spec": problem.spec.model_dump(mode="json")}
    if problem.transitions is None:
        return pack(spec, {})
    fields, arrays = _split_transitions(problem.transitions, "probability", "step")
    return pack(spec | fields, arrays)


def load_problem(connection: Connection, problem_id: str) -> Problem:
    fields, arrays = load_chunks(connection, problem_id)
    transitions = ModelTable(**_join_transitions(fields, arrays)) if arrays else None
    return Problem(Spec.model_validate(fields["spec"]), transitions)


def pack_log(log: Log) -> Packed:
    return pack(*_split_transitions(log, "episode_first"))


def load_log(connection: Connection, dataset_id: str) -> Log:
    return Log(**_join_transitions(*load_chunks(connection, dataset_id)))


def pack_policy(policy: Policy) -> Packed:
    return pack(_take(policy, *_TEXTS), _take(policy, "state", "action", "probability", "step"))


def load_policy(connection: Connection, owner_id: str) -> Policy:
    """By the id of an uploaded policy, or of the job that returned it."""
    fields, arrays = load_chunks(connection, owner_id)
    return Policy(**_texts(fields) | arrays)


def _take(record: object, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(record, name)) is not None}


def _texts(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(fields[name]) for name in _TEXTS}


def _split_transitions(
    table: Transitions, *own_arrays: str
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    defects = {name: asdict(defect) for name, defect in table.defects.items()}
    signals = {_SIGNAL + name: values for name, values in table.signals.items()}
    return _take(table, *_TEXTS) | {"defects": defects}, _take(table, *_ROWS, *own_arrays) | signals


def _join_transitions(fields: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    return {
        **_texts(fields),
        **{name: array for name, array in arrays.items() if not name.startswith(_SIGNAL)},
        "signals": {
            name.removeprefix(_SIGNAL): each for name, each in arrays.items() if name.startswith(_SIGNAL)
        },
        "defects": {name: Defect(**defect) for name, defect in fields["defects"].items()},
    }
