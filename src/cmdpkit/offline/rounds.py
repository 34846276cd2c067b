"""The rounds of DPDL, each checked by the paper's VERIFY on rows that played no part in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import pi

from cmdpkit.offline.counts import Counts
from cmdpkit.offline.empirical import flow_of
from cmdpkit.offline.learner import Learner
from cmdpkit.offline.search import Candidate, Search
from cmdpkit.offline.split import Split
from cmdpkit.offline.verify import verify
from cmdpkit.planning.evaluation import finite
from cmdpkit.results.offline import VerifyRound


@dataclass(frozen=True, eq=False, repr=False)
class Verifier:
    learner: Learner
    split: Split
    search: Search

    def check(self, candidate: Candidate, number: int = 1, share: float = 1.0) -> VerifyRound:
        """VERIFY for the round with this number, at a `share` of ε. The rounds' δs add up to the job's."""
        learner, problem, fresh = self.learner, self.search.problem, self._fresh
        loss, sides, spec = learner.evidence.loss, learner.evidence.sides, learner.evidence.spec
        goal = replace(candidate.goal, reward=-loss.of(fresh.means)[:, 0], costs=sides.of(fresh.means).T)
        fresh_flow = replace(flow_of(fresh), initial=problem.flow.initial, horizon=problem.flow.horizon)
        found = verify(problem.flow, candidate.solution.occupancy, fresh_flow, goal)
        theorem = learner.theorem(problem.flow, goal, candidate.psi)
        theorem = replace(
            theorem, epsilon=share * theorem.epsilon, delta=6 * theorem.delta / (pi * number) ** 2
        )
        as_assumed = (
            learner.tally.log.episode_first is None
            and learner.options.slater is not None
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
            epsilon=theorem.epsilon * goal.reward_unit,
            smallest_epsilon=finite(found.smallest_epsilon * goal.reward_unit),
            flow_residual=found.flow_residual,
            objective=spec.objective_sign * found.objective,
        )

    @cached_property
    def _fresh(self) -> Counts:
        return self.learner.tally.count(self.split.verify)


Rounds = Callable[[Search, Verifier], tuple[Candidate, list[VerifyRound]]]
"""Runs an algorithm's rounds. Gives the candidate whose ψ is to be used, and the report of each round."""
