"""Connections to SQLite or PostgreSQL, and the little in which the two differ."""

import json
import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from filelock import Timeout
from sqlalchemy import URL, Connection, Double, create_engine, event, exc, func, make_url, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from cmdpkit.errors import InputError
from cmdpkit_app.memory import JSON_GROWTH, note_commit, require_memory
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.sql import sqlite_file
from cmdpkit_app.store.sql.errors import DiskFullError
from cmdpkit_app.store.sql.sqlite_file import LOCK_WAIT_SECONDS, SqliteFile

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

# PostgreSQL's InternalError covers a transaction that timed out, and a standby that is not yet promoted.
UNAVAILABLE = (
    *(exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError),
    *(sqlite3.OperationalError, Timeout, DiskFullError),
)
"""What is raised while the database is down, too busy or full. The same call may work later."""

# Nothing is kept in a session, since a pooler such as PgBouncer may give each transaction another one.
_POSTGRESQL_ARGUMENTS: dict[str, Any] = {
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "tcp_user_timeout": 15_000,
    "prepare_threshold": None,
}
# A frozen process must not hold its row locks for longer than its lease.
_BEGIN_IN_POSTGRESQL = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'"
_POSTGRESQL_DISK_FULL = "53100"

_may_use_reserve = ContextVar("may_use_reserve", default=False)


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
        url = database_url(settings)
        self.file = None
        """None for PostgreSQL."""
        if path := sqlite_path(url):
            self.file = SqliteFile(path, in_data_folder=not settings.database_url)
        defaults = {"timeout": LOCK_WAIT_SECONDS} if self.file else _POSTGRESQL_ARGUMENTS
        self.engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            json_deserializer=_parse_json,
            pool_size=10,
            max_overflow=20,
            pool_timeout=LOCK_WAIT_SECONDS,
            pool_pre_ping=not self.file,
            connect_args={name: value for name, value in defaults.items() if name not in url.query},
        )
        if self.file:
            event.listen(self.engine, "connect", sqlite_file.configure)

    def read(self) -> Connection:
        """A connection with no transaction: each statement sees all that was committed before it."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction, committed when the block ends. Do slow work before it, and never nest two."""
        with self._transaction() as connection:
            yield connection
        note_commit()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        if self.file is None:
            with self._naming_a_full_disk(), self.engine.begin() as connection:
                connection.exec_driver_sql(_BEGIN_IN_POSTGRESQL)
                yield connection
            return
        is_ordinary = not _may_use_reserve.get()
        with self.file.writing():
            if is_ordinary and not self.file.fill_reserve():
                raise DiskFullError
            with self._naming_a_full_disk(), self.engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
                if is_ordinary:
                    self.file.check_room(connection)

    @contextmanager
    def write_alone(self) -> Iterator[Connection]:
        """A transaction that runs beside no other of its kind, for the work of starting up."""
        with self.write() as connection:
            if self.file is None:
                connection.execute(select(func.pg_advisory_xact_lock(int.from_bytes(b"cmdpkit"))))
            yield connection

    def with_reserve(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Make a small write that must succeed on a full disk too. `work` may be run twice."""
        if self.file is None:
            return work(*args, **kwargs)
        with self.file.writing():
            token = _may_use_reserve.set(True)
            try:
                with suppress(DiskFullError), self._naming_a_full_disk():
                    return work(*args, **kwargs)
                self.file.release_reserve()
                self._empty_log()
                with self._naming_a_full_disk():
                    result = work(*args, **kwargs)
                self._empty_log()
                return result
            finally:
                _may_use_reserve.reset(token)
                self.file.fill_reserve()

    def write_with_reserve(
        self, write: Callable[Concatenate[Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def transaction() -> T:
            with self.write() as connection:
                return write(connection, *args, **kwargs)

        return self.with_reserve(transaction)

    def set_up_file(self) -> None:
        """Let SQLite's readers work beside its writer, and let its file shrink. The file remembers both."""
        if self.file:
            self.with_reserve(self._on_file, self.file.enable_write_ahead_log)
            # A file that has no room to be rewritten still works, and `shrink` tries again.
            try:
                self.with_reserve(self._on_file, self.file.enable_shrinking)
            except DiskFullError:
                logger.warning(
                    "the database's file cannot shrink until its disk has room for a copy of its data"
                )

    def shrink(self) -> None:
        """Take deleted data out of SQLite's files, and give its space back. PostgreSQL vacuums itself."""
        if self.file:
            self.with_reserve(self._on_file, self.file.enable_shrinking)
            while self.with_reserve(self._on_file, self.file.shrink_a_little):
                sqlite_file.let_others_write()

    def rewrite_if_small(self) -> None:
        if self.file:
            with self._naming_a_full_disk():
                self._on_file(self.file.rewrite_if_small)

    def close(self) -> None:
        self.engine.dispose()

    def _on_file(self, work: Callable[[Connection], T]) -> T:
        assert self.file
        with self.file.writing(), self.read() as connection:
            return work(connection)

    def _empty_log(self) -> None:
        if self.file:
            with suppress(*UNAVAILABLE):
                self._on_file(self.file.empty_log)

    @contextmanager
    def _naming_a_full_disk(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = getattr(error, "orig", error)
            if not (sqlite_file.is_full(cause) or getattr(cause, "sqlstate", "") == _POSTGRESQL_DISK_FULL):
                raise
            # What the failed write left in the log would keep the disk full.
            self._empty_log()
            raise DiskFullError from error


def _parse_json(text: str | bytes) -> Any:
    require_memory(JSON_GROWTH * len(text))
    return json.loads(text)


def database_url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / "cmdpkit.sqlite"))
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(settings.database_url)
        # Hosted databases give out both spellings, as PostgreSQL's own tools take both.
        if url.get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    raise InputError(
        "CMDPKIT_DATABASE_URL: expected postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///PATH"
    )


def sqlite_path(url: URL) -> Path | None:
    return Path(url.database) if url.database and url.get_backend_name() == "sqlite" else None
