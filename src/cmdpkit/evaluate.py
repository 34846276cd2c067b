"""Judge a given policy: on a log if the job has one, and otherwise exactly, on the model."""

import numpy as np

from cmdpkit.certificates.model import evaluate_on_model
from cmdpkit.offline.studies import evaluate_on_log
from cmdpkit.offline.study.options import CertificateOptions, check_log
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Algorithm, Answer, Progress


class EvaluateOptions(CertificateOptions):
    """These matter only on a log."""


def evaluate(
    instance: Instance, options: EvaluateOptions, rng: np.random.Generator, progress: Progress
) -> Answer:
    if instance.log is None:
        return Answer(evaluate_on_model(instance, progress), instance.policy, options)
    return evaluate_on_log(instance, options, rng, progress)


def _check(instance: Instance, options: EvaluateOptions) -> None:
    if instance.log is not None:
        check_log(instance, options)


ALGORITHM = Algorithm(options=EvaluateOptions, solve=evaluate, needs="policy", check=_check)
