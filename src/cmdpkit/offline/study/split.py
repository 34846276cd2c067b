"""Divide a log into the rows that train and the rows that certify.

The split depends on the log alone, so that nobody can retry seeds until one passes. Its random numbers are
seeded by a fingerprint of the rows, which does not change with the order of independent rows or episodes, the
names of states and actions, or the units of signals.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmdpkit.common.arrays import Flags, Floats, Offsets
from cmdpkit.data.digests import Hashes, state_hashes
from cmdpkit.data.transitions import Log

FOLDS = 5
# With an episode longer than this share of the log, whole episodes would divide it too unevenly.
LONG_EPISODE_SHARE = 0.1
# Successive multiples of it, modulo 1, divide any run of rows evenly.
GOLDEN_RATIO = (5**0.5 - 1) / 2
# Signals are rounded to about this many levels before they are hashed.
SIGNAL_LEVELS = 2**30


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    place: Floats
    """(n,) From 0 to 1. The rows in any stretch of it are a fair sample of the log."""
    training_share: float = 0.5

    @cached_property
    def training(self) -> Flags:
        return self.place < self.training_share

    @cached_property
    def held_out(self) -> Flags:
        return ~self.training

    def folds(self, part: Flags) -> list[Flags]:
        """A part, which is the training rows or all, in equal slices. The first is the last in time."""
        fold = (FOLDS * self.place / (1 if part.all() else self.training_share)).astype(np.int8)
        return [part & (fold == at) for at in reversed(range(FOLDS))]


def split_log(log: Log) -> Split:
    """Each file is split by itself, so that its rows keep their side when another is added."""
    return Split(np.concatenate([_places(log, rows) for rows in log.batch_rows]))


def _places(log: Log, rows: slice) -> Floats:
    """By row within each pair, by episode or, for a few long trajectories, from earlier to later."""
    pair, transition = _fingerprints(log, rows)
    key = _scramble(sum((_value_hashes(values[rows]) for values in log.signals.values()), transition))
    rng = np.random.default_rng(int(key.sum()))
    if log.episode_first is None:
        within_pair = _ranks(_shuffled(key, rng)).astype(np.uint64)
        return _ranks(np.argsort((pair << np.uint64(32)) + within_pair)).astype(float) * GOLDEN_RATIO % 1
    step = log.steps[rows]
    first = np.flatnonzero(step == 0)
    lengths = np.diff(first, append=len(step))
    order = _shuffled(np.add.reduceat(key * (2 * step.astype(np.uint64) + np.uint64(1)), first), rng)
    if lengths.max() <= LONG_EPISODE_SHARE * len(step):
        return np.repeat(_ranks(order), lengths) / len(first)
    rows_before = (np.cumsum(lengths[order]) - lengths[order])[_ranks(order)]
    return (np.repeat(rows_before, lengths) + step) / len(step)


def _fingerprints(log: Log, rows: slice) -> tuple[Hashes, Hashes]:
    """For each row, a hash of its pair and one of its transition, made from how the labels are used."""
    here, taken, after = log.state[rows], log.action[rows], log.next_state[rows]
    if log.features is not None:
        pair = _scramble(np.bincount(taken).astype(np.uint64)[taken])
        return pair, pair + state_hashes(log)[here]
    # The last state stands for a row that names no successor.
    state, action = np.zeros(len(log.states) + 1, np.uint64), np.zeros(len(log.actions), np.uint64)
    transition = np.ones(len(here), np.uint64)
    for _ in range(2):
        np.add.at(state, here, transition)
        np.add.at(action, taken, transition)
        state = _scramble(state)
        np.add.at(state, after, transition)
        state, action = _scramble(state), _scramble(action)
        pair = _scramble(state[here] + action[taken])
        transition = _scramble(pair + state[after])
    return pair, transition + log.terminated[rows]


def _scramble(values: Hashes) -> Hashes:
    values = (values ^ (values >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return values ^ (values >> np.uint64(29))


def _value_hashes(values: Floats) -> Hashes:
    """For each row, a hash of its value, whatever the column's sign and unit."""
    # An irrational step keeps round values away from the edges between levels.
    levels = np.rint(values / (np.abs(values).max() or 1) * GOLDEN_RATIO * SIGNAL_LEVELS).astype(np.int64)
    total = levels.sum()
    return _scramble((levels * (np.sign(total) or 1) + 3 * abs(total)).view(np.uint64))


def _shuffled(keys: Hashes, rng: np.random.Generator) -> Offsets:
    """A random order that does not depend on the order in which the keys came."""
    return rng.permutation(np.argsort(keys))


def _ranks(order: Offsets) -> Offsets:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks
