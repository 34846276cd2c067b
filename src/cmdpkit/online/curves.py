"""The learning curves of section 2.2 of the paper, from the exact values of the policies played."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cmdpkit.common.arrays import Floats
from cmdpkit.data.spec import Budget, Spec
from cmdpkit.markov.policy_values import PolicyValues
from cmdpkit.markov.sums import BUDGET_TOLERANCE
from cmdpkit.results.online import OnlineReport

EPSILON_SHARE = 0.05

Values = Mapping[str, float]
"""A policy's expected total of each signal."""


@dataclass(eq=False)
class Scorecard:
    spec: Spec
    optimum: float | None
    epsilon: float | None
    sums: dict[str, float] = field(default_factory=dict)

    def add(self, played: PolicyValues, episodes: int) -> None:
        """Count so many episodes as played by a policy with these values."""
        values, sums = played.value, played.sums
        broken = [each for each in self.spec.budgets if sums[each.signal].verdict(each) == "violated"]
        terms: dict[str, float] = {
            "unsafe_episodes": bool(broken),
            "violation_mistakes": any(
                _excess(each, values) > self._epsilon_for(each.limit) for each in broken
            ),
        }
        if self.optimum is not None:
            gap, objective = self._gap(values), sums[self.spec.objective]
            terms |= {"strong_regret": max(gap, 0), "weak_regret": gap}
            rounding = BUDGET_TOLERANCE * min(objective.gains, objective.losses)
            terms["gap_mistakes"] = gap > max(self._epsilon_for(self.optimum), rounding)
        for signal, violation in _violations(self.spec, values).items():
            terms |= {f"strong_regret:{signal}": max(violation, 0), f"weak_regret:{signal}": violation}
        for name, term in terms.items():
            self.sums[name] = self.sums.get(name, 0.0) + episodes * term

    def point(self, episodes: int, values: Values, prices: Floats) -> dict[str, float]:
        gap = {} if self.optimum is None else {"gap": self._gap(values)}
        return policy_point(self.spec, episodes, values, prices) | gap | self.sums

    def report(self, episodes: int, evaluated_every: int, values: Values) -> OnlineReport:
        return OnlineReport.model_validate(
            {
                "episodes": episodes,
                "evaluated_every": evaluated_every,
                "optimum": self.optimum,
                "gap": None if self.optimum is None else self._gap(values),
                **{name: total for name, total in self.sums.items() if name in OnlineReport.model_fields},
            }
        )

    def _gap(self, values: Values) -> float:
        assert self.optimum is not None
        return self.spec.objective_sign * (self.optimum - values[self.spec.objective])

    def _epsilon_for(self, reference: float) -> float:
        return self.epsilon or EPSILON_SHARE * abs(reference)


def policy_point(spec: Spec, episodes: int, values: Values, prices: Floats) -> dict[str, float]:
    """The part of a curve's point that describes one policy and its multipliers."""
    point = {"iteration": episodes, "objective": values[spec.objective]}
    for signal, violation in _violations(spec, values).items():
        point |= {
            f"value:{signal}": values[signal],
            f"violation:{signal}": violation,
            f"lambda:{signal}": 0.0,
        }
    for budget, price in zip(spec.budgets, prices.tolist(), strict=True):
        point[f"lambda:{budget.signal}"] += price
    return point


def _violations(spec: Spec, values: Values) -> dict[str, float]:
    """How far each constrained signal is past its nearest budget. Negative inside them."""
    worst: dict[str, float] = {}
    for budget in spec.budgets:
        excess = _excess(budget, values)
        worst[budget.signal] = max(excess, worst.get(budget.signal, excess))
    return worst


def _excess(budget: Budget, values: Values) -> float:
    return budget.sign * (values[budget.signal] - budget.limit)
