"""Candidates: solutions of the deviation-controlled problem that pay for their own uncertainty.

An engine believes its counts, so it favours the pairs that were lucky in them. Each solve therefore takes a
penalty off each pair's reward, in proportion to its standard error, and a margin κ off each budget. Both come
from the solve before.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.bounds.evidence import Evidence
from cmdpkit.offline.bounds.large_sample import Spread
from cmdpkit.offline.counts.plug_in import Estimate
from cmdpkit.offline.engines.deviation import Engine, Payoffs, SaddleSolution
from cmdpkit.offline.engines.exact.engine import CountsEngine
from cmdpkit.offline.study.options import MAX_PSI
from cmdpkit.offline.training.curves import CurveWriter
from cmdpkit.offline.training.program import EmpiricalProblem

# The standard errors that each pair's reward gives up.
PESSIMISM = 1.5
# The standard errors by which a pair that is chosen all the same is expected to have been lucky.
LUCK = 0.5
# In shares of its margin from the budget: where a forecast needs no second solve, and where it still fits.
ON_TARGET, NEAR_ENOUGH = 0.2, 0.4
# λ weighs the costs' errors at most this many times as much as the reward's. It is huge when no policy fits.
MOST_COST_WEIGHT = 2.0
# A ψ at which more of the flow than this has nowhere to go is too small to be judged.
MOST_LEAK = 0.01
# Doubling ends after this many rounds in a row that are no better than the best.
PATIENCE = 2

Forecast = Callable[[Estimate], Floats]
"""(I,) The cost that must fit in each budget: an estimate and a margin for its uncertainty."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrainingEstimate:
    """What the training rows say of a policy. It steers the next solve."""

    policy: Floats
    """(K,)"""
    reward: float
    merit: float
    """The reward less its expected luck, had the forecast been exactly on the budgets."""
    costs: Floats
    """(I,)"""
    excess: Floats
    """(I,) The forecast less the budget."""
    margin: Floats
    """(I,) The forecast less the cost."""
    penalty: Floats
    """(K,) What the next solve takes off each reward."""
    limits: Floats
    """(I,) The limits at which the next solve should meet the budgets."""

    @property
    def fits(self) -> bool:
        return bool((self.excess <= NEAR_ENOUGH * self.margin).all())


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    psi: float
    payoffs: Payoffs
    solution: SaddleSolution
    fit: TrainingEstimate


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CandidateSearch:
    """Nothing here may see a held-out row."""

    problem: EmpiricalProblem
    engine: Engine
    evidence: Evidence
    forecast: Forecast
    least_margin: Floats
    """(I,)"""
    curves: CurveWriter

    def logged_fit(self) -> TrainingEstimate:
        """Where the first solve starts from."""
        return self._fit(self.evidence.counts.logged_policy, None)

    def solve(self, psi: float, guide: TrainingEstimate, loosening: float = 0.0) -> Candidate:
        """`loosening` moves each limit by that many margins."""
        payoffs = self.problem.payoffs
        limits = np.minimum(guide.limits + loosening * guide.margin, payoffs.limits - self.least_margin)
        payoffs = replace(payoffs, reward=payoffs.reward - guide.penalty, limits=limits)
        solution = self.engine.solve(payoffs, psi, self.curves.watch(self.problem.payoffs, psi))
        fit = self._fit(self.problem.policy_of(solution.occupancy), solution)
        costs = {
            "value": fit.costs,
            "bound": fit.costs + fit.margin,
            "lambda": solution.multipliers,
        }
        self.curves.add(fit.reward, costs, psi=psi, iterations=solution.iterations)
        return Candidate(psi, payoffs, solution, fit)

    def settle(self, psi: float, guide: TrainingEstimate) -> Candidate:
        """Solve, and solve once more if the policy turns out to need another margin."""
        first = self.solve(psi, guide)
        fit, binding = first.fit, first.solution.multipliers > 0
        moved = np.abs(fit.limits - guide.limits) > ON_TARGET * fit.margin
        return self.solve(psi, fit) if (moved & (binding | (fit.excess > 0))).any() else first

    def doubling(self, psi: float | None) -> Iterator[Candidate]:
        """One candidate for each ψ, until it no longer binds. By default the first lets episodes start."""
        flow, guide = self.problem.flow, self.logged_fit()
        if psi is None:
            psi, capacity = 1.0, self.problem.counts.grouping @ flow.caps(1)
            while (flow.initial - psi * capacity)[flow.live].clip(min=0).sum() > MOST_LEAK:
                psi *= 2
        while True:
            candidate = self.settle(psi, guide)
            yield candidate
            psi, guide = 2 * psi, candidate.fit
            if not candidate.solution.binds or psi > MAX_PSI:
                return

    def best(self, psi: float | None) -> Candidate:
        """The candidate at ψ. If none is given, exact gradients find one, whichever engine then solves."""
        if psi is not None:
            return self.settle(psi, self.logged_fit())
        if isinstance(self.engine, CountsEngine):
            return max(self.while_it_pays(None), key=self.rank)
        found = replace(self, engine=CountsEngine(self.problem.flow)).best(None)
        return self.solve(found.psi, found.fit)

    def while_it_pays(self, psi: float | None) -> Iterator[Candidate]:
        best, idle = None, 0
        for candidate in self.doubling(psi):
            yield candidate
            if best is None or self.rank(candidate) > self.rank(best):
                best, idle = candidate, 0
            elif candidate.solution.leak <= MOST_LEAK:
                idle += 1
            if idle == PATIENCE:
                return

    def rank(self, candidate: Candidate) -> tuple[bool, float]:
        """Among candidates that fit the budgets the best pays most, and among others it comes nearest."""
        fit = candidate.fit
        if fit.fits:
            return True, fit.merit
        return False, -float((fit.excess / self.problem.payoffs.cost_units).max())

    def _fit(self, policy: Floats, solution: SaddleSolution | None) -> TrainingEstimate:
        evidence, payoffs = self.evidence, self.problem.payoffs
        estimate = evidence.estimate(policy)
        loss, costs = (
            Spread(estimate, each, estimate.typical(each)) for each in (evidence.loss, evidence.sides)
        )
        forecast = self.forecast(estimate)
        # With no finite forecast there is still a direction to go in: away from the budget.
        margin = np.where(
            np.isfinite(forecast), forecast - costs.value, payoffs.cost_units * estimate.counts.horizon
        )
        margin = margin.clip(min=0)
        excess = np.where(np.isfinite(forecast), costs.value + margin - payoffs.limits, np.inf)

        reward_error, cost_error = loss.pair_errors[:, 0], costs.pair_errors
        reward_risk, cost_risk = estimate.occupancy @ reward_error, estimate.occupancy @ cost_error
        most = MOST_COST_WEIGHT * reward_risk / np.where(cost_risk > 0, cost_risk, np.inf)
        weights = np.minimum(solution.multipliers if solution else 0, most)
        spent = (
            solution.spent if solution and solution.leak <= MOST_LEAK else payoffs.costs @ estimate.occupancy
        )
        reward = -float(loss.value[0])
        return TrainingEstimate(
            policy=policy,
            reward=reward,
            merit=reward - LUCK * reward_risk - weights @ excess.clip(-margin, margin),
            costs=costs.value,
            excess=excess,
            margin=margin,
            penalty=PESSIMISM * np.sqrt(reward_error**2 + cost_error**2 @ weights**2),
            limits=payoffs.limits - (costs.value + margin - spent),
        )
