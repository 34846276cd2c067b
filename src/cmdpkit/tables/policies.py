"""A policy from a table."""

import re

import numpy as np

from cmdpkit import limits
from cmdpkit.common.labels import preview
from cmdpkit.errors import InputError
from cmdpkit.policies.table import Policy
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.cells.reader import read_table
from cmdpkit.tables.common.roles import POLICY, ColumnMapping, checked_mapping
from cmdpkit.tables.formats.sources import Source


def read_policy(
    source: Source, *, columns: ColumnMapping | None = None, max_bytes: int = limits.MAX_TABLE_BYTES
) -> Policy:
    """Read the columns `state`, `action`, `probability` and, if it changes with time, `step`.

    `columns` maps these names to the table's.
    """
    mapping = checked_mapping(columns)
    if unknown := [ours for ours in mapping if ours not in POLICY.roles]:
        raise InputError(
            f"columns has the key {unknown[0]!r}, but a policy has only {preview(POLICY.roles)}",
            field="columns",
        )
    contents = read_table(source, POLICY, mapping, max_bytes)
    if is_certain := "probability" not in contents.names:
        _refuse_several_actions(contents)
        contents.notes.append("There is no probability column, so each row's action is taken with certainty.")
    origins = contents.labels["origins"].to_pylist() if "origins" in contents.labels else []
    return Policy.from_rows(
        **contents.labelled(),
        probability=np.ones(len(contents)) if is_certain else contents.probability(),
        step=contents.time_steps(),
        notes=tuple(contents.notes),
        learned_from=tuple(dict.fromkeys(re.findall(r"log-(\w+)", " ".join(origins)))),
    )


def _refuse_several_actions(contents: Contents) -> None:
    contents.require("state")
    state, step = contents.codes["state"].astype(np.int64), contents.time_steps()
    repeated = np.ones(len(contents), np.bool_)
    repeated[np.unique(state if step is None else state * 2**32 + step, return_index=True)[1]] = False
    if repeated.any():
        label, row = contents.labels["states"][state[repeated.argmax()]].as_py(), contents.first_row(repeated)
        raise InputError(
            f"state {label!r} comes again in row {row}, but no probability column was recognised: the policy "
            f"has {preview(contents.header, 20)}. Rename one, or map it in columns, as in "
            '{"probability": "its name"}',
            field="columns.probability",
            row=row,
        )
