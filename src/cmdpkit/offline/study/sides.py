"""Signals turned so that more is worse, which lets one piece of code serve `at_most` and `at_least`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cmdpkit.common.arrays import Flags, Floats, Offsets
from cmdpkit.data.spec import Budget, Spec


@dataclass(frozen=True, eq=False)
class Sides:
    """Each array has one entry for each of I sides. A side's cost is its signal times its sign."""

    signal: Offsets
    """Its position among the spec's signals."""
    sign: Floats
    limit: Floats
    share: Floats
    """Of the logged behaviour's cost, where that is the limit, and otherwise 0."""
    best: Floats
    """The least cost of one step."""
    worst: Floats
    """The greatest cost of one step."""
    declared: Flags
    """Whether `best` and `worst` come from a range or prices. If not, they are only what the log shows."""
    best_rest: Floats
    """The least cost of the rest of an episode, by its declared episode range."""
    worst_rest: Floats

    @classmethod
    def of_budgets(cls, spec: Spec, budgets: Sequence[Budget], seen: Floats) -> Self:
        """`seen` is (n, J): values that stand in for a range that is not declared."""
        priced = {
            name: (min(each.values()), max(each.values())) for name, each in (spec.prices or {}).items()
        }
        ranges, column = (spec.ranges or {}) | priced, {name: at for at, name in enumerate(spec.signals)}
        shown = np.array([seen.min(axis=0), seen.max(axis=0)]) if len(seen) else np.zeros((2, len(column)))
        sign = np.array([budget.sign for budget in budgets], np.float64)
        names = [budget.signal for budget in budgets]
        ends = [ranges.get(name, shown[:, column[name]]) for name in names]
        best, worst = np.sort(np.array(ends, np.float64).reshape(-1, 2).T * sign, axis=0)
        rests = [(spec.episode_ranges or {}).get(name, (-np.inf, np.inf)) for name in names]
        best_rest, worst_rest = np.sort(np.array(rests, np.float64).reshape(-1, 2).T * sign, axis=0)
        return cls(
            best_rest=best_rest,
            worst_rest=worst_rest,
            signal=np.array([column[name] for name in names], np.int64),
            sign=sign,
            limit=sign * [budget.limit for budget in budgets],
            share=np.array([budget.share for budget in budgets], np.float64),
            best=best,
            worst=worst,
            declared=np.array([name in ranges for name in names], np.bool_),
        )

    @classmethod
    def of_loss(cls, spec: Spec, seen: Floats) -> Self:
        """The objective, as a cost."""
        return cls.of_budgets(spec, [Budget(spec.objective, -spec.objective_sign, 0)], seen)

    @classmethod
    def of_signals(cls, spec: Spec, seen: Floats) -> Self:
        """Each of the spec's signals as it stands."""
        return cls.of_budgets(spec, [Budget(name, 1, 0) for name in spec.signals], seen)

    def __len__(self) -> int:
        return len(self.sign)

    def of(self, signals: Floats) -> Floats:
        """(..., J) signals to (..., I) costs."""
        return signals[..., self.signal] * self.sign

    def flipped(self) -> Self:
        """An upper bound on these is a lower bound on the original costs."""
        opposite = {"best": "worst", "worst": "best", "best_rest": "worst_rest", "worst_rest": "best_rest"}
        ends = {end: -getattr(self, other) for end, other in opposite.items()}
        return replace(self, sign=-self.sign, limit=-self.limit, **ends)

    def worst_sum(self, steps: float) -> Floats:
        """The most that an episode of this expected length can cost. It may end after one step."""
        return np.minimum(self.worst * np.where(self.worst > 0, steps, 1), self.worst_rest)
