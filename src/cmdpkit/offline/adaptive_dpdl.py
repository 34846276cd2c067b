"""Adaptive-DPDL (Chen, Zhang and Wen, Algorithm 2): double ψ, run VERIFY in each round, then certify."""

from typing import Literal

import numpy as np

from cmdpkit.common.record import Omitted
from cmdpkit.offline.learning import learn
from cmdpkit.offline.study.options import CRITERIA, LearningOptions, Psi, check_log
from cmdpkit.offline.training.rounds import Verifier
from cmdpkit.offline.training.search import Candidate, CandidateSearch
from cmdpkit.results.offline import VerifyRound
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Algorithm, Answer, Progress

# Appendix G.2: each round works to this share of ε, and a gain below this many times that ends the rounds.
ROUND_SHARE, LEAST_GAIN = 1 / 15, 500


class AdaptiveDpdlOptions(LearningOptions):
    psi: Omitted[Psi] = None
    """The first round's ψ. By default the smallest power of 2 at which episodes can start."""
    exit_rule: Literal["gain", "paper"] = "gain"
    """`gain` doubles ψ while that pays, and keeps the best round. `paper` keeps the last round, and ends when
    VERIFY has passed twice in a row with little gain. Both end once ψ no longer binds."""


def adaptive_dpdl(
    instance: Instance, options: AdaptiveDpdlOptions, rng: np.random.Generator, progress: Progress
) -> Answer:
    def while_it_pays(search: CandidateSearch, verifier: Verifier) -> tuple[Candidate, list[VerifyRound]]:
        candidates = list(search.while_it_pays(options.psi))
        reports = [verifier.check(each, number) for number, each in enumerate(candidates, start=1)]
        return max(candidates, key=search.rank), reports

    def until_verified(search: CandidateSearch, verifier: Verifier) -> tuple[Candidate, list[VerifyRound]]:
        reports: list[VerifyRound] = []
        for number, candidate in enumerate(search.doubling(options.psi), start=1):
            reports.append(verifier.check(candidate, number, ROUND_SHARE))
            if number > 1 and _has_settled(*reports[-2:], sign=instance.spec.objective_sign):
                break
        return candidate, reports

    rounds = until_verified if options.exit_rule == "paper" else while_it_pays
    learned = learn(instance, options, rng, progress, rounds)
    first_psi = learned.result.certificate.verify[0].psi
    return Answer(learned.result, learned.policy, options.model_copy(update={"psi": first_psi}))


def _has_settled(before: VerifyRound, now: VerifyRound, *, sign: int) -> bool:
    """The paper's exit condition (46)."""
    assert before.objective is not None and now.objective is not None and now.epsilon is not None
    return (
        before.passed and now.passed and sign * (now.objective - before.objective) <= LEAST_GAIN * now.epsilon
    )


ALGORITHM = Algorithm(
    options=AdaptiveDpdlOptions, solve=adaptive_dpdl, needs="log", criteria=CRITERIA, check=check_log
)
