"""Limits on a request's body. Starlette's own would answer in plain text, without naming the limit."""

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cmdpkit.tables.formats.json_text import parse_json
from cmdpkit_app.settings import MB, Settings

# Parsed JSON can take 25 times the memory of its text, and only a spec has reason to be long.
MAX_PLAIN_REQUEST_MB = 8
_TAKE_FILES = ("/v1/problems", "/v1/datasets", "/v1/policies")


class BodyLimitMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self.settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        if not scope["path"].startswith(_TAKE_FILES):
            receive = await _strict_json(Request(scope, _limited(request, MAX_PLAIN_REQUEST_MB, "a request")))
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
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check_size(received, limit_mb, name)
        return message

    return receive


async def _strict_json(request: Request) -> Receive:
    """Refuse the deep nesting and repeated keys that FastAPI's parser lets by, and then replay the body."""
    body = await request.body()
    if body:
        parse_json(body)
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return receive
