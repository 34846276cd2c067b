"""The rows of a log, as the cases that a policy decides."""

from collections.abc import Iterable

import numpy as np

from cmdpkit.common.arrays import Offsets
from cmdpkit.common.labels import preview
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.policies.protocol import AnyPolicy, CaseColumns, spelled_as
from cmdpkit.policies.rules import RulePolicy
from cmdpkit.policies.table import Policy


def columns_read(policy: AnyPolicy) -> tuple[str, ...]:
    if isinstance(policy, RulePolicy):
        return tuple(policy.features)
    return ("state", "step") if isinstance(policy, Policy) and policy.step is not None else ("state",)


def features_read(*policies: AnyPolicy) -> tuple[str, ...]:
    """The `features` with which to read a log for these policies. None, if labelled states serve them."""
    names = dict.fromkeys(name for each in policies for name in columns_read(each) if name != "step")
    return () if names.keys() <= {"state"} else tuple(names)


def cases_of(log: Log, rows: Offsets, columns: Iterable[str]) -> CaseColumns:
    features, cells = log.features, {}
    for name in columns:
        if features and (logged := spelled_as(name, features.names)) in features.names:
            cells[name] = features.cells(features.names.index(logged), log.state[rows])
        elif name == "step":
            cells[name] = log.steps[rows]
        elif name == "state" and not features:
            cells[name] = np.array(log.states, object)[log.state[rows]]
        else:
            has = f"the features {preview(features.names)}" if features else "states, and no features"
            raise InputError(f"the policy reads {name!r}, but the log has {has}", field="features")
    return CaseColumns(cells, len(rows))
