"""A machine that wears out: run it for profit, or stop to repair it, within a budget of downtime."""

import numpy as np

from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import ModelTable

STATES = ("good", "worn", "failing", "broken")
ACTIONS = ("run", "repair")
# State, action, next state, probability, profit, downtime.
OUTCOMES = (
    ("good", "run", "good", 0.85, 10, 0),
    ("good", "run", "worn", 0.15, 10, 0),
    ("good", "repair", "good", 1.0, -12, 0.1),
    ("worn", "run", "worn", 0.75, 9, 0),
    ("worn", "run", "failing", 0.2, 9, 0),
    ("worn", "run", "broken", 0.05, 4, 0.5),
    ("worn", "repair", "good", 1.0, -12, 0.1),
    ("failing", "run", "failing", 0.7, 8, 0),
    ("failing", "run", "broken", 0.3, 4, 0.5),
    ("failing", "repair", "good", 1.0, -14, 0.2),
    ("broken", "run", "broken", 1.0, 0, 1),
    ("broken", "repair", "good", 0.8, -12, 1),
    ("broken", "repair", "broken", 0.2, -12, 1),
)


def machine(downtime: float = 0.6) -> Problem:
    state, action, next_state, probability, profit, lost = zip(*OUTCOMES, strict=True)
    spec = Spec.parse(
        {
            "name": "machine",
            "states": list(STATES),
            "actions": list(ACTIONS),
            "criterion": {"type": "discounted", "gamma": 0.95},
            "initial": {"good": 1},
            "maximize": "profit",
            "constraints": [{"signal": "downtime", "at_most": downtime}],
            "ranges": {"downtime": (0, 1), "profit": (-14, 10)},
        }
    )
    table = ModelTable(
        states=STATES,
        actions=ACTIONS,
        state=np.array([STATES.index(each) for each in state], np.int32),
        action=np.array([ACTIONS.index(each) for each in action], np.int32),
        next_state=np.array([STATES.index(each) for each in next_state], np.int32),
        terminated=np.zeros(len(OUTCOMES), np.bool_),
        probability=np.array(probability),
        signals={"profit": np.array(profit, np.float64), "downtime": np.array(lost, np.float64)},
    )
    return Problem(spec, table)
