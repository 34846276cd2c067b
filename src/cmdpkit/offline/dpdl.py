"""DPDL (Chen, Zhang and Wen, Algorithm 1): one round at one ψ, then the held-out certificate."""

import numpy as np

from cmdpkit.common.record import Omitted
from cmdpkit.offline.learning import learn
from cmdpkit.offline.study.options import CRITERIA, LearningOptions, Psi, check_log
from cmdpkit.offline.training.rounds import Verifier
from cmdpkit.offline.training.search import Candidate, CandidateSearch
from cmdpkit.results.offline import VerifyRound
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Algorithm, Answer, Progress


class DpdlOptions(LearningOptions):
    psi: Omitted[Psi] = None
    """How many times its share of the log a state and action may be used. By default the log decides."""


def dpdl(instance: Instance, options: DpdlOptions, rng: np.random.Generator, progress: Progress) -> Answer:
    def one_round(search: CandidateSearch, verifier: Verifier) -> tuple[Candidate, list[VerifyRound]]:
        candidate = search.best(options.psi)
        return candidate, [verifier.check(candidate)]

    return learn(instance, options, rng, progress, one_round, fixed_psi=options.psi)


ALGORITHM = Algorithm(options=DpdlOptions, solve=dpdl, needs="log", criteria=CRITERIA, check=check_log)
