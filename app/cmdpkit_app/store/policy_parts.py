"""Parts of a stored policy of any kind: the rows that match a search, or those that some decisions need.

A large table is read by blocks, at a cost that follows the part. Any other policy is loaded whole.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cmdpkit.common.arrays import Flags, Offsets
from cmdpkit.policies.protocol import AnyPolicy, Cases
from cmdpkit_app.memory import require_memory
from cmdpkit_app.store.encoding.chunks import IN_BLOCKS, load_header, replace_chunks
from cmdpkit_app.store.encoding.policy_blocks import PolicyBlocks, is_large_table, pack_for_reading
from cmdpkit_app.store.encoding.records import load_policy
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import DiskFullError

# A row as Python objects and then as text, apart from its labels.
BYTES_PER_ROW = 600


class Matches(Protocol):
    """The rows of a policy's table that match a search, in order. It holds no connection."""

    @property
    def total(self) -> int: ...

    @property
    def actions(self) -> int:
        """No situation has more rows than this."""

    def part(self, database: Database, start: int, stop: int) -> tuple[AnyPolicy, Offsets]:
        """A policy, and those of its rows that are the matches from `start` to `stop`."""


def policy_for(database: Database, owner_id: str, cases: Cases) -> AnyPolicy:
    """A policy that decides these cases exactly as the stored one does, and perhaps no others."""
    stored = open_policy(database, owner_id)
    if not isinstance(stored, PolicyBlocks):
        return stored
    with database.read() as connection:
        return stored.for_cases(connection, cases)


def stored_matches(database: Database, owner_id: str, text: str, step: int | None) -> Matches:
    """As `AnyPolicy.matching` finds them. The owner is a job, a frozen policy or an uploaded one."""
    stored = open_policy(database, owner_id)
    if not isinstance(stored, PolicyBlocks):
        return matches_in(stored, text, step)
    with database.read() as connection:
        span = stored.rows_at_step(connection, step)
        if not text or not span:
            return _InBlocks(stored, span)
        states = stored.states_containing(connection, text)
        blocks = range(span.start // stored.block, (span.stop - 1) // stored.block + 1)
        counts = [len(rows) for rows in stored.rows_in(connection, blocks, states, span)]
    return _InBlocks(stored, span, states, np.cumsum([0, *counts]))


def matches_in(policy: AnyPolicy, text: str, step: int | None) -> Matches:
    longest = sum(max(map(len, labels), default=0) for labels in (policy.states, policy.actions))
    return _InMemory(policy, policy.matching(text, step), longest)


def open_policy(database: Database, owner_id: str) -> PolicyBlocks | AnyPolicy:
    with database.read() as connection:
        if (header := load_header(connection, owner_id)).format == IN_BLOCKS:
            return PolicyBlocks(owner_id, header)
        policy = load_policy(connection, owner_id)
    if is_large_table(policy):
        # It was stored whole, as by release 0.1.0. Rewriting it once spares every later reader the load.
        packed = pack_for_reading(policy)
        with suppress(DiskFullError):
            with database.write() as connection:
                replace_chunks(connection, owner_id, packed)
            return open_policy(database, owner_id)
    return policy


def _require_rows(count: int, label_length: int) -> None:
    require_memory(count * (BYTES_PER_ROW + 4 * label_length))


@dataclass(frozen=True)
class _InMemory:
    policy: AnyPolicy
    rows: Offsets
    label_length: int

    @property
    def total(self) -> int:
        return len(self.rows)

    @property
    def actions(self) -> int:
        return len(self.policy.actions)

    def part(self, database: Database, start: int, stop: int) -> tuple[AnyPolicy, Offsets]:
        _require_rows(stop - start, self.label_length)
        return self.policy, self.rows[start:stop]


@dataclass(frozen=True)
class _InBlocks:
    stored: PolicyBlocks
    span: range
    """The rows of the step that was asked for."""
    states: Flags | None = None
    """(S,) Those that a search found."""
    before: Offsets | None = None
    """Under a search, how many matches precede each of the span's blocks. The last entry is their total."""

    @property
    def total(self) -> int:
        return len(self.span) if self.before is None else int(self.before[-1])

    @property
    def actions(self) -> int:
        return len(self.stored.actions)

    def part(self, database: Database, start: int, stop: int) -> tuple[AnyPolicy, Offsets]:
        stored, before = self.stored, self.before
        _require_rows(stop - start, stored.longest_label + max(map(len, stored.actions)))
        with database.read() as connection:
            if self.states is None or before is None or start == stop:
                rows = self.span.start + np.arange(start, stop)
            else:
                used = np.flatnonzero((before[:-1] < stop) & (before[1:] > np.maximum(before[:-1], start)))
                blocks = (used + self.span.start // stored.block).tolist()
                found = np.concatenate(list(stored.rows_in(connection, blocks, self.states, self.span)))
                rows = found[start - before[used[0]] : stop - before[used[0]]]
            return stored.take(connection, rows), np.arange(len(rows))
