"""The learning curves of section 2.2 of the paper, from the exact values of the policies played."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cmdpkit.certificates.model import finding_of
from cmdpkit.common.arrays import Floats
from cmdpkit.data.spec import Budget, Spec
from cmdpkit.markov.policy_values import PolicyValues
from cmdpkit.markov.sums import BUDGET_TOLERANCE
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

    def add(self, played: PolicyValues, episodes: int) -> None:
        """Count so many episodes as played by a policy with these values."""
        values, budgets = played.value, self.spec.budgets
        excess = {each: each.excess(values[each.signal]) for each in budgets}
        broken = [each for each in budgets if finding_of(each, played).verdict == "violated"]
        terms: dict[str, float] = {
            "unsafe_episodes": bool(broken),
            "violation_mistakes": any(excess[each] > self._epsilon_for(each.limit) for each in broken),
        }
        if self.optimum is not None:
            gap, objective = self._gap(values), played.sums[self.spec.objective]
            terms |= {"strong_regret": max(gap, 0), "weak_regret": gap}
            rounding = BUDGET_TOLERANCE * min(objective.gains, objective.losses)
            terms["gap_mistakes"] = gap > max(self._epsilon_for(self.optimum), rounding)
        for budget, violation in excess.items():
            worse = max(violation, terms.get(f"weak_regret:{budget.signal}", violation))  # of two sides
            terms |= {f"strong_regret:{budget.signal}": max(worse, 0), f"weak_regret:{budget.signal}": worse}
        for name, term in terms.items():
            self.sums[name] = self.sums.get(name, 0.0) + episodes * term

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
