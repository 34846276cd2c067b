"""A policy from a table."""

import re

import numpy as np

from cmdpkit import limits
from cmdpkit.policies.table import Policy
from cmdpkit.tables.cells.label_column import used_labels
from cmdpkit.tables.cells.reader import read_table
from cmdpkit.tables.formats.sources import Source
from cmdpkit.tables.roles import POLICY


def read_policy(source: Source, *, max_bytes: int = limits.MAX_TABLE_BYTES) -> Policy:
    """Read the columns `state`, `action`, `probability` and, if it changes with time, `step`."""
    contents = read_table(source, POLICY, {}, max_bytes)
    contents.require("state")
    contents.require("action")
    if is_certain := "probability" not in contents.names:
        contents.notes.append("There is no probability column, so each row's action is taken with certainty.")
    states, (state,) = used_labels(contents.labels["states"], contents.codes["state"])
    actions, (action,) = used_labels(contents.labels["actions"], contents.codes["action"])
    origins = contents.labels["origins"].to_pylist() if "origins" in contents.labels else []
    return Policy.from_rows(
        states=states,
        actions=actions,
        state=state,
        action=action,
        probability=np.ones(len(contents)) if is_certain else contents.probability(),
        step=contents.time_steps(),
        notes=tuple(contents.notes),
        learned_from=tuple(dict.fromkeys(re.findall(r"log-(\w+)", " ".join(origins)))),
    )
