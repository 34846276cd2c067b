"""Unpacking gzip, zip and tar, within a limit. No name inside an archive is ever used as a path."""

import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Sequence
from io import BufferedIOBase
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from cmdpkit import limits
from cmdpkit.common.labels import preview
from cmdpkit.errors import InputError
from cmdpkit.tables.common.refusals import UNPACKED_BYTES, refusing_damage

MINARI_FILE = "main_data.hdf5"
MAX_MEMBERS = 10_000
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
# Raised for a password, an unknown method of compression, and a name or an offset that makes no sense.
_UNREADABLE = (RuntimeError, UnicodeDecodeError, OverflowError)


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def unpacked(path: Path, scratch: Path, max_bytes: int) -> Path:
    """The table in an archive, or else the file itself."""
    if head_of(path).startswith(b"\x1f\x8b"):
        with refusing_damage("gzip", *_DAMAGE, *_UNREADABLE), gzip.open(path) as stream:
            path = _copy(stream, scratch / "gunzipped", max_bytes)
    head = head_of(path)
    if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
        return _from_tar(path, scratch / "member", max_bytes)
    return _from_zip(path, scratch / "member", max_bytes) if head.startswith(b"PK\x03\x04") else path


def _from_tar(path: Path, target: Path, max_bytes: int) -> Path:
    with refusing_damage("tar", *_DAMAGE, *_UNREADABLE), tarfile.open(path, "r:") as archive:
        members = list(islice(archive, MAX_MEMBERS + 1))
        limits.check_limit("files in an archive", len(members), MAX_MEMBERS)
        files = [member for member in members if member.isfile()]
        stream = archive.extractfile(files[_the_table([file.name for file in files])])
        assert stream is not None
        return _copy(stream, target, max_bytes)


def _from_zip(path: Path, target: Path, max_bytes: int) -> Path:
    """A workbook is a zip too, and stays as it is."""
    with refusing_damage("zip or xlsx", *_DAMAGE, *_UNREADABLE), zipfile.ZipFile(path) as archive:
        limits.check_limit(UNPACKED_BYTES, sum(member.file_size for member in archive.infolist()), max_bytes)
        if {"[Content_Types].xml", "content.xml"}.intersection(archive.namelist()):
            return path
        files = [member for member in archive.infolist() if not member.is_dir()]
        with archive.open(files[_the_table([file.filename for file in files])]) as stream:
            return _copy(stream, target, max_bytes)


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


def _copy(stream: IO[bytes] | BufferedIOBase, target: Path, max_bytes: int) -> Path:
    with target.open("wb") as file:
        while block := stream.read(2**20):
            limits.check_limit(UNPACKED_BYTES, file.tell() + len(block), max_bytes)
            file.write(block)
    return target
