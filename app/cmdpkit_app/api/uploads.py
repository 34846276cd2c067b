"""From an uploaded file to what the table readers take."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Request, UploadFile
from pydantic import BeforeValidator, Field, Json
from starlette import datastructures

from cmdpkit.errors import InputError
from cmdpkit.resources import Sent
from cmdpkit_app.settings import MB

_LONGEST_NAME = 200


def _a_file(value: object) -> object:
    if isinstance(value, str):
        raise ValueError("expected a file and not text; with curl, put @ before its name")
    return value


def _text_of_file(value: object) -> object:
    return value.file.read(MB) if isinstance(value, datastructures.UploadFile) else value


Table = Annotated[UploadFile, BeforeValidator(_a_file)]
Columns = Annotated[
    Json[dict[str, str | None]] | None,
    BeforeValidator(_text_of_file),
    Field(description='A JSON object from our column names to the file\'s, such as `{"state": "obs"}`.'),
]


async def refuse_repeated_parts(request: Request) -> None:
    """Of two files under one name, the first would be dropped in silence."""
    form = await request.form()
    for name in form:
        if len(form.getlist(name)) > 1:
            raise InputError(f"{name} was sent more than once; send one table to a request", field=name)


class FileForm(Sent):
    file: Table
    """A table: CSV or TSV (plain or gzipped), Parquet, JSON Lines or xlsx."""


@contextmanager
def on_disk(upload: UploadFile) -> Iterator[Path]:
    """The readers know a format by its content, so the client's file name never reaches the disk."""
    with tempfile.TemporaryDirectory(prefix="cmdpkit-") as folder:
        path = Path(folder, "upload")
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file, MB)
        upload.file.close()
        yield path


def name_of(upload: UploadFile) -> str | None:
    return "".join(filter(str.isprintable, (upload.filename or "")[:_LONGEST_NAME])) or None
