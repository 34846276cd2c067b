"""Small finite-horizon problems, and an evaluation that shares no code with the product's."""

from collections import defaultdict

import gymnasium
import numpy as np

from cmdpkit.common.labels import in_natural_order
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import ModelTable


def build(rows, horizon, steps=None, **spec):
    """Rows of state, action, next state, probability, terminated, gain and cost."""
    state, action, next_state, probability, terminated, gain, cost = zip(*rows, strict=True)
    states, actions = in_natural_order(map(str, state + next_state)), in_natural_order(map(str, action))

    def codes(column, labels):
        return np.array([labels.index(str(each)) for each in column], np.int32)

    table = ModelTable(
        states=states,
        actions=actions,
        state=codes(state, states),
        action=codes(action, actions),
        next_state=codes(next_state, states),
        probability=np.array(probability, float),
        terminated=np.array(terminated, bool),
        signals={"gain": np.array(gain, float), "cost": np.array(cost, float)},
        step=None if steps is None else np.array(steps, np.int32),
    )
    usual = {"criterion": {"type": "finite_horizon", "horizon": horizon}, "initial": {states[0]: 1}}
    aim = {} if "minimize" in spec else {"maximize": "gain"}
    return Problem(Spec.parse(usual | aim | spec), table)


def at_most(limit):
    return [{"signal": "cost", "at_most": limit}]


def frozen_lake(name, horizon, holes):
    outcomes = gymnasium.make(name).unwrapped.P
    rows = [
        (state, action, following, probability, ends, reward, ends and not reward and following != state)
        for state, actions in outcomes.items()
        for action, listed in actions.items()
        for probability, following, reward, ends in listed
    ]
    return build(rows, horizon, constraints=at_most(holes))


def true_totals(problem, policy):
    """Walk the table's rows forward, one step at a time."""
    table, spec = problem.transitions, problem.spec
    chance = {(row["step"], row["state"], row["action"]): row["probability"] for row in policy.rows()}
    present, totals = dict(spec.initial), dict.fromkeys(table.signals, 0.0)
    for step in range(spec.horizon):
        following = defaultdict(float)
        for row in range(len(table)) if table.step is None else np.flatnonzero(table.step == step):
            state, action = table.states[table.state[row]], table.actions[table.action[row]]
            mass = present.get(state, 0) * chance.get((step, state, action), 0) * table.probability[row]
            for name in totals:
                totals[name] += mass * table.signals[name][row]
            if not table.terminated[row]:
                following[table.states[table.next_state[row]]] += mass
        present = following
    return totals
