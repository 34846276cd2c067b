"""Candidates: solutions of the deviation-controlled problem that pay for their own uncertainty.

An engine believes its counts, so it favours the pairs that were lucky in them. Each solve therefore takes a
penalty off each pair's reward, for the standard error that it has beyond its state's best-known pair, and a
margin κ off each budget. Both come from the solve before.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cmdpkit.common.arrays import Floats, shares_of
from cmdpkit.offline.engines.deviation import Engine, Payoffs, SaddleSolution, Watch
from cmdpkit.offline.engines.exact.engine import CountsEngine
from cmdpkit.offline.study.curves import CurveWriter
from cmdpkit.offline.study.options import MAX_PSI
from cmdpkit.offline.study.protocols import Aim
from cmdpkit.offline.study.sides import Sides
from cmdpkit.offline.tabular.bounds.estimator import CountsEstimator, LargeSample
from cmdpkit.offline.tabular.bounds.large_sample import Spread
from cmdpkit.offline.tabular.training.program import EVERYWHERE, EmpiricalProblem

# In shares of its margin from the budget: where a forecast needs no further solve, and where it still fits.
ON_TARGET, NEAR_ENOUGH = 0.1, 0.25
MOST_SETTLING_SOLVES = 3
# λ weighs the costs' errors at most this many times as much as the reward's. It is huge when no policy fits.
MOST_COST_WEIGHT = 2.0
# A ψ at which more of the flow than this has nowhere to go is too small to be judged.
MOST_LEAK = 0.01


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit:
    """What the training rows say of a policy. It steers the next solve."""

    policy: Floats
    """(K,)"""
    estimate: LargeSample
    reward: float
    merit: float
    """The reward less its penalty."""
    prices: Floats
    """(I,) λ"""
    costs: Floats
    """(I,)"""
    excess: Floats
    """(I,) The forecast less the budget."""
    margin: Floats
    """(I,) The forecast less the cost."""
    scale: Floats
    """(I,) The size of each budget, or of its signal where the budget is 0."""
    doubt: Floats
    """(K,) The standard errors that the next solve penalises."""
    limits: Floats
    """(I,) The limits at which the next solve should meet the budgets."""

    @property
    def fits(self) -> bool:
        return bool((self.excess <= NEAR_ENOUGH * self.margin).all())

    @property
    def rank(self) -> tuple[bool, float]:
        """Within the budgets the best pays most, as if exactly on them. Outside, it comes nearest."""
        if self.fits:
            return True, self.merit - self.prices @ self.excess.clip(-NEAR_ENOUGH * self.margin, None)
        return False, -float((self.excess / self.scale).max())

    @cached_property
    def occupancy(self) -> Floats:
        """(K,) With a little in every state, so that a mixture of two keeps their choices everywhere."""
        plug_in = self.estimate.plug_in
        counts = plug_in.counts
        everywhere = (
            EVERYWHERE * counts.horizon * (counts.state_rows + 1) / (counts.rows.sum() + counts.states)
        )
        return plug_in.occupancy + everywhere[counts.pair_state] * self.policy


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    psi: float
    payoffs: Payoffs
    solution: SaddleSolution
    fit: Fit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CandidateSearch:
    """Nothing here may see a held-out row."""

    problem: EmpiricalProblem
    engine: Engine
    estimator: CountsEstimator
    """It may have more of the training rows than the problem has."""
    loss: Sides
    aim: Aim[Floats]
    pessimism: float
    """The standard errors that each pair's reward gives up."""
    optimism: Floats | float = 0.0
    """(I,) How far the rows that chose a policy understate its costs."""
    least_margin: Floats | float = -np.inf
    curves: CurveWriter | None = None
    tried: list[Fit] = field(default_factory=list)
    """What each solve gave."""

    @cached_property
    def logged(self) -> Fit:
        return self.fit(self.estimator.counts.logged_policy)

    @cached_property
    def least_psi(self) -> float:
        """The smallest power of 2 at which episodes can start."""
        flow, psi = self.problem.flow, 1.0
        capacity = self.problem.counts.grouping @ flow.caps(1)
        while (flow.initial - psi * capacity)[flow.live].clip(min=0).sum() > MOST_LEAK:
            psi *= 2
        return psi

    @cached_property
    def exact(self) -> "CandidateSearch":
        """The same search with exact gradients, which find the way for either engine."""
        return (
            self
            if isinstance(self.engine, CountsEngine)
            else replace(self, engine=CountsEngine(self.problem.flow), curves=None, tried=[])
        )

    def solve(self, psi: float, guide: Fit, loosening: float = 0.0) -> Candidate:
        """`loosening` moves each limit by that many margins."""
        payoffs = self._payoffs(guide)
        limits = np.minimum(guide.limits + loosening * guide.margin, self.aim.sides.limit - self.least_margin)
        payoffs = replace(payoffs, reward=payoffs.reward - self.pessimism * guide.doubt, limits=limits)
        solution = self.engine.solve(payoffs, psi, self._watch(psi))
        fit = self.fit(self.problem.policy_of(solution.occupancy), solution)
        self.tried.append(fit)
        if self.curves:
            costs = {"value": fit.costs, "bound": fit.costs + fit.margin, "lambda": solution.multipliers}
            self.curves.add(fit.reward, costs, solution.iterations, psi=psi)
        return Candidate(psi, payoffs, solution, fit)

    def settle(self, psi: float, guide: Fit) -> Candidate:
        """Solve again while the policy turns out to need another margin."""
        tried: list[tuple[Fit, Candidate]] = []
        for _ in range(MOST_SETTLING_SOLVES):
            found = self.exact.solve(psi, guide)
            tried.append((guide, found))
            fit, binding = found.fit, found.solution.multipliers > 0
            is_over = (found.solution.spent > guide.limits + ON_TARGET * fit.margin).any()
            if (
                is_over
                or not ((np.abs(fit.excess) > ON_TARGET * fit.margin) & (binding | (fit.excess > 0))).any()
            ):
                break
            guide = fit
        guide, found = max(tried, key=lambda each: each[1].fit.rank)
        return found if self.exact is self else self.solve(psi, guide)

    def doubling(self, psi: float, guide: Fit) -> Iterator[Candidate]:
        """One candidate for each ψ, until it no longer binds."""
        while True:
            candidate = self.settle(psi, guide)
            yield candidate
            psi, guide = 2 * psi, candidate.fit
            if not candidate.solution.binds or psi > MAX_PSI:
                return

    def fit(self, policy: Floats, solution: SaddleSolution | None = None) -> Fit:
        estimate, sides = self.estimator.estimate(policy), self.aim.sides
        plug_in, counts = estimate.plug_in, estimate.plug_in.counts
        loss, costs = (Spread(plug_in, each, plug_in.typical(each)) for each in (self.loss, sides))
        forecast = self.aim.forecast(lambda: policy, estimate) + self.optimism
        # With no finite forecast there is still a direction to go in: away from the budget.
        units = self.problem.payoffs.cost_units
        margin = np.where(np.isfinite(forecast), forecast - costs.value, units * counts.horizon).clip(min=0)

        prices = solution.multipliers if solution else np.zeros(len(sides))
        reward_error, cost_error = loss.pair_errors[:, 0], costs.pair_errors
        most = shares_of(
            np.full(len(sides), MOST_COST_WEIGHT * plug_in.occupancy @ reward_error),
            plug_in.occupancy @ cost_error,
        )
        doubt = np.sqrt(reward_error**2 + cost_error**2 @ np.minimum(prices, most) ** 2)
        # Errors add up in squares along a path. Charging each in full would favour standing still.
        least = np.full(counts.states, np.inf)
        np.minimum.at(least, counts.pair_state[counts.rows > 0], doubt[counts.rows > 0])
        doubt = np.where(counts.rows > 0, doubt - least[counts.pair_state], 0)

        is_flow = solution is not None and solution.leak <= MOST_LEAK
        spent = solution.spent if solution and is_flow else self._costs(estimate) @ plug_in.occupancy
        reward = -float(loss.value[0])
        return Fit(
            policy=policy,
            estimate=estimate,
            reward=reward,
            merit=reward - self.pessimism * float(plug_in.occupancy @ doubt),
            prices=prices
            * (prices < self.problem.payoffs.multiplier_bound * self.problem.payoffs.reward_unit / units / 2),
            costs=costs.value,
            excess=np.where(np.isfinite(forecast), costs.value + margin - sides.limit, np.inf),
            margin=margin,
            scale=np.where(sides.limit != 0, np.abs(sides.limit), units),
            doubt=doubt,
            limits=sides.limit - (costs.value + margin - spent),
        )

    def _payoffs(self, guide: Fit) -> Payoffs:
        return replace(self.problem.payoffs, costs=self._costs(guide.estimate))

    def _costs(self, estimate: LargeSample) -> Floats:
        """(I, K) With a surcharge for what the rows that judge may not show."""
        if self.aim.worst is not None and self.problem.counts.is_priced.any():
            return self._surcharged(estimate.unknown(self.aim.sides, self.aim.worst))
        return self._fixed_costs

    @cached_property
    def _fixed_costs(self) -> Floats:
        """One array, so that the engine keeps its matrix."""
        worst = self.aim.worst
        return self._surcharged(
            self.aim.sides.worst_sum(self.problem.counts.horizon) if worst is None else worst
        )

    def _surcharged(self, unknown: Floats) -> Floats:
        rows, exposure = self.estimator.counts.telling_rows, self.problem.lost
        if self.aim.worst is not None:
            # The chance that a pair with this many training rows has none among the held-out rows.
            exposure = exposure + (rows > 0) * (1 + self.aim.growth) ** -(rows + 1)
        return self.problem.payoffs.costs + unknown.clip(min=0)[:, None] * exposure

    def _watch(self, psi: float) -> Watch:
        curves, payoffs = self.curves, self.problem.payoffs
        if curves is None:
            return lambda fraction, solution: self.estimator.tick()
        curves.start_solve()

        def watch(fraction: float, solution: SaddleSolution | None) -> None:
            curves.advance(fraction)
            if solution is not None:
                costs = {"value": payoffs.costs @ solution.occupancy, "lambda": solution.multipliers}
                curves.add(float(payoffs.reward @ solution.occupancy), costs, solution.iterations, psi=psi)

        return watch
