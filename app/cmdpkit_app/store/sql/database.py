"""Connections to SQLite or PostgreSQL, and the little in which the two differ."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Double, create_engine, event, exc, func, make_url, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from cmdpkit.errors import InputError
from cmdpkit_app.settings import Settings

# PostgreSQL's InternalError covers a transaction that timed out, and a standby that is not yet promoted.
UNAVAILABLE = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError, Timeout)
"""What is raised while the database is down or too busy. The same call may work later."""

LOCK_WAIT_SECONDS = 20
_POSTGRESQL_ARGUMENTS: dict[str, Any] = {
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "tcp_user_timeout": 15_000,
    # A frozen process must not hold its row locks for longer than its lease.
    "options": "-c idle_in_transaction_session_timeout=10s",
}


class Now(FunctionElement[float]):
    """Seconds since 1970 on the database's clock, the only one that all machines share."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _now_in_sqlite(element: Now, compiler: SQLCompiler, **options: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _now_in_postgresql(element: Now, compiler: SQLCompiler, **options: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


class Database:
    """One for each process. It connects on first use, and again after a failure."""

    def __init__(self, settings: Settings) -> None:
        url = _parse_url(settings.database_url) if settings.database_url else _default_url(settings.data_dir)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        defaults = {"timeout": LOCK_WAIT_SECONDS} if self.is_sqlite else _POSTGRESQL_ARGUMENTS
        self._path = url.database
        self.engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            pool_size=10,
            max_overflow=20,
            pool_timeout=LOCK_WAIT_SECONDS,
            pool_pre_ping=not self.is_sqlite,
            connect_args={name: value for name, value in defaults.items() if name not in url.query},
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)

    def read(self) -> Connection:
        """A connection with no transaction: each statement sees all that was committed before it."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction, committed when the block ends. Do slow work before it, and never nest two."""
        with self._writer_lock(), self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            yield connection

    @contextmanager
    def write_alone(self) -> Iterator[Connection]:
        """A transaction that runs beside no other of its kind, for the work of starting up."""
        with self.write() as connection:
            if not self.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(int.from_bytes(b"cmdpkit"))))
            yield connection

    def enable_write_ahead_log(self) -> None:
        """Let SQLite's readers work beside its writer. The file remembers this."""
        if self.is_sqlite:
            with self._writer_lock(), self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def close(self) -> None:
        self.engine.dispose()

    def _writer_lock(self) -> AbstractContextManager[Any]:
        """Before 3.51.3, SQLite can corrupt a write-ahead log if one connection commits while another
        checkpoints. A checkpoint runs inside a commit, after SQLite's own lock is released, so a lock
        that is held until the commit returns rules this out. Readers never wait for it.
        """
        if not self.is_sqlite:
            return nullcontext()
        return FileLock(f"{self._path}-writer").acquire(LOCK_WAIT_SECONDS, poll_interval=0.001)


def _parse_url(text: str) -> URL:
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(text)
        is_file = url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:")
        if is_file or url.get_backend_name() == "postgresql":
            return url
    raise InputError(
        "CMDPKIT_DATABASE_URL: expected postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///PATH"
    )


def _default_url(data_dir: Path) -> URL:
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = data_dir.resolve() / "cmdpkit.sqlite"
    if not path.exists():
        path.touch(mode=0o600)
    return URL.create("sqlite", database=str(path))


def _configure_sqlite(connection: sqlite3.Connection, record: object) -> None:
    connection.executescript(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 67108864;"
    )
