"""A problem from its spec and, if it is known, the table of its model."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cmdpkit import limits
from cmdpkit.common.labels import look_of
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import ModelTable
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.reader import read_table
from cmdpkit.tables.common.roles import MODEL, ColumnMapping, checked_mapping
from cmdpkit.tables.formats.json_text import parse_json
from cmdpkit.tables.formats.sources import Source, readable


def read_problem(
    spec: str | os.PathLike[str] | bytes | Mapping[str, Any],
    transitions: Source | None = None,
    *,
    columns: ColumnMapping | None = None,
    max_bytes: int = limits.MAX_TABLE_BYTES,
) -> Problem:
    """`spec` is a path, the bytes of a JSON file, or its fields.

    The model is the table `transitions` or the spec's inline rows. `columns` maps our names to the table's.
    """
    fields = _fields(spec)
    inline = fields.pop("transitions", None)
    parsed = Spec.parse(fields)
    if inline is not None and transitions is not None:
        raise InputError("the spec has inline transitions, so it takes no table as well", field="transitions")
    # A path here would let a spec, which may come from anyone, open any file.
    if inline is not None and not isinstance(inline, list | tuple):
        raise InputError(
            "transitions in a spec must be a list of rows; pass a table beside the spec", field="transitions"
        )
    source: Source | None = transitions if inline is None else list(inline)
    if source is None:
        return Problem(parsed)
    table = _read_model(source, checked_mapping(columns), max_bytes)
    try:
        return Problem(parsed, table)
    except InputError as error:
        error.args = (f"{error}{_likely_typo(str(error), table)}",)
        raise


def _likely_typo(message: str, table: ModelTable) -> str:
    """A label that is mistyped once takes its row away from the label that was meant."""
    for kind, labels in (("action", table.actions), ("state", table.states)):
        seen: dict[str, str] = {}
        for label in labels:
            other = seen.setdefault(look_of(label), label)
            if other != label and (f"{kind} {label!r}" in message or f"{kind} {other!r}" in message):
                return f". The table has both {other!r} and {label!r}, which are different {kind}s"
    return ""


def _fields(spec: object) -> dict[str, Any]:
    if isinstance(spec, str | os.PathLike):
        with readable(Path(spec)).open("rb") as file:
            spec = file.read(min(Path(spec).stat().st_size, limits.MAX_JSON_BYTES + 1))
    fields = parse_json(spec, field="spec") if isinstance(spec, bytes) else spec
    if not isinstance(fields, Mapping):
        raise InputError("a spec must be a JSON object, with fields such as criterion", field="spec")
    return dict(fields)


def _read_model(source: Source, mapping: ColumnMapping, max_bytes: int) -> ModelTable:
    try:
        contents = read_table(source, MODEL, mapping, max_bytes)
        terminated = contents.flags("terminated")
        contents.require("next_state", unless=terminated)
        return ModelTable(
            probability=contents.probability(), step=contents.time_steps(), **contents.transitions(terminated)
        )
    except InputError as error:
        error.field = error.field or "transitions"
        raise
