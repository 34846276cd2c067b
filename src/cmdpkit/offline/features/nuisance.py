"""What is learned from one part of a log in order to judge another: scales, the behaviour and the bases."""

from collections.abc import Sequence

import numpy as np

from cmdpkit.markov.chain import Tick
from cmdpkit.offline.features.bounds.estimator import Grouped
from cmdpkit.offline.features.bounds.folds import Fold
from cmdpkit.offline.features.bounds.support import Support
from cmdpkit.offline.features.models.basis import ValueNetwork
from cmdpkit.offline.features.models.behaviour import BehaviourModel
from cmdpkit.offline.features.models.encoding import Encoder
from cmdpkit.offline.features.sample import Column, Sample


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
        inputs = self._encoder(sample.situations)
        fold = Fold(
            sample,
            Support(sample, self._behaviour.chances(inputs), self._columns),
            self._encoder.coordinates(inputs),
        )
        fold.fit([each.basis_on(inputs) for each in networks])
        return fold
