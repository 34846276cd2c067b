"""The outermost middleware: each reply gets safe headers, a line in the log and a metric."""

import logging
import time

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cmdpkit_app.api.access import needs_key
from cmdpkit_app.api.metrics import Metrics

logger = logging.getLogger(__name__)


class RecordingMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app = app
        self.metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def recorded_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["X-Content-Type-Options"] = "nosniff"
                if needs_key(scope["path"]):
                    headers.setdefault("Cache-Control", "no-store")
                self._record(scope, message["status"], time.perf_counter() - start)
            await send(message)

        await self.app(scope, receive, recorded_send)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """Only a route's name is recorded, since a mistaken caller may put a key anywhere in a URL."""
        route = getattr(scope.get("route"), "name", None) or "none"
        self.metrics.requests.labels(route, status).observe(seconds)
        fields = {"route": route, "status": status, "seconds": round(seconds, 4)} | scope.get("state", {})
        if status < 400:
            fields |= {
                name: value for name, value in scope.get("path_params", {}).items() if name.endswith("_id")
            }
        # Pages and probes poll all day, so a read that went well is only of interest when debugging.
        routine = scope["method"] in ("GET", "HEAD") and (status < 400 or route == "read_readiness")
        logger.log(logging.DEBUG if routine else logging.INFO, "request", extra=fields)
