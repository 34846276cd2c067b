"""Divide a log into the rows that train and the rows that certify.

The split depends on the log alone, so that nobody can retry seeds until one passes. Its random numbers are
seeded by a fingerprint of the rows, which does not change with the order of independent rows or episodes, the
names of states and actions, or the units of signals.
"""

from dataclasses import dataclass

import numpy as np

from cmdpkit.common.arrays import Flags, Offsets
from cmdpkit.data.digests import Hashes
from cmdpkit.data.transitions import Log

HELD_OUT_SHARE = 0.5
VERIFY_SHARE = 0.1
# With an episode longer than this share of the log, whole episodes would divide it too unevenly.
LONG_EPISODE_SHARE = 0.1
# Successive multiples of it, modulo 1, divide any run of rows evenly.
GOLDEN_RATIO = (5**0.5 - 1) / 2
# Signals are rounded to about this many levels before they are hashed.
SIGNAL_LEVELS = 2**30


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
    key = _scramble(transition + _signal_hashes(log))
    rng = np.random.default_rng(int(key.sum()))
    if log.episode_first is None:
        within_pair = _ranks(_shuffled(key, rng)).astype(np.uint64)
        place = _ranks(np.argsort((pair << np.uint64(32)) + within_pair)) * GOLDEN_RATIO % 1
    else:
        first, lengths, step = log.episode_first[:-1], np.diff(log.episode_first), log.steps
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


def _signal_hashes(log: Log) -> Hashes:
    """For each row, a hash of its signals, whatever their order, signs and units."""
    hashes = np.zeros(len(log), np.uint64)
    for values in log.signals.values():
        # An irrational step keeps round values away from the edges between levels.
        levels = np.rint(values / (np.abs(values).max() or 1) * GOLDEN_RATIO * SIGNAL_LEVELS).astype(np.int64)
        total = levels.sum()
        hashes += _scramble((levels * (np.sign(total) or 1) + 3 * abs(total)).view(np.uint64))
    return hashes


def _shuffled(keys: Hashes, rng: np.random.Generator) -> Offsets:
    """A random order that does not depend on the order in which the keys came."""
    return rng.permutation(np.argsort(keys))


def _ranks(order: Offsets) -> Offsets:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks
