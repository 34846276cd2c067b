"""A pump that can run, slow down or be repaired. Failures rise steeply with its wear and its load."""

import numpy as np
from scipy.special import expit, softmax

from cmdpkit.common.arrays import Flags, Floats, Offsets
from cmdpkit.examples.simulator import Columns, Simulator

PACE, PROFIT = np.array([1, 0.45, 0]), np.array([1, 0.6, -2.5])
REPAIR = 2


class Pump(Simulator):
    """The temperature plays no part. Operators repair what looks worn, and slow down under load."""

    features, actions = ("wear", "load", "temperature"), ("run", "slow", "repair")
    objective, cost, budget = "profit", "failure", 0.25

    def start(self, count: int, rng: np.random.Generator) -> Floats:
        return np.column_stack((rng.random(count) / 2, rng.normal(size=(count, 2))))

    def behaviour(self, x: Floats, step: int) -> Floats:
        liking = np.column_stack((np.zeros(len(x)), 1.2 * x[:, 1] - 1, 9 * (x[:, 0] - 0.75)))
        return 0.02 + 0.94 * softmax(liking, axis=1)

    def step(
        self, x: Floats, action: Offsets, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats, Flags]:
        count, pace = len(x), PACE[action]
        failed = rng.random(count) < pace**2 * expit(9 * (x[:, 0] - 0.95) + 0.9 * x[:, 1])
        wear = np.where(failed | (action == REPAIR), 0, x[:, 0] + pace * rng.gamma(3, 0.025, count))
        after = np.column_stack((wear, 0.7 * x[:, 1:] + 0.71 * rng.normal(size=(count, 2))))
        return after, PROFIT[action] - failed, failed.astype(float), np.zeros(count, np.bool_)

    def shown(self, x: Floats) -> Columns:
        """In the units, and to the digits, of its gauges."""
        readings = x[:, 0].round(3), (60 + 12 * x[:, 1]).round(1), (18 + 5 * x[:, 2]).round(1)
        return dict(zip(self.features, readings, strict=True))
