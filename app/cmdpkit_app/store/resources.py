"""Adding, reading, listing and deleting the things that users create, whatever their kind."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Connection, RowMapping, Select, Table, bindparam, delete, insert, or_, select
from sqlalchemy.exc import IntegrityError

from cmdpkit.errors import InputError
from cmdpkit.online.live_records import LearnerInfo
from cmdpkit.results.http_records import (
    UNFINISHED,
    DatasetInfo,
    KeyInfo,
    Page,
    PolicyInfo,
    ProblemInfo,
    Resource,
)
from cmdpkit_app.store.encoding.chunks import Packed, discard_chunks, save_chunks
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import ConflictError, NotFoundError
from cmdpkit_app.store.sql.schema import datasets, jobs, keys, learners, policies, problems

Info = TypeVar("Info", bound=Resource)
TABLES: dict[type[Resource], Table] = {
    ProblemInfo: problems,
    DatasetInfo: datasets,
    PolicyInfo: policies,
    LearnerInfo: learners,
    KeyInfo: keys,
}


def describe(info: type[Info], row: Mapping[Any, Any]) -> Info:
    return info.model_validate({**row, **row.get("summary", {})}, extra="ignore")


def get_info(database: Database, info: type[Info], resource_id: str) -> Info:
    with database.read() as connection:
        return describe(info, get(connection, TABLES[info], resource_id))


def list_infos(database: Database, info: type[Info], limit: int, cursor: str | None = None) -> Page[Info]:
    with database.read() as connection:
        rows, cursor = page(connection, select(TABLES[info]), limit, cursor)
    return Page(items=[describe(info, row) for row in rows], next_cursor=cursor)


def add(connection: Connection, table: Table, content: Packed | None = None, **columns: Any) -> RowMapping:
    row = connection.execute(insert(table).returning(table), columns).mappings().one()
    if content:
        save_chunks(connection, row["id"], content)
    return row


def get(connection: Connection, table: Table, resource_id: str) -> RowMapping:
    row = connection.execute(_by_id(table), {"id": resource_id}).mappings().first()
    if row is None:
        raise not_found(table, resource_id)
    return row


def lock_shared(connection: Connection, table: Table, resource_id: str, *, field: str) -> RowMapping:
    """A row that a request's body names. Nobody can delete it until the transaction ends."""
    query = _by_id(table).with_for_update(read=True, key_share=True)
    row = connection.execute(query, {"id": resource_id}).mappings().first()
    if row is None:
        raise InputError(str(not_found(table, resource_id)), field=field)
    return row


def page(
    connection: Connection, query: Select[*tuple[Any, ...]], limit: int, cursor: str | None
) -> tuple[Sequence[RowMapping], str | None]:
    """Rows, newest first, and the cursor of the next page."""
    number = query.selected_columns.number
    if cursor is not None:
        query = query.where(number < int(cursor))
    with connection.execute(query.order_by(number.desc()).limit(limit + 1)) as found:
        # Row by row, so that large ones ask for their memory before the rest are fetched.
        rows = list(found.mappings())
    return rows[:limit], str(rows[limit - 1]["number"]) if len(rows) > limit else None


def remove(connection: Connection, table: Table, resource_id: str) -> None:
    """Refuses, which undoes the transaction, while a job that has not finished needs the resource.

    Once it is committed, `erasing.erase` removes the resource's chunks.
    """
    # Deleting first waits for a submission that holds the row, so that the check below sees its job.
    try:
        deleted = connection.execute(delete(table).where(table.c.id == resource_id)).rowcount
    except IntegrityError:
        raise ConflictError(f"a learner still uses {resource_id}; delete the learner first") from None
    if not deleted:
        raise not_found(table, resource_id)
    names_it = or_(*(column == resource_id for column in jobs.c["problem_id", "dataset_id", "policy_id"]))
    if job_id := connection.scalar(select(jobs.c.id).where(jobs.c.state.in_(UNFINISHED), names_it).limit(1)):
        raise ConflictError(
            f"job {job_id} still needs {resource_id}; cancel it or wait until it has finished"
        )
    discard_chunks(connection, resource_id)


def not_found(table: Table, resource_id: str) -> NotFoundError:
    return NotFoundError(f"none of the {table.name} has the id {resource_id!r}")


@cache
def _by_id(table: Table) -> Select[*tuple[Any, ...]]:
    return select(table).where(table.c.id == bindparam("id"))
