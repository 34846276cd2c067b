"""From an uploaded file to what the table readers take."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import Request, UploadFile
from pydantic import BeforeValidator, Field, Json
from starlette import datastructures

from cmdpkit.errors import InputError
from cmdpkit.results.http_records import Sent
from cmdpkit.tables.formats.json_text import parse_json
from cmdpkit_app.api.service import Service
from cmdpkit_app.settings import MB

T = TypeVar("T")
_LONGEST_NAME = 200


def _a_file(value: object) -> object:
    if isinstance(value, str):
        raise ValueError("expected a file and not text; with curl, put @ before its name")
    return value


def _strict_json(value: object) -> object:
    text = value.file.read(MB) if isinstance(value, datastructures.UploadFile) else value
    if isinstance(text, str | bytes):
        parse_json(text)  # pydantic's parser would keep the last of a repeated key
    return text


TableFile = Annotated[UploadFile, BeforeValidator(_a_file)]
ColumnsField = Annotated[
    Json[dict[str, str | None]] | None,
    BeforeValidator(_strict_json),
    Field(description='A JSON object from our column names to the file\'s, such as `{"state": "obs"}`.'),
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
    form = await request.form()
    for name in form:
        if len(form.getlist(name)) > 1:
            raise InputError(f"{name} was sent more than once; send one to a request", field=name)


class FileForm(Sent):
    file: TableFile
    """A table: CSV or TSV (plain or gzipped), Parquet, JSON Lines or xlsx."""


def read_upload(upload: UploadFile, read: Callable[..., T], service: Service) -> T:
    """The readers know a format by its content, so the client's file name never reaches the disk."""
    with tempfile.NamedTemporaryFile(prefix="cmdpkit-") as copy:
        with upload.file:
            shutil.copyfileobj(upload.file, copy, MB)
        copy.flush()
        return read(copy.name, max_bytes=service.settings.max_table_mb * MB)


async def store_upload(
    upload: UploadFile, read: Callable[..., Any], add: Callable[..., T], service: Service
) -> T:
    name = "".join(filter(str.isprintable, (upload.filename or "")[:_LONGEST_NAME])) or None
    return await service.read_table(lambda: add(service.database, read_upload(upload, read, service), name))
