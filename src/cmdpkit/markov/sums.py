"""A signal's expected sum on a model, the limits of its numerical error, and its tolerance at a budget."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.model import Dynamics, Model
from cmdpkit.data.spec import Budget, Spec

# A constraint holds within this share of its budget.
BUDGET_TOLERANCE = 1e-7
# Gains and losses that cancel leave rounding error, whatever the budget. It is forgiven, as a share of what
# cancels, always up to the first of these and never past the second.
LEAST_FORGIVEN, MOST_FORGIVEN = 1e-12, 1e-9
# The error of a sum is measured against the sum or, if that is more, this share of its gains and losses.
LEAST_NET = 1e-3
# An error above this share of a sum is worth a slower solve.
SIGNIFICANT = 1e-7
# A sum whose error may be above this share is not given: its six printed digits could be wrong.
TRUSTED = 1e-6
# An error this small is what underflow leaves, and no slower solve would give another float.
NOTHING = 1e-250
# Stands for a chance that is above zero but too small for a float.
TINY = float(np.finfo(np.float64).tiny)

# Each signal's gains and losses by pair, if it has any. A learner's job evaluates one model many times.
_PARTS: WeakKeyDictionary[Model, dict[str, list[Floats | None]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Occupancy:
    """How much each pair counts under a policy. Each array is (layers · K,)."""

    expected: Floats
    error: Floats
    """A bound on the error of `expected`."""
    possible: Flags
    """Where the true figure is above zero, however little. Elsewhere `expected` is zero."""


@dataclass(frozen=True)
class Sum:
    value: float
    """Infinite if it grows or falls without end, and NaN if it has no value or none was found."""
    least: float
    greatest: float
    """The true sum lies between these two."""
    gains: float = 0.0
    losses: float = 0.0
    """The sums of the outcomes above zero and of those below it, both as sizes."""

    @classmethod
    def of(cls, model: Model, signal: str, occupancy: Occupancy) -> Self:
        parts = _PARTS.setdefault(model, {})
        if signal not in parts:
            both = (np.concatenate([part(each, signal, sign) for each in model.steps]) for sign in (1, -1))
            parts[signal] = [sizes if sizes.any() else None for sizes in both]
        gains, least_gains, most_gains = _weighed(parts[signal][0], occupancy)
        losses, least_losses, most_losses = _weighed(parts[signal][1], occupancy)
        value = gains - losses if math.isfinite(gains + losses) else math.nan
        return cls(value, least_gains - most_losses, most_gains - least_losses, gains, losses)

    @classmethod
    def endless(cls, value: float) -> Self:
        """For an infinite sum, or NaN for one that has no value."""
        return cls(value, -math.inf, math.inf) if math.isnan(value) else cls(value, value, value)

    @property
    def error(self) -> float:
        if math.isfinite(self.value):
            return max(self.greatest - self.value, self.value - self.least)
        return math.inf if math.isnan(self.value) else 0.0

    def tolerance(self, budget: Budget) -> float:
        """The excess that still keeps the budget."""
        cancelled = min(self.gains, self.losses) if math.isfinite(self.value) else 0.0
        forgiven = min(MOST_FORGIVEN * cancelled, LEAST_FORGIVEN * cancelled + 2 * self.error)
        return max(BUDGET_TOLERANCE * abs(budget.limit), forgiven)

    def decides(self, budget: Budget) -> bool:
        """Whether the true sum is on the same side of the budget wherever it lies."""
        best, worst = sorted(map(budget.excess, (self.least, self.greatest)))
        return worst <= self.tolerance(budget) or best > self.tolerance(budget)


def accurate_signals(spec: Spec, sums: Mapping[str, Sum], share: float) -> set[str]:
    """The signals whose error is within this share of their sums or, but for the objective, their budgets."""
    beside = {budget.signal: budget.limit for budget in spec.budgets} | {spec.objective: 0.0}

    def size(signal: str, each: Sum) -> float:
        return max(abs(each.value), LEAST_NET * (each.gains + each.losses), abs(beside[signal]))

    return {name for name, each in sums.items() if each.error <= max(share * size(name, each), NOTHING)}


def part(dynamics: Dynamics, signal: str, sign: int) -> Floats:
    """(K,) The expected size of a step's gains for a sign of 1, or of its losses for −1."""
    outcomes = dynamics.signals[signal]
    least, most = sorted((sign * outcomes.min(initial=0), sign * outcomes.max(initial=0)))
    if most == 0:
        return np.zeros(len(dynamics.available))
    return sign * dynamics.mean(signal) if least == 0 else dynamics.expected((sign * outcomes).clip(min=0))


def _weighed(sizes: Floats | None, occupancy: Occupancy) -> tuple[float, float, float]:
    """A sum of terms that are not negative, and the least and the most that it can be."""
    if sizes is None:
        return 0.0, 0.0, 0.0
    total, error = float(sizes @ occupancy.expected), float(sizes @ occupancy.error)
    if not 0 < total + error < math.inf or not total:
        counted = occupancy.possible & (sizes > 0)
        if not counted.any():
            return 0.0, 0.0, 0.0
        total, error = (
            float(sizes[counted] @ each[counted]) for each in (occupancy.expected, occupancy.error)
        )
    if not math.isfinite(total + error):
        return total, TINY, math.inf
    return max(total, TINY), max(total - error, TINY), max(total + error, TINY)
