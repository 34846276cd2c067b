"""Small logs and problems, written out by hand."""

from dataclasses import replace

import numpy as np

from cmdpkit.algorithms import prepare
from cmdpkit.common.labels import numbered
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import NO_STATE, Log
from cmdpkit.policies.table import Policy

END = NO_STATE
TOTAL = {"type": "total"}


def log_of(*groups):
    """Each group is (rows, state, action, next state, reward, cost), and the rows have no order."""
    times, *columns = zip(*groups, strict=True)
    state, action, next_state, reward, cost = (np.repeat(column, times) for column in columns)
    return Log(
        states=numbered(max(state.max(), next_state.max()) + 1),
        actions=numbered(action.max() + 1),
        state=state.astype(np.int32),
        action=action.astype(np.int32),
        next_state=next_state.astype(np.int32),
        terminated=next_state == END,
        signals={"reward": reward * 1.0, "cost": cost * 1.0},
    )


def problem_of(at_most=1.0, **fields):
    spec = {
        "criterion": {"type": "discounted", "gamma": 0.9},
        "initial": {0: 1},
        "maximize": "reward",
        "constraints": [{"signal": "cost", "at_most": at_most}],
        "ranges": {"cost": (0, 1)},
    }
    return Problem(Spec.parse(spec | fields))


def always(*actions):
    """The policy that takes the s-th of these actions in state s."""
    return Policy(
        states=numbered(len(actions)),
        actions=numbered(max(actions) + 1),
        state=np.arange(len(actions), dtype=np.int32),
        action=np.array(actions, np.int32),
        probability=np.ones(len(actions)),
    )


def with_spec(problem, **changes):
    return Problem(Spec.parse(problem.spec.model_dump() | changes), problem.transitions)


def reordered(log, rows, episode_first=None):
    columns = {name: getattr(log, name)[rows] for name in ("state", "action", "next_state", "terminated")}
    signals = {name: values[rows] for name, values in log.signals.items()}
    return replace(log, **columns, signals=signals, episode_first=episode_first)


def evaluate(problem, log, policy, **options):
    return prepare("evaluate", problem, log=log, policy=policy, options=options).run().result


def learn(problem, log, algorithm="adaptive-dpdl", seed=0, **options):
    return prepare(algorithm, problem, log=log, options=options).run(seed)


def bound(result):
    return result.certificate.constraints[0].bound
