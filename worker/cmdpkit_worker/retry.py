"""Outlasting a database that is down."""

import logging
import time
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from cmdpkit_app.store.sql.database import UNAVAILABLE, Database

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1.0

P = ParamSpec("P")
T = TypeVar("T")


def patiently(work: Callable[[], T]) -> T:
    while True:
        try:
            return work()
        except UNAVAILABLE as error:
            log_outage(error)
            time.sleep(RETRY_SECONDS)


def write_patiently(
    database: Database, write: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    def transaction() -> T:
        with database.write() as connection:
            return write(connection, *args, **kwargs)

    return patiently(transaction)


def log_outage(error: Exception) -> None:
    logger.warning("waiting for the database", extra={"cause": str(error).splitlines()[0]})
