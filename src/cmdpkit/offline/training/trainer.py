"""Sets up a search on a part of the log: its problem, its engine and the margin that it aims for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.offline.bounds.evidence import Evidence
from cmdpkit.offline.bounds.large_sample import Spread
from cmdpkit.offline.counts.outcomes import OutcomeIndex
from cmdpkit.offline.counts.plug_in import Estimate
from cmdpkit.offline.engines.deviation import Engine, Flow, Payoffs
from cmdpkit.offline.engines.exact.engine import CountsEngine
from cmdpkit.offline.engines.verify import Theorem
from cmdpkit.offline.study.options import LearningOptions
from cmdpkit.offline.study.split import HELD_OUT_SHARE
from cmdpkit.offline.training.curves import CurveWriter
from cmdpkit.offline.training.program import EmpiricalProblem, empirical_problem
from cmdpkit.offline.training.search import CandidateSearch, Forecast

# With no certificate to earn, a policy stays this many standard errors inside each budget.
CAUTION = 2.25
# The theorems hold for an ε of up to this share of the horizon.
LARGEST_EPSILON = 1 / 50


@dataclass(frozen=True, eq=False, repr=False)
class Trainer:
    """Learns from the flagged rows of a log, and reads no others."""

    outcomes: OutcomeIndex
    part: Flags
    options: LearningOptions
    rng: np.random.Generator
    curves: CurveWriter
    allowance: Floats | None = None

    @cached_property
    def evidence(self) -> Evidence:
        """The held-out rows are as many as the training rows, so these stand in for them in a forecast."""
        counts = self.outcomes.count(self.part)
        whole = counts.grown(1 / (1 - HELD_OUT_SHARE))
        return Evidence(
            self.outcomes.instance.spec, self.options, counts, whole, self.curves.tick, None, self.allowance
        )

    def for_certificate(self, rows: Flags) -> CandidateSearch:
        """A search on some of the rows, for a policy whose held-out bound will fit the budgets."""
        evidence = self.evidence
        # The chance that a pair with this many training rows has none among the held-out rows.
        missing = (evidence.counts.rows > 0) * 0.5 ** (evidence.counts.rows + 1)
        surcharge = evidence.worst(evidence.sides).clip(min=0)[:, None] * missing

        def forecast(estimate: Estimate) -> Floats:
            return evidence.upper(estimate, evidence.sides, evidence.delta) + surcharge @ estimate.occupancy

        return self._search(rows, forecast, surcharge)

    def for_caution(self, rows: Flags, optimism: Floats | float = 0.0) -> CandidateSearch:
        """A search for a policy that probably keeps the budgets. `optimism` is added to each cost."""
        sides = self.evidence.sides

        def forecast(estimate: Estimate) -> Floats:
            spread = Spread(estimate, sides, estimate.typical(sides))
            # A policy that keeps to pairs whose few rows were all alike has an error of 0, but is not sure.
            error = np.maximum(spread.error, np.sqrt(estimate.occupancy**2 @ spread.pair_errors**2))
            return spread.value + CAUTION * error + optimism

        return self._search(rows, forecast, 0.0)

    def theorem(self, flow: Flow, payoffs: Payoffs, psi: float = 1.0) -> Theorem:
        given = self.options.epsilon
        epsilon = LARGEST_EPSILON * flow.horizon if given is None else given / payoffs.reward_unit
        return Theorem(flow=flow, payoffs=payoffs, psi=psi, epsilon=epsilon, delta=self.evidence.delta)

    def _search(self, rows: Flags, forecast: Forecast, surcharge: Floats | float) -> CandidateSearch:
        evidence, slater = self.evidence, self.options.slater
        counts = evidence.counts if rows is self.part else self.outcomes.count(rows)
        problem = empirical_problem(
            counts, self.outcomes.instance.space.pair_action, evidence.loss, evidence.sides
        )
        payoffs = replace(
            problem.payoffs, costs=problem.payoffs.costs + surcharge, slater=slater or problem.payoffs.slater
        )
        least_margin = (
            self.theorem(problem.flow, payoffs).margin if slater else np.full(len(payoffs.limits), -np.inf)
        )
        return CandidateSearch(
            problem=replace(problem, payoffs=payoffs),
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
        from cmdpkit.offline.engines.sampled.engine import SampleEngine
        from cmdpkit.offline.engines.sampled.rows import Rows

        log, pair, evidence = self.outcomes.log, self.outcomes.pair_of_row, self.evidence
        drawn = self.outcomes.resampled(rows & np.append(problem.flow.usable, False)[pair], problem.counts)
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
