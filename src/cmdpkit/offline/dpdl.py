"""DPDL (Chen, Zhang and Wen, Algorithm 1): one round at one ψ, then the held-out certificate."""

import numpy as np

from cmdpkit.common.record import Omitted
from cmdpkit.offline.learning import learn
from cmdpkit.offline.study.curves import CurveWriter
from cmdpkit.offline.study.options import CRITERIA, EngineOptions, Psi, check_states
from cmdpkit.offline.tabular.study import TabularStudy
from cmdpkit.offline.tabular.training.trainer import Schedule
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Algorithm, Answer, Progress


class DpdlOptions(EngineOptions):
    psi: Omitted[Psi] = None
    """How many times its share of the log a state and action may be used. By default the log decides."""


def dpdl(instance: Instance, options: DpdlOptions, rng: np.random.Generator, progress: Progress) -> Answer:
    curves = CurveWriter(instance.spec, progress)
    return learn(TabularStudy(instance, options, rng, curves, Schedule("one", options.psi)), options, curves)


ALGORITHM = Algorithm(options=DpdlOptions, solve=dpdl, needs="log", criteria=CRITERIA, check=check_states)
