"""A tree whose leaves choose actions, grown for the sum of its choices' scores.

No library grows one for that criterion. Greedy growth is short-sighted, so each split is then chosen again
with the subtrees below it held fixed (Carreira-Perpiñán and Tavallali, 2018).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.markov.chain import Tick
from cmdpkit.offline.features.sample import Column
from cmdpkit.policies.conditions import Condition, Test

# A number has up to this many bins less one, and the last is for a missing value. A category is its own bin.
BINS = 128
MISSING = BINS - 1
Binned = NDArray[np.uint8]
"""(F, n)"""


class Bins:
    """Edges are rounded to the fewest digits that keep them apart, so that the rules read well."""

    def __init__(self, columns: Sequence[Column], shown: Offsets) -> None:
        self.columns = columns
        self._marks = [_marks(each, each.values[shown]) for each in columns]
        self.is_category = np.array([each.categories is not None for each in columns])
        self._has_gaps = [bool(np.isnan(each.values).any()) for each in columns]

    def __call__(self, situations: Offsets | slice) -> Binned:
        binned = []
        for column, marks in zip(self.columns, self._marks, strict=True):
            values = column.values[situations]
            found = np.searchsorted(marks, values)
            if column.categories is not None:
                found[np.append(marks, np.nan)[found] != values] = len(marks)
            binned.append(np.where(np.isnan(values), MISSING, found).astype(np.uint8))
        return np.array(binned)

    def conditions(self, feature: int, left: Flags) -> tuple[Condition, Condition]:
        """For the two sides of a split."""
        column, marks, has_gaps = self.columns[feature], self._marks[feature], self._has_gaps[feature]
        name, known = column.name, left[: len(marks) + 1]
        gaps = has_gaps and bool(left[MISSING]), has_gaps and not left[MISSING]
        if known.all() or not known.any():
            present, absent = Condition(name, "is known"), Condition(name, "is missing")
            return (present, absent) if known[0] else (absent, present)
        if column.categories is None:
            edge = float(marks[known.sum() - 1])
            return Condition(name, "<=", edge, gaps[0]), Condition(name, ">", edge, gaps[1])
        # A category with no bin of its own, or that the log never showed, goes with the last bin.
        labels = tuple(column.categories[int(at)] for at in marks[known[:-1] != known[-1]])
        tests: tuple[Test, Test] = ("not in", "in") if known[-1] else ("in", "not in")
        return Condition(name, tests[0], labels, gaps[0]), Condition(name, tests[1], labels, gaps[1])


def _marks(column: Column, shown: Floats) -> Floats:
    known = shown[~np.isnan(shown)]
    if column.categories is not None:
        codes, counts = np.unique(known, return_counts=True)
        return np.sort(codes[np.argsort(-counts, kind="stable")[: MISSING - 1]])
    values = np.unique(known)
    if len(values) < MISSING:
        return np.array([_roundest(low, high, low) for low, high in pairwise(values)])
    ends = np.quantile(known, np.linspace(0, 1, 2 * MISSING)[1:-1], method="lower").reshape(-1, 2)
    return np.unique([_roundest(low, high, (low + high) / 2) for low, high in ends])


def _roundest(low: float, high: float, near: float) -> float:
    """A number of few digits from `low` up to `high`."""
    tried = (float(f"{each:.{digits}g}") for digits in range(1, 17) for each in (near, (low + high) / 2))
    return next((each for each in tried if low <= each < high), float(low))


@dataclass(eq=False)
class Tree:
    """Node 0 is the root. A node's children are `first` and the node after it. A leaf's `first` is 0."""

    feature: list[int] = field(default_factory=lambda: [0])
    first: list[int] = field(default_factory=lambda: [0])
    left: list[Flags] = field(default_factory=lambda: [np.ones(BINS, np.bool_)])
    """The bins that go to the first child."""

    def copy(self) -> "Tree":
        return Tree(self.feature.copy(), self.first.copy(), self.left.copy())

    def split(self, leaf: int, feature: int, left: Flags) -> int:
        """Gives the first of its two new children."""
        self.feature[leaf], self.left[leaf], self.first[leaf] = feature, left, len(self.first)
        self.feature, self.first, self.left = (
            [*self.feature, 0, 0],
            [*self.first, 0, 0],
            [*self.left, left, left],
        )
        return self.first[leaf]

    def leaves(self, binned: Binned, root: int = 0) -> Codes:
        found = np.empty(binned.shape[1], np.int32)
        for node, cases in self._descend(binned, root):
            if not self.first[node]:
                found[cases] = node
        return found

    def refine(self, binned: Binned, scores: Floats, is_category: Flags, tick: Tick) -> None:
        """`scores` is (A, n)."""
        leaves = self.leaves(binned)
        choice = np.argmax([np.bincount(leaves, each, len(self.first)) for each in scores], axis=0)
        for node, cases in self._descend(binned, 0):
            if first := self.first[node]:
                tick()
                own = binned[:, cases]
                gain = np.subtract(
                    *(scores[choice[self.leaves(own, child)], cases] for child in (first, first + 1))
                )
                by_bin = _histograms(own[:, gain != 0], gain[None, gain != 0])
                sums, orders = _left_sums(by_bin, -by_bin[:, 0], is_category)
                best = np.unravel_index(sums[:, :, 0].argmax(), sums[:, :, 0].shape)
                if (
                    sums[:, :, 0][best]
                    > by_bin[self.feature[node], 0, self.left[node]].sum() + 1e-9 * np.abs(gain).sum()
                ):
                    self.feature[node], self.left[node] = int(best[1]), _left_of(orders[best[:2]], best[2])

    def _descend(self, binned: Binned, root: int) -> Iterator[tuple[int, Offsets]]:
        """Each node with its cases, parents first. A node's split is read only after it was given."""
        waiting = [(root, np.arange(binned.shape[1]))]
        while waiting:
            node, cases = waiting.pop()
            yield node, cases
            if self.first[node] and len(cases):
                goes_left = self.left[node][binned[self.feature[node], cases]]
                waiting += [(self.first[node], cases[goes_left]), (self.first[node] + 1, cases[~goes_left])]


def grow(binned: Binned, scores: Floats, weight: Floats, leaves: int, is_category: Flags, tick: Tick) -> Tree:
    """Best first. A split that changes no choice yet still counts if it parts cases that differ."""
    actions, regret = len(scores), scores.max(axis=0) - scores
    scale = regret.mean(axis=1).min() / weight.mean()
    if scale <= 1e-12 * np.abs(scores).max() / weight.mean():  # one action is best everywhere
        return Tree()
    liking = np.exp(-np.minimum(regret / weight / (2 * scale), 50))
    stake = np.minimum(np.sort(regret, axis=0)[min(1, actions - 1)], 4 * scale * weight) + 1e-300
    sums = np.vstack((scores, liking / liking.sum(axis=0) * stake, stake))

    def worth(totals: Floats) -> Floats:
        purity = (totals[..., actions:-1, :] ** 2).sum(axis=-2) / (totals[..., -1, :] + 1e-300)
        return totals[..., :actions, :].max(axis=-2) + purity

    def best_split(cases: Offsets) -> tuple[float, int, Flags]:
        tick()
        by_bin = _histograms(binned[:, cases], sums[:, cases])
        whole = by_bin[0].sum(axis=1, keepdims=True)
        ranked = np.argsort(-whole[:actions, 0])[[0, min(1, actions - 1)]]
        lead = (by_bin[:, ranked[0]] - by_bin[:, ranked[1]]) / (by_bin[:, -1] + 1e-300)
        left, orders = _left_sums(by_bin, lead, is_category)
        is_real = np.minimum(left[:, :, -1], whole[-1] - left[:, :, -1]) > 1e-9 * whole[-1]
        gain = np.where(
            is_real, worth(left) + worth(np.where(is_real[:, :, None], whole - left, 1)) - worth(whole), 0
        )
        best = np.unravel_index(gain.argmax(), gain.shape)
        return float(gain[best]), int(best[1]), _left_of(orders[best[:2]], best[2])

    tree, members = Tree(), {0: np.arange(len(weight))}
    splits = {0: best_split(members[0])}
    while len(members) < leaves:
        node = max(splits, key=lambda each: splits[each][0])
        gain, feature, left = splits.pop(node)
        if gain <= 1e-9 * stake.sum():
            break
        cases = members.pop(node)
        goes_left = left[binned[feature, cases]]
        for child, own in enumerate((cases[goes_left], cases[~goes_left]), tree.split(node, feature, left)):
            members[child], splits[child] = own, best_split(own)
    return tree


def without_dice(
    tree: Tree, chances: Floats, binned: Binned, gains: Floats, leaves: int, is_category: Flags
) -> tuple[Tree, Floats]:
    """A leaf that mixes is split, so that its bolder action goes to the cases where it pays most.

    `gains` is (1 + I, n, A): the reward and the costs. The split spends no more than the mixture did.
    """
    tree, leaf, choices = tree.copy(), tree.leaves(binned), chances.argmax(axis=1).tolist()
    units = 1 / (np.abs(gains[1:]).sum(axis=(1, 2)) + 1e-100)
    for node in np.flatnonzero((chances > 0).sum(axis=1) > 1).tolist():
        own, taken = gains[:, leaf == node], np.flatnonzero(chances[node])
        totals = own.sum(axis=1)
        safe, *_, bold = taken[np.argsort(units @ totals[1:, taken])]
        choices[node], room = safe, totals[1:] @ chances[node] - totals[1:, safe]
        by_bin = _histograms(binned[:, leaf == node], own[..., bold] - own[..., safe])
        left, orders = _left_sums(
            by_bin, by_bin[:, 0] / (units @ np.abs(by_bin[:, 1:]) + 1e-100), is_category
        )
        halves = np.array([left, left[..., -1:] - left])
        reward = np.where((halves[..., 1:, :] <= room[:, None]).all(axis=-2), halves[..., 0, :], 0)
        half, *best = np.unravel_index(reward.argmax(), reward.shape)
        if reward.max() > 0 and tree.first.count(0) < leaves:
            tree.split(node, int(best[1]), _left_of(orders[best[0], best[1]], best[2]))
            choices += [safe, bold] if half else [bold, safe]
    return tree, np.eye(chances.shape[1])[choices]


def _histograms(binned: Binned, values: Floats) -> Floats:
    """(F, k, BINS) from (k, n) values."""
    return np.array(
        [[np.bincount(bins, each, BINS) for each in values] for bins in binned.astype(np.intp)], np.float64
    )


def _left_sums(by_bin: Floats, rank: Floats, is_category: Flags) -> tuple[Floats, Offsets]:
    """(2, F, k, BINS) The sums up to each bin, in (2, F, BINS) orders.

    A number has its missing values last, and then first. A category has its bins by `rank`.
    """
    plain = np.array([np.arange(BINS), np.roll(np.arange(BINS), 1)])[:, None]
    orders = np.where(is_category[:, None], np.argsort(rank, axis=1, kind="stable"), plain)
    return np.take_along_axis(by_bin[None], orders[:, :, None], axis=3).cumsum(axis=3), orders


def _left_of(order: Offsets, last: np.intp) -> Flags:
    return np.isin(np.arange(BINS), order[: last + 1])


def rules_of(
    tree: Tree, bins: Bins, chances: Floats, is_reached: Flags
) -> list[tuple[tuple[Condition, ...], list[int]]]:
    """Each rule's conditions and leaves. Neighbours that choose alike, or have no case, become one."""

    def rules_below(node: int) -> list[tuple[tuple[Condition, ...], list[int]]]:
        if not (first := tree.first[node]):
            return [((), [node])]
        halves = rules_below(first), rules_below(first + 1)
        leaves = [leaf for half in halves for _, own in half for leaf in own]
        if len(np.unique(chances[leaves][is_reached[leaves]], axis=0)) <= 1:
            return [((), sorted(leaves, key=lambda leaf: not is_reached[leaf]))]
        tests = bins.conditions(tree.feature[node], tree.left[node])
        if not all(reached := [any(is_reached[own].any() for _, own in half) for half in halves]):
            return halves[reached.index(True)]
        return [
            ((test, *conditions), own)
            for test, half in zip(tests, halves, strict=True)
            for conditions, own in half
        ]

    return rules_below(0)
