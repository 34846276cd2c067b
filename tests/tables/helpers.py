"""Small tables, and plain views of what was read from them."""

from dataclasses import replace
from textwrap import dedent

import numpy as np
import pandas as pd

from cmdpkit.data.features import FLAG
from cmdpkit.tables.problems import read_problem
from cmdpkit.tasks.instance import build_instance

SPEC = {"criterion": {"type": "discounted", "gamma": 0.9}, "maximize": "reward", "constraints": []}

CLEAN_LOG = """\
episode,step,state,action,next_state,reward,terminated
1,0,3,run,NA,1250.5,0
1,1,NA,run,07,-0.125,0
1,2,07,repair,7,2,1
2,0,7,run,3,1.234,0
"""
CLEAN_ROWS = [
    ("3", "run", "NA", False, 1250.5),
    ("NA", "run", "07", False, -0.125),
    ("07", "repair", "7", True, 2),
    ("7", "run", "3", False, 1.234),
]


def saved(folder, content, name="table"):
    path = folder / name
    path.write_bytes(dedent(content).lstrip("\n").encode() if isinstance(content, str) else content)
    return path


def rows_of(table, signal="reward"):
    """State, action, next state, terminated and one signal."""
    states = (*table.states, None)
    return [
        (states[state], table.actions[action], states[arrival], bool(ended), float(value))
        for state, action, arrival, ended, value in zip(
            table.state, table.action, table.next_state, table.terminated, table.signals[signal], strict=True
        )
    ]


def instance_of(log, **fields):
    """The log as a job sees it."""
    return build_instance(read_problem(SPEC | {"initial": {log.states[0]: 1}} | fields), log)


FEATURES = ["pulse", "sedated", "unit"]


def ward(seed=0, episodes=12):
    """A log with a number, a flag and a category, each partly missing. Every other episode is cut off."""
    rng = np.random.default_rng(seed)
    rows = []
    for episode, length in enumerate(rng.integers(1, 6, episodes)):
        path = [
            (
                None if rng.random() < 0.1 else round(rng.normal(70, 9), 4),
                [True, False, True, False, None][rng.integers(5)],
                ["east", "west", "NA", "east", None][rng.integers(5) if step < length else 0],
            )
            for step in range(length + 1)
        ]
        rows += [
            {"episode": episode, "step": step, **dict(zip(FEATURES, path[step], strict=True))}
            | {"action": ["wait", "dose"][rng.integers(2)], "reward": round(rng.normal(), 4)}
            | {f"next_{name}": cell for name, cell in zip(FEATURES, path[step + 1], strict=True)}
            | {"terminated": bool(step == length - 1 and episode % 2)}
            for step in range(length)
        ]
    return pd.DataFrame(rows)


def ward_steps(frame):
    """What `steps_of` should give for such a table."""
    return [
        (
            tuple(row[name] for name in FEATURES),
            row["action"],
            tuple(row[f"next_{name}"] for name in FEATURES),
            row["terminated"],
            row["reward"],
        )
        for row in frame.astype(object).where(frame.notna(), None).to_dict("records")
    ]


def steps_of(log, signal="reward"):
    """As `rows_of`, for a log with features."""

    def cell(value, categories):
        if np.isnan(value) or categories is None:
            return None if np.isnan(value) else float(value)
        return bool(value) if categories == FLAG else categories[int(value)]

    situations = [tuple(map(cell, values, log.features.categories)) for values in log.features.values.T]
    return rows_of(replace(log, states=situations), signal)
