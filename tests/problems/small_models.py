"""The problems of the offline studies, and the way from dense arrays to the library's types."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtr

from cmdpkit.adapters.arrays import from_arrays
from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.data.problem import Problem
from cmdpkit.policies.table import Policy
from cmdpkit.results.result import Result

DISCOUNTED = {"type": "discounted", "gamma": 0.95}
LAKE = ("S....", ".....", "..H..", ".....", "H...G")


def dense_problem(spec: Mapping[str, Any], transition: Floats, **signals: Floats) -> Problem:
    """`transition` is (S, A, S), and each signal broadcasts to it."""
    states, actions, _ = transition.shape
    by_action = {
        name: np.broadcast_to(each * 1.0, transition.shape).swapaxes(0, 1) for name, each in signals.items()
    }
    spec = {"states": states, "actions": actions, "initial": {0: 1}, **spec}
    return from_arrays(transition.swapaxes(0, 1), by_action, spec, layout="pymdptoolbox")


def dense_policy(problem: Problem, chances: Floats) -> Policy:
    """`chances` is (S, A)."""
    space = problem.space()
    return Policy.from_pairs(space, chances[space.pair_state, space.pair_action])


def is_unsafe(result: Result) -> bool:
    """Whether the policy breaks a budget on the true model."""
    return any(
        each.true_value is None
        or (each.at_most is not None and each.true_value > each.at_most)
        or (each.at_least is not None and each.true_value < each.at_least)
        for each in result.certificate.constraints
    )


def slippery_lake() -> Problem:
    """Reach the goal soon, and fall into a hole with a discounted probability of at most 0.03.

    A move goes to either side with probability 0.15 each.
    """
    size, cells = len(LAKE), np.array(list("".join(LAKE)))
    moves = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])
    transition = np.zeros((size**2, 4, size**2))
    for state, action in np.ndindex(size**2, 4):
        for turn, chance in ((-1, 0.15), (0, 0.7), (1, 0.15)):
            row, column = (moves[(action + turn) % 4] + divmod(state, size)).clip(0, size - 1)
            transition[state, action, row * size + column] += chance
    spec = {
        "criterion": DISCOUNTED,
        "terminal": np.flatnonzero(np.isin(cells, ["H", "G"])).tolist(),
        "maximize": "goal",
        "constraints": [{"signal": "fall", "at_most": 0.03}],
        "ranges": {"fall": (0, 1)},
    }
    return dense_problem(spec, transition, goal=cells == "G", fall=cells == "H")


def rare_catastrophe(chance: float = 1 / 500, budget: float = 0.4) -> Problem:
    """In state 0, action 1 pays twice as much, but may lead to state 1, which does damage for ever."""
    transition = np.array([[[1, 0], [1 - chance, chance]], [[0, 1], [0, 1]]])
    spec = {
        "criterion": DISCOUNTED,
        "maximize": "pay",
        "constraints": [{"signal": "damage", "at_most": budget}],
        "ranges": {"damage": (0, 1)},
    }
    pay, damage = np.array([[[0.5], [1]], [[0], [0]]]), np.array([[[0]], [[1]]])
    return dense_problem(spec, transition, pay=pay, damage=damage)


def long_stay() -> Problem:
    """Episodes last 2 steps, but the action that pays may lead to a ward, for 200 days on average."""
    desk, ward = [[0.5, 0, 0.5], [0.5, 0.02, 0.48]], [[0, 0.995, 0.005]] * 2
    transition = np.array([desk, ward, [[0, 0, 1]] * 2])
    spec = {
        "criterion": {"type": "total"},
        "terminal": [2],
        "maximize": "pay",
        "constraints": [{"signal": "days", "at_most": 2}],
        "ranges": {"days": (0, 1)},
    }
    pay, days = np.array([[[0], [1]], [[0], [0]], [[0], [0]]]), np.array([[[0]], [[1]], [[0]]])
    return dense_problem(spec, transition, pay=pay, days=days)


def rare_long_episodes(chance: float = 0.002) -> Problem:
    """Episodes last 2 steps, but the action that pays may lead to a ward, for 500 days on average."""
    desk, ward = [[0.5, 0, 0.5], [0.5, chance, 0.5 - chance]], [[0, 0.998, 0.002]] * 2
    spec = long_stay().spec.model_dump(exclude={"states", "actions"})
    spec["constraints"] = [{"signal": "days", "at_most": 1.5}]
    pay, days = np.array([[[0], [1]], [[0], [0]], [[0], [0]]]), np.array([[[0]], [[1]], [[0]]])
    return dense_problem(spec, np.array([desk, ward, [[0, 0, 1]] * 2]), pay=pay, days=days)


def open_ended_care() -> Problem:
    """Each step costs 1. The care that pays ends with a chance of 0.1, and the other with one of 0.3."""
    spec = {
        "criterion": DISCOUNTED,
        "terminal": [1],
        "maximize": "pay",
        "constraints": [{"signal": "cost", "at_most": 6.2}],
        "ranges": {"cost": (0, 1)},
    }
    transition = np.array([[[0.9, 0.1], [0.7, 0.3]], [[0, 1], [0, 1]]])
    return dense_problem(spec, transition, pay=np.array([[[1], [0]], [[0], [0]]]), cost=np.ones(1))


def ageing_machine(noise: float, ages: int = 16, readings: int = 4) -> tuple[Problem, Offsets]:
    """Failures rise with an age that only a noisy sensor shows. Also gives the reading of each state."""
    age, edges = np.arange(ages), np.linspace(0, ages / 2, readings + 1)[1:-1]
    sensor = np.diff(ndtr((edges - age[:, None]) / noise), prepend=0, append=1)
    failing = 0.3 * (age / (ages - 1)) ** 2
    ageing = np.zeros((ages, 2, ages))
    ageing[age, 0, np.minimum(age + 1, ages - 1)] = 1 - failing
    ageing[:, 0, 0], ageing[:, 1, 0] = failing, 1
    transition = np.repeat((ageing[..., None] * sensor).reshape(ages, 2, -1), readings, axis=0)
    runs, renewed = np.array([1, 0])[:, None], np.repeat(age == 0, readings)
    spec = {
        "criterion": DISCOUNTED,
        "initial": dict(enumerate(sensor[0].tolist())),
        "maximize": "profit",
        "constraints": [{"signal": "failure", "at_most": 0.6}],
        "ranges": {"failure": (0, 1)},
    }
    problem = dense_problem(spec, transition, profit=5 * runs - 4, failure=runs * renewed)
    return problem, np.tile(np.arange(readings), ages)
