"""A log with features, set up for a job."""

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.offline.features.bounds.estimator import FeatureEstimator, Grouped
from cmdpkit.offline.features.nuisance import Nuisance
from cmdpkit.offline.features.sample import Sample, columns_of
from cmdpkit.offline.features.training.trainer import TreeTrainer
from cmdpkit.offline.study.curves import CurveWriter
from cmdpkit.offline.study.given import rule_of_each
from cmdpkit.offline.study.options import CertificateOptions, TreeOptions
from cmdpkit.offline.study.protocols import Estimator, Study, Trainer
from cmdpkit.offline.study.split import split_log
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.tasks.instance import Instance

# More rows than this would teach a small tree little. All of the held-out rows judge it.
MOST_TRAINING_ROWS = 300_000


class FeatureStudy(Study[Grouped]):
    def __init__(self, instance: Instance, options: CertificateOptions, curves: CurveWriter) -> None:
        assert instance.log is not None
        super().__init__(instance, instance.log, split_log(instance.log))
        self._options = TreeOptions(**options.model_dump(include=set(TreeOptions.model_fields)))
        self._columns, self._curves = columns_of(instance.log, instance.spec), curves
        self._trained: tuple[Nuisance, TreeTrainer] | None = None

    def estimator(self, part: Flags, basis: str, near: Grouped) -> Estimator[Grouped]:
        """To judge on every row, each half takes its bases from the other."""
        if part.all():
            halves = self.split.training, self.split.held_out
            folds = [self._nuisance(~half).fold(self._sample(half), near) for half in halves]
        else:
            assert self._trained is not None, "a learned policy has a trainer"
            folds = [self._trained[0].fold(self._sample(part), near, [self._trained[1].network])]
        return FeatureEstimator(
            folds, self.instance.spec, self.log.actions, 1 / part.mean(), self._curves.tick
        )

    def forecaster(self, trainer: Trainer[Grouped], basis: str) -> Estimator[Grouped]:
        return trainer.estimator

    def trainer(self, part: Flags) -> Trainer[Grouped]:
        nuisance, whole = self._nuisance(part), 1 / (1 - self.split.training_share)
        trainer = TreeTrainer(
            nuisance, self._columns, self.instance.spec, self.log.actions, self._options, whole, self._curves
        )
        self._trained = self._trained or (nuisance, trainer)
        return trainer

    def given(self) -> Grouped:
        rules, group = rule_of_each(
            self.instance, {each.name: (each.values, each.categories) for each in self._columns}
        )
        return Grouped(group, rules)

    def chances(self, policy: Grouped) -> Floats:
        return policy.rules.chances[policy.group[self.log.state], self.log.action]

    def export(self, policy: Grouped) -> AnyPolicy:
        return policy.rules

    def _sample(self, part: Flags) -> Sample:
        return Sample.of(self.log, self.instance.spec, part)

    def _nuisance(self, part: Flags) -> Nuisance:
        if part.sum() > MOST_TRAINING_ROWS:
            place = self.split.place
            part = part & (place <= np.partition(place[part], MOST_TRAINING_ROWS)[MOST_TRAINING_ROWS])
        return Nuisance(self._sample(part), self._columns, self._curves.tick)
