"""An order of a model's states in which each state comes after most of those that it leads to.

Strongly connected components are in reverse topological order (Tarjan, 1972), so a state that is on no cycle
is solved by substitution. Within a component the order is that in which a depth-first search finishes, if few
moves go against it, as in a protocol that sometimes starts again. Otherwise it goes front by front, as across
a grid or along a queue.
"""

from dataclasses import dataclass
from math import isqrt
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.markov.krylov import Indices, Matrix

# A depth-first order is kept if no more than this share of a component's probability goes against it.
FEW_RETURNS = 0.05
# Elimination links the states of a front with each other. Up to this width, all those links are kept.
NARROW = 12
# They are also kept in wider ones, while they come to no more than this many for each state of the chain.
EXACT_FILL = 8
# A search that has met this many times √S states is well mixed if this share of them is still to expand.
PROBED, WELL_MIXED = 8, 0.4
MOSTLY = 0.8
# Sweeps that are tried before the components are searched for a closed class.
SWEEPS = 3
DONE = np.uint32(2**32 - 1)


@dataclass(frozen=True, eq=False)
class Ordering:
    order: Indices
    """(S,) The states, first to last."""
    rank: Indices
    """(S,) Each state's place in `order`."""
    cycles: NDArray[np.int64]
    """(C, 2) Where each component of more than one state begins and ends in `order`."""
    is_wide: Flags
    """(C,) The components that are too wide to eliminate exactly."""

    @classmethod
    def of(cls, matrix: Matrix, rows: Indices, start: int | None) -> Self:
        """State s moves by row rows[s]. Fronts spread from `start`, or with None are as the states come."""
        order, rank, cycles = _components(matrix, rows, start or 0)
        width = _arrange(matrix, rows, order, rank, cycles, start is None)
        is_wide = width > NARROW
        # Dropping links would make every solve of the whole chain iterative, for the sake of a small part.
        fill = width[is_wide] @ np.diff(cycles)[is_wide, 0]
        return cls(order, rank, cycles, is_wide & (fill > EXACT_FILL * len(rows)))

    @classmethod
    def as_numbered(cls, size: int) -> Self:
        """All states as one wide component. That is valid for any chain."""
        states = np.arange(size, dtype=np.uint32)
        return cls(states, states, np.array([[0, size]]), np.ones(1, np.bool_))

    @property
    def is_mostly_wide(self) -> bool:
        return bool(np.diff(self.cycles)[self.is_wide].sum() > MOSTLY * len(self.order))

    def in_cycles(self) -> Flags:
        """(S,) By place in `order`."""
        lengths = np.diff(self.cycles.ravel(), prepend=0, append=len(self.order))
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)


def is_sure_to_end(matrix: Matrix, rows: Indices, can_end: Flags) -> bool:
    """Whether each state leads to a row that `can_end`. It is quickest if the states are in order."""
    if _all_reach_an_end(matrix, rows, can_end):
        return True
    return not _has_closed_class(matrix, rows, can_end, *_components(matrix, rows, 0))


def is_well_mixed(matrix: Matrix, rows: Indices, start: int) -> bool:
    """Whether a few steps lead almost anywhere. No order helps such a model, and iteration is quick on it."""
    return _unexpanded_share(matrix, rows, start, min(PROBED * isqrt(len(rows)), len(rows) // 2)) > WELL_MIXED


@njit(cache=True, nogil=True)
def _unexpanded_share(matrix: Matrix, rows: Indices, start: int, enough: int) -> float:
    first, column, _ = matrix
    seen, queue = np.zeros(len(rows), np.bool_), np.empty(len(rows), np.uint32)
    expanded = met = 0
    while met < enough:
        if expanded == met:
            while seen[start]:
                start = (start + 1) % len(rows)
            seen[start], queue[met] = True, start
            met += 1
        row = rows[queue[expanded]]
        expanded += 1
        for entry in range(first[row], first[row + 1]):
            if not seen[column[entry]]:
                seen[column[entry]], queue[met] = True, column[entry]
                met += 1
    return 1 - expanded / max(met, 1)


@njit(cache=True, nogil=True)
def _components(matrix: Matrix, rows: Indices, start: int) -> tuple[Indices, Indices, NDArray[np.int64]]:
    """Tarjan's search in Pearce's form (2016), which stacks a state when its own search finishes."""
    (first, column, _), size = matrix, len(rows)
    low, order = np.zeros(size, np.uint32), np.empty(size, np.uint32)
    path, resume, number = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, np.uint32)
    cycles = np.empty((size // 2, 2), np.int64)
    placed = found = count = 0
    waiting = size  # the stack of finished states grows down from the end of `order`
    for turn in range(size + 1):
        state = np.uint32(turn - 1 if turn else start)
        if low[state]:
            continue
        count += 1
        depth, entry, own, least = 0, first[rows[state]], np.uint32(count), np.uint32(count)
        low[state] = own
        while True:
            stop = first[rows[state] + 1]
            while entry < stop and low[column[entry]]:
                least = min(least, low[column[entry]])
                entry = np.uint32(entry + 1)
            low[state] = least
            if entry < stop:
                path[depth], resume[depth], number[depth] = state, entry, own
                depth, count, state = depth + 1, count + 1, column[entry]
                entry, own, least = first[rows[state]], np.uint32(count), np.uint32(count)
                low[state] = own
                continue
            waiting -= 1
            order[waiting] = state
            if least == own:
                end = waiting + 1
                while end < size and low[order[end]] >= own:
                    end += 1
                for at in range(end - waiting):  # the rest of `path` is free
                    path[depth + at] = order[end - 1 - at]
                for at in range(end - waiting):
                    order[placed + at], low[path[depth + at]] = path[depth + at], DONE
                if end - waiting > 1:
                    cycles[found, 0], cycles[found, 1] = placed, placed + end - waiting
                    found += 1
                placed, waiting = placed + end - waiting, end
            if not depth:
                break
            depth -= 1
            state, entry, own = path[depth], resume[depth], number[depth]
            least = low[state]
    for at in range(size):
        low[order[at]] = at
    return order, low, cycles[:found].copy()


@njit(cache=True, nogil=True, error_model="numpy")
def _returns(matrix: Matrix, rows: Indices, members: Indices, rank: Indices) -> tuple[float, float]:
    """The share of the probability that goes to later states, and how much later they are on average."""
    first, column, probability = matrix
    total = against = span = 0.0
    for state in members:
        for entry in range(first[rows[state]], first[rows[state] + 1]):
            ahead = np.int64(rank[column[entry]]) - np.int64(rank[state])
            total += probability[entry]
            against += probability[entry] * (ahead > 0)
            span += probability[entry] * max(ahead, 0)
    return against / total, span / against


@njit(cache=True, nogil=True)
def _arrange(
    matrix: Matrix, rows: Indices, order: Indices, rank: Indices, cycles: NDArray[np.int64], as_numbered: bool
) -> Floats:
    """Put in fronts each component that has many returns. Gives the width of its fronts, or else 0."""
    first, column, _ = matrix
    width, is_member = np.zeros(len(cycles)), np.zeros(len(order), np.bool_)
    for cycle in range(len(cycles)):
        begin, members = cycles[cycle, 0], order[cycles[cycle, 0] : cycles[cycle, 1]]
        if len(members) <= 2 * NARROW or _returns(matrix, rows, members, rank)[0] <= FEW_RETURNS:
            continue
        for state in members:
            is_member[state] = True
        if as_numbered:
            at = 0
            for state in range(members.min(), members.max() + 1):
                if is_member[state]:
                    members[at], is_member[state] = state, False
                    at += 1
        else:  # breadth first from where the search came in, which stays last
            at, is_member[members[-1]] = len(members) - 1, False
            for expanded in range(len(members) - 1, -1, -1):
                row = rows[members[expanded]]
                for entry in range(first[row], first[row + 1]):
                    if is_member[column[entry]]:
                        at -= 1
                        members[at], is_member[column[entry]] = column[entry], False
        for at in range(len(members)):
            rank[members[at]] = begin + at
        width[cycle] = _returns(matrix, rows, members, rank)[1]
    return width


@njit(cache=True, nogil=True)
def _all_reach_an_end(matrix: Matrix, rows: Indices, can_end: Flags) -> bool:
    """False also if a few sweeps do not show it."""
    (first, column, _), reaches = matrix, np.zeros(len(rows), np.bool_)
    left = np.arange(len(rows)).astype(np.uint32)
    for _ in range(SWEEPS):
        count = 0
        for state in left:
            found = can_end[rows[state]]
            for entry in range(first[rows[state]], first[rows[state] + 1]):
                found |= reaches[column[entry]]
            reaches[state], left[count] = found, state
            count += not found
        left = left[:count][::-1].copy()
    return not len(left)


@njit(cache=True, nogil=True)
def _has_closed_class(
    matrix: Matrix, rows: Indices, can_end: Flags, order: Indices, rank: Indices, cycles: NDArray[np.int64]
) -> bool:
    first, column, _ = matrix
    begin = cycle = 0
    while begin < len(order):
        end, leaves = begin + 1, False
        if cycle < len(cycles) and cycles[cycle, 0] == begin:
            end, cycle = cycles[cycle, 1], cycle + 1
        for at in range(begin, end):
            row = rows[order[at]]
            leaves = can_end[row]
            for entry in range(first[row], first[row + 1]):
                leaves |= rank[column[entry]] < begin
            if leaves:
                break
        if not leaves:
            return True
        begin = end
    return False
