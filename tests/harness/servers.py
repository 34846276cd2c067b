"""PostgreSQL, PgBouncer, Redis and nginx servers of a test's own, on free loopback ports."""

import os
import secrets
import shutil
import signal
import socket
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


class Listening(Program):
    """A server that is up once its `port` takes a connection."""

    def is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class TlsRedis(Listening):
    def __init__(self, folder, certificate, password):
        self.port, self.password = free_port(), password
        command = [require_program("redis-server"), "--bind", "127.0.0.1", "--save", "", "--port", 0]
        command += ["--tls-port", self.port, "--tls-auth-clients", "no", "--requirepass", password]
        command += ["--tls-cert-file", certificate, "--tls-key-file", certificate.with_suffix(".key")]
        super().__init__(command, folder / "redis.log", cwd=folder)


class PgBouncer(Listening):
    """In transaction mode, with so few sessions that clients keep getting each other's."""

    def __init__(self, folder, postgres):
        program, self.port = require_program("pgbouncer", "/usr/sbin"), free_port()
        self.postgres = postgres
        # It refuses to run as root too, so its files go where PostgreSQL's are.
        users, settings = (postgres.home / f"pgbouncer-{self.port}.{kind}" for kind in ("txt", "ini"))
        users.write_text('"{}" "{}"\n'.format(*postgres.login.split(":")))
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {self.port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {users}\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        super().__init__([program, settings], folder / "pgbouncer.log", **postgres.popen_options)

    def new_database(self):
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{self.port}/")


class Nginx(Listening):
    def __init__(self, folder, port, server_block):
        self.port = port
        folders = "".join(
            f"{kind}_temp_path {folder / kind};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        # One process, as this user, so that it can read the test's folder.
        (settings := folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder / 'nginx.pid'}; error_log stderr; events {{}}\n"
            f"{'user root;' if os.geteuid() == 0 else ''} http {{ access_log off; {folders}\n{server_block}}}"
        )
        command = [require_program("nginx", "/usr/sbin"), "-p", folder, "-e", "stderr", "-c", settings]
        super().__init__(command, folder / "nginx.log")


def self_signed(folder, name):
    """The file of a new certificate for this host name. Its key is beside it, with the suffix .key."""
    path = folder / f"{secrets.token_hex(4)}.pem"
    command = [require_program("openssl"), "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-addext", f"subjectAltName=DNS:{name}", "-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run(command, check=True, capture_output=True)
    return path


@contextmanager
def running(server):
    try:
        server.start()
        server.wait_until_up()
        yield server
    finally:
        server.stop()
