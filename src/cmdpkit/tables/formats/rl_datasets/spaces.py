"""Arrays of observations and actions as cells. A Dict or Tuple space is one array for each of its leaves."""

from collections.abc import Iterable, Mapping
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cmdpkit import limits
from cmdpkit.errors import InputError
from cmdpkit.tables.common.table import text_cells, to_arrow
from cmdpkit.tables.formats.arrow_cells import as_cells

Leaves = Mapping[tuple[str, ...], Any]
"""Arrays, or datasets that are not read yet, by the keys that lead to each. Rows are their first axis."""

# A longer vector of whole numbers is an image, not a label.
MAX_LABEL_PARTS = 64


def in_order(keys: Iterable[str]) -> list[str]:
    """The same order for every layout, with a Tuple's tenth part after its ninth."""
    return sorted(keys, key=lambda key: (len(key) if key.removeprefix("_index_").isdecimal() else 0, key))


def under(leaves: Leaves, name: str) -> Leaves:
    return {keys[1:]: leaf for keys, leaf in leaves.items() if keys[0] == name}


def width_of(leaf: Any) -> int:
    return prod(leaf.shape[1:])


def is_one_number(leaf: Any) -> bool:
    return leaf.dtype.kind in "biuf" and bool(leaf.shape) and width_of(leaf) == 1


def observation_cells(leaves: Leaves, *, as_vector: bool) -> pa.Array:
    if as_vector:
        return vector_cells(leaves)
    parts = _parts(leaves)
    is_measured = any(part.dtype.kind == "f" for part in parts.values())
    if len(parts) > MAX_LABEL_PARTS or (is_measured and not (len(parts) == 1 and _are_whole(parts))):
        raise InputError(
            "the observations are not from a discrete space, so they cannot be states: list 'observation' in "
            "features",
            field="features",
            column="observation",
        )
    return _labels(parts)


def action_cells(leaves: Leaves) -> pa.Array:
    parts = _parts(leaves)
    if len(parts) > MAX_LABEL_PARTS or not _are_whole(parts):
        raise InputError(
            "the actions are continuous, but must be a few choices: group their values into labels first",
            column="action",
        )
    return _labels(parts)


def vector_cells(leaves: Leaves) -> pa.Array:
    parts = {name: plain_cells(values) for name, values in _parts(leaves).items()}
    return parts[""] if "" in parts else pa.StructArray.from_arrays(list(parts.values()), list(parts))


def plain_cells(values: NDArray[Any]) -> pa.Array:
    if values.dtype.kind not in "biuf":
        return text_cells(_texts(values))
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.dtype == np.bool_:
        return as_cells(to_arrow(values.view(np.uint8)).cast(pa.bool_()))
    return to_arrow(values if values.dtype.kind != "f" or values.itemsize == 4 else values.astype(np.float64))


def _parts(leaves: Leaves) -> dict[str, NDArray[Any]]:
    count = sum(map(width_of, leaves.values()))
    limits.check_limit("values in one observation or action", count, limits.MAX_FEATURES, field="features")
    parts = {}
    for keys, values in leaves.items():
        if values.ndim == 1:
            parts["_".join(keys)] = values
        else:
            columns = values.reshape(len(values), width_of(values)).T
            parts |= {"_".join((*keys, str(at))): column for at, column in enumerate(columns)}
    if not parts:
        raise InputError("an observation or an action of the dataset holds no values")
    return parts


def _are_whole(parts: Mapping[str, NDArray[Any]]) -> bool:
    floats = (part for part in parts.values() if part.dtype.kind == "f")
    return all(((part == np.floor(part)) & (np.abs(part) <= limits.MAX_MAGNITUDE)).all() for part in floats)


def _labels(parts: Mapping[str, NDArray[Any]]) -> pa.Array:
    whole = [part.astype(np.int64) if part.dtype.kind in "biuf" else part for part in parts.values()]
    if len(whole) == 1:
        return plain_cells(whole[0])
    return text_cells(zip(*map(_texts, whole), strict=True))


def _texts(values: NDArray[Any]) -> list[Any]:
    cells = values.tolist()
    if cells and isinstance(cells[0], np.ndarray):
        raise InputError("the dataset holds images or arrays of uneven length, which cannot be read")
    return [cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell for cell in cells]
