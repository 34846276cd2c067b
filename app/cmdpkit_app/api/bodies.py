"""Requests' bodies: the limits on their size, and JSON that is parsed only once its turn has come.

Starlette's own limits would answer in plain text, without naming the limit. FastAPI's own parser runs on the
event loop, and lets deep nesting and repeated keys by, so no route declares a record as its body.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from anyio import open_file
from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cmdpkit.common.record import Record
from cmdpkit.errors import InputError
from cmdpkit.tables.formats.json_text import parse_json
from cmdpkit_app.api.disks import scratch_folder
from cmdpkit_app.memory import JSON_GROWTH, require_memory
from cmdpkit_app.settings import MB, Settings

# Only a spec has reason to be long.
MAX_PLAIN_REQUEST_MB = 8
# A longer body waits its turn on disk.
HELD_BYTES = MB // 4
_TAKE_FILES = ("/v1/problems", "/v1/datasets", "/v1/policies")


@dataclass(frozen=True)
class Body:
    """Given to `Service.run`, it reaches the work as a `record`, or as bytes if it has none."""

    content: bytes | Path
    record: type[Record] | None = None

    def read(self) -> Record | bytes:
        content = self.content
        require_memory(JSON_GROWTH * (len(content) if isinstance(content, bytes) else content.stat().st_size))
        text = content if isinstance(content, bytes) else content.read_bytes()
        if self.record is None:
            return text
        fields = parse_json(text) if text else None
        if not isinstance(fields, dict | None):
            raise InputError("the body must be a JSON object")
        return self.record.parse(fields or {})


@dataclass(frozen=True)
class JsonBody:
    """The dependency of a route that takes JSON: `Annotated[Body, Depends(JsonBody(Batch))]`."""

    record: type[Record]

    async def __call__(self, request: Request) -> AsyncIterator[Body]:
        async with json_received(request, self.record) as body:
            yield body


@asynccontextmanager
async def json_received(request: Request, record: type[Record]) -> AsyncIterator[Body]:
    async with received(request, record) as body:
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if body.content and not (kind == "application/json" or kind.endswith("+json")):
            raise HTTPException(400, "expected JSON, with the header Content-Type: application/json")
        yield body


@asynccontextmanager
async def received(request: Request, record: type[Record] | None = None) -> AsyncIterator[Body]:
    start, stream = bytearray(), request.stream()
    async for piece in stream:
        start += piece
        if len(start) > HELD_BYTES:
            break
    else:
        yield Body(bytes(start), record)
        return
    async with scratch_folder() as folder:
        async with await open_file(folder / "body", "wb") as file:
            await file.write(start)
            async for piece in stream:
                await file.write(piece)
        yield Body(folder / "body", record)


def route_path(scope: Scope) -> str:
    """Without the prefix under which a proxy publishes the service."""
    return scope["path"].removeprefix(scope.get("root_path", ""))


class BodyLimitMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self.settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        path = route_path(scope)
        if not (path.startswith(_TAKE_FILES) or (path.endswith("/trial/episodes") and is_multipart(request))):
            receive = _limited(request, MAX_PLAIN_REQUEST_MB, "a request")
        elif is_multipart(request):
            receive = _limited(request, self.settings.max_upload_mb, "an upload (CMDPKIT_MAX_UPLOAD_MB)")
        else:
            receive = _limited(request, *spec_limit(self.settings))
        return await self.app(scope, receive, send)


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").startswith("multipart/form-data")


def spec_limit(settings: Settings) -> tuple[int, str]:
    return settings.max_json_mb, "a spec (CMDPKIT_MAX_JSON_MB)"


def check_size(size: int, limit_mb: int, name: str) -> None:
    # FastAPI turns any other error that is raised while it reads a body into a bare 400.
    if size > limit_mb * MB:
        raise HTTPException(413, f"the body is past the limit of {limit_mb:,} MB on {name}")


def _limited(request: Request, limit_mb: int, name: str) -> Receive:
    check_size(int(request.headers.get("content-length", 0)), limit_mb, name)
    size = 0

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        check_size(size, limit_mb, name)
        return message

    return receive
