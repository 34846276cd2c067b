"""Digests by which a log or a policy is known again after a download, a shuffle or a change of format.

Each is the sum of a 64-bit hash of every row, so it depends on neither the rows' order nor the labels' codes.
They guard against a mistake, and not against a forger.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from cmdpkit.common.arrays import Floats
from cmdpkit.common.labels import Labels
from cmdpkit.data.features import FLAG, Features
from cmdpkit.data.transitions import NO_STATE, Log

Hashes = NDArray[np.uint64]

# A block's hashes stay in the processor's cache.
_BLOCK_ROWS = 1 << 15


def log_digest(log: Log) -> str:
    """Of the transitions alone, so that adding or rescaling a signal does not make old data new."""
    return _digests(log, [slice(0, len(log))])[0]


def batch_digests(log: Log) -> list[str]:
    """The `log_digest` that each of its files has by itself."""
    return _digests(log, log.batch_rows)


def feature_digests(log: Log, names: Collection[str]) -> list[str]:
    """Each file's digest with only the first of these features, whichever others were read."""
    if log.features is None or not (known := set(names).intersection(log.features.names)):
        return []
    features, at = log.features, log.features.names.index(min(known))
    one = slice(at, at + 1)
    alone = Features(features.names[one], features.categories[one], features.values[one])
    return batch_digests(replace(log, features=alone))


def _digests(log: Log, parts: list[slice]) -> list[str]:
    states, actions, digests = state_hashes(log), label_hashes(log.actions), []
    for part in parts:
        state, action, next_state = log.state[part], log.action[part], log.next_state[part]
        # Rows with no successor come and go with `last_row`, so they count only where there are no others.
        # Features tell rows apart without their successors, which come and go with the next_ columns.
        keep_all = log.features is not None or next_state.max(initial=NO_STATE) == NO_STATE
        sums = []
        for rows in blocks(len(state)):
            columns = [states[state[rows]], actions[action[rows]]]
            if not keep_all:
                columns.append(states[next_state[rows]])
            sums.append(row_hashes(*columns).sum(where=keep_all | (next_state[rows] != NO_STATE)))
        digests.append(digest_of(sums))
    return digests


def state_hashes(log: Log) -> Hashes:
    """A hash of each state or situation. It stays the same when other files join the log."""
    if (features := log.features) is None:
        return label_hashes(log.states)
    hashes = np.zeros(features.values.shape[1], np.uint64)
    for values, categories in zip(features.values, features.categories, strict=True):
        # A flag is hashed as the 0 or 1 that another format may hold it as.
        labels = None if categories in (None, FLAG) else label_hashes(categories or ())
        for rows in blocks(len(values)):
            cells = number_hashes(values[rows])
            if labels is not None:
                known = np.flatnonzero(~np.isnan(values[rows]))
                cells[known] = labels[values[rows][known].astype(np.intp)]
            hashes[rows] += row_hashes(cells, cells)
    return hashes


def number_hashes(values: Floats) -> Hashes:
    """In single precision, which survives a spreadsheet's rounding. Every zero is alike, as is every NaN."""
    singles = values.astype(np.float32) + np.float32(0)
    singles[np.isnan(singles)] = np.nan
    return singles.view(np.uint32) + np.uint64(1)


def blocks(rows: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, rows, _BLOCK_ROWS))


def label_hashes(labels: Labels) -> Hashes:
    return np.frombuffer(b"".join(blake2b(each.encode(), digest_size=8).digest() for each in labels), "<u8")


def row_hashes(*columns: Hashes) -> Hashes:
    hashes = np.zeros_like(columns[0])
    for column in columns:
        hashes += column
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return hashes


def digest_of(sums: list[np.uint64]) -> str:
    return f"{np.sum(sums, dtype=np.uint64):016x}"
