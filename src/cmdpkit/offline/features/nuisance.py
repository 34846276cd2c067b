"""What is learned from one part of a log in order to judge another: scales, the behaviour and the bases."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cmdpkit.markov.chain import Tick
from cmdpkit.offline.features.bounds.estimator import Grouped
from cmdpkit.offline.features.bounds.folds import Fold
from cmdpkit.offline.features.bounds.support import Support
from cmdpkit.offline.features.models.basis import ValueNetwork
from cmdpkit.offline.features.models.behaviour import BehaviourModel
from cmdpkit.offline.features.models.encoding import Encoder
from cmdpkit.offline.features.sample import Column, Sample

# Logged propensities that are this close to the estimated ones, on average in each file, show no confounding.
CLOSE_PROPENSITIES = 0.06


class Nuisance:
    def __init__(self, sample: Sample, columns: Sequence[Column], tick: Tick) -> None:
        # The job's seed plays no part, so that nobody can retry seeds until one passes.
        self.sample, self.rng, self._columns, self._tick = sample, np.random.default_rng(0), columns, tick
        self._encoder = Encoder(columns, sample, self.rng, tick)
        self._inputs = self._encoder(sample.situations)
        self._behaviour = BehaviourModel(self._inputs, sample, self.rng)
        tick()
        self.chances = self._behaviour.chances(self._inputs)
        """(m, A) The behaviour's."""
        self._pools_files = self._files_need_pooling()
        self.sample = self._as_weighted(sample)

    def network(self) -> ValueNetwork:
        return ValueNetwork(self._encoder, self._inputs, self.sample, self.rng, self._tick)

    def own_fold(self) -> Fold:
        return Fold(
            self.sample,
            Support(self.sample, self.chances, self._columns),
            self._encoder.coordinates(self._inputs),
        )

    def fold(self, sample: Sample, near: Grouped, trained: Sequence[ValueNetwork] = ()) -> Fold:
        """Other rows, on two bases for policies like `near`. Any `trained` networks serve first."""
        networks = [*trained, *(self.network() for _ in range(2 - len(trained)))]
        for network in networks[len(trained) :]:
            network.train(near.rules.chances[near.group[self.sample.situations]])
        sample, inputs = self._as_weighted(sample), self._encoder(sample.situations)
        fold = Fold(
            sample,
            Support(sample, self._behaviour.chances(inputs), self._columns),
            self._encoder.coordinates(inputs),
        )
        fold.fit([each.basis_on(inputs) for each in networks])
        return fold

    def _files_need_pooling(self) -> bool:
        """A file that was played without dice covers only its own actions, so its propensities cannot weigh
        another policy. The files' estimated mixture can, if the features explain what each file did.
        """
        sample = self.sample
        if sample.propensity is None or np.ptp(sample.file) == 0 or (sample.propensity < 1).all():
            return False
        inputs = np.column_stack((self._inputs[: len(sample)], sample.file)).astype(np.float32)
        chances = BehaviourModel(inputs, sample, self.rng).chances(inputs)
        gap = np.abs(chances[np.arange(len(sample)), sample.action] - sample.propensity)
        return bool((np.bincount(sample.file, gap) <= CLOSE_PROPENSITIES * np.bincount(sample.file)).all())

    def _as_weighted(self, sample: Sample) -> Sample:
        return replace(sample, propensity=None) if self._pools_files else sample
