"""Random sparse problems that are feasible, and whose budgets bind."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cmdpkit.certificates.model import exact_values
from cmdpkit.common.labels import numbered
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Constraint, Spec
from cmdpkit.data.transitions import ModelTable
from cmdpkit.tasks.instance import build_instance

# Under `total`, each step ends the episode with this probability.
ENDING = 0.05


def random_cmdp(
    states: int,
    actions: int,
    *,
    successors: int = 5,
    constraints: int = 1,
    criterion: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Problem:
    """Maximise `reward` from state 0, within budgets on `cost_1`, `cost_2` and so on.

    The criterion is written as in a spec, and is a discount of 0.95 by default. Each signal is drawn
    independently from [0, 1] for each pair. The budgets are what a cheap policy spends: it takes the
    action with the least sum of costs four times in five. So there is room inside them, and the best
    policy that ignores them nearly always spends more.
    """
    rng = np.random.default_rng(seed)
    costs = [f"cost_{index + 1}" for index in range(constraints)]
    spec = Spec.parse(
        {
            "name": f"random {states} × {actions}",
            "states": states,
            "actions": actions,
            "criterion": criterion or {"type": "discounted", "gamma": 0.95},
            "initial": {"0": 1},
            "maximize": "reward",
            "constraints": [{"signal": cost, "at_most": 0} for cost in costs],
            "ranges": dict.fromkeys(["reward", *costs], (0, 1)),
        }
    )
    pairs, successors = states * actions, min(successors, states)
    # Sorted draws, each moved up by its rank, are distinct.
    next_state = np.sort(rng.integers(states - successors + 1, size=(pairs, successors), dtype=np.int32))
    next_state += np.arange(successors, dtype=np.int32)
    probability = rng.dirichlet(np.ones(successors), pairs)
    if spec.criterion.must_end:
        next_state = np.column_stack((next_state, next_state[:, 0]))
        probability = np.column_stack(((1 - ENDING) * probability, np.full(pairs, ENDING)))
    outcomes = next_state.shape[1]
    means = rng.random((1 + constraints, pairs))
    table = ModelTable(
        states=numbered(states),
        actions=numbered(actions),
        state=np.repeat(np.arange(states, dtype=np.int32), actions * outcomes),
        action=np.tile(np.repeat(np.arange(actions, dtype=np.int32), outcomes), states),
        next_state=next_state.ravel(),
        terminated=np.tile(np.arange(outcomes) >= successors, pairs),
        probability=probability.ravel(),
        signals={name: np.repeat(mean, outcomes) for name, mean in zip(spec.signals, means, strict=True)},
    )
    cheap = np.full((states, actions), 0.2 / actions)
    cheap[np.arange(states), means[1:].sum(axis=0).reshape(states, actions).argmin(axis=1)] += 0.8
    spent = exact_values(build_instance(Problem(spec, table)), cheap.ravel())
    budgets = [Constraint(signal=cost, at_most=spent[cost]) for cost in costs]
    return Problem(spec.model_copy(update={"constraints": budgets}), table)
