"""Learning curves, stored as they grow. A chunk is a matrix of points by names, with NaN for a gap."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
from sqlalchemy import Connection, Row, delete, func, insert, select
from zstandard import decompress

from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.results.http_records import Curves
from cmdpkit.tasks.interface import Point
from cmdpkit_app.memory import require_memory
from cmdpkit_app.store.encoding.chunks import compress
from cmdpkit_app.store.sql.schema import curve_chunks

# In a dict, and then as text beside its name.
BYTES_PER_NUMBER = 200
_COUNTS = ("index", "iteration")
_NUMBERS_IN_A_BLOCK = 2**20

Block = tuple[int, list[str], Floats]
"""The index of a first point, names, and the points from there on by those names."""


def block_of(first_index: int, points: Sequence[Point]) -> Block:
    names = list(dict.fromkeys(name for point in points for name in point))
    return (
        first_index,
        names,
        np.array([[each.get(name, math.nan) for name in names] for each in points], "<f8"),
    )


def append_points(connection: Connection, job_id: str, first_index: int, points: Sequence[Point]) -> None:
    _, names, values = block_of(first_index, points)
    connection.execute(
        insert(curve_chunks),
        {
            "job_id": job_id,
            "first_index": first_index,
            "points": len(points),
            "names": names,
            "data": compress(values.tobytes()),
        },
    )


def clear_points(connection: Connection, job_id: str, first_index: int = 0) -> None:
    later = curve_chunks.c.first_index >= first_index
    connection.execute(delete(curve_chunks).where(curve_chunks.c.job_id == job_id, later))


def load_curves(
    connection: Connection,
    job_id: str,
    after: int = -1,
    max_points: int | None = None,
    extremes: bool = False,
) -> Curves:
    """The points past the index `after`, thinned evenly to `max_points` with the last one kept."""
    stop = curve_chunks.c.first_index + curve_chunks.c.points
    later = curve_chunks.c.job_id == job_id, stop > after + 1
    require_memory(
        2 * (connection.scalar(select(func.sum(func.length(curve_chunks.c.data))).where(*later)) or 0)
    )
    stored = connection.execute(
        select(curve_chunks.c.first_index, stop, curve_chunks.c.names, curve_chunks.c.data)
        .where(*later)
        .order_by(curve_chunks.c.first_index)
    ).all()
    if not stored:
        return Curves(points=[], total=0)
    last = stored[-1][1] - 1
    if extremes and max_points:
        return extremes_of(_blocks(stored), after, last, max_points)
    wanted = thinned(after, last, max_points)
    points = []
    for first, end, names, data in stored:
        indices = wanted[slice(*np.searchsorted(wanted, [first, end]))]
        if len(indices):
            require_memory(BYTES_PER_NUMBER * len(indices) * len(names))
            values = np.frombuffer(decompress(data), "<f8").reshape(end - first, len(names))
            rows = np.column_stack((indices, values[indices - first])).tolist()
            points += [_point(["index", *names], row) for row in rows]
    return Curves.model_construct(points=points, total=last - after)


def thinned(after: int, last: int, max_points: int | None) -> Offsets:
    """At most so many indices, spread evenly over those past `after` and ending at `last`."""
    total = max(last - after, 0)
    return np.linspace(last, after + 1, min(total, max_points or total)).round().astype(np.int64)[::-1]


def extremes_of(blocks: Iterable[Block], after: int, last: int, stretches: int) -> Curves:
    """Each name's least and greatest value in each of so many stretches, and the points at both ends."""
    total = max(last - after, 0)
    require_memory(BYTES_PER_NUMBER * min(stretches, total))
    edges = np.linspace(after + 1, last + 1, min(stretches, total) + 1).round().astype(np.int64)
    best: dict[tuple[int, str, int], tuple[float, int, float]] = {}
    points: dict[int, dict[str, float]] = {}
    for first, names, values in blocks:
        for index in {after + 1, last}:
            if after < index and 0 <= index - first < len(values):
                points[index] = _point(["index", *names], [index, *values[index - first].tolist()])
        cuts, iterations = (edges - first).clip(0, len(values)), values[:, names.index("iteration")]
        for stretch in np.flatnonzero(np.diff(cuts)).tolist():
            require_memory(4 * BYTES_PER_NUMBER * len(names))
            part = values[cuts[stretch] : cuts[stretch + 1]]
            for sign in (1, -1):
                signed = np.where(np.isfinite(part), sign * part, -np.inf)
                rows = cuts[stretch] + signed.argmax(axis=0)
                found = signed.max(axis=0).tolist(), (first + rows).tolist(), iterations[rows].tolist()
                for name, peak in zip(names, zip(*found, strict=True), strict=True):
                    if name != "iteration" and peak[0] > best.get((stretch, name, sign), (-math.inf,))[0]:
                        best[stretch, name, sign] = peak
    for (_, name, sign), (value, index, iteration) in best.items():
        points.setdefault(index, {"index": index, "iteration": int(iteration)})[name] = sign * value
    return Curves.model_construct(points=[points[index] for index in sorted(points)], total=total)


def _blocks(stored: Sequence[Row[int, int, list[str], bytes]]) -> Iterator[Block]:
    """Neighbouring chunks with the same names are joined, since most hold only a few points."""
    for (names, _), group in groupby(
        stored, lambda row: (row[2], row[0] * len(row[2]) // _NUMBERS_IN_A_BLOCK)
    ):
        chunks = list(group)
        values = np.frombuffer(b"".join(decompress(chunk[3]) for chunk in chunks), "<f8")
        yield chunks[0][0], names, values.reshape(-1, len(names))


def _point(names: list[str], values: list[float]) -> dict[str, float]:
    return {
        name: int(value) if name in _COUNTS else value
        for name, value in zip(names, values, strict=True)
        if math.isfinite(value)
    }
