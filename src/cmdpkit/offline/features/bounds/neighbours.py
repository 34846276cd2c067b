"""Pairs of rows with like features and the same action. They share a model's error, but not their noise."""

import numpy as np
from scipy.spatial import KDTree

from cmdpkit.certificates.markov_test import BLOCK_ROWS, MOST_ROWS
from cmdpkit.common.arrays import Offsets
from cmdpkit.offline.features.models.encoding import Singles
from cmdpkit.offline.features.sample import Sample

# Rows this close in one episode are in each other's past.
APART = 100


def neighbours(sample: Sample, coordinates: Singles) -> list[tuple[Offsets, Offsets]]:
    """Blocks of rows, each with (2, p) positions in it. `coordinates` is (n, k)."""
    paired = min(len(sample), MOST_ROWS // 4)
    blocks = np.array_split(np.arange(paired), 1 + paired // (2 * BLOCK_ROWS))
    return [(rows, _pairs(sample, rows, coordinates)) for rows in blocks]


def _pairs(sample: Sample, rows: Offsets, coordinates: Singles) -> Offsets:
    """By a k-d tree's own order."""
    found = []
    for action in range(sample.actions):
        own = np.flatnonzero((sample.action[rows] == action) & (sample.kept[rows] > 0))
        if len(own) > 1:
            own = own[KDTree(coordinates[rows[own]], leafsize=2).indices]
        found.append(own[: len(own) // 2 * 2].reshape(-1, 2))
    pairs = np.concatenate(found).T
    start = pairs - sample.step[rows][pairs]
    return pairs[:, (start[0] != start[1]) | (np.abs(pairs[0] - pairs[1]) > APART)]
