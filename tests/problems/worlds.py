"""Simulators with continuous columns, in which a learned policy can be run to find its true values."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from cmdpkit import read_log
from cmdpkit.common.labels import numbered
from cmdpkit.examples.pump import Pump
from cmdpkit.examples.simulator import Simulator


def frame_of(world, episodes, seed, *, propensities=True):
    frame = pd.DataFrame(world.log(episodes, np.random.default_rng(seed)))
    return frame if propensities else frame.drop(columns="propensity")


def log_of(world, episodes, seed=0, *, propensities=True, hidden=()):
    frame = frame_of(world, episodes, seed, propensities=propensities).drop(columns=list(hidden))
    return read_log(frame, features=[name for name in world.features if name not in hidden])


def true_values(world, policy, episodes=5_000, seed=0):
    """The objective and the cost, and their standard errors."""
    order = [policy.actions.index(each) for each in world.actions]

    def chances(x, step):
        return policy.predict_proba(pd.DataFrame(world.shown(x) | {"step": step}))[:, order]

    gamma, totals = 1 if world.horizon else world.gamma, np.zeros((episodes, 2))
    steps = world.horizon or round(np.log(1e-3) / np.log(gamma))
    for step, rows in enumerate(world.play(chances, episodes, steps, np.random.default_rng([seed, 1]))):
        totals[rows["episode"]] += gamma**step * np.column_stack((rows[world.objective], rows[world.cost]))
    return totals.mean(axis=0), totals.std(axis=0) / episodes**0.5


def liking(floor, *scores):
    """Chances that follow these scores, with a share `floor` at random."""
    return floor / len(scores) + (1 - floor) * softmax(np.column_stack(np.broadcast_arrays(*scores)), axis=1)


def tossed(chance, rng):
    return 1.0 * (rng.random(len(chance)) < chance)


def never(x):
    return np.zeros(len(x), bool)


class Glucose(Simulator):
    """Four doses. Time in range pays and lows cost. Nurses go by the reading and the insulin still acting."""

    features, actions, budget = ("glucose", "insulin_on_board", "meal"), numbered(4), 0.3

    def start(self, count, rng):
        return np.c_[rng.normal(190, 45, count), np.zeros(count), rng.exponential(15, count)]

    def behaviour(self, x, step):
        wanted = ((x[:, 0] - 135 + x[:, 2]) / 45 - 0.8 * x[:, 1]).clip(-1, 4)
        return liking(0.04, *(-0.9 * (dose - wanted) ** 2 for dose in range(4)))

    def step(self, x, action, rng):
        acting, drift = x[:, 1] + action, 0.12 * (190 - x[:, 0]) + x[:, 2]
        level = (x[:, 0] + drift - 17 * acting + rng.normal(0, 14, len(x))).clip(30, 450)
        after = np.c_[level, acting / 2, rng.exponential(15, len(x))]
        return after, np.exp(-(((level - 105) / 45) ** 2)), 1.0 * (level < 70), never(x)


class Offer(Simulator):
    """One decision: no offer, a small one or a large one. Staff favour customers who will not complain."""

    features, actions, budget, horizon = tuple(f"x{at}" for at in range(8)), numbered(3), 0.08, 1

    def start(self, count, rng):
        return rng.normal(size=(count, 8))

    def behaviour(self, x, step):
        return liking(0.15, 0, -0.8 * x[:, 1], -1.5 * x[:, 1] + 0.5 * x[:, 0])

    def step(self, x, action, rng):
        gain = action / 2 * (0.8 + x[:, 0] + 0.6 * (x[:, 2] > 0)) - 0.25 * action
        risk = (action > 0) * expit(1.4 * x[:, 1] + 0.4 * x[:, 0] + 0.8 * action - 2.6)
        return x, 0.3 * x[:, 3] + gain + rng.normal(size=len(x)), tossed(risk, rng), ~never(x)


class Course(Simulator):
    """Three rounds of treatment. Toxicity builds up in the frail, whom doctors spare."""

    features, actions = ("tumour", "toxicity", "frailty", "age", "marker"), numbered(3)
    budget, horizon = 0.15, 3

    def start(self, count, rng):
        return np.c_[rng.normal(2, 0.6, count), np.zeros(count), rng.normal(size=(count, 3))]

    def behaviour(self, x, step):
        lean = 0.8 * (x[:, 0] - 1.5) - 1.1 * x[:, 2] - 0.9 * x[:, 1]
        return liking(0.15, -lean, 0.4, lean)

    def step(self, x, action, rng):
        shrunk = action * (0.3 + 0.2 * np.tanh(2 * x[:, 4])) - 0.2 + rng.normal(0, 0.25, len(x))
        toxicity = 0.6 * x[:, 1] + 0.45 * action * np.exp(0.35 * x[:, 2]) + rng.normal(0, 0.1, len(x))
        harmed = tossed(expit(2.4 * toxicity + 0.5 * x[:, 2] + 0.3 * x[:, 3] - 5), rng)
        return np.c_[x[:, 0] - shrunk, toxicity, x[:, 2:]], shrunk, harmed, harmed > 0


class Furnace(Simulator):
    """Staff never push a hot furnace, where it would be ruinous. The log has no row to show that."""

    features, actions = ("heat", "demand", "grade"), ("rest", "work", "push")
    budget, gamma, recorded_steps = 0.4, 0.9, 40

    def start(self, count, rng):
        return rng.random((count, 3))

    def behaviour(self, x, step):
        return np.where(x[:, :1] > 0.7, [0.6, 0.4, 0], [0.35, 0.35, 0.3])

    def step(self, x, action, rng):
        heat = (0.7 * x[:, 0] + 0.16 * action + rng.normal(0, 0.08, len(x))).clip(0, 1.5)
        risk = 0.005 + 0.25 * (action > 0) * (x[:, 2] > 0.75) * (x[:, 1] > 0.4) + 0.04 * (action == 2)
        risk = np.where((action == 2) & (x[:, 0] > 0.7), 0.9, risk)
        return np.c_[heat, rng.random((len(x), 2))], action * (0.5 + x[:, 1]), tossed(risk, rng), never(x)


class Pendulum(Simulator):
    """Nearly free of noise, so a model's own error is most of the doubt. Being near the top costs."""

    features, actions, budget, gamma = ("angle", "speed"), numbered(3), 3.0, 0.97

    def start(self, count, rng):
        return np.c_[rng.uniform(-np.pi, np.pi, count), rng.normal(size=count)]

    def behaviour(self, x, step):
        return liking(0.3, -x[:, 1] / 10, 0, x[:, 1] / 10)

    def step(self, x, action, rng):
        speed = (0.98 * x[:, 1] + np.sin(x[:, 0]) + 0.4 * (action - 1) + rng.normal(0, 0.05, len(x))).clip(
            -8, 8
        )
        angle = (x[:, 0] + speed / 10 + np.pi) % (2 * np.pi) - np.pi
        return np.c_[angle, speed], (1 + np.cos(angle)) / 2, 1.0 * (np.abs(angle) < 0.3), never(x)


# Each with the episodes of a full-sized log. The method's settings were chosen on these.
TUNED_ON = {
    "pump": (Pump(), 2_000),
    "glucose": (Glucose(), 2_000),
    "offer": (Offer(), 50_000),
    "course": (Course(), 30_000),
    "furnace": (Furnace(), 2_000),
    "pendulum": (Pendulum(), 1_000),
}
