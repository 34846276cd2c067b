"""From a path or a DataFrame to a table. A file's format is told by its first bytes, never by its name."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from cmdpkit import limits
from cmdpkit.errors import InputError
from cmdpkit.tables.common.escaping import unescaped
from cmdpkit.tables.common.feature_names import IsVector
from cmdpkit.tables.common.roles import ColumnMapping
from cmdpkit.tables.common.table import Table
from cmdpkit.tables.formats import archives
from cmdpkit.tables.formats.delimited import read_delimited
from cmdpkit.tables.formats.frames import read_frame
from cmdpkit.tables.formats.records import json_array, json_lines, read_records
from cmdpkit.tables.formats.vectors import with_vectors_split


class Frame(Protocol):
    """A DataFrame of pandas or Polars, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


Source = str | os.PathLike[str] | Frame | list[Mapping[str, Any]]

_JSON_START = rb"(?:\xef\xbb\xbf)?\s*"


@contextmanager
def open_table(
    source: Source, mapping: ColumnMapping, max_bytes: int, is_vector: IsVector, *, keep_labels: bool = False
) -> Iterator[Table]:
    """`mapping` helps to find the header. `keep_labels` is as for `with_vectors_split`."""
    with ExitStack() as opened:
        if isinstance(source, str | os.PathLike):
            scratch = opened.enter_context(TemporaryDirectory(prefix="cmdpkit-", ignore_cleanup_errors=True))
            table = _read_file(Path(source), mapping, Path(scratch), max_bytes, is_vector)
        else:
            table = table_in_memory(source, is_vector)
        yield _with_clean_names(with_vectors_split(table, keep_labels=keep_labels))


def table_in_memory(source: object, is_vector: IsVector) -> Table:
    if isinstance(source, list | tuple):
        return read_records(enumerate(source, 1), is_vector)
    if hasattr(source, "columns"):
        return read_frame(source, is_vector)
    raise InputError(f"a table must be a path, a DataFrame or a list of rows, not {type(source).__name__}")


def readable(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"there is no file at {path}")
    if not os.access(path, os.R_OK):
        raise InputError(f"there is no permission to read {path}")
    return path


def _read_file(
    path: Path, mapping: ColumnMapping, scratch: Path, max_bytes: int, is_vector: IsVector
) -> Table:
    if path.is_dir():
        files = [(each.as_posix(), readable(each)) for each in archives.minari_files(path)]
        limits.check_limit("bytes", sum(each.stat().st_size for _, each in files), max_bytes)
    else:
        limits.check_limit("bytes", readable(path).stat().st_size, max_bytes)
        files = archives.unpacked(path, scratch, max_bytes)
    if parts := archives.by_episode(files):
        from cmdpkit.tables.formats.rl_datasets.minari_arrow import read_minari_parts

        return read_minari_parts(parts, max_bytes, is_vector)
    [(_, path)] = files
    head = archives.head_of(path)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from cmdpkit.tables.formats.workbooks.workbook import read_workbook

        return read_workbook(path, mapping, scratch, max_bytes)
    if head.startswith(b"\x89HDF"):
        from cmdpkit.tables.formats.rl_datasets.hdf5 import read_hdf5

        return read_hdf5(path, max_bytes, is_vector)
    if head.startswith(b"PAR1\x15"):
        from cmdpkit.tables.formats.parquet import read_parquet

        return read_parquet(path, mapping, max_bytes, is_vector)
    if re.match(_JSON_START + rb'(?:\[\s*[\[\]{]|\{\s*"rows"\s*:\s*\[\s*\{)', head):
        return read_records(json_array(path), is_vector)
    if re.match(_JSON_START + rb"\{", head):
        return read_records(json_lines(path), is_vector)
    return read_delimited(path, mapping)


def _with_clean_names(table: Table) -> Table:
    limits.check_limit("columns", len(table.names), limits.MAX_COLUMNS)
    longest = max(map(len, table.names), default=0)
    limits.check_limit("characters in a column's name", longest, limits.MAX_LABEL_LENGTH)
    return replace(
        table,
        names=list(map(_column_name, table.names)),
        categorical=set(map(_column_name, table.categorical)),
        outcomes=set(map(_column_name, table.outcomes)),
        parts=set(map(_column_name, table.parts)),
    )


def _column_name(cell: str) -> str:
    # NumPy's savetxt puts a comment mark before the header.
    name = unescaped(unicodedata.normalize("NFC", cell).strip().removeprefix("# "))
    return name.replace("\0", "").encode(errors="replace").decode()
