"""Tables in replies: paged or whole, as JSON or CSV."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from pydantic_core import to_json

from cmdpkit.common.arrays import Offsets
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.http_records import Curves, Sent
from cmdpkit.tables.writing import csv_chunks
from cmdpkit_app.api.dependencies import Cursor

ALSO_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}
# A large policy is sent a block at a time, so that it is never held as Python objects.
_BLOCK_ROWS = 10_000


class FormatQuery(Sent):
    format: Literal["json", "csv"] = "json"


class PolicyQuery(FormatQuery):
    limit: Annotated[int, Field(ge=1)] | None = None
    """The most rows on a page, which ends early rather than split a state. Every row by default."""
    cursor: Cursor | None = None
    """The `next_cursor` of the page before."""
    search: str = ""
    """Only states whose label contains this, in any letter case."""
    step: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    """Only this step, if the policy changes with time."""


class CurvesQuery(FormatQuery):
    after: Annotated[int, Field(ge=-1, lt=2**53)] = -1
    """Only points with a greater `index`."""
    max_points: Annotated[int, Field(ge=1)] | None = None
    """Thin the points evenly, keeping the last."""


def curves_reply(curves: Curves, query: CurvesQuery, name: str) -> Response:
    if query.format == "json":
        return Response(to_json(curves), media_type="application/json")
    names = dict.fromkeys(["index", "iteration", *(each for point in curves.points for each in point)])
    columns = {each: [point.get(each) for point in curves.points] for each in names}
    return _csv_reply(csv_chunks(columns), name)


def _csv_reply(text: Iterable[str], name: str) -> Response:
    """`name` goes into a header, so it must not be a user's text."""
    return StreamingResponse(
        text, 200, {"Content-Disposition": f'attachment; filename="{name}.csv"'}, "text/csv"
    )


def policy_reply(policy: AnyPolicy, query: PolicyQuery, name: str) -> Response:
    matches = policy.matching(query.search, query.step)
    start = int(query.cursor or 0)
    stop = _end_of_page(policy, matches, start, query.limit)
    blocks = np.split(matches[start:stop], range(_BLOCK_ROWS, stop - start, _BLOCK_ROWS))
    if query.format == "csv":
        texts = (csv_chunks(policy.columns(rows), header=at == 0) for at, rows in enumerate(blocks))
        return _csv_reply(map("".join, texts), name)
    ending = {"total": len(matches), "next_cursor": str(stop) if stop < len(matches) else None}
    return StreamingResponse(_policy_json(policy, blocks, ending), media_type="application/json")


def _end_of_page(policy: AnyPolicy, matches: Offsets, start: int, limit: int | None) -> int:
    if limit is None or start + limit >= len(matches):
        return len(matches)
    changes = np.diff(policy.situations()[matches[start : start + limit + 1]]) != 0
    return start + (int(np.flatnonzero(changes)[-1]) + 1 if changes.any() else limit)


def _policy_json(policy: AnyPolicy, blocks: list[Offsets], ending: dict[str, Any]) -> Iterator[bytes]:
    for at, rows in enumerate(blocks):
        yield (b"," if at else b'{"rows":[') + to_json(list(policy.rows(rows)))[1:-1]
    yield b"]," + to_json(ending)[1:]
