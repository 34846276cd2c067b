"""The stored form of anything large: named arrays and a JSON header, in compressed chunks.

Chunk 0 is the header. The arrays' little-endian bytes follow, each array starting a new chunk. Every chunk is
one Zstandard frame with a checksum.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, delete, insert, select
from zstandard import ZstdCompressor, decompress

from cmdpkit_app.store.sql.errors import NotFoundError
from cmdpkit_app.store.sql.schema import chunks

FORMAT = 1
CHUNK_BYTES = 4 * 1024**2

Arrays = Mapping[str, NDArray[Any]]
Packed = list[bytes]


def compress(data: bytes | memoryview) -> bytes:
    return ZstdCompressor(level=1, write_checksum=True).compress(data)


def pack(fields: Mapping[str, Any], arrays: Arrays) -> Packed:
    """This is the slow half of saving, so it is done before the transaction."""
    stored = {
        name: np.asarray(each, each.dtype.newbyteorder("<"), order="C") for name, each in arrays.items()
    }
    layout = {name: [each.dtype.str, each.shape] for name, each in stored.items()}
    packed = [compress(json.dumps({"format": FORMAT, "fields": fields, "arrays": layout}).encode())]
    for array in stored.values():
        packed += map(compress, _pieces(array))
    return packed


def save_chunks(connection: Connection, owner_id: str, packed: Packed) -> None:
    rows = [
        {"owner_id": owner_id, "position": position, "data": data} for position, data in enumerate(packed)
    ]
    connection.execute(insert(chunks), rows)


def delete_chunks(connection: Connection, owner_id: str) -> None:
    connection.execute(delete(chunks).where(chunks.c.owner_id == owner_id))


def load_chunks(connection: Connection, owner_id: str) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The fields and the arrays, which are writable."""
    query = select(chunks.c.data).where(chunks.c.owner_id == owner_id).order_by(chunks.c.position)
    with connection.execute(query) as rows:
        stored = rows.scalars()
        header = _header(next(stored, None), owner_id)
        arrays = {name: np.empty(shape, dtype) for name, (dtype, shape) in header["arrays"].items()}
        for array in arrays.values():
            for piece in _pieces(array):
                piece[:] = decompress(next(stored))
    return header["fields"], arrays


def load_fields(connection: Connection, owner_id: str) -> dict[str, Any]:
    query = select(chunks.c.data).where(chunks.c.owner_id == owner_id, chunks.c.position == 0)
    return _header(connection.scalar(query), owner_id)["fields"]


def _header(chunk: bytes | None, owner_id: str) -> dict[str, Any]:
    if chunk is None:
        raise NotFoundError(f"nothing is stored under the id {owner_id!r}")
    header = json.loads(decompress(chunk))
    if header["format"] != FORMAT:
        raise RuntimeError(
            f"{owner_id} is in format {header['format']}, which needs a later version of cmdpkit"
        )
    return header


def _pieces(array: NDArray[Any]) -> list[memoryview]:
    content = array.reshape(-1).view(np.uint8).data
    return [content[start : start + CHUNK_BYTES] for start in range(0, len(content), CHUNK_BYTES)]
