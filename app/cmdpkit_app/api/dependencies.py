"""Parameters that many routes take."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request
from pydantic import Field

from cmdpkit.results.http_records import Id, Sent
from cmdpkit_app.api.service import Service


async def _service(request: Request) -> Service:
    return request.app.state.service


Cursor = Annotated[str, Field(pattern=r"^[0-9]{1,18}$")]


class PageQuery(Sent):
    limit: Annotated[int, Field(ge=1, le=1000)] = 50
    cursor: Cursor | None = None
    """The `next_cursor` of the page before."""


ServiceDep = Annotated[Service, Depends(_service)]
PathId = Annotated[Id, Path()]
Paging = Annotated[PageQuery, Query()]
