"""The learning curves of section 2.2 of the paper, from the exact values of the policies played."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cmdpkit.common.arrays import Flags, Floats, Offsets
from cmdpkit.data.spec import Budget, Spec
from cmdpkit.markov.sums import BUDGET_TOLERANCE
from cmdpkit.online.scores import Scores
from cmdpkit.results.online import OnlineReport
from cmdpkit.tasks.interface import curve_point

EPSILON_SHARE = 0.05

Values = Mapping[str, float]
"""A policy's expected total of each signal."""


@dataclass(eq=False)
class Regrets:
    spec: Spec
    optimum: float | None
    epsilon: float | None
    sums: dict[str, float] = field(default_factory=dict)

    def add(self, played: Scores, episodes: Offsets) -> None:
        """Count so many episodes as played by each of the policies with these scores."""
        spec, none = self.spec, np.zeros(len(episodes), np.bool_)
        unsafe, mistaken, regrets = none.copy(), none.copy(), {}
        terms: dict[str, Floats | Flags] = {"unsafe_episodes": unsafe, "violation_mistakes": mistaken}
        if self.optimum is not None:
            regrets[""] = gap = spec.objective_sign * (self.optimum - played.value[spec.objective])
            rounding = BUDGET_TOLERANCE * played.cancelled[spec.objective]
            terms["gap_mistakes"] = gap > np.maximum(self._epsilon_for(self.optimum), rounding)
        for budget, breaks in played.breaks.items():
            excess, name = budget.sign * (played.value[budget.signal] - budget.limit), f":{budget.signal}"
            unsafe |= breaks
            mistaken |= breaks & (excess > self._epsilon_for(budget.limit))
            regrets[name] = np.maximum(excess, regrets.get(name, excess))  # the worse of two sides
        for name, regret in regrets.items():
            terms |= {f"strong_regret{name}": np.maximum(regret, 0), f"weak_regret{name}": regret}
        for name, term in terms.items():
            self.sums[name] = self.sums.get(name, 0.0) + float(episodes @ term)

    def point(self, episodes: int, values: Values, prices: Floats) -> dict[str, float]:
        gap = {} if self.optimum is None else {"gap": self._gap(values)}
        return policy_point(self.spec, episodes, values, prices) | gap | self.sums

    def report(self, episodes: int, every: int, values: Values) -> OnlineReport:
        gap = None if self.optimum is None else self._gap(values)
        sums: dict[str, Any] = {name: each for name, each in self.sums.items() if ":" not in name}
        return OnlineReport(episodes=episodes, evaluated_every=every, optimum=self.optimum, gap=gap, **sums)

    def _gap(self, values: Values) -> float:
        assert self.optimum is not None
        return self.spec.objective_sign * (self.optimum - values[self.spec.objective])

    def _epsilon_for(self, reference: float) -> float:
        return self.epsilon or EPSILON_SHARE * abs(reference)


def policy_point(spec: Spec, episodes: int, values: Values, prices: Floats) -> dict[str, float]:
    """The part of a curve's point that describes one policy and its multipliers."""
    value = [values[budget.signal] for budget in spec.budgets]
    numbers = {"value": value, "violation": map(Budget.excess, spec.budgets, value), "lambda": prices}
    return curve_point(spec, episodes, values[spec.objective], **numbers)
