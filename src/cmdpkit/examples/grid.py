"""A slippery grid: cross to the far corner soon, within budgets on hazards and on fuel."""

import numpy as np

from cmdpkit.labels import numbered
from cmdpkit.problem import Problem
from cmdpkit.spec import Spec
from cmdpkit.transitions import ModelTable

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
    between 0 and 1. The default budgets are about two thirds of the hazard and nine tenths of the fuel that
    a straight crossing meets on average.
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

    steps = 2 * (size - 1) / CHANCES[0]
    counted = steps if gamma is None else (1 - gamma**steps) / (1 - gamma)
    spec = Spec.parse(
        {
            "name": f"grid {size} × {size}",
            "states": size * size,
            "actions": list(MOVES),
            "criterion": {"type": "total"} if gamma is None else {"type": "discounted", "gamma": gamma},
            "initial": {"0": 1},
            "terminal": [goal],
            "maximize": "reward",
            "constraints": [
                {"signal": "hazard", "at_most": round(0.1 * counted / 1.5, 2) if hazard is None else hazard},
                {"signal": "fuel", "at_most": round(0.42 * counted, 2) if fuel is None else fuel},
            ],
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
            "hazard": hazardous[state] * 1.0,
            "fuel": np.repeat(rng.random(goal * len(MOVES)), len(TURNS)),
        },
    )
    return Problem(spec, table)
