"""From an uploaded file to what the table readers take."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import UploadFile
from pydantic import Field, Json

from cmdpkit.resources import Sent
from cmdpkit_app.settings import MB

_LONGEST_NAME = 200

Columns = Annotated[
    Json[dict[str, str | None]] | None,
    Field(description='A JSON object from our column names to the file\'s, such as `{"state": "obs"}`.'),
]


class FileForm(Sent):
    file: UploadFile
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
