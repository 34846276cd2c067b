"""From a path or a DataFrame to a table. A file's format is told by its first bytes, never by its name."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from cmdpkit import limits
from cmdpkit.errors import InputError
from cmdpkit.tables.formats import archives
from cmdpkit.tables.formats.delimited import read_delimited
from cmdpkit.tables.formats.frames import read_frame
from cmdpkit.tables.formats.records import read_json_array, read_json_lines, read_records
from cmdpkit.tables.roles import ColumnMapping
from cmdpkit.tables.table import Table
from cmdpkit.tables.writing import unguarded


class Frame(Protocol):
    """A DataFrame of pandas or Polars, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


Source = str | os.PathLike[str] | Frame | list[Mapping[str, Any]]

_JSON_START = rb"(?:\xef\xbb\xbf)?\s*"


@contextmanager
def open_table(source: Source, mapping: ColumnMapping, max_bytes: int) -> Iterator[Table]:
    if isinstance(source, str | os.PathLike):
        with TemporaryDirectory(prefix="cmdpkit-", ignore_cleanup_errors=True) as scratch:
            yield _tidy(_read_file(_existing_file(Path(source)), mapping, Path(scratch), max_bytes))
    elif isinstance(source, list | tuple):
        yield _tidy(read_records(source))
    elif hasattr(source, "columns"):
        yield _tidy(read_frame(source))
    else:
        raise InputError(
            f"a table must be a path, a DataFrame or a list of rows, not {type(source).__name__}"
        )


def readable(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"there is no file at {path}")
    if not os.access(path, os.R_OK):
        raise InputError(f"there is no permission to read {path}")
    return path


def _existing_file(path: Path) -> Path:
    minari = path / "data" / archives.MINARI_FILE
    return readable(minari if minari.is_file() else path)


def _read_file(path: Path, mapping: ColumnMapping, scratch: Path, max_bytes: int) -> Table:
    limits.check_limit("bytes", path.stat().st_size, max_bytes)
    path = _unpacked(path, scratch, max_bytes)
    head = _head(path)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from cmdpkit.tables.formats.workbook import read_workbook

        return read_workbook(path, mapping, scratch, max_bytes)
    if head.startswith(b"\x89HDF"):
        from cmdpkit.tables.formats.minari import read_minari

        return read_minari(path, max_bytes)
    if head.startswith(b"PAR1\x15"):
        from cmdpkit.tables.formats.parquet import read_parquet

        return read_parquet(path, max_bytes)
    if re.match(_JSON_START + rb"\{", head):
        return read_json_lines(path)
    if re.match(_JSON_START + rb"\[\s*[\[\]{]", head):
        return read_json_array(path)
    return read_delimited(path, mapping)


def _unpacked(path: Path, scratch: Path, max_bytes: int) -> Path:
    if _head(path).startswith(b"\x1f\x8b"):
        archives.unpack_gzip(path, scratch / "gunzipped", max_bytes)
        path = scratch / "gunzipped"
    head = _head(path)
    if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
        archives.unpack_tar(path, scratch / "member", max_bytes)
    elif head.startswith(b"PK\x03\x04") and not archives.zip_holds_workbook(path, max_bytes):
        archives.unpack_zip(path, scratch / "member", max_bytes)
    else:
        return path
    return scratch / "member"


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def _tidy(table: Table) -> Table:
    limits.check_limit("columns", len(table.names), limits.MAX_COLUMNS)
    longest = max(map(len, table.names), default=0)
    limits.check_limit("characters in a column's name", longest, limits.MAX_LABEL_LENGTH)
    return replace(table, names=[_column_name(name) for name in table.names])


def _column_name(cell: str) -> str:
    # NumPy's savetxt puts a comment mark before the header.
    name = unguarded(unicodedata.normalize("NFC", cell).strip().removeprefix("# "))
    return name.replace("\0", "").encode(errors="replace").decode()
