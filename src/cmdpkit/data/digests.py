"""Digests by which a log or a policy is known again after a download, a shuffle or a change of format.

Each is the sum of a 64-bit hash of every row, so it depends on neither the rows' order nor the labels' codes.
They guard against a mistake, and not against a forger.
"""

from collections.abc import Iterator
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from cmdpkit.common.labels import Labels
from cmdpkit.data.transitions import NO_STATE, Log

Hashes = NDArray[np.uint64]

# A block's hashes stay in the processor's cache.
_BLOCK_ROWS = 1 << 15


def log_digest(log: Log) -> str:
    """Of the transitions alone, so that adding or rescaling a signal does not make old data new."""
    states, actions = label_hashes(log.states), label_hashes(log.actions)
    # Rows with no successor come and go with `last_row`, so they count only where there are no others.
    keep_all = log.next_state.max(initial=NO_STATE) == NO_STATE
    sums = []
    for rows in blocks(len(log)):
        successor = log.next_state[rows]
        columns = [states[log.state[rows]], actions[log.action[rows]]]
        if not keep_all:
            columns.append(states[successor])
        sums.append(row_hashes(*columns).sum(where=keep_all | (successor != NO_STATE)))
    return digest_of(sums)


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
