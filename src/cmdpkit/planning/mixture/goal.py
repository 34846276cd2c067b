"""A question put to the planner, and its answer. Both speak of the signals' values, in the user's units."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.data.spec import Spec
from cmdpkit.markov.sums import BUDGET_TOLERANCE
from cmdpkit.planning.criteria.pricer import Column, Pricer

Status = Literal["optimal", "infeasible", "unbounded", "limit_reached"]

# Budgets that are missed by less than this, in their scales, count as met. The verdict allows twice as much.
NEGLIGIBLE_EXCESS = BUDGET_TOLERANCE / 2
# A sum is measured against its own size, but never against less than this share of a typical step.
LEAST_SCALE = 1e-3
# A budget is measured against itself down to this share, since a limit on a rare risk is rightly tiny.
LEAST_BUDGET = 1e-6
# An objective below this share of a typical step is beyond even a refined solve.
FINEST_STEP = 1e-18


@dataclass(frozen=True, eq=False)
class Goal:
    """Maximise objective·values, subject to rows·values ≤ limits."""

    objective: Floats
    rows: Floats
    limits: Floats
    typical: Floats
    """(signals,) The size of each signal on one step, so that no tolerance depends on the units."""

    @classmethod
    def of(cls, spec: Spec, signals: Floats) -> Self:
        unit = dict(zip(spec.signals, np.eye(len(signals)), strict=True))
        sizes = (np.abs(signal[signal != 0]) for signal in signals)
        return cls(
            objective=spec.objective_sign * unit[spec.objective],
            rows=np.array([each.sign * unit[each.signal] for each in spec.budgets]).reshape(-1, len(signals)),
            limits=np.array([each.sign * each.limit for each in spec.budgets]),
            typical=np.array(
                [np.median(size[:: 1 + len(size) // 1000]) if len(size) else 1 for size in sizes]
            ),
        )

    @cached_property
    def scales(self) -> Floats:
        """The size against which each budget's excess is measured.

        It is the limit, as in the verdict, unless that is so small that rounding may swamp the excess.
        """
        typical = np.abs(self.rows) @ self.typical
        least = np.minimum(typical, np.maximum(1, LEAST_SCALE * typical))
        return np.maximum(np.abs(self.limits), np.where(self.limits == 0, least, LEAST_BUDGET * least))

    def scale_of(self, values: Floats) -> float:
        """The size against which the objective's gap is measured."""
        return float(np.abs(self.objective) @ np.maximum(np.abs(values), LEAST_SCALE * self.typical)) or 1.0

    def at_size_of(self, optimum: "Optimum", pricer: Pricer) -> Self | None:
        """The same goal measured more finely, if the objective has turned out to be far below a typical step.

        None if it has not, or if it is small only because gains and losses cancel.
        """
        at = int(np.abs(self.objective).argmax())
        if abs(optimum.values[at]) > LEAST_SCALE * self.typical[at] / 10:
            return None
        signal = pricer.flow_signals()[at]
        size = abs(signal @ optimum.flows())  # unlike the search's value, exactly zero where it should be
        if size == 0 or signal.min() < 0 < signal.max():
            return None
        typical = self.typical.copy()
        typical[at] = max(size, FINEST_STEP * typical[at])
        return replace(self, typical=typical)

    def at_sizes(self, sizes: Floats) -> Self | None:
        """The same goal for signals whose sums are no larger than these. None if that changes little."""
        finer = replace(self, typical=np.clip(sizes, FINEST_STEP * self.typical, self.typical))
        return finer if (finer.scales < self.scales / 10).any() else None

    def excess(self, values: Floats) -> Floats:
        return np.maximum(self.rows @ values - self.limits, 0) / self.scales

    def with_row(self, row: Floats, limit: float) -> Self:
        return replace(self, rows=np.vstack((self.rows, row)), limits=np.append(self.limits, limit))


@dataclass(frozen=True, eq=False)
class Optimum:
    status: Status
    mixture: list[tuple[float, Column]]
    """The best that was found. If that misses the budgets, it misses them by the least."""
    prices: Floats | None = None
    """How much the objective gains for each unit added to each limit."""
    bound: float = np.inf
    """No policy that keeps the budgets has a greater objective."""
    tried: list[Column] = field(default_factory=list)

    @cached_property
    def values(self) -> Floats:
        weights, columns = zip(*self.mixture, strict=True)
        return np.dot(weights, [column.values for column in columns])

    @property
    def columns(self) -> list[Column]:
        return [column for _, column in self.mixture]

    def flows(self) -> Floats:
        (weight, column), *others = self.mixture
        return sum((weight * column.flows() for weight, column in others), weight * column.flows())
