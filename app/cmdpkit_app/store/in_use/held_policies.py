"""The policies that this process has lately decided with, kept in memory.

A stored policy never changes, so a copy is never stale. It may outlive its job: callers check that first.
"""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection

from cmdpkit.common.arrays import Codes, Floats, Offsets
from cmdpkit.common.labels import Labels
from cmdpkit.errors import InputError
from cmdpkit.policies.protocol import AnyPolicy, Cases, Chooser
from cmdpkit.policies.table import lacking_state, locate_states
from cmdpkit_app.memory import require_memory
from cmdpkit_app.settings import MB
from cmdpkit_app.store.encoding.policy_blocks import PolicyBlocks
from cmdpkit_app.store.policy_parts import open_policy
from cmdpkit_app.store.sql.database import Database

HELD_BYTES = 96 * MB
# For fewer cases, reading their blocks of a large table is far quicker than loading it.
MANY_CASES = 64
BYTES_PER_ROW, BYTES_PER_STATE, BYTES_PER_OBJECT = 20, 12, 200

_held: OrderedDict[str, tuple[Chooser, int]] = OrderedDict()
_lock = threading.Lock()


def chooser_for(database: Database, owner_id: str, cases: Cases) -> Chooser:
    """It decides these cases exactly as the stored policy does, and perhaps no others."""
    with _lock:
        if owner_id in _held:
            _held.move_to_end(owner_id)
            return _held[owner_id][0]
    stored = open_policy(database, owner_id)
    if not isinstance(stored, PolicyBlocks):
        return _hold(owner_id, stored, _size_of(stored))
    size = BYTES_PER_ROW * stored.rows + BYTES_PER_STATE * stored.states
    with database.read() as connection:
        if len(cases) < MANY_CASES or size > HELD_BYTES:
            return stored.for_cases(connection, cases)
        require_memory(size + BYTES_PER_STATE * stored.states)
        return _hold(owner_id, HashedTable.load(connection, stored), size)


def _hold(owner_id: str, policy: Chooser, size: int) -> Chooser:
    with _lock:
        _held[owner_id] = policy, size
        total = sum(size for _, size in _held.values())
        while total > HELD_BYTES:
            total -= _held.popitem(last=False)[1][1]
    return policy


def _size_of(policy: AnyPolicy) -> int:
    arrays = sum(each.nbytes for each in vars(policy).values() if isinstance(each, np.ndarray))
    conditions = sum(map(len, getattr(policy, "conditions", ())))
    labels = (*policy.states, *policy.actions)
    return 2 * arrays + sum(map(len, labels)) + BYTES_PER_OBJECT * (len(labels) + conditions + 50)


@dataclass(frozen=True, eq=False, repr=False)
class HashedTable:
    """A large table with a hash in place of each state's label, in a fifth of the memory.

    Python's hash has 64 bits and a secret key, so a label is taken for another once in 10¹² look-ups or less.
    """

    actions: Labels
    hashes: Offsets
    """(S,) Sorted."""
    codes: Codes
    """(S,) The state of each hash."""
    situations: Offsets
    action: Codes
    probability: Floats
    has_steps: bool

    @classmethod
    def load(cls, connection: Connection, stored: PolicyBlocks) -> "HashedTable":
        hashes = np.fromiter(map(hash, stored.all_labels(connection)), np.int64, stored.states)
        codes = np.argsort(hashes).astype(np.int32)
        hashes.sort()
        columns: list[Any] = [np.empty(stored.rows, dtype) for dtype in (np.int64, np.int32, np.float64)]
        for at, parts in enumerate(stored.all_rows(connection)):
            for column, part in zip(columns, parts, strict=True):
                column[at * stored.block : (at + 1) * stored.block] = part
        situations, action, probability = columns
        return cls(tuple(stored.actions), hashes, codes, situations, action, probability, stored.has_steps)

    def locate(self, rows: Cases) -> tuple[Offsets, Offsets]:
        return locate_states(rows, self.situations, self._codes_of, self.has_steps * len(self.codes))

    def entries(self) -> tuple[Codes, Floats]:
        return self.action, self.probability

    def lacking(self, rows: Cases, row: int) -> InputError:
        return lacking_state(rows, row, has_steps=self.has_steps)

    def _codes_of(self, labels: list[str]) -> Codes:
        wanted = np.fromiter(map(hash, labels), np.int64, len(labels))
        at = np.searchsorted(self.hashes, wanted).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[at] == wanted, self.codes[at], np.int32(-1))
