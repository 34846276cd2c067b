"""Tables in replies: paged or whole, as JSON or CSV."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from pydantic_core import to_json

from cmdpkit.results.http_records import Curves, Sent
from cmdpkit.tables.writing import csv_chunks
from cmdpkit_app.api.dependencies import Cursor
from cmdpkit_app.api.service import Service
from cmdpkit_app.store.policy_parts import Matches
from cmdpkit_app.store.sql.database import Database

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
    extremes: bool = False
    """Cut the curves into `max_points` stretches, and keep each number only where it is the least or the
    greatest of its stretch. No spike is lost, and the first and last points stay whole."""


async def curves_reply(
    service: Service, load: Callable[..., Curves], owner_id: str, query: CurvesQuery
) -> Response:
    """`load(database, owner_id, after, max_points, extremes)` gives the curves."""
    body = await service.run(_curves_text, load, owner_id, query)
    return Response(body, **_presentation(query, f"curves-{owner_id}"))


async def policy_reply(
    service: Service, find: Callable[..., Matches], ids: tuple[str, ...], query: PolicyQuery
) -> Response:
    """`find(database, *ids, search, step)` gives the rows. The last of the ids names the file."""
    first, rest = await service.run(_start_page, find, ids, query)
    presentation = _presentation(query, f"policy-{ids[-1]}")
    if rest is None:
        return Response(first, **presentation)

    # Between blocks it holds no share of the limit and no connection, so a slow reader holds up nobody.
    async def blocks() -> AsyncIterator[bytes]:
        yield first
        for start in range(rest.start + _BLOCK_ROWS, rest.stop, _BLOCK_ROWS):
            yield await service.run(_block_text, rest, start)

    return StreamingResponse(blocks(), **presentation)


def _presentation(query: FormatQuery, name: str) -> dict[str, Any]:
    """`name` goes into a header, so it must not be a user's text."""
    if query.format == "json":
        return {"media_type": "application/json"}
    return {
        "media_type": "text/csv",
        "headers": {"Content-Disposition": f'attachment; filename="{name}.csv"'},
    }


def _curves_text(database: Database, load: Callable[..., Curves], owner_id: str, query: CurvesQuery) -> bytes:
    curves = load(database, owner_id, query.after, query.max_points, query.extremes)
    if query.format == "json":
        return to_json(curves)
    names = dict.fromkeys(["index", "iteration", *(each for point in curves.points for each in point)])
    columns = {each: [point.get(each) for point in curves.points] for each in names}
    return "".join(csv_chunks(columns)).encode()


@dataclass(frozen=True)
class _Page:
    matches: Matches
    start: int
    stop: int
    format: str


def _start_page(
    database: Database, find: Callable[..., Matches], ids: tuple[str, ...], query: PolicyQuery
) -> tuple[bytes, _Page | None]:
    """The first block's text, and the page if it has more blocks."""
    matches = find(database, *ids, query.search, query.step)
    start = min(int(query.cursor or 0), matches.total)
    page = _Page(matches, start, _end_of_page(database, matches, start, query.limit), query.format)
    return _block_text(database, page, start), page if page.stop - start > _BLOCK_ROWS else None


def _end_of_page(database: Database, matches: Matches, start: int, limit: int | None) -> int:
    if limit is None or start + limit >= matches.total:
        return matches.total
    near = start + max(limit - matches.actions, 0)
    policy, rows = matches.part(database, near, start + limit + 1)
    changes = np.flatnonzero(np.diff(policy.situations()[rows]))
    return near + int(changes[-1]) + 1 if len(changes) else start + limit


def _block_text(database: Database, page: _Page, start: int) -> bytes:
    stop, total = min(start + _BLOCK_ROWS, page.stop), page.matches.total
    policy, rows = page.matches.part(database, start, stop)
    if page.format == "csv":
        return "".join(csv_chunks(policy.columns(rows), header=start == page.start)).encode()
    text = (b'{"rows":[' if start == page.start else b",") + to_json(list(policy.rows(rows)))[1:-1]
    if stop < page.stop:
        return text
    return text + b"]," + to_json({"total": total, "next_cursor": str(stop) if stop < total else None})[1:]
