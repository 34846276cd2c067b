"""Problems from Gymnasium's toy-text environments, which publish their model as `P`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cmdpkit.adapters.numbered import labels_for, numbered_problem
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.errors import InputError

# What gymnasium.make adds, none of which changes a step.
_NEUTRAL_WRAPPERS = {"OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "HumanRendering", "RenderCollection"}


class Outcome(NamedTuple):
    """One way in which a step can turn out, in the environment's own numbers."""

    state: int
    action: int
    next_state: int
    reward: float
    terminated: bool


def from_gymnasium(
    env: Any, spec: Mapping[str, Any], signals: Mapping[str, Callable[[Outcome], float]] | None = None
) -> Problem:
    """Build a problem with the signal `reward`, and with each of `signals`: a function of an outcome.

    `initial` defaults to the environment's. A time limit is not part of the model: ask for one with the
    finite_horizon criterion.
    """
    core = _unwrapped(env)
    rows = [
        (chance, Outcome(int(state), int(action), int(next_state), float(reward), bool(terminated)))
        for state, by_action in core.P.items()
        for action, outcomes in by_action.items()
        for chance, next_state, reward, terminated in outcomes
    ]
    probability, outcomes = zip(*rows, strict=True)
    state, action, next_state, reward, terminated = zip(*outcomes, strict=True)
    shape = int(core.observation_space.n), int(core.action_space.n)
    if (
        min(*state, *action, *next_state) < 0
        or max(*state, *next_state) >= shape[0]
        or max(action) >= shape[1]
    ):
        raise InputError("the environment must number its states and actions from 0", field="env")
    parsed = Spec.parse(spec)
    if parsed.initial is None and hasattr(core, "initial_state_distrib"):
        labels, start = labels_for(parsed, "states", shape[0]), core.initial_state_distrib
        parsed = Spec.parse(
            {**spec, "initial": {labels[at]: float(start[at]) for at in np.flatnonzero(start)}}
        )
    own = {name: [float(signal(outcome)) for outcome in outcomes] for name, signal in (signals or {}).items()}
    limit = getattr(env.spec, "max_episode_steps", None)
    unlimited = f"The environment's limit of {limit} steps is not part of the model."
    return numbered_problem(
        parsed,
        shape=shape,
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        terminated=terminated,
        signals={"reward": reward, **own},
        notes=(unlimited,) if limit and parsed.horizon != limit else (),
    )


def _unwrapped(env: Any) -> Any:
    """The environment that holds `P`. Raises if its steps may differ from what `P` says."""
    core = getattr(env, "unwrapped", None)
    if not isinstance(getattr(core, "P", None), Mapping):
        raise InputError(
            "the environment has no table P of its transitions, as FrozenLake, CliffWalking and Taxi have. "
            "Record a log of it instead",
            field="env",
        )
    while env is not core:
        if type(env).__name__ not in _NEUTRAL_WRAPPERS:
            raise InputError(
                f"the wrapper {type(env).__name__} may change what a step does, which P does not show. Pass "
                "env.unwrapped, and state any change of reward as a signal",
                field="env",
            )
        env = env.env
    if getattr(core, "fickle_passenger", False):
        raise InputError("Taxi's fickle passenger is not in its table P: turn it off", field="env")
    return core
