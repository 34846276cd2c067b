"""A machine that wears out: run it for profit, or stop to repair it, within a budget of downtime."""

from cmdpkit.adapters.numbered import numbered_problem
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec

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
    return numbered_problem(
        spec,
        shape=(len(STATES), len(ACTIONS)),
        state=[STATES.index(each) for each in state],
        action=[ACTIONS.index(each) for each in action],
        next_state=[STATES.index(each) for each in next_state],
        probability=probability,
        signals={"profit": profit, "downtime": lost},
    )
