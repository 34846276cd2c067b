"""Small problems for the planner's tests: written out, or drawn at random."""

from dataclasses import replace

import numpy as np

from cmdpkit.algorithms import prepare
from cmdpkit.certificates.model import evaluate_on_model
from cmdpkit.common.labels import numbered
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import ModelTable
from cmdpkit.tasks.instance import build_instance

END = "end"
CRITERIA = {
    "discounted": {"type": "discounted", "gamma": 0.9},
    "patient": {"type": "discounted", "gamma": 0.9999},
    "finite_horizon": {"type": "finite_horizon", "horizon": 4},
    "fading": {"type": "finite_horizon", "horizon": 6, "gamma": 0.8},
    "changing": {"type": "finite_horizon", "horizon": 3},
    "total": {"type": "total"},
    "average": {"type": "average"},
}


def run(problem, algorithm="plan", policy=None, **options):
    return prepare(algorithm, problem, policy=policy, options=options).run()


def evaluated(problem, policy=None):
    """The result for a stationary policy over the pairs: by default, the uniform one."""
    instance = build_instance(problem)
    policy = instance.space.uniform_policy() if policy is None else np.array(policy, np.float64)
    if problem.spec.horizon:
        policy = np.tile(policy, (problem.spec.horizon, 1))
    return evaluate_on_model(replace(instance, policy=policy))


def respecified(problem, **changes):
    return Problem(Spec.parse(problem.spec.model_dump() | changes), problem.transitions)


def written(rows, criterion="total", *, signals=("reward", "cost"), step=None, **spec):
    """Each row is a state, an action, a next state or END, a probability, and the signals."""
    state, action, next_state, probability, *columns = zip(*rows, strict=True)
    states, actions = tuple(dict.fromkeys((*state, *next_state))), tuple(dict.fromkeys(action))
    at = {label: code for code, label in enumerate(states)}
    table = ModelTable(
        states=tuple(map(str, states)),
        actions=tuple(map(str, actions)),
        state=np.array([at[each] for each in state], np.int32),
        action=np.array([actions.index(each) for each in action], np.int32),
        next_state=np.array([at[each] for each in next_state], np.int32),
        terminated=np.array([each == END for each in next_state]),
        probability=np.array(probability, np.float64),
        signals={name: np.array(each, np.float64) for name, each in zip(signals, columns, strict=True)},
        step=None if step is None else np.array(step, np.int32),
    )
    defaults = {"initial": {state[0]: 1}, "constraints": []} | (
        {} if "minimize" in spec else {"maximize": "reward"}
    )
    criterion = CRITERIA[criterion] if isinstance(criterion, str) else criterion
    return Problem(Spec.parse(defaults | {"criterion": criterion} | spec), table)


def at_most(limit, signal="cost"):
    return [{"signal": signal, "at_most": limit}]


def awkward(kind, seed, *, most_states=7):
    """Masks, terminal states, sure moves, and budgets of each shape. Whole numbers make many ties."""
    rng = np.random.default_rng(seed)
    states, actions, costs = rng.integers(2, most_states + 1), rng.integers(1, 4), rng.integers(0, 4)
    layers = CRITERIA[kind]["horizon"] if kind == "changing" else 1
    outcomes = rng.integers(1, 4)
    shape = layers, states, actions, outcomes
    step, state, action, _ = (each.ravel().astype(np.int32) for each in np.indices(shape))
    whole = rng.random() < 0.6
    weight = rng.integers(1, 3, shape) if whole else rng.random(shape) + 0.01

    def signal(least):
        drawn = rng.integers(least, 3, (*shape[:3], 1)) if whole else rng.uniform(least, 2, (*shape[:3], 1))
        return np.broadcast_to(drawn * (rng.random(drawn.shape) < 0.7), shape).ravel().astype(np.float64)

    names = [f"cost_{index}" for index in range(costs)]
    ends = 0.2 if kind == "total" else rng.choice([0, 0, 0.1])
    table = ModelTable(
        states=numbered(states),
        actions=numbered(actions),
        state=state,
        action=action,
        next_state=rng.integers(states, size=len(state), dtype=np.int32),
        terminated=rng.random(len(state)) < ends,
        probability=(weight / weight.sum(axis=3, keepdims=True)).ravel(),
        signals={"reward": signal(-2)} | {name: signal(rng.choice([0, 0, -1])) for name in names},
        step=step if kind == "changing" else None,
    )
    steps = {"discounted": 8, "patient": 10 if ends else 8000, "average": 1}.get(kind, 4)

    def constraint(name):
        limit = float(steps * rng.choice([0, 0.25, 0.5, 0.5, 1, 1, rng.random()]))
        shapes = [{"at_most": limit}] * 5 + [
            {"at_least": limit / 2},
            {"at_most": limit, "at_least": limit / 2},
        ]
        return {"signal": name} | [*shapes, {"at_most": limit, "at_least": limit}][rng.integers(8)]

    masked = np.flatnonzero(rng.random(states) < 0.3).tolist()
    spec = {
        "criterion": CRITERIA[kind],
        "initial": {0: 1} if rng.random() < 0.6 else {0: 0.5, int(states) - 1: 0.5},
        "terminal": [int(states) - 1] if ends and rng.random() < 0.5 else [],
        "allowed": {
            each: rng.permutation(actions)[: rng.integers(1, actions + 1)].tolist() for each in masked
        },
        "maximize" if rng.random() < 0.6 else "minimize": "reward",
        "constraints": [constraint(name) for name in names + names[: rng.random() < 0.1]],
    }
    return Problem(Spec.parse(spec), table)
