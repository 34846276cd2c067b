"""`policy-tree`: rules over a log's features, with a doubly robust certificate."""

import numpy as np

from cmdpkit.errors import InputError
from cmdpkit.offline.learning import learn
from cmdpkit.offline.studies import studying
from cmdpkit.offline.study.curves import CurveWriter
from cmdpkit.offline.study.options import CRITERIA, TreeOptions, check_log
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Algorithm, Answer, Progress


def policy_tree(
    instance: Instance, options: TreeOptions, rng: np.random.Generator, progress: Progress
) -> Answer:
    curves = CurveWriter(instance.spec, progress)
    with studying(instance, options, rng, curves) as study:
        return learn(study, options, curves)


def _check(instance: Instance, options: TreeOptions) -> None:
    if instance.log is not None and instance.log.features is None:
        raise InputError(
            "policy-tree needs a log with features, and this one has labelled states: name its features when "
            "you read it, or use adaptive-dpdl",
            field="algorithm",
        )
    check_log(instance, options)


ALGORITHM = Algorithm(options=TreeOptions, solve=policy_tree, needs="log", criteria=CRITERIA, check=_check)
