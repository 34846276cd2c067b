"""A solver process. Only a process of its own lets a job be stopped inside a native call, or crash alone.

Each is forked from a fork server that has imported the solvers and run none of them, so a new one starts in
milliseconds and inherits no thread pool or connection.
"""

import atexit
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import walk_packages
from typing import Any

import psutil

from cmdpkit.algorithms import ALGORITHMS
from cmdpkit_app.logs import configure_logging
from cmdpkit_app.settings import MB

# Starting a process polls all the others, which races with joining one of them in another thread.
_start_or_join = threading.Lock()

PROCESS_DIED = (EOFError, ConnectionError, psutil.NoSuchProcess)
"""What is raised once a solver process is gone."""


def start_fork_server() -> None:
    """Returns at once, while the fork server goes on importing."""
    forkserver.set_forkserver_preload(
        [__name__, "cmdpkit_worker.runner", "cmdpkit_worker.warm_up", *solver_modules()]
    )
    forkserver.ensure_running()
    atexit.register(_kill_all)


def _kill_all() -> None:
    """Python would wait for them at exit, after a SIGTERM that they ignore."""
    for process in multiprocessing.active_children():
        process.kill()


def solver_modules() -> list[str]:
    """The algorithms' modules, and all of the packages that they use, parts of which load only on use."""
    packages = {module.rpartition(".")[0] for module in ALGORITHMS.values()} - {"", "cmdpkit"}
    packages |= {"cmdpkit.markov", "cmdpkit.certificates"}
    walks = (walk_packages(import_module(package).__path__, f"{package}.") for package in packages)
    return sorted({*ALGORITHMS.values(), *(module.name for walk in walks for module in walk)})


class SolverProcess:
    def __init__(self, log_level: str) -> None:
        context = multiprocessing.get_context("forkserver")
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
        if code == -signal.SIGKILL:
            return "its process was killed, as happens when the machine runs out of memory"
        return f"its process ended with {signal.strsignal(-code) if code < 0 else f'the status {code}'}"


def _answer_calls(pipe: Connection, log_level: str) -> None:
    # These reach the whole process group, and it is the parent that decides when a job must stop.
    for request_to_stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request_to_stop, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(OSError):
        # When memory runs out, Linux should kill a job and not the service or its database.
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
