"""Which kind of study a log gets, and the verdict on a policy that the user brings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cmdpkit.offline.judging.judgement import judge
from cmdpkit.offline.learning import evidence_on, switched, without_markov
from cmdpkit.offline.report.result import report_judgement
from cmdpkit.offline.study.curves import CurveWriter
from cmdpkit.offline.study.options import CertificateOptions
from cmdpkit.offline.study.protocols import P, Study
from cmdpkit.offline.tabular.study import TabularStudy
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Answer, Progress


@contextmanager
def studying(
    instance: Instance, options: CertificateOptions, rng: np.random.Generator, curves: CurveWriter
) -> Iterator[Study[Any]]:
    assert instance.log is not None
    if instance.log.features is None:
        yield TabularStudy(instance, options, rng, curves)
        return
    from threadpoolctl import threadpool_limits

    from cmdpkit.offline.features.study import FeatureStudy  # only these jobs load scikit-learn

    # Sums over threads would round differently, and give another policy on another number of cores.
    with threadpool_limits(1):
        yield FeatureStudy(instance, options, curves)


def evaluate_on_log(
    instance: Instance, options: CertificateOptions, rng: np.random.Generator, progress: Progress
) -> Answer:
    with studying(instance, options, rng, CurveWriter(instance.spec, progress)) as study:
        return _evaluate(study, options)


def _evaluate(study: Study[P], options: CertificateOptions) -> Answer:
    """Nothing is learned, so every row can judge."""
    policy, every_row = study.given(), np.ones(len(study.log), np.bool_)
    evidence = evidence_on(study, options, every_row, policy)
    if other := without_markov(study, evidence):
        judgement = judge(evidence_on(study, other, every_row, policy), policy)
        if judgement.verdict != "not_certified":
            return Answer(
                switched(report_judgement(study, judgement, "evaluated"), evidence),
                study.export(policy),
                other,
            )
    return Answer(
        report_judgement(study, judge(evidence, policy), "evaluated"), study.export(policy), options
    )
