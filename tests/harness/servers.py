"""PostgreSQL and Redis servers of a test's own, on free loopback ports."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import redis

from tests.harness.processes import Program, free_port, require_program


class Postgres(Program):
    stop_signal = signal.SIGINT

    def __init__(self, folder, user="cmdpkit", password="test"):
        # Debian keeps the server's programs off the PATH.
        initdb = require_program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
        self.port = free_port()
        # PostgreSQL refuses to run as root, and no other user can enter root's test folders.
        self.home = Path(tempfile.mkdtemp(prefix="cmdpkit-postgres-"))
        self.data, secret = self.home / "data", self.home / "password"
        secret.write_text(password)
        self.login = f"{user}:{password}"
        options = {"cwd": self.home}
        if os.geteuid() == 0:
            for path in (self.home, secret):
                shutil.chown(path, "nobody")
            options["user"] = "nobody"
        subprocess.run(
            [
                initdb,
                self.data,
                "-U",
                user,
                "--pwfile",
                secret,
                "-A",
                "scram-sha-256",
                "-E",
                "UTF8",
                "--no-sync",
            ],
            check=True,
            capture_output=True,
            **options,
        )
        command = [Path(initdb).with_name("postgres"), "-D", self.data, "-h", "127.0.0.1", "-p", self.port]
        command += ["--unix_socket_directories=", "--dynamic_shared_memory_type=mmap"]
        super().__init__(command, folder / "postgres.log", **options)

    def url(self, database="postgres"):
        return f"postgresql://{self.login}@127.0.0.1:{self.port}/{database}"

    def is_up(self):
        try:
            psycopg.connect(self.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self, name=None):
        """The URL of an empty database."""
        name = name or f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def stop(self):
        super().stop()
        shutil.rmtree(self.home)


class Redis(Program):
    def __init__(self, folder, *arguments):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        command = [require_program("redis-server"), "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        super().__init__([*command, *arguments], folder / "redis.log", cwd=folder)

    def is_up(self):
        try:
            with redis.Redis.from_url(self.url, socket_timeout=5, retry=None) as client:
                return client.ping()
        except redis.AuthenticationError:
            return True
        except redis.RedisError:
            return False


@contextmanager
def running(server):
    try:
        server.start()
        server.wait_until_up()
        yield server
    finally:
        server.stop()
