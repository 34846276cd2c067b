"""The commands that run and administer the service, which is imported only when one of them runs."""

import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from cmdpkit.cli.output import ExitCode, show
from cmdpkit.errors import InputError, ServiceError

if TYPE_CHECKING:
    from cmdpkit_app.settings import Settings
    from cmdpkit_app.store.sql.database import Database

DataDir = Annotated[
    Path | None, typer.Option(help="The folder of the database and the first key.  [default: ~/.cmdpkit]")
]
Workers = Annotated[
    int | None, typer.Option(help="How many jobs run at once.  [default: one for each core, up to 8]")
]

_REVOKED = "the first key was revoked; `cmdpkit keys create NAME` makes another"

keys = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on.  [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(help="0 takes any free port.  [default: 8000]")] = None,
    data_dir: DataDir = None,
    workers: Workers = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A name that clients may use, besides CMDPKIT_ALLOWED_HOSTS.")
    ] = None,
) -> None:
    """Run the API and the dashboard. Unless CMDPKIT_BROKER_URL is set, run the jobs too."""
    settings = _settings(host=host, port=port, data_dir=data_dir, workers=workers)
    settings = settings.model_copy(update={"allowed_hosts": [*settings.allowed_hosts, *(allow_host or ())]})
    with _until_asked_to_stop(settings, serves=True, runs_jobs=not settings.broker_url) as database:
        from cmdpkit_app.server.app import create_app
        from cmdpkit_app.server.listener import Server
        from cmdpkit_app.store.keys import first_key
        from cmdpkit_worker.pool import Pool

        if settings.broker_url:
            from cmdpkit_worker.celery_host import start_publishing

            pool, wake = None, start_publishing(settings.broker_url)
        else:
            pool = Pool(settings, f"{socket.gethostname()}:{settings.data_dir.resolve()}")
            wake = pool.wake
        key = first_key(database, settings)
        server = Server(create_app(settings, wake), settings)
        with pool or nullcontext():
            print(_greeting(server.url, key, settings), flush=True)
            server.run([server.socket])


def worker(
    data_dir: DataDir = None,
    workers: Workers = None,
    check: Annotated[
        bool, typer.Option("--check", help="Start nothing. Exit with 0 if a worker on this machine is ready.")
    ] = False,
) -> None:
    """Run jobs for a service that has the same CMDPKIT_DATABASE_URL and CMDPKIT_BROKER_URL."""
    settings = _settings(data_dir=data_dir, workers=workers)
    machine = f"{socket.gethostname()}:"
    if check:
        from cmdpkit_app.store.workers import ready_slots

        with _database(settings, migrated=False) as database, database.read() as connection:
            raise typer.Exit(0 if ready_slots(connection, machine) else ExitCode.FAILED)
    if not settings.broker_url:
        raise InputError(
            "a worker needs CMDPKIT_BROKER_URL; without one, `cmdpkit serve` runs the jobs itself"
        )
    with _until_asked_to_stop(settings, serves=False, runs_jobs=True):
        from cmdpkit_worker.celery_host import start_listening
        from cmdpkit_worker.pool import Pool

        name = f"{machine}{os.getpid()}"
        with Pool(settings, name) as pool:
            start_listening(settings.broker_url, name, pool.wake)
            # On Windows, Ctrl-C interrupts a sleep but not a wait.
            while True:
                time.sleep(3600)


def migrate(data_dir: DataDir = None) -> None:
    """Bring the database up to this version. `serve` and `worker` do the same when they start."""
    with _database(_settings(data_dir=data_dir)):
        print("The database is up to date.")


def backup(file: Annotated[Path, typer.Argument(help="The new file.")], data_dir: DataDir = None) -> None:
    """Copy the whole database to a file that only you can read. The service can keep running."""
    from cmdpkit_app.store.sql.backups import back_up

    back_up(_settings(data_dir=data_dir), file)
    print(f"The backup is in {file}")


def restore(
    file: Annotated[Path, typer.Argument(help="From `cmdpkit backup`.")], data_dir: DataDir = None
) -> None:
    """Put a backup into a new data folder, or into an empty database in CMDPKIT_DATABASE_URL."""
    from cmdpkit_app.store.sql.backups import restore_backup

    restore_backup(_settings(data_dir=data_dir), file)
    print("The backup has been restored.")


def warm_up(data_dir: DataDir = None) -> None:
    """Compile every kernel now, as when building an image. `serve` and `worker` do so in the background."""
    _place_kernel_cache(_settings(data_dir=data_dir))
    from cmdpkit_worker.warm_up import compile_kernels

    compile_kernels()


@keys.command("show")
def show_key(data_dir: DataDir = None) -> None:
    """Print the first key: the one in CMDPKIT_API_KEY, or else the one in the data folder."""
    from cmdpkit_app.store.keys import first_key

    settings = _settings(data_dir=data_dir)
    with _database(settings) as database:
        key = first_key(database, settings)
    if key is None:
        raise InputError(_REVOKED)
    print(key)


@keys.command("create")
def create_key(
    name: Annotated[str, typer.Argument(help="Who or what will use it.")],
    role: Annotated[str, typer.Option(metavar="admin|write|read|decide", help="What it may do.")] = "write",
    data_dir: DataDir = None,
) -> None:
    """Print a new key. It cannot be shown again."""
    from cmdpkit.results.http_records import KeyRequest
    from cmdpkit_app.store import keys as store

    request = KeyRequest.parse({"name": name, "role": role})
    with _database(_settings(data_dir=data_dir)) as database:
        print(store.add_key(database, request).key)


@keys.command("list")
def list_keys(data_dir: DataDir = None) -> None:
    """Print each key's id, state, name and role."""
    from cmdpkit.results.http_records import KeyInfo
    from cmdpkit_app.store.resources import list_infos

    with _database(_settings(data_dir=data_dir)) as database:
        for key in list_infos(database, KeyInfo, sys.maxsize - 1).items:
            show(f"{key.id}  {'revoked' if key.revoked_at else 'active '}  {key.name}  ({key.role})")


@keys.command("revoke")
def revoke_key(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="From `cmdpkit keys list`.")],
    data_dir: DataDir = None,
) -> None:
    """Refuse a key from now on, and end its dashboard sessions."""
    from cmdpkit_app.store import keys as store

    with _database(_settings(data_dir=data_dir)) as database:
        database.write_with_reserve(store.revoke_key, key_id)


def _settings(**options: Any) -> "Settings":
    """The environment's settings, overridden by the options that were given."""
    from pydantic import ValidationError

    from cmdpkit_app.settings import Settings

    # Jobs run side by side, so each gets one thread. This must precede the import of NumPy.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Settings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        source = f"--{name.replace('_', '-')}" if name in given else f"CMDPKIT_{name.upper()}"
        raise InputError(f"{source}: {first['msg'].removeprefix('Value error, ')}") from None


def _place_kernel_cache(settings: "Settings") -> None:
    # Numba turns to this folder when it cannot write beside the source.
    os.environ.setdefault("XDG_CACHE_HOME", str(settings.data_dir.resolve() / "cache"))


@contextmanager
def _database(settings: "Settings", *, migrated: bool = True) -> Iterator["Database"]:
    from cmdpkit_app.store.sql.database import UNAVAILABLE, Database
    from cmdpkit_app.store.sql.errors import DiskFullError, NotFoundError

    database = Database(settings)
    try:
        if migrated:
            from cmdpkit_app.store.sql.migrate import migrate

            migrate(database)
        yield database
    except DiskFullError as error:
        raise ServiceError(str(error)) from None
    except UNAVAILABLE as error:
        raise ServiceError(f"the database cannot be reached: {str(error).splitlines()[0]}") from None
    except NotFoundError as error:
        raise InputError(str(error)) from None
    finally:
        database.close()


@contextmanager
def _until_asked_to_stop(settings: "Settings", *, serves: bool, runs_jobs: bool) -> Iterator["Database"]:
    """Set this process up as a service, and wait for its database. Ctrl-C or SIGTERM ends the block."""
    _place_kernel_cache(settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _database(settings, migrated=False) as database:
        from cmdpkit_app.logs import configure_logging
        from cmdpkit_app.memory import share_one_heap
        from cmdpkit_app.processes import prepare_processes
        from cmdpkit_app.store.sql.migrate import migrate
        from cmdpkit_worker.retry import with_retries
        from cmdpkit_worker.warm_up import solver_modules

        configure_logging(settings.log_level)
        modules = ["cmdpkit_worker.runner", "cmdpkit_worker.warm_up", *solver_modules()] if runs_jobs else []
        if serves:
            share_one_heap()
            modules.append("cmdpkit_app.server.app")
        prepare_processes(modules, now=runs_jobs)
        with_retries(lambda: migrate(database))
        yield database


def _greeting(url: str, key: str | None, settings: "Settings") -> str:
    """Output that is not a terminal ends up in a log, so it never holds the key."""
    serving = f"cmdpkit is serving at {url}, with its API described at {url}/docs"
    if key is None:
        return f"{serving}\nNote that {_REVOKED}."
    if sys.stdout.isatty():
        return f"{serving}\n  Key:        {key}\n  Dashboard:  {url}/#key={quote(key)}"
    from cmdpkit_app.store.keys import KEY_FILE

    place = "CMDPKIT_API_KEY" if settings.api_key else settings.data_dir.resolve() / KEY_FILE
    return f"{serving}\nThe key is in {place}"
