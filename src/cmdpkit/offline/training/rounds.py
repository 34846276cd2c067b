"""The rounds of DPDL, each checked by the paper's VERIFY on rows that played no part in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import pi

from cmdpkit.common.arrays import finite
from cmdpkit.offline.counts.sufficient import Counts
from cmdpkit.offline.engines.verify import verify
from cmdpkit.offline.study.split import Split
from cmdpkit.offline.training.program import flow_of
from cmdpkit.offline.training.search import Candidate, CandidateSearch
from cmdpkit.offline.training.trainer import Trainer
from cmdpkit.results.offline import VerifyRound


@dataclass(frozen=True, eq=False, repr=False)
class Verifier:
    trainer: Trainer
    split: Split
    search: CandidateSearch

    def check(self, candidate: Candidate, number: int = 1, share: float = 1.0) -> VerifyRound:
        """VERIFY for the round with this number, at a `share` of ε. The rounds' δs add up to the job's."""
        trainer, problem, fresh = self.trainer, self.search.problem, self._fresh
        loss, sides, spec = trainer.evidence.loss, trainer.evidence.sides, trainer.evidence.spec
        payoffs = replace(
            candidate.payoffs, reward=-loss.of(fresh.means)[:, 0], costs=sides.of(fresh.means).T
        )
        fresh_flow = replace(flow_of(fresh), initial=problem.flow.initial, horizon=problem.flow.horizon)
        found = verify(problem.flow, candidate.solution.occupancy, fresh_flow, payoffs)
        theorem = trainer.theorem(problem.flow, payoffs, candidate.psi)
        theorem = replace(
            theorem, epsilon=share * theorem.epsilon, delta=6 * theorem.delta / (pi * number) ** 2
        )
        as_assumed = (
            trainer.outcomes.log.episode_first is None
            and trainer.options.slater is not None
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
            objective=spec.objective_sign * found.objective,
        )

    @cached_property
    def _fresh(self) -> Counts:
        return self.trainer.outcomes.count(self.split.verify)


Rounds = Callable[[CandidateSearch, Verifier], tuple[Candidate, list[VerifyRound]]]
"""Runs an algorithm's rounds. Gives the candidate whose ψ is to be used, and the report of each round."""
