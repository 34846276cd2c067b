"""Problems, logs and policies, to chunks and back."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from cmdpkit.common.arrays import Floats
from cmdpkit.data.features import Features
from cmdpkit.data.model import Dynamics, Model
from cmdpkit.data.problem import Problem
from cmdpkit.data.space import Space
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Defect, Log
from cmdpkit.policies.kinds import POLICY_KINDS
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.tables.common.roles import candidates
from cmdpkit_app.store.encoding.chunks import Arrays, Packed, load_chunks, pack

_LABELS = ("states", "actions")
_SPACE = ("terminal", "pair_state", "pair_action")
_OUTCOMES = ("next_state", "ends", "probability")
_LOG = ("state", "action", "next_state", "terminated", "episode_first", "propensity", "batch_first")
_SIGNAL = "signal:"


def pack_problem(problem: Problem) -> Packed:
    """It keeps the model and not its table, so that no job spends time on building the model again."""
    fields, model = {"spec": problem.spec.model_dump(mode="json")}, problem.model
    if model is None:
        return pack(fields, {})
    steps = [_take(step, "pair_first", *_OUTCOMES) | _prefixed(step.signals) for step in model.steps]
    arrays = (
        steps[0]
        if len(steps) == 1
        else {name: np.concatenate([each[name] for each in steps]) for name in steps[0]}
    )
    return pack(
        fields | _take(model.space, *_LABELS) | _take(model, "notes"), _take(model.space, *_SPACE) | arrays
    )


def load_problem(connection: Connection, problem_id: str) -> Problem:
    fields, arrays = load_chunks(connection, problem_id)
    spec = Spec.model_validate(fields["spec"])
    if not arrays:
        return Problem(spec)
    space = Space(**_tuples(fields, *_LABELS), **_pick(arrays, *_SPACE))
    return Problem(spec, model=Model(space, tuple(_steps(space, arrays)), **_tuples(fields, "notes")))


def pack_log(log: Log) -> Packed:
    defects = {name: asdict(defect) for name, defect in log.defects.items()}
    fields = _take(log, *_LABELS, "notes", "flaw") | {"defects": defects, "version": 2}
    arrays = _take(log, *_LOG) | _prefixed(log.signals)
    if log.features:
        fields["features"] = _take(log.features, "names", "categories")
        arrays["features"] = log.features.values
    return pack(fields, arrays)


def load_log(connection: Connection, dataset_id: str) -> Log:
    fields, arrays = load_chunks(connection, dataset_id)
    defects = {name: Defect(**defect) for name, defect in fields["defects"].items()}
    log = Log(
        **_tuples(fields, *_LABELS, "notes"),
        **_pick(arrays, *_LOG),
        signals=_signals(arrays),
        defects=defects,
        features=_features(fields["features"], arrays["features"]) if "features" in fields else None,
        flaw=fields.get("flaw"),
    )
    return log if "version" in fields else _as_read_today(log)


def _features(fields: dict[str, Any], values: Floats) -> Features:
    categories = tuple(None if labels is None else tuple(labels) for labels in fields["categories"])
    return Features(tuple(fields["names"]), categories, values)


def _as_read_today(log: Log) -> Log:
    """Release 0.1.0 took propensities for a signal, and dropped cut-off last rows but not those that end."""
    names = list(log.signals)
    if len(found := candidates(names, "propensity")) == 1:
        chances = log.signals[names[found[0]]]
        if chances.min() > 0 and chances.max() <= 1:
            log = replace(log, propensity=chances)
    if log.terminated.any() and any(note.startswith("Last rows that were cut off") for note in log.notes):
        return replace(
            log,
            flaw="This dataset was stored by release 0.1.0, which dropped the last rows of cut-off records "
            "and so made episodes look shorter than they are. Upload the file again.",
        )
    return log


def pack_policy(policy: AnyPolicy) -> Packed:
    values = _take(policy, *(field.name for field in dataclasses.fields(policy)))
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    return pack({"kind": policy.kind} | {name: values[name] for name in values.keys() - arrays}, arrays)


def load_policy(connection: Connection, owner_id: str) -> AnyPolicy:
    """By the id of an uploaded policy, or of the job that returned it."""
    fields, arrays = load_chunks(connection, owner_id)
    kind = POLICY_KINDS[fields.pop("kind", "table")]
    return kind(**_tuples(fields, *fields) | _pick(arrays, *arrays))


def _steps(space: Space, arrays: Arrays) -> Iterator[Dynamics]:
    stop = 0
    for pair_first in arrays["pair_first"].reshape(-1, space.pairs + 1):
        start, stop = stop, stop + pair_first[-1]
        yield Dynamics(
            state_count=len(space.states),
            pair_first=pair_first,
            signals={name: values[start:stop] for name, values in _signals(arrays).items()},
            **{name: arrays[name][start:stop] for name in _OUTCOMES},
        )


def _take(record: object, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(record, name)) is not None}


def _pick(arrays: Arrays, *names: str) -> dict[str, Any]:
    return {name: arrays.get(name) for name in names}


def _tuples(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: tuple(fields.get(name, ())) for name in names}


def _prefixed(signals: Mapping[str, Floats]) -> dict[str, Floats]:
    return {_SIGNAL + name: values for name, values in signals.items()}


def _signals(arrays: Arrays) -> dict[str, Floats]:
    return {name.removeprefix(_SIGNAL): each for name, each in arrays.items() if name.startswith(_SIGNAL)}
