"""The HTTP server around the application."""

import gc
import socket
import sys

import uvicorn
from fastapi import FastAPI

from cmdpkit_app.settings import Settings

# How long a request that is under way may hold up a shutdown.
REQUEST_GRACE_SECONDS = 10
# Longer than clients and proxies keep an idle connection, so that none is closed just as they use it.
KEEP_ALIVE_SECONDS = 125
# After each system call, the event loop waits this long for a busy thread to give up the interpreter.
SWITCH_SECONDS = 0.001
# At Python's 700, parsing JSON of many small lists holds the interpreter three times as long.
OBJECTS_BETWEEN_COLLECTIONS = 50_000
# Each waiting client and each uploaded file holds one. macOS allows no more, and its default is 256.
OPEN_FILES = 10_240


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
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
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
        _allow_many_open_files()
        sys.setswitchinterval(SWITCH_SECONDS)
        # A full collection stops every thread, and would spend most of its time on the imported code.
        gc.freeze()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._waiter.release_all()
        await super().shutdown(sockets)


def _allow_many_open_files() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < OPEN_FILES:
            wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
