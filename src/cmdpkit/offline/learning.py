"""From a log to a policy and its certificate: all that DPDL and Adaptive-DPDL share.

1. Split the log into training rows and held-out rows.
2. Run the algorithm's rounds on the training rows, which gives ψ.
3. Lay a path of candidates at that ψ, and test them in order on the held-out rows.
4. If even the first fails, learn a cautious policy from all the rows, and say what would have helped.
"""

from dataclasses import dataclass, replace

import numpy as np

from cmdpkit.arrays import Floats
from cmdpkit.instance import Instance
from cmdpkit.offline.assumptions import checked
from cmdpkit.offline.curves import Curves
from cmdpkit.offline.evidence import Evidence
from cmdpkit.offline.fallback import fall_back
from cmdpkit.offline.judgement import Judgement, judge
from cmdpkit.offline.learner import Learner
from cmdpkit.offline.options import MAX_PSI, LearningOptions
from cmdpkit.offline.report import report_fallback, report_judgement
from cmdpkit.offline.rounds import Rounds, Verifier
from cmdpkit.offline.search import Candidate
from cmdpkit.offline.selection import last_certified, path
from cmdpkit.offline.split import split_log
from cmdpkit.offline.tally import Tally
from cmdpkit.results.result import Result
from cmdpkit.solver import Progress


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    result: Result
    policy: Floats
    psi: float
    """The ψ of the round that the policy came from."""


def learn(
    instance: Instance,
    options: LearningOptions,
    rng: np.random.Generator,
    progress: Progress,
    rounds: Rounds,
    *,
    fixed_psi: float | None = None,
) -> Learned:
    tally, curves = Tally.by_pair(instance), Curves(instance.spec, progress)
    curves.tick()
    split = split_log(tally.log)
    curves.tick()
    learner = Learner(tally, split.training, options, rng, curves)
    held_out = Evidence(instance.spec, options, tally.count(split.held_out), tally.whole, curves.tick)

    certifiable = bool(instance.spec.budgets) and held_out.boundable(held_out.sides).all()
    aim = Learner.for_certificate if certifiable else Learner.for_caution
    search = aim(learner, split.rounds)
    best, verified = rounds(search, Verifier(learner, split, search))
    held_out = checked(held_out, tally, split.held_out, best.outlook.policy)
    if held_out.allowance is not None and certifiable:
        learner = replace(learner, allowance=held_out.allowance)
        best = aim(learner, learner.part).settle(best.psi, best.outlook)
    if held_out.refutation or not certifiable:
        policy, result = _uncertified(learner, best, held_out, None)
    else:
        tested = last_certified(path(aim(learner, learner.part), best, fixed_psi or MAX_PSI), held_out)
        if tested.verdict == "certified":
            policy, result = tested.estimate.policy, report_judgement(tally, tested, "learned")
        else:
            best = learner.for_caution(learner.part).best(fixed_psi)
            policy, result = _uncertified(learner, best, held_out, tested)
    curves.finish(result, best.psi)
    certificate = result.certificate.model_copy(update={"verify": verified})
    return Learned(result.model_copy(update={"certificate": certificate}), policy, best.psi)


def _uncertified(
    learner: Learner, cautious: Candidate, held_out: Evidence, failed: Judgement | None
) -> tuple[Floats, Result]:
    """The training rows' `cautious` policy gets no second try at a certificate, but can be convicted."""
    trial = judge(held_out, cautious.outlook.policy)
    if trial.verdict == "violated":
        return cautious.outlook.policy, report_judgement(learner.tally, trial, "learned")
    fallback = fall_back(learner, cautious, trial.estimate)
    return fallback.policy, report_fallback(learner.tally, failed or trial, fallback)
