"""Divide a log into the rows that train and the rows that certify.

The split depends on the log alone, so that nobody can retry seeds until one passes. Its random numbers are
seeded by a fingerprint of the log's structure, which neither the order of independent rows or episodes nor
the names of states and actions can change.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cmdpkit.arrays import Flags, Offsets
from cmdpkit.transitions import Log

Hashes = NDArray[np.uint64]

HELD_OUT_SHARE = 0.5
VERIFY_SHARE = 0.1
# With an episode longer than this share of the log, whole episodes would divide it too unevenly.
LONG_EPISODE_SHARE = 0.1
# Successive multiples of it, modulo 1, divide any run of rows evenly.
GOLDEN_RATIO = (5**0.5 - 1) / 2
# The low bits of a sort key, which order rows that differ only in their signals.
SIGNAL_BITS = 28


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """Each array flags rows of the log."""

    held_out: Flags
    verify: Flags
    """VERIFY's own slice of the training rows."""

    @property
    def training(self) -> Flags:
        return ~self.held_out

    @property
    def rounds(self) -> Flags:
        """The training rows that a round of DPDL learns from."""
        return self.training & ~self.verify


def split_log(log: Log) -> Split:
    """By row within each pair, by episode or, for a few long trajectories, into earlier and later."""
    pair, transition = _fingerprints(log)
    rng = np.random.default_rng(int(transition.sum()))
    key = (transition << np.uint64(SIGNAL_BITS)) + _signal_sizes(log)
    if log.episode_first is None:
        order = _shuffled(key, rng)
        place = _ranks(order[np.argsort(pair[order], kind="stable")]) * GOLDEN_RATIO % 1
    else:
        first, lengths = log.episode_first[:-1], np.diff(log.episode_first)
        step = np.arange(len(log)) - np.repeat(first, lengths)
        order = _shuffled(np.add.reduceat(key * (2 * step.astype(np.uint64) + np.uint64(1)), first), rng)
        if lengths.max() <= LONG_EPISODE_SHARE * len(log):
            place = np.repeat(_ranks(order), lengths) / log.episodes
        else:
            rows_before = (np.cumsum(lengths[order]) - lengths[order])[_ranks(order)]
            place = (np.repeat(rows_before, lengths) + step) / len(log)
    held_out = place >= 1 - HELD_OUT_SHARE
    return Split(held_out, verify=~held_out & (place >= 1 - HELD_OUT_SHARE - VERIFY_SHARE))


def _fingerprints(log: Log) -> tuple[Hashes, Hashes]:
    """For each row, a hash of its pair and one of its transition, made from how the labels are used."""
    # The last state stands for a row that names no successor.
    state, action = np.zeros(len(log.states) + 1, np.uint64), np.zeros(len(log.actions), np.uint64)
    transition = np.ones(len(log), np.uint64)
    for _ in range(2):
        np.add.at(state, log.state, transition)
        np.add.at(action, log.action, transition)
        state = _scramble(state)
        np.add.at(state, log.next_state, transition)
        state, action = _scramble(state), _scramble(action)
        pair = _scramble(state[log.state] + action[log.action])
        transition = _scramble(pair + state[log.next_state])
    return pair, transition + log.terminated


def _scramble(values: Hashes) -> Hashes:
    values = (values ^ (values >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return values ^ (values >> np.uint64(29))


def _signal_sizes(log: Log) -> Hashes:
    """A number below 2**SIGNAL_BITS for each row, whatever the signs and units of its signals."""
    size = np.zeros(len(log))
    for column, values in enumerate(log.signals.values(), start=1):
        size += np.abs(values) / (np.abs(values).max() or 1) * (column * GOLDEN_RATIO % 1)
    return (size / len(log.signals) * 2**SIGNAL_BITS).astype(np.uint64)


def _shuffled(keys: Hashes, rng: np.random.Generator) -> Offsets:
    """A random order that does not depend on the order in which the keys came."""
    return rng.permutation(np.argsort(keys, kind="stable"))


def _ranks(order: Offsets) -> Offsets:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks
