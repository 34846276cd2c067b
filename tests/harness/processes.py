"""Programs that a test starts, and can kill, freeze and start again."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

# Generous, so that a crowded machine slows a test and does not fail it.
PATIENCE = 180


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, what, timeout=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.1)
    return value


def require_program(name, *folders):
    """The path of a program. Without it the test is skipped, or fails in CI."""
    path = shutil.which(name, path=os.pathsep.join(map(str, [*folders, os.environ["PATH"]])))
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return path


class Program:
    """A command with all of its descendants. Its output is appended to `log`."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, log, **popen_options):
        self.command = [str(word) for word in command]
        self.log = Path(log)
        self.popen_options = popen_options
        self.process = None
        self._frozen = []

    def is_up(self):
        return True

    def start(self):
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **self.popen_options,
            )

    def wait_until_up(self):
        wait_until(lambda: not self.is_running() or self.is_up(), f"{self.log.stem} to start")
        if not self.is_running():
            raise RuntimeError(f"{self.log.stem} exited at start:\n{self.output()[-4000:]}")

    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def output(self):
        return self.log.read_text(errors="replace")

    def family(self):
        if not self.is_running():
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def freeze(self):
        # PostgreSQL's children leave the process group. The second pass finds any that were born meanwhile.
        for _ in range(2):
            self._frozen = self.family()
            _each(self._frozen, psutil.Process.suspend)

    def thaw(self):
        _each(self._frozen, psutil.Process.resume)

    def kill(self):
        """As in a power cut: nothing gets a chance to clean up."""
        self.freeze()
        _each(self._frozen, psutil.Process.kill)
        if self.process is not None:
            self.process.wait()
        wait_until(lambda: not any(map(is_alive, self._frozen)), f"{self.log.stem} to die")

    def stop(self):
        """Ask it to stop, and wait until it has."""
        if self.is_running():
            self.thaw()
            self.process.send_signal(self.stop_signal)
            try:
                self.process.wait(PATIENCE)
            finally:
                self.kill()

    def restart(self):
        self.kill()
        self.start()
        self.wait_until_up()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _each(processes, action):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            action(process)
