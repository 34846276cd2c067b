"""A policy from a table."""

import re

import numpy as np

from cmdpkit import limits
from cmdpkit.policies.table import Policy
from cmdpkit.tables.cells.reader import read_table
from cmdpkit.tables.common.roles import POLICY
from cmdpkit.tables.formats.sources import Source


def read_policy(source: Source, *, max_bytes: int = limits.MAX_TABLE_BYTES) -> Policy:
    """Read the columns `state`, `action`, `probability` and, if it changes with time, `step`."""
    contents = read_table(source, POLICY, {}, max_bytes)
    if is_certain := "probability" not in contents.names:
        contents.notes.append("There is no probability column, so each row's action is taken with certainty.")
    origins = contents.labels["origins"].to_pylist() if "origins" in contents.labels else []
    return Policy.from_rows(
        **contents.labelled(),
        probability=np.ones(len(contents)) if is_certain else contents.probability(),
        step=contents.time_steps(),
        notes=tuple(contents.notes),
        learned_from=tuple(dict.fromkeys(re.findall(r"log-(\w+)", " ".join(origins)))),
    )
