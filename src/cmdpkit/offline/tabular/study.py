"""A log with labelled states, set up for a job. A policy is its probability on each pair."""

from dataclasses import replace

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.common.labels import preview
from cmdpkit.data.space import NO_PAIR
from cmdpkit.offline.study.curves import CurveWriter
from cmdpkit.offline.study.options import CertificateOptions, EngineOptions, LearningOptions
from cmdpkit.offline.study.protocols import Estimator, Study, Trainer
from cmdpkit.offline.study.split import split_log
from cmdpkit.offline.tabular.bounds.estimator import CountsEstimator, FiniteSampleEstimator
from cmdpkit.offline.tabular.counts.outcomes import OutcomeIndex
from cmdpkit.offline.tabular.layers import unrolled
from cmdpkit.offline.tabular.training.share import SMALL_SHARE, is_enough
from cmdpkit.offline.tabular.training.trainer import DpdlTrainer, Schedule
from cmdpkit.tasks.instance import Instance

ESTIMATORS = {"large_sample": CountsEstimator, "finite_sample": FiniteSampleEstimator}


class TabularStudy(Study[Floats]):
    def __init__(
        self,
        instance: Instance,
        options: CertificateOptions,
        rng: np.random.Generator,
        curves: CurveWriter,
        schedule: Schedule | None = None,
    ) -> None:
        assert instance.log is not None
        self._outcomes = OutcomeIndex.by_pair(unrolled(instance))
        curves.tick()
        super().__init__(self._outcomes.instance, self._outcomes.log, split_log(instance.log))
        if isinstance(options, LearningOptions) and instance.spec.budgets and self._a_little_is_enough():
            self.split = replace(self.split, training_share=SMALL_SHARE)
        shared = options.model_dump(include=set(EngineOptions.model_fields))
        self._options, self._schedule = EngineOptions(**shared), schedule or Schedule()
        self._rng, self._curves = rng, curves
        self._latest: DpdlTrainer | None = None

    def estimator(self, part: Flags, basis: str, near: Floats) -> Estimator[Floats]:
        return ESTIMATORS[basis](self._outcomes, part, self.split.place < 0.5, self._curves.tick)

    def forecaster(self, trainer: Trainer[Floats], basis: str) -> Estimator[Floats]:
        return trainer.estimator if basis == "large_sample" else self._of_trainer(self.split.training, basis)

    def trainer(self, part: Flags) -> Trainer[Floats]:
        estimator, folds = self._of_trainer(part, "large_sample"), self.split.folds(part)
        self._latest = DpdlTrainer(
            estimator, folds, self._schedule, self._options, self._rng, self._curves, self._latest
        )
        return self._latest

    def given(self) -> Floats:
        assert self.instance.policy is not None
        return self.instance.policy.ravel()

    def chances(self, policy: Floats) -> Floats:
        return np.append(policy, 0)[self.instance.space.find(self.log.state, self.log.action)]

    def export(self, policy: Floats) -> Floats:
        horizon = self.instance.spec.horizon
        return policy.reshape(horizon, -1) if horizon else policy

    def notes(self) -> list[str]:
        outcomes, log, space, notes = self._outcomes, self.log, self.instance.space, super().notes()
        forbidden = (space.find(log.state, log.action) == NO_PAIR) & space.has_actions[log.state]
        if forbidden.any():
            notes.append(
                f"{forbidden.sum():,} of the log's {len(log):,} rows take an action that is not allowed. "
                "They count only towards the logged behaviour."
            )
        if outcomes.weights is not None:
            notes.append(
                "The propensity varies within a state and action, so rows were weighted by its inverse."
            )
        if outcomes.without_overlap:
            notes.append(
                "The propensities show that some actions were possible in only some cases of their state. "
                f"Their {outcomes.without_overlap:,} rows say nothing of the other cases, and were left out."
            )
        if len(unknown := np.flatnonzero(outcomes.whole.entered & (outcomes.whole.state_rows == 0))):
            notes.append(
                "The log enters these states but shows no allowed action in them: "
                f"{preview([space.states[state] for state in unknown])}. What follows is unknown, and a "
                "bound takes it at the worst. If episodes end there, list them under terminal."
            )
        return notes

    def _a_little_is_enough(self) -> bool:
        """The first file decides, so that rows keep their side when another is added."""
        place, batches = self.split.place, self.log.batch_first
        first = (place < SMALL_SHARE) & (
            np.arange(len(place)) < (len(place) if batches is None else batches[1])
        )
        return is_enough(
            self._outcomes, (first & (place < SMALL_SHARE / 2), first & (place >= SMALL_SHARE / 2))
        )

    def _of_trainer(self, part: Flags, basis: str) -> CountsEstimator:
        return ESTIMATORS[basis](
            self._outcomes, part, part, self._curves.tick, 1 / (1 - self.split.training_share)
        )
