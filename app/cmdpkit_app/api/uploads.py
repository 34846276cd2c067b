"""From an uploaded file to what the table readers take."""

import shutil
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

from anyio import to_thread
from fastapi import Request, UploadFile
from pydantic import BeforeValidator, Field, Json
from starlette import datastructures

from cmdpkit.errors import InputError, LimitError
from cmdpkit.limits import check_limit
from cmdpkit.results.http_records import Sent
from cmdpkit.tables.formats.json_text import parse_json
from cmdpkit_app.api.disks import scratch_folder
from cmdpkit_app.api.service import Service
from cmdpkit_app.memory import require_memory
from cmdpkit_app.settings import MB, Settings
from cmdpkit_app.store.sql.database import Database

T = TypeVar("T")
_LONGEST_NAME = 200
# A form's fields are parsed on the event loop.
MAX_FIELD_BYTES = MB // 4
# Reading a table can take so many times its unpacked size, as for JSON or for rows of a few characters.
TABLE_GROWTH = 25
_SMALL_TABLE_BYTES = MB // 8


def _a_file(value: object) -> object:
    if isinstance(value, str):
        raise ValueError("expected a file and not text; with curl, put @ before its name")
    return value


def _strict_json(value: object) -> object:
    text = value.file.read(MAX_FIELD_BYTES + 1) if isinstance(value, datastructures.UploadFile) else value
    if isinstance(text, str | bytes):
        check_limit("bytes in a field of a form", len(text), MAX_FIELD_BYTES)
        parse_json(text)  # pydantic's parser would keep the last of a repeated key
    return text


TableFile = Annotated[UploadFile, BeforeValidator(_a_file)]
ColumnsField = Annotated[
    Json[dict[str, str | None]] | None,
    BeforeValidator(_strict_json),
    Field(description='A JSON object from our column names to the file\'s, such as `{"state": "obs"}`.'),
]
FeaturesField = Annotated[
    str | None,
    Field(
        description="A JSON list of the columns that describe the situation before the action, in place of a "
        "`state`.",
        json_schema_extra={"contentMediaType": "application/json"},
    ),
]


async def refuse_repeated_parameters(request: Request) -> None:
    """Of two values for one parameter of a query, the first would be dropped in silence."""
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if count > 1:
            raise InputError(f"{name} is in the query {count} times, but takes one value", field=name)


async def refuse_repeated_parts(request: Request) -> None:
    """The first of two parts with one name would be dropped in silence, as would a field in the query."""
    for name in request.query_params:
        raise InputError(f"an upload takes no query: send {name} as a field of the form", field=name)
    await refuse_repeated_fields(request)


async def refuse_repeated_fields(request: Request) -> None:
    form = await request.form()
    for name in form:
        if len(form.getlist(name)) > 1:
            raise InputError(f"{name} was sent more than once; send one to a request", field=name)


class FileForm(Sent):
    file: TableFile
    """A table: CSV or TSV (plain or gzipped), Parquet, JSON Lines or xlsx."""


async def store_upload(
    upload: UploadFile | Sequence[UploadFile],
    read: Callable[..., Any],
    add: Callable[..., T],
    service: Service,
) -> T:
    """`add(database, read(path, max_bytes=...), name)`. Several files reach `read` as a list of paths."""
    uploads = upload if isinstance(upload, Sequence) else [upload]
    name = ", ".join(each.filename for each in uploads if each.filename)[:_LONGEST_NAME]
    async with on_disk(uploads) as paths:
        source = paths if isinstance(upload, Sequence) else paths[0]
        printable = "".join(filter(str.isprintable, name)) or None
        return await service.run(_read_and_add, read, add, source, printable, service.settings)


@asynccontextmanager
async def on_disk(uploads: Sequence[UploadFile]) -> AsyncIterator[list[Path]]:
    """The readers know a format by its content, so the client's file names never reach the disk."""
    async with scratch_folder() as folder:
        paths = []
        for number, upload in enumerate(uploads, 1):
            paths.append(await to_thread.run_sync(_copy, upload, folder / f"file {number}"))
            await upload.close()
        yield paths


def read_within_limits(read: Callable[..., T], source: Path | list[Path], settings: Settings) -> T:
    """A small file may unpack to a large table, so it is tried under a small limit, and then a larger."""
    paths = source if isinstance(source, list) else [source]
    most, in_the_api = settings.max_table_mb * MB, settings.api_memory_mb * MB // 2 // TABLE_GROWTH
    tried, sent = 0, max(path.stat().st_size for path in paths)
    for size in (max(sent, _SMALL_TABLE_BYTES), in_the_api):
        if sent <= size and tried < size < most:
            require_memory(TABLE_GROWTH * (size - tried) * len(paths))
            tried = size
            with suppress(LimitError):
                return read(source, max_bytes=size)
    require_memory(TABLE_GROWTH * (most - tried) * len(paths))
    return read(source, max_bytes=most)


def _read_and_add(
    database: Database,
    read: Callable[..., Any],
    add: Callable[..., T],
    source: Path | list[Path],
    name: str | None,
    settings: Settings,
) -> T:
    return add(database, read_within_limits(read, source, settings), name)


def _copy(upload: UploadFile, path: Path) -> Path:
    with path.open("wb") as copy:
        shutil.copyfileobj(upload.file, copy, MB)
    return path
