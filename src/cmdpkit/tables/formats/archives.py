"""Unpacking gzip, zip and tar, within a limit. No name inside an archive is ever used as a path."""

import errno
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from cmdpkit import limits
from cmdpkit.common.labels import preview
from cmdpkit.errors import InputError
from cmdpkit.tables.table import check_unpacked

MINARI_FILE = "main_data.hdf5"
MAX_MEMBERS = 10_000
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
# Raised for a password, an unknown method of compression, and a name or an offset that makes no sense.
_UNREADABLE = (RuntimeError, UnicodeDecodeError, OverflowError)


def unpack_gzip(path: Path, target: Path, max_bytes: int) -> None:
    with _refusing_damage("gzip"), gzip.open(path) as stream:
        _copy(stream, target, max_bytes)


def unpack_tar(path: Path, target: Path, max_bytes: int) -> None:
    with _refusing_damage("tar"), tarfile.open(path, "r:") as archive:
        members = list(islice(archive, MAX_MEMBERS + 1))
        limits.check_limit("files in an archive", len(members), MAX_MEMBERS)
        files = [member for member in members if member.isfile()]
        stream = archive.extractfile(files[_the_table([file.name for file in files])])
        assert stream is not None
        _copy(stream, target, max_bytes)


def unpack_zip(path: Path, target: Path, max_bytes: int) -> None:
    with _refusing_damage("zip"), zipfile.ZipFile(path) as archive:
        files = [member for member in archive.infolist() if not member.is_dir()]
        with archive.open(files[_the_table([file.filename for file in files])]) as stream:
            _copy(stream, target, max_bytes)


def zip_holds_workbook(path: Path, max_bytes: int) -> bool:
    with _refusing_damage("zip or xlsx"), zipfile.ZipFile(path) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()), max_bytes)
        return not {"[Content_Types].xml", "content.xml"}.isdisjoint(archive.namelist())


def _the_table(names: Sequence[str]) -> int:
    base_names = [PurePosixPath(name).name for name in names]
    # macOS adds hidden files to the archives that it makes.
    visible = [at for at, name in enumerate(base_names) if not name.startswith(".")]
    found = [at for at in visible if base_names[at] == MINARI_FILE] or visible
    if len(found) != 1:
        raise InputError(
            "an archive must hold one table or one Minari dataset in HDF5, but this one holds "
            f"{preview([names[at] for at in found])}"
        )
    return found[0]


def _copy(stream: IO[bytes] | BufferedIOBase, target: Path, max_bytes: int) -> None:
    with target.open("wb") as file:
        while block := stream.read(2**20):
            check_unpacked(file.tell() + len(block), max_bytes)
            file.write(block)


@contextmanager
def _refusing_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE + _UNREADABLE as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # such as a full disk, which is no fault of the file
        raise InputError(f"the {kind} file is damaged or cut short: {str(error)[:200]}") from None
