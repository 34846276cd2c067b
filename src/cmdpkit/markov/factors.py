"""Sparse LU factors of I − γP, made a strongly connected component at a time.

They are exact for the states on no cycle and for narrow components. In a wide one, a link that elimination
adds is dropped if it is weak, and its chance is given to the state itself, so that each row keeps its sum
(Gustafsson, 1978). With the states in fronts, a few steps of BiCGSTAB then finish a grid of any size.

SciPy's `splu` takes over ten times as long on these chains, and a planner factorises one for each policy.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.markov.krylov import Indices, Matrix, System, Triangle
from cmdpkit.markov.ordering import Ordering

# A link is weak below this chance, and a row may drop this many times as much in all.
WEAK, MOST_DROPPED = 1e-3, 8
# The factors are given up when they have this many times the entries of the rows so far, or a row has this
# many more links than it began with.
MOST_FILL, LONGEST_ROW = 16, 400
# A pivot that the dropped links would cut to less than this share of itself is left as it is.
LEAST_PIVOT = 1e-6
OUT_OF_ROOM, TOO_DENSE = -1, -2


def factorise(matrix: Matrix, rows: Indices, discount: float, ordering: Ordering) -> System | None:
    """None if the factors would fill in."""
    size, is_wide = len(rows), ordering.is_wide
    room = 2 * len(matrix[1]) * size // (len(matrix[0]) - 1) + 4 * size + LONGEST_ROW
    while True:
        steps, upper, dropped = (_empty(room) for _ in range(3))
        scale, ranked = np.empty(size), (ordering.order, ordering.rank, ordering.cycles)
        count, lost = _eliminate(matrix, rows, discount, *ranked, is_wide, scale, steps, upper, dropped)
        if count >= 0:
            return System(
                matrix, rows, discount, scale, False, scale, _first(steps, count), _first(dropped, lost)
            )
        if count == OUT_OF_ROOM:
            room *= 3
        elif is_wide.all():
            return None
        else:
            is_wide = np.ones_like(is_wide)


def _empty(room: int) -> Triangle:
    return np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room)


def _first(entries: Triangle, count: int) -> Triangle:
    return entries[0][:count], entries[1][:count], entries[2][:count]


@njit(inline="always")
def _put(entries: Triangle, at: int, row: int, column: int, weight: float) -> int:
    entries[0][np.uint64(at)], entries[1][np.uint64(at)], entries[2][np.uint64(at)] = row, column, weight
    return at + 1


@njit(cache=True, nogil=True, error_model="numpy")
def _eliminate(
    matrix: Matrix,
    rows: Indices,
    discount: float,
    order: Indices,
    rank: Indices,
    cycles: NDArray[np.int64],
    is_wide: Flags,
    scale: Floats,
    steps: Triangle,
    upper: Triangle,
    dropped: Triangle,
) -> tuple[int, int]:
    """Fill `steps` with the substitutions of a solve, and `scale` with one over each pivot.

    Returns how many steps and dropped links there are, or why it gave up. `upper` is working space.
    """
    (first, column, probability), room = matrix, len(steps[0])
    longest = (cycles[:, 1] - cycles[:, 0]).max() if len(cycles) else 0
    # By place in the component: the chance of each link of the present row, and where each row of U starts.
    chance, upper_first = np.zeros(longest), np.zeros(longest + 1, np.uint32)
    earlier, later = np.empty(longest, np.uint32), np.empty(longest, np.uint32)
    count = lost = given = begin = 0
    for cycle in range(len(cycles) + 1):
        for state in order[begin : cycles[cycle, 0] if cycle < len(cycles) else len(order)]:
            start, stop, staying = first[rows[state]], first[rows[state] + 1], 0.0
            if count + stop - start > room:
                return OUT_OF_ROOM, 0
            for entry in range(start, stop):
                staying += probability[entry] * (column[entry] == state)
            scale[state] = 1 / (1 - discount * staying)
            for entry in range(start, stop):
                if column[entry] != state:
                    count = _put(
                        steps, count, state, column[entry], discount * scale[state] * probability[entry]
                    )
        if cycle == len(cycles):
            break

        begin, members = cycles[cycle, 0], order[cycles[cycle, 0] : cycles[cycle, 1]]
        weak, kept, before = WEAK * is_wide[cycle], 0, count
        given = 10 * LONGEST_ROW + len(order) // len(cycles) // MOST_FILL
        for place, state in enumerate(members):
            start, stop = first[rows[state]], first[rows[state] + 1]
            most_links = stop - start + LONGEST_ROW
            if max(count + kept, lost) + 2 * most_links + 1 > room:
                return OUT_OF_ROOM, 0
            given += stop - start
            row_count, row_kept, row_lost, waiting, ahead, staying, lumped = count, kept, lost, 0, 0, 0.0, 0.0
            for entry in range(start, stop):
                other, weight = np.int64(rank[column[entry]]) - begin, discount * probability[entry]
                if other < 0:
                    count = _put(steps, count, state, column[entry], weight)
                elif other == place:
                    staying += weight
                elif weight > 0:
                    if chance[np.uint64(other)] == 0:
                        earlier[np.uint64(waiting)] = later[np.uint64(ahead)] = other
                        waiting, ahead = waiting + (other < place), ahead + (other > place)
                    chance[np.uint64(other)] += weight

            # A way to an earlier state is replaced by that state's ways to later ones, the earliest first.
            while waiting:
                if count - row_count + lost - row_lost + waiting + ahead > most_links:
                    return TOO_DENSE, 0
                least, via = 0, earlier[0]
                for at in range(1, waiting):
                    least = at if earlier[np.uint64(at)] < via else least
                    via = min(via, earlier[np.uint64(at)])
                waiting -= 1
                earlier[np.uint64(least)] = earlier[np.uint64(waiting)]
                weight, chance[via] = chance[via], 0.0
                if weight < weak and lumped < MOST_DROPPED * weak:
                    lost, lumped = _put(dropped, lost, state, members[via], weight), lumped + weight
                    continue
                count = _put(steps, count, state, members[via], weight)
                for entry in range(upper_first[via], upper_first[via + np.uint32(1)]):
                    to, onward = upper[1][entry], weight * upper[2][entry]
                    if to == place:
                        staying += onward
                    elif onward > 0:
                        if chance[to] == 0:
                            earlier[np.uint64(waiting)] = later[np.uint64(ahead)] = to
                            waiting, ahead = waiting + (to < place), ahead + (to > place)
                        chance[to] += onward
            if ahead > most_links or count - before + kept > MOST_FILL * given:
                return TOO_DENSE, 0
            for at in range(ahead):
                to = later[at]
                weight, chance[to] = chance[to], 0.0
                if weight < weak and lumped < MOST_DROPPED * weak:
                    lost, lumped = _put(dropped, lost, state, members[to], weight), lumped + weight
                else:
                    kept = _put(upper, kept, state, to, weight)

            if lumped and 1 - staying - lumped > LEAST_PIVOT * (1 - staying):
                lost, staying = _put(dropped, lost, state, state, -lumped), staying + lumped
            scale[state] = inverse = 1 / (1 - staying)
            for at in range(np.uint64(row_count), np.uint64(count)):
                steps[2][at] *= inverse
            for at in range(np.uint64(row_kept), np.uint64(kept)):
                upper[2][at] *= inverse
            for at in range(np.uint64(row_lost), np.uint64(lost)):
                dropped[2][at] *= inverse
            upper_first[place + 1] = kept
        for at in range(kept - 1, -1, -1):
            count = _put(steps, count, upper[0][at], members[upper[1][at]], upper[2][at])
        begin = cycles[cycle, 1]
    return count, lost
