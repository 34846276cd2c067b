"""Each reply gets safe headers, a line in the log and a metric."""

import logging
import time

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cmdpkit_app.api.access import needs_key
from cmdpkit_app.api.bodies import route_path
from cmdpkit_app.api.service import Service

logger = logging.getLogger(__name__)

# These succeed on a full disk, and leave it as full.
_NEED_NO_ROOM = ("open_session", "close_session", "revoke_key", "cancel_job", "preview_dataset", "decide")


class RecordingMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app = app
        self.service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def recorded_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["X-Content-Type-Options"] = "nosniff"
                if needs_key(route_path(scope)):
                    headers.setdefault("Cache-Control", "no-store")
                self._record(scope, message["status"], time.perf_counter() - start)
            await send(message)

        await self.app(scope, receive, recorded_send)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """Only a route's name is recorded, since a mistaken caller may put a key anywhere in a URL."""
        route = getattr(scope.get("route"), "name", None) or "none"
        self.service.metrics.requests.labels(route, status).observe(seconds)
        fields = {"route": route, "status": status, "seconds": round(seconds, 4)} | scope.get("state", {})
        if status < 400:
            fields |= {
                name: value for name, value in scope.get("path_params", {}).items() if name.endswith("_id")
            }
        if status < 300 and scope["method"] in ("POST", "DELETE") and route not in _NEED_NO_ROOM:
            self.service.disks.note_write()
        # Pages and probes poll all day, so a read that went well is only of interest when debugging.
        is_read = scope["method"] in ("GET", "HEAD") or route == "decide"
        routine = is_read and (status < 400 or route == "read_readiness")
        logger.log(logging.DEBUG if routine else logging.INFO, "request", extra=fields)
