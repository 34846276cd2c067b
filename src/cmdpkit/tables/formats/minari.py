"""Minari's HDF5 datasets with discrete spaces: a group of arrays for each episode."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cmdpkit import limits
from cmdpkit.errors import InputError
from cmdpkit.tables.common.refusals import UNPACKED_BYTES, refusing_damage
from cmdpkit.tables.common.table import RowBlock, Table, row_numbers, text_cells, to_arrow

BATCH_EPISODES = 1_000
# A longer vector of whole numbers is an image, not a label.
MAX_LABEL_PARTS = 64
_DAMAGE = (OSError, KeyError, RuntimeError, TypeError, ValueError)
EpisodeArrays = dict[str, NDArray[Any]]


def read_minari(path: Path, max_bytes: int) -> Table:
    episodes = _episodes(path, max_bytes)
    first = next(episodes)
    batches = _batches(list(first), chain([first], episodes))
    return Table(list(first), batches, notes=["Read as a Minari dataset, with its numeric infos as signals."])


def _batches(names: list[str], episodes: Iterator[EpisodeArrays]) -> Iterator[RowBlock]:
    first_row = 1
    while group := list(islice(episodes, BATCH_EPISODES)):
        columns = [_joined(name, group) for name in names]
        yield RowBlock(columns, row_numbers(first_row, len(columns[0])))
        first_row += len(columns[0])


def _joined(name: str, episodes: list[EpisodeArrays]) -> pa.Array:
    values = np.concatenate(
        [each[name] if name in each else np.full(len(each["step"]), np.nan) for each in episodes]
    )
    if values.ndim > 1:
        return text_cells(map(tuple, values.tolist()))
    is_plain = values.dtype.kind in "iu" or values.dtype == np.float32
    return to_arrow(values if is_plain else values.astype(np.float64))


def _episodes(path: Path, max_bytes: int) -> Iterator[EpisodeArrays]:
    reader = _Reader(max_bytes)
    with refusing_damage("HDF5", *_DAMAGE), h5py.File(path, "r", locking=False) as file:
        numbers = sorted(int(name[8:]) for name in file if re.fullmatch(r"episode_[0-9]{1,9}", name))
        if not numbers:
            raise InputError("the HDF5 file is not a Minari dataset: it has no group called episode_0")
        for number in numbers:
            yield reader.episode(_child(file, f"episode_{number}"), number)


def _child(group: Any, name: str) -> Any:
    """HDF5 has three ways to keep data in another file, and none of them is followed."""
    link = group.get(name, getlink=True) if isinstance(group, h5py.Group) else None
    if link is None:
        raise InputError(f"the HDF5 file is not a Minari dataset: {group.name} has no {name}")
    if isinstance(link, h5py.HardLink):
        child = group[name]
        if not isinstance(child, h5py.Dataset) or not (child.is_virtual or child.external):
            return child
    raise InputError(f"{group.name.rstrip('/')}/{name} is a link to data kept elsewhere, which is not read")


class _Reader:
    """Counts the bytes of each array before reading it."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.size = 0

    def episode(self, group: Any, number: int) -> EpisodeArrays:
        state, action = self._labels(_child(group, "observations")), self._labels(_child(group, "actions"))
        steps = len(action)
        columns = {
            "episode": np.full(steps, number),
            "step": np.arange(steps),
            "state": state[:-1],
            "action": action,
            "next_state": state[1:],
            "reward": self._array(_child(group, "rewards")).ravel(),
            "terminated": self._array(_child(group, "terminations")).ravel(),
            "truncated": self._array(_child(group, "truncations")).ravel(),
        }
        if any(len(values) != steps for values in columns.values()):
            raise InputError(
                f"{group.name} has {steps} actions, so it needs {steps + 1} observations, and {steps} each "
                "of rewards, terminations and truncations"
            )
        infos = _child(group, "infos") if group.get("infos", getlink=True) else None
        for name in infos if isinstance(infos, h5py.Group) else ():
            info = _child(infos, name)
            if _is_numeric(info) and info.shape in ((steps,), (steps + 1,)):
                # With one more entry than steps, the first belongs to the reset.
                columns[f"info_{name}" if name in columns else name] = self._array(info)[len(info) - steps :]
        return columns

    def _labels(self, node: Any) -> NDArray[Any]:
        """(T,) for a Discrete space, and (T, parts) for a Tuple of them or a MultiDiscrete one."""
        is_tuple = isinstance(node, h5py.Group) and node.get("_index_0", getlink=True)
        parts = [_child(node, f"_index_{at}") for at in range(len(node))] if is_tuple else [node]
        for part in parts:
            is_whole = _is_numeric(part) and part.dtype.kind != "f"
            if not is_whole or part.ndim > 2 or part.size > MAX_LABEL_PARTS * len(part):
                raise InputError(
                    f"{node.name} is not from a discrete space: group its values into labels first"
                )
        values = np.column_stack([self._array(part) for part in parts]).astype(np.int64)
        return values[:, 0] if values.shape[1] == 1 else values

    def _array(self, dataset: Any) -> NDArray[Any]:
        if not _is_numeric(dataset):
            raise InputError(f"{dataset.name} must be an array of numbers")
        # Each value becomes eight bytes, and a compressed chunk is unpacked whole.
        self.size += 8 * dataset.size
        chunk = 8 * np.prod(dataset.chunks or 0, dtype=float)
        limits.check_limit(UNPACKED_BYTES, max(self.size, int(chunk)), self.max_bytes)
        limits.check_limit("rows", len(dataset), limits.MAX_ROWS)
        return dataset[()]


def _is_numeric(node: Any) -> bool:
    return isinstance(node, h5py.Dataset) and node.dtype.kind in "biuf" and bool(node.shape)
