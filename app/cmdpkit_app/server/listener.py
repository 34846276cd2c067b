"""The HTTP server around the application."""

import gc
import socket
import sys

import uvicorn
from fastapi import FastAPI

from cmdpkit_app.settings import Settings

# How long a request that is under way may hold up a shutdown.
REQUEST_GRACE_SECONDS = 10
# After each system call, the event loop waits this long for a busy thread to give up the interpreter.
SWITCH_SECONDS = 0.001


class Server(uvicorn.Server):
    """It listens as soon as it is built, so that its address is known before it runs."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                host=settings.host,
                port=settings.port,
                log_config=None,
                access_log=False,
                server_header=False,
                ws="none",
                timeout_graceful_shutdown=REQUEST_GRACE_SECONDS,
            )
        )
        self._root_path = settings.root_path
        self._waiter = app.state.service.waiter
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family)
        # asyncio sends small replies without delay only on a socket that names its protocol.
        self.socket = socket.socket(proto=socket.IPPROTO_TCP, fileno=listener.detach())

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.config.host, self.config.host)
        return (
            f"http://{f'[{host}]' if ':' in host else host}:{self.socket.getsockname()[1]}{self._root_path}"
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        sys.setswitchinterval(SWITCH_SECONDS)
        # A full collection stops every thread, and would spend most of its time on the imported code.
        gc.freeze()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._waiter.release_all()
        await super().shutdown(sockets)
