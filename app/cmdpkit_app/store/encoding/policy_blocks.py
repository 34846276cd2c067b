"""A large table of a policy, stored in blocks, so that a page or a decision reads only the rows it needs.

The rows are sorted by situation, which is step × states + state. The index has the first situation of each
block of rows, and a hash table from a state's label to its code, one bucket to a chunk. Whatever is read
comes back as a smaller `Policy`, which says and decides the same as the whole would.
"""

import dataclasses
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from cmdpkit.common.arrays import Codes, Flags, Offsets
from cmdpkit.policies.protocol import AnyPolicy, Cases
from cmdpkit.policies.table import Policy, labels_of, steps_of
from cmdpkit_app.memory import require_memory
from cmdpkit_app.store.encoding.chunks import (
    CHUNKS_READ_AT_ONCE,
    LABEL_GROWTH,
    Header,
    Packed,
    pack_in_blocks,
    read_chunks,
)
from cmdpkit_app.store.encoding.records import pack_policy

BLOCK = 4096
LABELS_IN_A_BUCKET = 256

Rows = dict[str, NDArray[Any]]


def is_large_table(policy: AnyPolicy) -> bool:
    return isinstance(policy, Policy) and max(len(policy), len(policy.states)) > BLOCK


def pack_for_reading(policy: AnyPolicy) -> Packed:
    """In blocks if it is a large table, and otherwise whole. `load_policy` opens both."""
    if not (isinstance(policy, Policy) and is_large_table(policy)):
        return pack_policy(policy)
    values = {field.name: getattr(policy, field.name) for field in dataclasses.fields(policy)}
    states = values.pop("states")
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    fields = {name: value for name, value in values.items() if name not in arrays and value is not None}
    buckets: list[dict[str, int]] = [{} for _ in range(math.ceil(len(states) / LABELS_IN_A_BUCKET))]
    for code, label in enumerate(states):
        buckets[_hash(label) % len(buckets)][label] = code
    index = {
        "firsts": _situations({name: each[::BLOCK] for name, each in arrays.items()}, len(states)).tolist(),
        "buckets": len(buckets),
        "longest_label": max(map(len, states)),
    }
    return pack_in_blocks(
        {"kind": policy.kind} | fields,
        arrays,
        {"states": states},
        block=BLOCK,
        index=index,
        index_chunks=[json.dumps(bucket).encode() for bucket in buckets],
    )


class PolicyBlocks:
    """It holds only the header, so it is cheap to keep during a long download."""

    def __init__(self, owner_id: str, header: Header) -> None:
        self.block = header.block
        self.rows = header.arrays["state"][1][0]
        self.states = header.labels["states"]
        self.actions: list[str] = header.fields["actions"]
        self.longest_label: int = header.index["longest_label"]
        self.has_steps = "step" in header.arrays
        self._owner_id = owner_id
        self._header = header
        self._firsts = np.array(header.index["firsts"], np.int64)

    def rows_at_step(self, connection: Connection, step: int | None) -> range:
        if step is None or not self.has_steps:
            return range(self.rows)
        ends = []
        for situation in (step * self.states, (step + 1) * self.states):
            block = max(int(np.searchsorted(self._firsts, situation)) - 1, 0)
            [rows] = self._read(connection, [block], ["step"])
            ends.append(block * self.block + int(np.searchsorted(rows["step"], situation // self.states)))
        return range(*ends)

    def states_containing(self, connection: Connection, text: str) -> Flags:
        """(S,) In any letter case."""
        require_memory(2 * self.states)
        text, blocks = text.casefold(), self._labels(connection, range(math.ceil(self.states / self.block)))
        return np.concatenate([np.array([text in label.casefold() for label in labels]) for labels in blocks])

    def rows_in(
        self, connection: Connection, blocks: Sequence[int], states: Flags, span: range
    ) -> Iterator[Offsets]:
        """For each of these blocks, its rows that lie in the span and are about one of the states."""
        for block, rows in zip(blocks, self._read(connection, blocks, ["state"]), strict=True):
            found = block * self.block + np.flatnonzero(states[rows["state"]])
            yield found[(span.start <= found) & (found < span.stop)]

    def take(self, connection: Connection, positions: Offsets) -> Policy:
        """The policy of just these rows, which are in order."""
        blocks, starts = np.unique(positions // self.block, return_index=True)
        wanted = np.split(positions % self.block, starts[1:])
        rows = self._joined(
            {name: each[some] for name, each in block.items()}
            for block, some in zip(self._read(connection, blocks.tolist()), wanted, strict=False)
        )
        codes = np.unique(rows["state"])
        blocks, starts = np.unique(codes // self.block, return_index=True)
        parts = zip(
            self._labels(connection, blocks.tolist()), np.split(codes % self.block, starts[1:]), strict=False
        )
        return self._policy(rows, codes, [labels[at] for labels, some in parts for at in some.tolist()])

    def for_cases(self, connection: Connection, cases: Cases) -> Policy:
        """The policy of just the rows that these cases need. A case that it lacks, the whole lacks too."""
        labels = labels_of(cases)
        known = self._codes(connection, set(labels))
        state = np.array([known.get(label, -1) for label in labels], np.int64)
        step = steps_of(cases) if self.has_steps else 0
        wanted = np.unique((step * self.states + state)[state >= 0])
        require_memory(64 * min(len(wanted) * len(self.actions), self.rows))
        # The rows of one situation may run over several blocks.
        first = (np.searchsorted(self._firsts, wanted) - 1).clip(min=0).tolist()
        stop = np.searchsorted(self._firsts, wanted, "right").tolist()
        blocks = sorted(set(chain.from_iterable(map(range, first, stop))))
        rows = self._joined(self._about(block, wanted) for block in self._read(connection, blocks))
        in_order = sorted(known, key=known.__getitem__)
        return self._policy(rows, np.array([known[label] for label in in_order], np.int32), in_order)

    def all_labels(self, connection: Connection) -> Iterator[str]:
        return chain.from_iterable(self._labels(connection, range(math.ceil(self.states / self.block))))

    def all_rows(self, connection: Connection) -> Iterator[tuple[NDArray[Any], ...]]:
        """Each block's situations, actions and probabilities."""
        for rows in self._read(connection, range(len(self._firsts))):
            yield _situations(rows, self.states), rows["action"], rows["probability"]

    def _about(self, rows: Rows, situations: Offsets) -> Rows:
        own = _situations(rows, self.states)
        near = situations[np.searchsorted(situations, own[0]) : np.searchsorted(situations, own[-1], "right")]
        wanted = np.isin(own, near)
        return {name: each[wanted] for name, each in rows.items()}

    def _codes(self, connection: Connection, labels: set[str]) -> dict[str, int]:
        first, count = self._header.first_position(None), self._header.index["buckets"]
        asked: dict[int, list[str]] = {}
        for label in labels:
            asked.setdefault(first + _hash(label) % count, []).append(label)
        buckets = map(json.loads, read_chunks(connection, self._owner_id, list(asked)))
        return {
            label: bucket[label]
            for bucket, some in zip(buckets, asked.values(), strict=True)
            for label in some
            if label in bucket
        }

    def _labels(self, connection: Connection, blocks: Iterable[int]) -> Iterator[list[str]]:
        require_memory(
            (CHUNKS_READ_AT_ONCE + LABEL_GROWTH)
            * self._header.label_bytes
            * self.block
            / max(self.states, self.block)
        )
        first = self._header.first_position("states")
        return map(json.loads, read_chunks(connection, self._owner_id, [first + block for block in blocks]))

    def _read(
        self, connection: Connection, blocks: Sequence[int], names: Iterable[str] = ()
    ) -> Iterator[Rows]:
        """Some of the columns of each block, or all."""
        arrays = self._header.arrays
        firsts = {name: self._header.first_position(name) for name in names or arrays}
        positions = [first + block for block in blocks for first in firsts.values()]
        contents = read_chunks(connection, self._owner_id, positions)
        return ({name: np.frombuffer(next(contents), arrays[name][0]) for name in firsts} for _ in blocks)

    def _joined(self, parts: Iterable[Rows]) -> Rows:
        none = {name: np.empty(0, dtype) for name, (dtype, _) in self._header.arrays.items()}
        every = [none, *parts]
        return {name: np.concatenate([part[name] for part in every]) for name in none}

    def _policy(self, rows: Rows, codes: Codes, labels: list[str]) -> Policy:
        fields = self._header.fields | {"states": labels}
        values: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each for name, each in fields.items()
        }
        columns: dict[str, Any] = rows | {"state": np.searchsorted(codes, rows["state"]).astype(np.int32)}
        del values["kind"]
        return Policy(**columns, **values)


def _situations(rows: Rows, states: int) -> Offsets:
    return rows["state"].astype(np.int64) + (rows["step"].astype(np.int64) * states if "step" in rows else 0)


def _hash(label: str) -> int:
    return crc32(label.encode(errors="surrogatepass"))
