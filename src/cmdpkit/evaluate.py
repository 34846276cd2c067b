"""Judge a given policy: on a log if the job has one, and otherwise exactly, on the model."""

import numpy as np

from cmdpkit.certificates.model import evaluate_on_model
from cmdpkit.offline.bounds.assumptions import checked
from cmdpkit.offline.bounds.evidence import Evidence
from cmdpkit.offline.bounds.judgement import judge
from cmdpkit.offline.counts.outcomes import OutcomeIndex
from cmdpkit.offline.report.result import report_judgement
from cmdpkit.offline.study.options import CertificateOptions, check_log
from cmdpkit.offline.study.split import split_log
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Algorithm, Answer, Progress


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
    outcomes = OutcomeIndex.by_pair(instance)
    evidence = Evidence(instance.spec, options, outcomes.whole, outcomes.whole, lambda: progress(0.5))
    evidence = checked(evidence, outcomes, split_log(outcomes.log).held_out, policy)
    return Answer(report_judgement(outcomes, judge(evidence, policy), "evaluated"), policy, options)


def _check(instance: Instance, options: EvaluateOptions) -> None:
    if instance.log is not None:
        check_log(instance, options)


ALGORITHM = Algorithm(options=EvaluateOptions, solve=evaluate, needs="policy", check=_check)
