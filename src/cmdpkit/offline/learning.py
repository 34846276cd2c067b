"""From a log to a policy and its certificate: all that DPDL and Adaptive-DPDL share.

1. Split the log into training rows and held-out rows.
2. Run the algorithm's rounds on the training rows, which gives ψ.
3. Lay a path of candidates at that ψ, and test them in order on the held-out rows.
4. If even the first fails, learn a cautious policy from all the rows, and say what would have helped.
"""

from dataclasses import replace

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.bounds.assumptions import checked
from cmdpkit.offline.bounds.evidence import Evidence
from cmdpkit.offline.bounds.judgement import Judgement, judge
from cmdpkit.offline.counts.outcomes import OutcomeIndex
from cmdpkit.offline.report.result import report_fallback, report_judgement
from cmdpkit.offline.study.options import MAX_PSI, LearningOptions
from cmdpkit.offline.study.split import split_log
from cmdpkit.offline.training.curves import CurveWriter
from cmdpkit.offline.training.fallback import fall_back
from cmdpkit.offline.training.rounds import Rounds, Verifier
from cmdpkit.offline.training.search import Candidate
from cmdpkit.offline.training.selection import last_certified, path
from cmdpkit.offline.training.trainer import Trainer
from cmdpkit.results.result import Result
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Answer, Progress


def learn(
    instance: Instance,
    options: LearningOptions,
    rng: np.random.Generator,
    progress: Progress,
    rounds: Rounds,
    *,
    fixed_psi: float | None = None,
) -> Answer:
    """The answer's `psi` is that of the round that the policy came from."""
    outcomes, curves = OutcomeIndex.by_pair(instance), CurveWriter(instance.spec, progress)
    curves.tick()
    split = split_log(outcomes.log)
    curves.tick()
    trainer = Trainer(outcomes, split.training, options, rng, curves)
    held_out = Evidence(instance.spec, options, outcomes.count(split.held_out), outcomes.whole, curves.tick)

    certifiable = bool(instance.spec.budgets) and held_out.boundable(held_out.sides).all()
    aim = Trainer.for_certificate if certifiable else Trainer.for_caution
    search = aim(trainer, split.rounds)
    best, verified = rounds(search, Verifier(trainer, split, search))
    held_out = checked(held_out, outcomes, split.held_out, best.fit.policy)
    if held_out.allowance is not None and certifiable:
        trainer = replace(trainer, allowance=held_out.allowance)
        best = aim(trainer, trainer.part).settle(best.psi, best.fit)
    if held_out.refutation or not certifiable:
        policy, result = _uncertified(trainer, best, held_out, None)
    else:
        tested = last_certified(path(aim(trainer, trainer.part), best, fixed_psi or MAX_PSI), held_out)
        if tested.verdict == "certified":
            policy, result = tested.estimate.policy, report_judgement(outcomes, tested, "learned")
        else:
            best = trainer.for_caution(trainer.part).best(fixed_psi)
            policy, result = _uncertified(trainer, best, held_out, tested)
    curves.finish(result, best.psi)
    certificate = result.certificate.model_copy(update={"verify": verified})
    options = options.model_copy(update={"psi": best.psi})
    return Answer(result.model_copy(update={"certificate": certificate}), policy, options)


def _uncertified(
    trainer: Trainer, cautious: Candidate, held_out: Evidence, failed: Judgement | None
) -> tuple[Floats, Result]:
    """The training rows' `cautious` policy gets no second try at a certificate, but can be convicted."""
    pilot = judge(held_out, cautious.fit.policy)
    if pilot.verdict == "violated":
        return cautious.fit.policy, report_judgement(trainer.outcomes, pilot, "learned")
    fallback = fall_back(trainer, cautious, pilot.estimate)
    return fallback.policy, report_fallback(trainer.outcomes, failed or pilot, fallback)
