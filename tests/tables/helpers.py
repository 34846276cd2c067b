"""Small tables, and plain views of what was read from them."""

from textwrap import dedent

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
