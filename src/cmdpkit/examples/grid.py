"""A slippery grid: cross to the far corner soon, within budgets on hazards and on fuel."""

import math

import numpy as np

from cmdpkit.certificates.model import exact_values
from cmdpkit.common.labels import numbered
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Constraint, Spec
from cmdpkit.data.transitions import ModelTable
from cmdpkit.tasks.instance import build_instance

# In turning order, so that the neighbours of a move are its two sideways slips.
MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
TURNS, CHANCES = (0, 1, -1), (0.8, 0.1, 0.1)
HAZARDOUS_SHARE = 0.15


def grid(
    size: int = 20,
    *,
    gamma: float | None = 0.99,
    hazard: float | None = None,
    fuel: float | None = None,
    seed: int = 0,
) -> Problem:
    """State row·size + column, from 0 to the goal. A move slips sideways one time in five.

    Arriving pays a `reward` of 1, or with no `gamma` each step costs 1 under the total criterion. A move from
    one of the scattered hazardous cells adds 1 to `hazard`. Each move from each cell burns its own `fuel`,
    between 0 and 1. The default budgets are what a careful walker spends, who goes right or down, whichever
    has no hazard ahead or else burns less.
    """
    rng = np.random.default_rng(seed)
    goal, outcomes = size * size - 1, len(MOVES) * len(TURNS)
    state = np.repeat(np.arange(goal, dtype=np.int32), outcomes)
    action = np.tile(np.repeat(np.arange(len(MOVES), dtype=np.int32), len(TURNS)), goal)
    heading = (action + np.tile(np.array(TURNS, np.int32), goal * len(MOVES))) % len(MOVES)
    down, across = np.array(list(MOVES.values()), np.int32).T
    row = np.clip(state // size + down[heading], 0, size - 1)
    next_state = row * size + np.clip(state % size + across[heading], 0, size - 1)
    hazardous = rng.random(goal) < HAZARDOUS_SHARE
    hazardous[0] = False

    burnt = rng.random((goal, len(MOVES)))
    spec = Spec.parse(
        {
            "name": f"grid {size} × {size}",
            "states": size * size,
            "actions": list(MOVES),
            "criterion": {"type": "total"} if gamma is None else {"type": "discounted", "gamma": gamma},
            "initial": {"0": 1},
            "terminal": [goal],
            "maximize": "reward",
            "constraints": [{"signal": "hazard", "at_most": 0}, {"signal": "fuel", "at_most": 0}],
            "ranges": {"hazard": (0, 1), "fuel": (0, 1), "reward": (-1, 1)},
        }
    )
    table = ModelTable(
        states=numbered(size * size),
        actions=tuple(MOVES),
        state=state,
        action=action,
        next_state=next_state,
        terminated=next_state == goal,
        probability=np.tile(CHANCES, goal * len(MOVES)),
        signals={
            "reward": np.full(len(state), -1.0) if gamma is None else (next_state == goal) * 1.0,
            "hazard": hazardous[state].astype(np.float64),
            "fuel": np.repeat(burnt.ravel(), len(TURNS)),
        },
    )

    ahead = next_state[:: len(TURNS)].reshape(burnt.shape)
    penalty = np.where(
        ahead > np.arange(goal)[:, None], 2 * np.append(hazardous, False)[ahead] + burnt, np.inf
    )
    careful = np.eye(len(MOVES))[penalty.argmin(axis=1)].ravel()
    spent = exact_values(build_instance(Problem(spec, table)), careful)
    budgets = [
        Constraint(signal=signal, at_most=math.ceil(100 * spent[signal]) / 100 if limit is None else limit)
        for signal, limit in (("hazard", hazard), ("fuel", fuel))
    ]
    return Problem(spec.model_copy(update={"constraints": budgets}), table)
