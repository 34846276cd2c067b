"""HDF5 files: Minari's, with a group for each episode, and DSRL's, with one array for each column."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cmdpkit import limits
from cmdpkit.common.labels import preview
from cmdpkit.errors import InputError
from cmdpkit.tables.common.feature_names import IsVector
from cmdpkit.tables.common.refusals import UNPACKED_BYTES, refusing_damage
from cmdpkit.tables.common.table import BATCH_CELLS, RowBlock, Table, row_numbers
from cmdpkit.tables.formats.rl_datasets import spaces
from cmdpkit.tables.formats.rl_datasets.minari import Episode, minari_table, read_episode
from cmdpkit.tables.formats.rl_datasets.spaces import Leaves

_DAMAGE = (OSError, KeyError, RuntimeError, TypeError, ValueError)
_SPACES = {"observations": "observation", "next_observations": "next_observation", "actions": "action"}


def read_hdf5(path: Path, max_bytes: int, is_vector: IsVector) -> Table:
    with refusing_damage("HDF5", *_DAMAGE), h5py.File(path, "r", locking=False) as file:
        numbers = sorted(int(name[8:]) for name in file if re.fullmatch(r"episode_[0-9]{1,9}", name))
        if not numbers:
            return _flat_table(path, _leaves(file), _Budget(max_bytes), is_vector)
    return minari_table(_episodes(path, numbers, _Budget(max_bytes)), is_vector)


class _Budget:
    """Counts the bytes of each array before it is read."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._size = 0

    def charge(self, dataset: Any) -> None:
        if not dataset.shape:
            raise InputError(f"{dataset.name} must be an array, with an entry for each step")
        # Each value becomes at least eight bytes, and a compressed chunk is unpacked whole.
        each = max(8, dataset.dtype.itemsize)
        self._size += each * dataset.size
        chunk = each * np.prod(dataset.chunks or 0, dtype=float)
        limits.check_limit(UNPACKED_BYTES, max(self._size, int(chunk)), self._max_bytes)
        limits.check_limit("rows", len(dataset), limits.MAX_ROWS)

    def load(self, dataset: Any) -> NDArray[Any]:
        self.charge(dataset)
        if not dataset.dtype.hasobject:
            return dataset[()]
        # Any number of cells can point to one long text, so each is counted as it comes.
        cells = np.empty(dataset.shape, object)
        for at in np.ndindex(dataset.shape):
            cells[at] = cell = dataset[at]
            self._size += len(cell)
            limits.check_limit(UNPACKED_BYTES, self._size, self._max_bytes)
        return cells


def _episodes(path: Path, numbers: list[int], budget: _Budget) -> Iterator[Episode]:
    with refusing_damage("HDF5", *_DAMAGE), h5py.File(path, "r", locking=False) as file:
        for number in numbers:
            yield read_episode(number, _leaves(_child(file, f"episode_{number}")), budget.load)


def _flat_table(path: Path, leaves: Leaves, budget: _Budget, is_vector: IsVector) -> Table:
    actions = spaces.under(leaves, "actions")
    if not actions or not spaces.under(leaves, "observations"):
        raise InputError(
            "the HDF5 file is neither Minari's, with a group called episode_0, nor DSRL's, with observations "
            f"and actions: it has {preview(list(dict.fromkeys(keys[0] for keys in leaves)))}"
        )
    rows = (next(iter(actions.values())).shape or (0,))[0]
    columns = {name: own for key, name in _SPACES.items() if (own := spaces.under(leaves, key))}
    ignored = []
    for keys, leaf in leaves.items():
        if keys[0] in _SPACES:
            continue
        name, fits = "_".join(keys), (leaf.shape or ())[:1] == (rows,) and leaf.dtype.kind in "biuf"
        if fits and (
            spaces.width_of(leaf) == 1 or (is_vector(name) and spaces.width_of(leaf) <= limits.MAX_FEATURES)
        ):
            columns[name] = {(): leaf}
        elif len(keys) == 1 and leaf.shape and name in ("terminals", "timeouts"):
            raise InputError(
                f"{name} must hold one true or false for each of the {rows:,} actions", column=name
            )
        else:
            ignored.append(name)
    for leaf in (leaf for own in columns.values() for leaf in own.values()):
        budget.charge(leaf)
        if len(leaf) != rows or leaf.dtype.kind not in "biuf":
            raise InputError(f"{leaf.name} must hold numbers, with an entry for each of the {rows:,} actions")
    width = sum(spaces.width_of(leaf) for own in columns.values() for leaf in own.values())
    places = {name: {keys: leaf.name for keys, leaf in own.items()} for name, own in columns.items()}
    notes = [f"Arrays that are not one number for every step were ignored: {preview(ignored)}."] * bool(
        ignored
    )
    batches = _flat_batches(path, places, rows, max(1, BATCH_CELLS // max(width, 1)), is_vector)
    return Table(list(columns), batches, notes=notes)


def _flat_batches(
    path: Path, columns: Mapping[str, Leaves], rows: int, batch_rows: int, is_vector: IsVector
) -> Iterator[RowBlock]:
    def cells(name: str, leaves: Leaves) -> pa.Array:
        if name == "action":
            return spaces.action_cells(leaves)
        if name in _SPACES.values():
            return spaces.observation_cells(leaves, as_vector=is_vector("observation"))
        return (
            spaces.plain_cells(leaves[()].ravel())
            if spaces.is_one_number(leaves[()])
            else spaces.vector_cells(leaves)
        )

    with refusing_damage("HDF5", *_DAMAGE), h5py.File(path, "r", locking=False) as file:
        for start in range(0, rows, batch_rows):
            block = [
                cells(name, {keys: file[place][start : start + batch_rows] for keys, place in own.items()})
                for name, own in columns.items()
            ]
            yield RowBlock(block, row_numbers(start + 1, len(block[0])))


def _leaves(root: Any) -> Leaves:
    """Groups can hold each other, so the walk is limited."""
    pending: list[tuple[tuple[str, ...], Any]] = [((), root)]
    leaves, seen = {}, 0
    while pending:
        keys, node = pending.pop()
        if isinstance(node, h5py.Dataset):
            leaves[keys] = node
        elif isinstance(node, h5py.Group):
            seen += len(node)
            limits.check_limit("arrays and groups", seen, limits.MAX_COLUMNS)
            limits.check_limit("levels of groups", len(keys), limits.MAX_NESTING)
            names = reversed(spaces.in_order(node))
            pending += [((*keys, name.removeprefix("_index_")), _child(node, name)) for name in names]
    return {keys: leaf for keys, leaf in leaves.items() if keys}


def _child(group: Any, name: str) -> Any:
    """HDF5 has three ways to keep data in another file, and none of them is followed."""
    if isinstance(group.get(name, getlink=True), h5py.HardLink):
        child = group[name]
        if not isinstance(child, h5py.Dataset) or not (child.is_virtual or child.external):
            return child
    raise InputError(f"{group.name.rstrip('/')}/{name} is a link to data kept elsewhere, which is not read")
