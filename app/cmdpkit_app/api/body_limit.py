"""Limits on the size of a request. Starlette's own would answer in plain text, without naming the limit."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cmdpkit_app.settings import MB, Settings

# Parsed JSON can take 25 times the memory of its text, and only a spec has reason to be long.
MAX_PLAIN_REQUEST_MB = 8


class BodyLimitMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self.settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        limit_mb, name = self._limit(scope["path"], headers.get("content-type", ""))
        received = 0

        async def counted_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            check_size(received, limit_mb, name)
            return message

        check_size(int(headers.get("content-length", 0)), limit_mb, name)
        return await self.app(scope, counted_receive, send)

    def _limit(self, path: str, content_type: str) -> tuple[int, str]:
        takes_files = path.startswith(("/v1/problems", "/v1/datasets", "/v1/policies"))
        if takes_files and content_type.startswith("multipart/form-data"):
            return self.settings.max_upload_mb, "an upload (CMDPKIT_MAX_UPLOAD_MB)"
        if path == "/v1/problems":
            return spec_limit(self.settings)
        return MAX_PLAIN_REQUEST_MB, "a request"


def spec_limit(settings: Settings) -> tuple[int, str]:
    return settings.max_json_mb, "a spec (CMDPKIT_MAX_JSON_MB)"


def check_size(size: int, limit_mb: int, name: str) -> None:
    if size > limit_mb * MB:
        raise HTTPException(413, f"past the limit of {limit_mb:,} MB on {name}")
