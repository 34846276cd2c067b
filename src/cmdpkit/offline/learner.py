"""Sets up a search on a part of the log: its problem, its engine and the margin that it aims for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cmdpkit.arrays import Flags, Floats
from cmdpkit.offline.counts_engine.engine import CountsEngine
from cmdpkit.offline.curves import Curves
from cmdpkit.offline.deviation import Engine, Flow, Goal
from cmdpkit.offline.empirical import EmpiricalProblem, empirical_problem
from cmdpkit.offline.estimate import Estimate
from cmdpkit.offline.evidence import Evidence
from cmdpkit.offline.large_sample import Spread
from cmdpkit.offline.options import LearningOptions
from cmdpkit.offline.search import Forecast, Search
from cmdpkit.offline.split import HELD_OUT_SHARE
from cmdpkit.offline.tally import Tally
from cmdpkit.offline.verify import Theorem

# With no certificate to earn, a policy stays this many standard errors inside each budget.
CAUTION = 2.25
# The theorems hold for an ε of up to this share of the horizon.
LARGEST_EPSILON = 1 / 50


@dataclass(frozen=True, eq=False, repr=False)
class Learner:
    """Learns from the flagged rows of a log, and reads no others."""

    tally: Tally
    part: Flags
    options: LearningOptions
    rng: np.random.Generator
    curves: Curves
    allowance: Floats | None = None

    @cached_property
    def evidence(self) -> Evidence:
        """The held-out rows are as many as the training rows, so these stand in for them in a forecast."""
        counts = self.tally.count(self.part)
        whole = counts.grown(1 / (1 - HELD_OUT_SHARE))
        return Evidence(
            self.tally.instance.spec, self.options, counts, whole, self.curves.tick, None, self.allowance
        )

    def for_certificate(self, rows: Flags) -> Search:
        """A search on some of the rows, for a policy whose held-out bound will fit the budgets."""
        evidence = self.evidence
        # The chance that a pair with this many training rows has none among the held-out rows.
        missing = (evidence.counts.rows > 0) * 0.5 ** (evidence.counts.rows + 1)
        surcharge = evidence.worst(evidence.sides).clip(min=0)[:, None] * missing

        def forecast(estimate: Estimate) -> Floats:
            return evidence.upper(estimate, evidence.sides, evidence.delta) + surcharge @ estimate.occupancy

        return self._search(rows, forecast, surcharge)

    def for_caution(self, rows: Flags, optimism: Floats | float = 0.0) -> Search:
        """A search for a policy that probably keeps the budgets. `optimism` is added to each cost."""
        sides = self.evidence.sides

        def forecast(estimate: Estimate) -> Floats:
            spread = Spread(estimate, sides, estimate.typical(sides))
            # A policy that keeps to pairs whose few rows were all alike has an error of 0, but is not sure.
            error = np.maximum(spread.error, np.sqrt(estimate.occupancy**2 @ spread.pair_errors**2))
            return spread.value + CAUTION * error + optimism

        return self._search(rows, forecast, 0.0)

    def theorem(self, flow: Flow, goal: Goal, psi: float = 1.0) -> Theorem:
        given = self.options.epsilon
        epsilon = LARGEST_EPSILON * flow.horizon if given is None else given / goal.reward_unit
        return Theorem(flow=flow, goal=goal, psi=psi, epsilon=epsilon, delta=self.evidence.delta)

    def _search(self, rows: Flags, forecast: Forecast, surcharge: Floats | float) -> Search:
        evidence, slater = self.evidence, self.options.slater
        counts = evidence.counts if rows is self.part else self.tally.count(rows)
        problem = empirical_problem(
            counts, self.tally.instance.space.pair_action, evidence.loss, evidence.sides
        )
        goal = replace(
            problem.goal, costs=problem.goal.costs + surcharge, slater=slater or problem.goal.slater
        )
        least_margin = (
            self.theorem(problem.flow, goal).margin if slater else np.full(len(goal.limits), -np.inf)
        )
        return Search(
            problem=replace(problem, goal=goal),
            engine=self._engine(problem, rows),
            evidence=evidence,
            forecast=forecast,
            least_margin=least_margin,
            curves=self.curves,
        )

    def _engine(self, problem: EmpiricalProblem, rows: Flags) -> Engine:
        if self.options.gradient == "counts":
            return CountsEngine(problem.flow)
        # These load Numba, which a small job on counts does without.
        from cmdpkit.offline.sample_engine.engine import SampleEngine
        from cmdpkit.offline.sample_engine.rows import Rows

        log, pair, evidence = self.tally.log, self.tally.pair_of_row, self.evidence
        drawn = self.tally.resampled(rows & np.append(problem.flow.usable, False)[pair], problem.counts)
        signals = np.column_stack([log.signals[name][drawn] for name in evidence.spec.signals])
        noise = signals - problem.counts.means[pair[drawn]]
        sample = Rows(
            pair=pair[drawn].astype(np.int32),
            next_state=np.where(log.terminated, np.int32(-1), log.next_state)[drawn],
            noise=np.hstack((-evidence.loss.of(noise), evidence.sides.of(noise))),
            in_order=log.episodes == 1,
        )
        options = self.options
        return SampleEngine(
            problem.flow, sample, self.rng, iterations=options.iterations, steps=options.steps
        )
