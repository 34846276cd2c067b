"""Unpacking gzip, zip and tar, within a limit. No name inside an archive is ever used as a path."""

import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from io import BufferedIOBase
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from cmdpkit import limits
from cmdpkit.common.labels import preview
from cmdpkit.errors import InputError
from cmdpkit.tables.common.refusals import UNPACKED_BYTES, refusing_damage

MINARI_FILE = "main_data.hdf5"
# Minari's Arrow and Parquet layouts have a folder and two files for each episode.
MAX_MEMBERS = 300_000
_MINARI_PART = re.compile(
    r"(?P<dataset>.*/|)(?P<episode>[0-9]{1,9})/part-(?P<part>[0-9]{1,9})\.(?:arrow|parquet)"
)
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
# Raised for a password, an unknown method of compression, and a name or an offset that makes no sense.
_UNREADABLE = (RuntimeError, UnicodeDecodeError, OverflowError)


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def minari_files(folder: Path) -> list[Path]:
    """The files that hold a dataset's episodes, given its folder or the `data` folder in that."""
    for data in (folder / "data", folder):
        if (data / MINARI_FILE).is_file():
            return [data / MINARI_FILE]
        if parts := [path for path in data.glob("*/part-*") if _MINARI_PART.fullmatch(path.as_posix())]:
            return parts
    raise InputError(f"{folder} is a folder, and not that of a Minari dataset: give the files in it")


def by_episode(names: Iterable[tuple[str, Path]]) -> dict[int, list[Path]]:
    """The files of a Minari dataset in Arrow or Parquet, each with the name that Minari gave it."""
    found = [(match, path) for name, path in names if (match := _MINARI_PART.fullmatch(name))]
    episodes: dict[int, list[Path]] = {}
    for match, path in sorted(found, key=lambda each: int(each[0]["part"])):
        episodes.setdefault(int(match["episode"]), []).append(path)
    return episodes


def unpacked(path: Path, scratch: Path, max_bytes: int) -> list[tuple[str, Path]]:
    """The table or the Minari files in an archive, with their names there. Or else the file itself."""
    if head_of(path).startswith(b"\x1f\x8b"):
        with refusing_damage("gzip", *_DAMAGE, *_UNREADABLE), gzip.open(path) as stream:
            path = _copy(stream, scratch / "gunzipped", max_bytes)
    head = head_of(path)
    if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
        return _from_tar(path, scratch, max_bytes)
    return _from_zip(path, scratch, max_bytes) if head.startswith(b"PK\x03\x04") else [("", path)]


def _from_tar(path: Path, scratch: Path, max_bytes: int) -> list[tuple[str, Path]]:
    with refusing_damage("tar", *_DAMAGE, *_UNREADABLE), tarfile.open(path, "r:") as archive:
        members = list(islice(archive, MAX_MEMBERS + 1))
        limits.check_limit("files in an archive", len(members), MAX_MEMBERS)
        files = [member for member in members if member.isfile()]
        limits.check_limit(UNPACKED_BYTES, sum(file.size for file in files), max_bytes)
        found = []
        for at in _wanted([file.name for file in files]):
            stream = archive.extractfile(files[at])
            assert stream is not None
            found.append((files[at].name, _copy(stream, scratch / f"member {at}", max_bytes)))
        return found


def _from_zip(path: Path, scratch: Path, max_bytes: int) -> list[tuple[str, Path]]:
    """A workbook is a zip too, and stays as it is."""
    with refusing_damage("zip or xlsx", *_DAMAGE, *_UNREADABLE), zipfile.ZipFile(path) as archive:
        limits.check_limit(UNPACKED_BYTES, sum(member.file_size for member in archive.infolist()), max_bytes)
        if {"[Content_Types].xml", "content.xml"}.intersection(archive.namelist()):
            return [("", path)]
        files = [member for member in archive.infolist() if not member.is_dir()]
        limits.check_limit("files in an archive", len(files), MAX_MEMBERS)
        found = []
        for at in _wanted([file.filename for file in files]):
            with archive.open(files[at]) as stream:
                found.append((files[at].filename, _copy(stream, scratch / f"member {at}", max_bytes)))
        return found


def _wanted(names: Sequence[str]) -> list[int]:
    base_names = [PurePosixPath(name).name for name in names]
    # macOS adds hidden files to the archives that it makes.
    visible = [at for at, name in enumerate(base_names) if not name.startswith(".")]
    whole = [at for at in visible if base_names[at] == MINARI_FILE]
    parts = {at: match["dataset"] for at in visible if (match := _MINARI_PART.fullmatch(names[at]))}
    if not whole and len(set(parts.values())) == 1:
        return list(parts)
    found = [*whole, *parts] or visible
    if len(found) != 1:
        raise InputError(
            "an archive must hold one table or one Minari dataset, but this one holds "
            f"{preview([names[at] for at in found])}"
        )
    return found


def _copy(stream: IO[bytes] | BufferedIOBase, target: Path, max_bytes: int) -> Path:
    with target.open("wb") as file:
        while block := stream.read(2**20):
            limits.check_limit(UNPACKED_BYTES, file.tell() + len(block), max_bytes)
            file.write(block)
    return target
