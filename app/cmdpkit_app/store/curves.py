"""Learning curves, stored as they grow. A chunk is a matrix of points by names, with NaN for a gap."""

import math
from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection, delete, func, insert, select
from zstandard import decompress

from cmdpkit.common.arrays import Offsets
from cmdpkit.results.http_records import Curves
from cmdpkit.tasks.interface import Point
from cmdpkit_app.memory import require_memory
from cmdpkit_app.store.encoding.chunks import compress
from cmdpkit_app.store.sql.schema import curve_chunks

# In a dict, and then as text beside its name.
BYTES_PER_NUMBER = 200
_COUNTS = ("index", "iteration")


def append_points(connection: Connection, job_id: str, first_index: int, points: Sequence[Point]) -> None:
    names = list(dict.fromkeys(name for point in points for name in point))
    values = np.array([[point.get(name, math.nan) for name in names] for point in points], "<f8")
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
    connection: Connection, job_id: str, after: int = -1, max_points: int | None = None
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


def _point(names: list[str], values: list[float]) -> dict[str, float]:
    return {
        name: int(value) if name in _COUNTS else value
        for name, value in zip(names, values, strict=True)
        if math.isfinite(value)
    }
