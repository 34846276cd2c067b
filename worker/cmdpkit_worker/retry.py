"""Outlasting a database or a broker that is down."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from cmdpkit_app.store.sql.database import UNAVAILABLE, Database

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1.0

P = ParamSpec("P")
T = TypeVar("T")


@contextmanager
def pausing_after(*outages: type[Exception], message: str = "waiting for the database") -> Iterator[None]:
    """Logs and swallows such an error, and waits until the caller may try again."""
    try:
        yield
    except outages as error:
        logger.warning(message, extra={"cause": str(error).partition("\n")[0]})
        time.sleep(RETRY_SECONDS)


def with_retries(work: Callable[[], T]) -> T:
    while True:
        with pausing_after(*UNAVAILABLE):
            return work()


def write_with_retries(
    database: Database, write: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    while True:
        with pausing_after(*UNAVAILABLE), database.write() as connection:
            return write(connection, *args, **kwargs)
