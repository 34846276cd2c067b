"""Processes for jobs and for the API's largest work.

Only in a process of its own can work be stopped inside a native call, or run out of memory alone. On Linux
each is forked from a server that has imported the code and run none of it, so it starts in milliseconds and
inherits no thread pool or connection. On macOS and Windows, where forking is unsafe or absent, each starts
afresh.
"""

import atexit
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from cmdpkit_app.logs import configure_logging
from cmdpkit_app.settings import MB

# The first is the system's default.
_FORKS = multiprocessing.get_all_start_methods()[0] != "spawn"
_SIGKILL = 9
# Starting a process polls all the others, which races with joining one of them in another thread.
_start_or_join = threading.Lock()

PROCESS_DIED = (EOFError, ConnectionError, psutil.NoSuchProcess)
"""What is raised once a process is gone."""


def prepare_processes(modules: list[str], *, now: bool) -> None:
    """Name the modules that they will need. With `now`, the fork server imports them in the background."""
    atexit.register(_kill_all)
    if _FORKS:
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload([__name__, *modules])
        if now:
            forkserver.ensure_running()


def _kill_all() -> None:
    """Python would wait for them at exit, after a SIGTERM that they ignore."""
    for process in multiprocessing.active_children():
        process.kill()


class ChildProcess:
    def __init__(self, log_level: str) -> None:
        context: Any = multiprocessing.get_context("forkserver" if _FORKS else "spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_answer_calls, args=(theirs, log_level), daemon=True)
        with _start_or_join, theirs:
            self._process.start()
        self._handle = psutil.Process(self._process.pid)

    def begin(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Start `function(*arguments)`."""
        self._pipe.send((function, arguments))

    def is_done(self, timeout: float | None = 0) -> bool:
        """Whether the call has returned or the process has died."""
        return self._pipe.poll(timeout)

    def result(self) -> Any:
        return self._pipe.recv()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self.begin(function, *arguments)
        return self.result()

    def memory_mb(self) -> float:
        return self._handle.memory_info().rss / MB

    def cpu_seconds(self) -> float:
        return sum(self._handle.cpu_times()[:2])

    def kill(self) -> str:
        """Returns how the process ended, which is of interest if it had died already."""
        with suppress(psutil.NoSuchProcess):
            self._handle.kill()
        with _start_or_join:
            self._process.join()
        code = self._process.exitcode or 0
        if code == -_SIGKILL:
            return "its process was killed, as happens when the machine runs out of memory"
        return f"its process ended with {signal.strsignal(-code) if code < 0 else f'the status {code}'}"


def _answer_calls(pipe: Connection, log_level: str) -> None:
    # These reach the whole process group, and it is the parent that decides when the work must stop.
    for request_to_stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request_to_stop, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(OSError):
        # When memory runs out, Linux should kill this work and not the service or its database.
        Path("/proc/self/oom_score_adj").write_text("1000")
    configure_logging(log_level)
    with suppress(EOFError, ConnectionError):
        while True:
            function, arguments = pipe.recv()
            pipe.send(function(*arguments))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
