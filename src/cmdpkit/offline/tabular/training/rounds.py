"""The paper's VERIFY for each round of DPDL, on rows that played no part in it."""

from dataclasses import dataclass, replace
from math import pi

from cmdpkit.common.arrays import finite
from cmdpkit.offline.engines.deviation import Flow, Payoffs
from cmdpkit.offline.engines.verify import Theorem, verify
from cmdpkit.offline.study.options import EngineOptions
from cmdpkit.offline.tabular.counts.sufficient import Counts
from cmdpkit.offline.tabular.training.program import flow_of
from cmdpkit.offline.tabular.training.search import Candidate, CandidateSearch
from cmdpkit.results.offline import VerifyRound

# The theorems hold for an ε of up to this share of the horizon.
LARGEST_EPSILON = 1 / 50
# Appendix G.2: each round works to this share of ε, and a gain below this many times that ends the rounds.
ROUND_SHARE, LEAST_GAIN = 1 / 15, 500


def theorem_for(options: EngineOptions, flow: Flow, payoffs: Payoffs, psi: float = 1.0) -> Theorem:
    given = options.epsilon
    epsilon = LARGEST_EPSILON * flow.horizon if given is None else given / payoffs.reward_unit
    return Theorem(flow=flow, payoffs=payoffs, psi=psi, epsilon=epsilon, delta=1 - options.confidence)


@dataclass(frozen=True, eq=False, repr=False)
class Verifier:
    search: CandidateSearch
    fresh: Counts
    options: EngineOptions

    def check(self, candidate: Candidate, number: int = 1, share: float = 1.0) -> VerifyRound:
        """VERIFY for the round with this number, at a `share` of ε. The rounds' δs add up to the job's."""
        problem, fresh, outcomes = self.search.problem, self.fresh, self.search.estimator.outcomes
        loss, sides = self.search.loss, self.search.aim.sides
        payoffs = replace(
            candidate.payoffs, reward=-loss.of(fresh.means)[:, 0], costs=sides.of(fresh.means).T
        )
        fresh_flow = replace(flow_of(fresh), initial=problem.flow.initial, horizon=problem.flow.horizon)
        found = verify(problem.flow, candidate.solution.occupancy, fresh_flow, payoffs)
        theorem = theorem_for(self.options, problem.flow, payoffs, candidate.psi)
        theorem = replace(
            theorem, epsilon=share * theorem.epsilon, delta=6 * theorem.delta / (pi * number) ** 2
        )
        as_assumed = (
            outcomes.log.episode_first is None
            and self.options.slater is not None
            and all(each.declared.all() for each in (loss, sides))
        )
        passed = found.passes(theorem.epsilon)
        holds = theorem.holds(
            reference_rows=int(problem.counts.rows.sum()),
            verify_rows=int(fresh.rows.sum()),
            as_assumed=as_assumed,
        )
        return VerifyRound(
            psi=candidate.psi,
            passed=passed,
            guaranteed=passed and holds,
            epsilon=theorem.epsilon * payoffs.reward_unit,
            smallest_epsilon=finite(found.smallest_epsilon * payoffs.reward_unit),
            flow_residual=found.flow_residual,
            objective=outcomes.instance.spec.objective_sign * found.objective,
        )


def has_settled(before: VerifyRound, now: VerifyRound, *, sign: int) -> bool:
    """The paper's exit condition (46)."""
    assert before.objective is not None and now.objective is not None and now.epsilon is not None
    gain = sign * (now.objective - before.objective)
    return before.passed and now.passed and gain <= LEAST_GAIN * now.epsilon
