"""Adaptive-DPDL (Chen, Zhang and Wen, Algorithm 2): double ψ, run VERIFY in each round, then certify."""

from dataclasses import replace
from typing import Literal

import numpy as np

from cmdpkit.common.record import Omitted
from cmdpkit.offline.learning import learn
from cmdpkit.offline.study.curves import CurveWriter
from cmdpkit.offline.study.options import CRITERIA, EngineOptions, Psi, check_states
from cmdpkit.offline.tabular.study import TabularStudy
from cmdpkit.offline.tabular.training.trainer import Schedule
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Algorithm, Answer, Progress


class AdaptiveDpdlOptions(EngineOptions):
    psi: Omitted[Psi] = None
    """The first round's ψ. By default the smallest power of 2 at which episodes can start."""
    exit_rule: Literal["gain", "paper"] = "gain"
    """`gain` doubles ψ while that pays, and keeps the best round. `paper` keeps the last round, and ends when
    VERIFY has passed twice in a row with little gain. Both end once ψ no longer binds."""


def adaptive_dpdl(
    instance: Instance, options: AdaptiveDpdlOptions, rng: np.random.Generator, progress: Progress
) -> Answer:
    curves, schedule = CurveWriter(instance.spec, progress), Schedule(options.exit_rule, options.psi)
    answer = learn(TabularStudy(instance, options, rng, curves, schedule), options, curves)
    return replace(
        answer, options=answer.options.model_copy(update={"psi": answer.result.certificate.verify[0].psi})
    )


ALGORITHM = Algorithm(
    options=AdaptiveDpdlOptions, solve=adaptive_dpdl, needs="log", criteria=CRITERIA, check=check_states
)
