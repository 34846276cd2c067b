"""Simulators that were written after the method's settings were fixed. No setting may be chosen on them."""

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from scipy.special import expit

from cmdpkit.examples.simulator import Simulator
from tests.problems.worlds import liking, never, tossed


class CartPole(Simulator):
    """Gymnasium's physics. Moving to the right pays, and letting the pole fall costs."""

    features, actions = ("position", "velocity", "angle", "spin"), ("left", "right")
    budget, recorded_steps = 0.15, 60

    def spec(self):
        return super().spec() | {"episode_ranges": {"cost": [0, 1]}}

    def start(self, count, rng):
        return rng.uniform(-0.05, 0.05, (count, 4))

    def behaviour(self, x, step):
        return liking(0.5, 0, 20 * x[:, 2] + 3 * x[:, 3])

    def step(self, x, action, rng):
        env = CartPoleVectorEnv(num_envs=len(x))
        env.reset(seed=0)
        env.state = x.T.copy()
        after, _, fell, _, _ = env.step(action)
        return after.astype(float), 1 + after[:, 1].astype(float), 1.0 * fell, fell


class Clinic(Simulator):
    """Four visits. The ward and the diagnosis are text, and a skewed test is often missing."""

    features = ("ward", "diagnosis", "smoker", "lactate", "pressure")
    actions, budget, horizon = ("wait", "tablets", "infusion"), 0.12, 4
    response, frailty = np.array([0.1, 0.9, 0.5, -0.2, 0.7, 0.3]), np.array([-0.6, 0, 1.1])

    def start(self, count, rng):
        ward, diagnosis = rng.choice(3, count, p=[0.5, 0.35, 0.15]), rng.integers(6, size=count)
        return np.c_[
            ward, diagnosis, rng.random(count) < 0.3, self._lactate(ward, rng), rng.normal(size=count)
        ]

    def shown(self, x):
        return {
            "ward": np.array(["day", "general", "acute"], object)[x[:, 0].astype(int)],
            "diagnosis": np.array([*"ABCDE", None], object)[x[:, 1].astype(int)],
            "smoker": x[:, 2] > 0,
            "lactate": x[:, 3],
            "pressure": 120 + 15 * x[:, 4],
        }

    def behaviour(self, x, step):
        return liking(0.1, 0.5, 0.5 * x[:, 4], 0.3 - self._risk(x))

    def step(self, x, action, rng):
        gain = action * self.response[x[:, 1].astype(int)] + 0.2 * action * x[:, 4] + rng.normal(size=len(x))
        harmed = tossed(expit(self._risk(x) + 1.1 * action - 4.8), rng)
        pressure = 0.8 * x[:, 4] - 0.3 * action + rng.normal(0, 0.5, len(x))
        return np.c_[x[:, :3], self._lactate(x[:, 0], rng), pressure], gain, harmed, harmed > 0

    def _risk(self, x):
        tested = np.nan_to_num(np.log(x[:, 3]), nan=-0.7)
        return self.frailty[x[:, 0].astype(int)] + 0.5 * x[:, 2] + 0.7 * tested - 0.4 * x[:, 4]

    def _lactate(self, ward, rng):
        return np.where(rng.random(len(ward)) < 0.6 - 0.2 * ward, np.nan, rng.lognormal(size=len(ward)))


class Battery(Simulator):
    """Trade on a daily price without overheating. Five columns matter, and 25 slow sensors do not."""

    features = ("charge", "heat", "hour", "price", "outside", *(f"sensor_{at}" for at in range(25)))
    actions, budget, gamma, recorded_steps = ("buy", "hold", "sell"), 0.3, 0.9, 48

    def start(self, count, rng):
        return np.c_[
            rng.random((count, 2)) * [1, 0.5], rng.integers(24, size=count), rng.normal(size=(count, 27))
        ]

    def behaviour(self, x, step):
        return liking(0.1, -0.7 * x[:, 3] - x[:, 0] + 0.5, 2 * x[:, 1] - 0.5, 0.7 * x[:, 3] + x[:, 0] - 0.5)

    def step(self, x, action, rng):
        charge = (x[:, 0] + 0.25 * (1 - action)).clip(0, 1)
        moved, hour = 4 * (charge - x[:, 0]), (x[:, 2] + 1) % 24
        heat = 0.75 * x[:, 1] + 0.25 * np.abs(moved) + 0.04 * x[:, 4] + rng.normal(0, 0.04, len(x))
        price = 0.5 * x[:, 3] + 0.6 * np.sin(np.pi * hour / 12) + rng.normal(0, 0.6, len(x))
        slow = 0.9 * x[:, 4:] + 0.44 * rng.normal(size=(len(x), 26))
        tripped = tossed(expit(9 * (heat - 1.05)), rng)
        return np.c_[charge, heat, hour, price, slow], -moved * (2 + x[:, 3]), tripped, never(x)


# Each with the episodes of a full-sized log.
UNTUNED = {"cartpole": (CartPole(), 4_000), "clinic": (Clinic(), 30_000), "battery": (Battery(), 2_500)}
