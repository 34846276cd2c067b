"""Any Markov chain, however slowly it mixes, solved by taking its states out one at a time.

This is Gaussian elimination in which each pivot is the sum of the ways out of a state, and not one less the
chance of staying (Grassmann, Taksar and Heyman, 1985). Nothing is subtracted, so the rarest state is as
accurate as the commonest. The numbers are decimals, since the odds of crossing a long queue are beyond the
range of a float. That is slow, so it serves only where floats have been shown not to do.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, getcontext, localcontext
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from cmdpkit.common.arrays import Floats
from cmdpkit.markov.chain import Tick

Row = dict[int, Decimal]
"""The chance of each next state. The end of the episode is one more state, numbered last."""
Rise = Callable[[int, int], Decimal]
Conversion = Callable[[list[Decimal]], Floats]

ZERO, ONE = Decimal(0), Decimal(1)
DIGITS = 76
# Multiplications, and numbers held at once: some twenty seconds, and half a gigabyte.
MOST_WORK, MOST_ENTRIES = 60_000_000, 3_000_000
# What each state costs beside its multiplications.
WORK_PER_STATE = 100


class TooLargeError(Exception):
    """Elimination would take too long or too much memory."""


def precision(digits: int = DIGITS) -> AbstractContextManager[Context]:
    """All of this module must run within it."""
    return localcontext(Context(prec=digits, Emax=MAX_EMAX, Emin=MIN_EMIN))


def decimals(numbers: Floats) -> list[Decimal]:
    return list(map(getcontext().create_decimal_from_float, numbers.tolist()))


def floats(numbers: list[Decimal]) -> Floats:
    return np.array(numbers, np.float64)


def logarithms(numbers: list[Decimal]) -> Floats:
    """Decimal's own `ln` would work out every digit."""
    powers = [each.adjusted() for each in numbers]
    with np.errstate(divide="ignore"):
        return np.log(
            floats([each.scaleb(-power) for each, power in zip(numbers, powers, strict=True)])
        ) + np.log(10) * np.array(powers)


def pair_rows(successors: csr_array, ending: Floats, discount: float) -> list[Row]:
    """A row for each pair, with the discount as one more way to end."""
    if successors.nnz > MOST_ENTRIES:
        raise TooLargeError
    kept = Decimal(repr(float(discount)))  # as typed: the float's own 1 − γ can be far from it
    chances = [kept * each for each in decimals(successors.data)]
    first, after, end = successors.indptr.tolist(), successors.indices.tolist(), successors.shape[1]
    rows = []
    for start, stop, ends in zip(first, first[1:], decimals(ending), strict=False):
        outcomes = *zip(after[start:stop], chances[start:stop], strict=True), (end, 1 - kept + kept * ends)
        rows.append({state: chance for state, chance in outcomes if chance})
    return rows


def mixed_row(shares: Iterable[tuple[Decimal, Row]]) -> Row:
    mixed: Row = {}
    for share, row in shares:
        for state, chance in row.items():
            mixed[state] = mixed.get(state, ZERO) + share * chance
    return mixed


@dataclass(frozen=True, slots=True)
class _Removal:
    state: int
    pivot: Decimal
    """The chance of moving on to another of the states that were left."""
    onward: Row
    """Where to, given that it moves."""
    inward: Row
    """The chance of coming here from each of the states that were left."""


class Elimination:
    """What is left in the end is one state of each closed class: its reference state."""

    def __init__(
        self, rows: list[Row], tick: Tick, references: Collection[int] = (), allowance: float = MOST_WORK
    ) -> None:
        """`references` are taken out last. Raises TooLargeError rather than work past the `allowance`."""
        self._size = size = len(rows)
        self._removals: list[_Removal] = []
        self.references: list[int] = []
        cost = max(1.0, getcontext().prec / (2 * DIGITS)) ** 2
        self.work = cost * WORK_PER_STATE * size
        if self.work > allowance:
            raise TooLargeError
        out = [{to: chance for to, chance in row.items() if to != state} for state, row in enumerate(rows)]
        into: list[set[int]] = [set() for _ in range(size + 1)]
        for state, row in enumerate(out):
            for to in row:
                into[to].add(state)

        def priority(state: int) -> tuple[bool, int, int]:
            """Markowitz's rule: the state whose removal links the fewest others."""
            return state in references, len(into[state]) * len(out[state]), state

        waiting, queue = set(range(size)), sorted(map(priority, range(size)))
        entries = sum(map(len, out))
        while waiting:
            _, links, state = first = heapq.heappop(queue)
            if state not in waiting or first != priority(state):
                continue
            waiting.remove(state)
            if not out[state]:
                self.references.append(state)
                continue
            if links > WORK_PER_STATE or not len(waiting) % 1000:
                tick()
            self.work += cost * links
            # The states that are left link at least as many, until few remain.
            if self.work + cost * links * len(waiting) / 3 > allowance or entries > MOST_ENTRIES:
                raise TooLargeError
            entries += self._remove(state, out, into)
            for neighbour in waiting.intersection((*into[state], *out[state])):
                heapq.heappush(queue, priority(neighbour))

    def visits(self, initial: Floats, convert: Conversion = floats) -> Floats:
        """(S,) The expected visits to each state, until the chain ends or comes to a reference state."""
        return convert(self._visits(self._carried_on(initial), {}))

    def long_run(self, initial: Floats, convert: Conversion = floats) -> Floats:
        """(S,) The long-run share of each state."""
        caught = self._carried_on(initial)
        return convert(self._shares({each: caught[each] for each in self.references}))

    def stationary(self) -> Floats:
        """(S,) The long-run share of each state within its class."""
        return floats(self._shares(dict.fromkeys(self.references, ONE)))

    def longest_stay(self) -> Decimal:
        """The most steps that it takes on average, from any state, to end or to come to a reference state."""
        return max(self._sums(self._steps, {}))

    def gain_and_bias(self, reward: list[Decimal]) -> tuple[list[Decimal], list[Decimal]]:
        """(S + 1,) each: the long-run mean of `reward`, and the sum of what is earned above that mean.

        Only here is anything subtracted. It loses as many digits as the longest stay has.
        """
        gain, earned = self._gain_and_excess(reward)
        return gain, self._sums(earned, {})

    def gain_and_rises(self, reward: list[Decimal]) -> tuple[list[Decimal], list[Decimal], Rise]:
        """Also the rise in bias from one state to another, which keeps its digits however long the stays.

        Each state's bias is held as a difference from that of the state that it is likeliest to go on to. So
        a part of the chain that is slow to leave shares its huge bias, which is never subtracted from itself.
        """
        gain, earned = self._gain_and_excess(reward)
        removed = {each.state: turn for turn, each in enumerate(self._removals)}
        parents: dict[int, tuple[int, Decimal]] = {}

        def rise(start: int, to: int) -> Decimal:
            total = ZERO
            while start != to and (start in parents or to in parents):
                if removed.get(to, self._size) < removed.get(start, self._size):
                    to, above = parents[to]
                    total += above
                else:
                    start, above = parents[start]
                    total -= above
            return total

        for each in reversed(self._removals):
            parent = max(each.onward, key=each.onward.__getitem__)
            later = (chance * rise(parent, to) for to, chance in each.onward.items())
            parents[each.state] = parent, sum(later, earned[each.state])
        return gain, self._sums(earned, {}), rise

    def _gain_and_excess(self, reward: list[Decimal]) -> tuple[list[Decimal], list[Decimal]]:
        earned, gain = self._carried_back(reward), [ZERO] * (self._size + 1)
        if self.references:
            gain = self._sums(gain, {each: earned[each] / self._steps[each] for each in self.references})
            earned = self._carried_back([each - mean for each, mean in zip(reward, gain, strict=False)])
        return gain, earned

    def _remove(self, state: int, out: list[Row], into: list[set[int]]) -> int:
        """Link each way into the state with each way out. Returns how many links are new."""
        pivot = sum(out[state].values(), ZERO)
        onward = out[state] = {to: chance / pivot for to, chance in out[state].items()}
        inward, added = {}, 0
        for source in into[state]:
            row = out[source]
            inward[source] = coming = row.pop(state)
            added -= len(row)
            for to, chance in onward.items():
                row[to] = row.get(to, ZERO) + coming * chance
            row.pop(source, None)
            added += len(row)
        for to in onward:
            into[to] |= into[state]
            into[to] -= {state, to}
        self._removals.append(_Removal(state, pivot, onward, inward))
        return added

    @cached_property
    def _steps(self) -> list[Decimal]:
        """For a reference state, the length of a tour from it."""
        return self._carried_back([ONE] * self._size)

    def _carried_on(self, initial: Floats) -> list[Decimal]:
        """The chance that each state is the first to be met, of those that were left at its removal."""
        mass = [*decimals(initial), ZERO]
        for each in self._removals:
            for to, chance in each.onward.items():
                mass[to] += mass[each.state] * chance
        return mass

    def _carried_back(self, reward: list[Decimal]) -> list[Decimal]:
        """What is earned from each state until another is met, of those that were left at its removal."""
        earned = list(reward)
        for each in self._removals:
            earned[each.state] /= each.pivot
            for source, chance in each.inward.items():
                earned[source] += chance * earned[each.state]
        return earned

    def _sums(self, earned: list[Decimal], at_references: Mapping[int, Decimal]) -> list[Decimal]:
        sums = [at_references.get(state, ZERO) for state in range(self._size + 1)]
        for each in reversed(self._removals):
            later = (chance * sums[to] for to, chance in each.onward.items())
            sums[each.state] = sum(later, earned[each.state])
        return sums

    def _shares(self, caught: Mapping[int, Decimal]) -> list[Decimal]:
        at_references = {each: chance / self._steps[each] for each, chance in caught.items()}
        return self._visits([ZERO] * self._size, at_references)

    def _visits(self, mass: list[Decimal], at_references: Mapping[int, Decimal]) -> list[Decimal]:
        visits = [at_references.get(state, ZERO) for state in range(self._size)]
        for each in reversed(self._removals):
            arriving = (visits[source] * chance for source, chance in each.inward.items())
            visits[each.state] = sum(arriving, mass[each.state]) / each.pivot
        return visits
