"""Minari's episodes as one table, in whichever layout they were saved."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmdpkit.common.labels import preview
from cmdpkit.errors import InputError
from cmdpkit.tables.common.feature_names import IsVector
from cmdpkit.tables.common.table import BATCH_CELLS, RowBlock, Table, row_numbers
from cmdpkit.tables.formats.rl_datasets import spaces
from cmdpkit.tables.formats.rl_datasets.spaces import Leaves

_PER_STEP = {"reward": "rewards", "terminated": "terminations", "truncated": "truncations"}
_OWN_COLUMNS = ("episode", "step", "observation", "next_observation", "action")


@dataclass(frozen=True)
class Episode:
    """There is one more observation than there are steps."""

    observations: Leaves
    actions: Leaves
    numbers: dict[str, NDArray[Any]]
    """One for each step, by the name of its column."""
    ignored: list[str]

    @property
    def steps(self) -> int:
        return len(self.numbers["step"])


def read_episode(number: int, leaves: Leaves, load: Callable[[Any], NDArray[Any]]) -> Episode:
    """`load` reads one leaf."""
    for name in ("observations", "actions", *_PER_STEP.values()):
        if not spaces.under(leaves, name):
            raise InputError(f"this is not a Minari dataset: episode {number} has no {name}")
    observations, actions = (
        {keys: load(leaf) for keys, leaf in spaces.under(leaves, name).items()}
        for name in ("observations", "actions")
    )
    numbers = {}
    for column, name in _PER_STEP.items():
        if (leaf := leaves.get((name,))) is None or not spaces.is_one_number(leaf):
            raise InputError(f"the {name} of episode {number} must be an array of numbers, one to a step")
        numbers[column] = load(leaf).ravel()
    steps = len(next(iter(actions.values())))
    lengths = {
        *map(len, (*actions.values(), *numbers.values())),
        *(len(each) - 1 for each in observations.values()),
    }
    if lengths != {steps}:
        raise InputError(
            f"episode {number} has {steps} actions, so it needs {steps + 1} observations, and {steps} each "
            "of rewards, terminations and truncations"
        )
    ignored = []
    for keys, leaf in spaces.under(leaves, "infos").items():
        name = "_".join(keys)
        if spaces.is_one_number(leaf) and len(leaf) in (steps, steps + 1):
            is_taken = name in (*_OWN_COLUMNS, *numbers, "state", "next_state")
            # With one more entry than steps, the first belongs to the reset.
            numbers[f"info_{name}" if is_taken else name] = load(leaf).ravel()[len(leaf) - steps :]
        else:
            ignored.append(name)
    numbers = {"episode": np.full(steps, number), "step": np.arange(steps)} | numbers
    return Episode(observations, actions, numbers, ignored)


def minari_table(episodes: Iterator[Episode], is_vector: IsVector) -> Table:
    groups = _groups(episodes)
    first = next(groups)
    numbers = list(dict.fromkeys(name for episode in first for name in episode.numbers))
    notes = ["Read as a Minari dataset, with its numeric infos as signals."]

    def batches() -> Iterator[RowBlock]:
        first_row = 1
        ignored: set[str] = set()
        for group in chain([first], groups):
            ignored.update(name for each in group for name in (*each.ignored, *each.numbers.keys() - numbers))
            observations = [each.observations for each in group]
            columns = [
                spaces.observation_cells(_joined(observations, rows), as_vector=is_vector("observation"))
                for rows in (slice(-1), slice(1, None))
            ]
            columns.append(spaces.action_cells(_joined([each.actions for each in group], slice(None))))
            for name in numbers:
                values = [each.numbers.get(name, np.full(each.steps, np.nan)) for each in group]
                columns.append(spaces.plain_cells(np.concatenate(values)))
            yield RowBlock(columns, row_numbers(first_row, len(columns[0])))
            first_row += len(columns[0])
        if ignored:
            notes.append(
                f"Infos that are not one number for every step were ignored: {preview(sorted(ignored))}."
            )

    names = ["observation", "next_observation", "action", *numbers]
    return Table(names, batches(), notes=notes, outcomes=set(numbers).difference(_OWN_COLUMNS))


def _groups(episodes: Iterator[Episode]) -> Iterator[list[Episode]]:
    group: list[Episode] = []
    cells = 0
    for episode in episodes:
        if cells >= BATCH_CELLS:
            yield group
            group, cells = [], 0
        group.append(episode)
        cells += sum(each.size for each in (*episode.observations.values(), *episode.numbers.values()))
    yield group


def _joined(episodes: list[Leaves], rows: slice) -> Leaves:
    if len({tuple((keys, leaf.shape[1:]) for keys, leaf in leaves.items()) for leaves in episodes}) > 1:
        raise InputError("the episodes' observations or actions do not all have the same shape")
    return {keys: np.concatenate([leaves[keys][rows] for leaves in episodes]) for keys in episodes[0]}
