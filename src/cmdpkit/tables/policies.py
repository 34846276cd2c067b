"""A policy from a table."""

import re

import numpy as np

from cmdpkit import limits
from cmdpkit.common.labels import preview
from cmdpkit.errors import InputError
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.policies.table import Policy
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.cells.reader import read_table
from cmdpkit.tables.common.roles import POLICY, RULES, ColumnMapping, checked_mapping
from cmdpkit.tables.formats.sources import Source
from cmdpkit.tables.rules import rules_of


def read_policy(
    source: Source, *, columns: ColumnMapping | None = None, max_bytes: int = limits.MAX_TABLE_BYTES
) -> AnyPolicy:
    """Read the columns `state`, `action`, `probability` and, if it changes with time, `step`.

    Rules over features have `when` in place of `state`. `columns` maps these names to the table's.
    """
    mapping = checked_mapping(columns)
    if unknown := [ours for ours in mapping if ours not in (*POLICY.roles, *RULES.roles)]:
        raise InputError(
            f"columns has the key {unknown[0]!r}, but a policy has only {preview(POLICY.roles)}",
            field="columns",
        )
    contents = read_table(source, POLICY, mapping, max_bytes)
    if is_certain := "probability" not in contents.names:
        _refuse_several_actions(contents)
        contents.notes.append("There is no probability column, so each row's action is taken with certainty.")
    origins = contents.labels["origins"].to_pylist() if "origins" in contents.labels else []
    learned_from = tuple(dict.fromkeys(re.findall(r"log-(\w+)", " ".join(origins))))
    probability = np.ones(len(contents)) if is_certain else contents.probability()
    if "when" in contents.names:
        return rules_of(contents, probability, learned_from)
    return Policy.from_rows(
        **contents.labelled(),
        probability=probability,
        step=contents.time_steps(),
        notes=tuple(contents.notes),
        learned_from=learned_from,
    )


def _refuse_several_actions(contents: Contents) -> None:
    role, kind = ("when", "rules") if "when" in contents.names else ("state", "states")
    contents.require(role)
    state, step = contents.codes[role].astype(np.int64), contents.time_steps()
    repeated = np.ones(len(contents), np.bool_)
    repeated[np.unique(state if step is None else state * 2**32 + step, return_index=True)[1]] = False
    if repeated.any():
        label, row = contents.labels[kind][state[repeated.argmax()]].as_py(), contents.first_row(repeated)
        raise InputError(
            f"{role} {label!r} comes again in row {row}, but no probability column was recognised: the "
            f"policy has {preview(contents.header, 20)}. Rename one, or map it in columns, as in "
            '{"probability": "its name"}',
            field="columns.probability",
            row=row,
        )
