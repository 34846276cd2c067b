"""The stored form of anything large: named arrays and a JSON header, in compressed chunks.

Chunk 0 is the header. The arrays' little-endian bytes follow, each array starting a new chunk. Every chunk is
one Zstandard frame with a checksum.

In format 1, a chunk holds CHUNK_BYTES. Format 2 is for a value that is read in parts. Each chunk holds a
block of as many items as the header says, and after the arrays come the blocks of each long list of labels,
as JSON. Any chunks after those are an index, which only the reader of parts uses.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, delete, insert, select
from zstandard import ZstdCompressor, ZstdDecompressor, frame_content_size

from cmdpkit_app.memory import require_memory
from cmdpkit_app.store.sql.errors import NotFoundError
from cmdpkit_app.store.sql.schema import chunks

WHOLE, IN_BLOCKS = 1, 2
CHUNK_BYTES = 4 * 1024**2
# Short labels, once parsed and indexed, take about so many times the memory of their JSON.
LABEL_GROWTH = 20
CHUNKS_READ_AT_ONCE = 8

Arrays = Mapping[str, NDArray[Any]]
Packed = list[bytes]

_OWNED = select(chunks.c.position, chunks.c.data).where(chunks.c.owner_id == bindparam("owner"))
_ALL = _OWNED.where(chunks.c.position < bindparam("stop")).order_by(chunks.c.position)
_SOME = _OWNED.where(chunks.c.position.in_(bindparam("positions", expanding=True)))
_HEADER = select(chunks.c.data).where(chunks.c.owner_id == bindparam("owner"), chunks.c.position == 0)
_EVERY_POSITION = 2**31 - 1


@dataclass(frozen=True)
class Header:
    format: int
    fields: dict[str, Any]
    arrays: dict[str, tuple[str, list[int]]]
    """The type and shape of each."""
    block: int = 0
    labels: dict[str, int] = field(default_factory=dict)
    """The length of each list of labels that is kept outside the header."""
    label_bytes: int = 0
    index: dict[str, Any] = field(default_factory=dict)

    def first_position(self, name: str | None) -> int:
        """In format 2, the first chunk of an array, of a list of labels or, for None, of the index."""
        position = 1
        for each, length in (
            {each: shape[0] for each, (_, shape) in self.arrays.items()} | self.labels
        ).items():
            if each == name:
                break
            position += math.ceil(length / self.block)
        return position


def compress(data: bytes | memoryview) -> bytes:
    return _compressor().compress(data)


def pack(fields: Mapping[str, Any], arrays: Arrays) -> Packed:
    """This is the slow half of saving, so it is done before the transaction."""
    return _pack({"format": WHOLE, "fields": fields}, arrays, [])


def pack_in_blocks(
    fields: Mapping[str, Any],
    arrays: Arrays,
    labels: Mapping[str, Sequence[str]],
    *,
    block: int,
    index: Mapping[str, Any],
    index_chunks: Sequence[bytes],
) -> Packed:
    """For arrays of one dimension. `load_chunks` gives the labels back among the fields."""
    texts = [
        json.dumps(each[start : start + block]).encode()
        for each in labels.values()
        for start in range(0, len(each), block)
    ]
    header = {
        "format": IN_BLOCKS,
        "fields": fields,
        "block": block,
        "labels": {name: len(each) for name, each in labels.items()},
        "label_bytes": sum(map(len, texts)),
        "index": index,
    }
    return _pack(header, arrays, [*texts, *index_chunks])


def save_chunks(connection: Connection, owner_id: str, packed: Packed) -> None:
    rows = [
        {"owner_id": owner_id, "position": position, "data": data} for position, data in enumerate(packed)
    ]
    connection.execute(insert(chunks), rows)


def replace_chunks(connection: Connection, owner_id: str, packed: Packed) -> None:
    """Nothing is saved for an owner that has been deleted meanwhile."""
    if discard_chunks(connection, owner_id):
        connection.execute(delete(chunks).where(chunks.c.owner_id == owner_id))
        save_chunks(connection, owner_id, packed)


def discard_chunks(connection: Connection, owner_id: str) -> bool:
    """Delete the header, without which nothing can be read. `store.erasing` removes the rest, in steps."""
    header = delete(chunks).where(chunks.c.owner_id == owner_id, chunks.c.position == 0)
    return connection.execute(header).rowcount > 0


def load_chunks(connection: Connection, owner_id: str) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The fields and the arrays, which are writable."""
    first = connection.scalar(_HEADER, {"owner": owner_id})
    header = _parse(first, owner_id)
    sizes = (np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in header.arrays.values())
    # PostgreSQL's driver holds all of the chunks beside the arrays.
    require_memory(2 * sum(sizes) + LABEL_GROWTH * header.label_bytes)
    stop = header.first_position(None) if header.block else _EVERY_POSITION
    decompress = ZstdDecompressor().decompress
    # One statement sees one version of a value that is being replaced.
    with connection.execute(_ALL, {"owner": owner_id, "stop": stop}) as rows:
        stored = rows.scalars("data")
        if next(stored, None) == first:
            arrays = {name: np.empty(shape, dtype) for name, (dtype, shape) in header.arrays.items()}
            for array in arrays.values():
                for piece in _pieces(array, header.block):
                    piece[:] = decompress(next(stored))
            for name, length in header.labels.items():
                blocks = (json.loads(decompress(next(stored))) for _ in range(0, length, header.block))
                header.fields[name] = [label for block in blocks for label in block]
            return header.fields, arrays
    return load_chunks(connection, owner_id)


def load_fields(connection: Connection, owner_id: str) -> dict[str, Any]:
    return load_header(connection, owner_id).fields


def load_header(connection: Connection, owner_id: str) -> Header:
    return _parse(connection.scalar(_HEADER, {"owner": owner_id}), owner_id)


def read_chunks(connection: Connection, owner_id: str, positions: Sequence[int]) -> Iterator[bytes]:
    """The contents of some chunks of a value that never changes, fetched a few at a time."""
    decompress = ZstdDecompressor().decompress
    for start in range(0, len(positions), CHUNKS_READ_AT_ONCE):
        some = list(positions[start : start + CHUNKS_READ_AT_ONCE])
        found = dict(connection.execute(_SOME, {"owner": owner_id, "positions": some}).all())
        if len(found) < len(some):
            raise NotFoundError(f"{owner_id} has just been deleted")
        yield from (decompress(found[position]) for position in some)


def _compressor() -> ZstdCompressor:
    return ZstdCompressor(level=1, write_checksum=True)


def _pack(header: dict[str, Any], arrays: Arrays, last: Sequence[bytes]) -> Packed:
    stored = {
        name: np.asarray(each, each.dtype.newbyteorder("<"), order="C") for name, each in arrays.items()
    }
    layout = {name: [each.dtype.str, each.shape] for name, each in stored.items()}
    pieces = [piece for array in stored.values() for piece in _pieces(array, header.get("block", 0))]
    contents: list[bytes | memoryview] = [json.dumps(header | {"arrays": layout}).encode(), *pieces, *last]
    return list(map(_compressor().compress, contents))


def _parse(chunk: bytes | None, owner_id: str) -> Header:
    if chunk is None:
        raise NotFoundError(f"nothing is stored under the id {owner_id!r}")
    require_memory(LABEL_GROWTH * frame_content_size(chunk))
    header = json.loads(ZstdDecompressor().decompress(chunk))
    if header["format"] not in (WHOLE, IN_BLOCKS):
        raise RuntimeError(
            f"{owner_id} is in format {header['format']}, which needs a later version of cmdpkit"
        )
    return Header(**header)


def _pieces(array: NDArray[Any], block: int) -> list[memoryview]:
    content, size = array.reshape(-1).view(np.uint8).data, block * array.itemsize or CHUNK_BYTES
    return [content[start : start + size] for start in range(0, len(content), size)]
