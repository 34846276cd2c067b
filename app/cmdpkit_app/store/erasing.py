"""Removing what a deletion has made unreadable, in steps so small that a full disk's reserve holds each."""

from collections.abc import Iterable

from sqlalchemy import Column, ColumnElement, Connection, delete, func, select

from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.schema import chunks
from cmdpkit_app.store.sql.sqlite_file import let_others_write

# Deleting a row changes about three pages, however large the row is.
ROWS_IN_A_STEP = 128


def erase(database: Database, owner_ids: Iterable[str]) -> None:
    """Remove the chunks of these deleted owners, and give their space back."""
    for owner_id in owner_ids:
        delete_in_steps(database, chunks.c.position, chunks.c.owner_id == owner_id)
    database.shrink()


def erase_leftovers(database: Database) -> None:
    """Finish any erasing that was cut short. Chunks with no header have no owner."""
    headless = select(chunks.c.owner_id).group_by(chunks.c.owner_id).having(func.min(chunks.c.position) > 0)
    with database.read() as connection:
        owner_ids = connection.scalars(headless).all()
    erase(database, owner_ids)
    database.rewrite_if_small()


def delete_in_steps(database: Database, key: Column[object], owned: ColumnElement[bool]) -> None:
    """`key` tells apart the rows of its table that are `owned`."""
    some = select(key).where(owned).limit(ROWS_IN_A_STEP).correlate(None)

    def step(connection: Connection) -> int:
        return connection.execute(delete(key.table).where(owned, key.in_(some))).rowcount

    while database.write_with_reserve(step) == ROWS_IN_A_STEP:
        let_others_write()
