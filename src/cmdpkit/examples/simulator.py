"""A simulated system whose situation is several numbers, and the log that its operators would leave."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmdpkit.common.arrays import Flags, Floats, Offsets

Columns = dict[str, NDArray[Any]]
Chances = Callable[[Floats, int], Floats]
"""From (n, features) situations and the step to (n, actions) probabilities."""


class Simulator(ABC):
    """All of its episodes run side by side."""

    features: tuple[str, ...]
    actions: tuple[str, ...]
    objective, cost = "reward", "cost"
    budget: float
    gamma = 0.95
    horizon: int | None = None
    recorded_steps = 100

    @abstractmethod
    def start(self, count: int, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def behaviour(self, x: Floats, step: int) -> Floats: ...

    @abstractmethod
    def step(
        self, x: Floats, action: Offsets, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats, Flags]:
        """The next situations, the rewards, the costs from 0 to 1, and the endings."""

    def spec(self) -> dict[str, Any]:
        horizon = {"type": "finite_horizon", "horizon": self.horizon}
        return {
            "criterion": horizon if self.horizon else {"type": "discounted", "gamma": self.gamma},
            "maximize": self.objective,
            "constraints": [{"signal": self.cost, "at_most": self.budget}],
            "ranges": {self.cost: [0, 1]},
        }

    def shown(self, x: Floats) -> Columns:
        """What a log records of these situations."""
        return dict(zip(self.features, x.T, strict=True))

    def play(self, policy: Chances, episodes: int, steps: int, rng: np.random.Generator) -> Iterator[Columns]:
        """For each step, the rows of the episodes that reach it."""
        x, episode = self.start(episodes, rng), np.arange(episodes)
        for step in range(self.horizon or steps):
            chances = policy(x, step)
            action = (chances.cumsum(axis=1)[:, :-1] < rng.random((len(x), 1))).sum(axis=1)
            after, reward, cost, ended = self.step(x, action, rng)
            yield {
                "episode": episode,
                "step": np.full(len(x), step),
                **self.shown(x),
                "action": np.array(self.actions, object)[action],
                "propensity": chances[np.arange(len(x)), action],
                self.objective: reward,
                self.cost: cost,
                "terminated": ended | (step + 1 == self.horizon),
            }
            if ended.all():
                return
            x, episode = after[~ended], episode[~ended]

    def log(self, episodes: int, rng: np.random.Generator) -> Columns:
        steps = list(self.play(self.behaviour, episodes, self.recorded_steps, rng))
        columns = {name: np.concatenate([each[name] for each in steps]) for name in steps[0]}
        order = np.argsort(columns["episode"], kind="stable")
        return {name: values[order] for name, values in columns.items()}
