"""Judge a given policy: on a log if the job has one, and otherwise exactly, on the model."""

import numpy as np

from cmdpkit.instance import Instance
from cmdpkit.offline.assumptions import checked
from cmdpkit.offline.evidence import Evidence
from cmdpkit.offline.judgement import judge
from cmdpkit.offline.options import CertificateOptions, check_log
from cmdpkit.offline.report import report_judgement
from cmdpkit.offline.split import split_log
from cmdpkit.offline.tally import Tally
from cmdpkit.planning.evaluation import evaluate_on_model
from cmdpkit.solver import Algorithm, Answer, Progress


class EvaluateOptions(CertificateOptions):
    """These matter only on a log."""


def evaluate(
    instance: Instance, options: EvaluateOptions, rng: np.random.Generator, progress: Progress
) -> Answer:
    policy = instance.policy
    assert policy is not None
    if instance.log is None:
        return Answer(evaluate_on_model(instance, progress), policy, options)
    # Nothing is learned, so every row can judge.
    tally = Tally.by_pair(instance)
    evidence = Evidence(instance.spec, options, tally.whole, tally.whole, lambda: progress(0.5))
    evidence = checked(evidence, tally, split_log(tally.log).held_out, policy)
    return Answer(report_judgement(tally, judge(evidence, policy), "evaluated"), policy, options)


def _check(instance: Instance, options: EvaluateOptions) -> None:
    if instance.log is not None:
        check_log(instance, options)


ALGORITHM = Algorithm(options=EvaluateOptions, solve=evaluate, needs="policy", check=_check)
