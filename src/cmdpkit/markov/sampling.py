"""Draw a log from a model and a policy."""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cmdpkit.common.arrays import Flags, Floats, Offsets
from cmdpkit.data.model import Model
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.policies.table import Policy

# A discounted episode is cut off once what is left of it weighs less than this.
NEGLIGIBLE_WEIGHT = 0.01
# Where an undiscounted episode that has not ended is cut off.
UNDISCOUNTED_STEPS = 1_000


def sample_log(
    problem: Problem,
    policy: Policy | None = None,
    *,
    episodes: int | None = None,
    rows: int | None = None,
    max_steps: int | None = None,
    seed: int = 0,
) -> Log:
    """Simulate a policy, by default the uniform one, on the problem's model.

    `episodes` start from the initial distribution and are cut off after `max_steps`, so one long trajectory
    is `episodes=1, max_steps=n`. `rows` are independent, each from a state drawn uniformly.
    """
    model, horizon = problem.model, problem.spec.horizon
    if model is None:
        raise InputError("a log can be drawn only from a problem with transitions", field="transitions")
    count = rows if episodes is None else episodes
    if count is None or count < 1 or None not in (episodes, rows):
        raise InputError("give exactly one of episodes and rows, and at least 1", field="episodes")
    if max_steps is not None and max_steps < 1:
        raise InputError("max_steps must be at least 1", field="max_steps")
    if rows and (len(model.steps) > 1 or (policy is not None and policy.step is not None)):
        raise InputError("a model or policy that changes with time needs episodes, not rows", field="rows")

    space = model.space
    start = (np.ones(len(space.states)) if rows else problem.initial(space)) * model.can_act(0)
    if not start.any():
        raise InputError("every initial state is terminal, so there is nothing to log", field="initial")
    length = 1 if rows else max_steps or _default_length(problem.spec)
    chances = _action_chances(model, policy, horizon)
    sizes = np.concatenate([np.diff(step.pair_first) for step in model.steps])
    next_state = np.concatenate([step.next_state for step in model.steps])
    ends = np.concatenate([step.ends for step in model.steps])

    rng = np.random.default_rng(seed)
    outcome, episode_first = _simulate(
        rng.choice(len(start), count, p=start / start.sum()),
        min(length, horizon or length),
        space.state_first,
        _running_sum(chances.ravel()),
        _running_sum(sizes),
        _running_sum(np.concatenate([step.probability for step in model.steps])),
        next_state.astype(np.int64),
        ends,
        rng,
    )
    pair = np.repeat(np.arange(len(sizes)) % space.pairs, sizes)
    return Log(
        states=space.states,
        actions=space.actions,
        state=space.pair_state[pair][outcome],
        action=space.pair_action[pair][outcome],
        next_state=next_state[outcome],
        terminated=ends[outcome],
        signals={
            name: np.concatenate([step.signals[name] for step in model.steps])[outcome]
            for name in model.steps[0].signals
        },
        episode_first=None if rows else episode_first,
    )


def _default_length(spec: Spec) -> int:
    if spec.discount < 1:
        return math.ceil(math.log(NEGLIGIBLE_WEIGHT, max(spec.discount, NEGLIGIBLE_WEIGHT)))
    return spec.horizon or UNDISCOUNTED_STEPS


def _action_chances(model: Model, policy: Policy | None, horizon: int | None) -> Floats:
    """(steps, K) In proportion to each action's probability. One row if time changes nothing."""
    available = np.array([step.available for step in model.steps])
    if policy is None:
        return available.astype(np.float64)
    chances = policy.on_pairs(model.space, horizon if policy.step is not None else None)
    can_act = np.array([model.can_act(step)[model.space.pair_state] for step in range(len(model.steps))])
    if (missing := (chances > 0) & can_act & ~available).any():
        step, pair = np.argwhere(missing)[0]
        raise InputError(
            f"the policy takes {model.space.describe(pair)} at step {step}, where the model omits it",
            field="policy",
        )
    return chances * available


def _running_sum(values: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate(([0], np.cumsum(values)))


@njit(cache=True, nogil=True)
def _simulate(
    starts: Offsets,
    length: int,
    state_first: Offsets,
    action_sum: Floats,
    pair_first: Offsets,
    outcome_sum: Floats,
    next_state: Offsets,
    ends: Flags,
    rng: np.random.Generator,
) -> tuple[Offsets, Offsets]:
    """The outcome of each step, and where each episode starts. Arrays over pairs hold one layer a step."""
    pairs = state_first[-1]
    action_stride = pairs if len(action_sum) > pairs + 1 else 0
    outcome_stride = pairs if len(pair_first) > pairs + 1 else 0
    outcomes = np.empty(len(starts), np.int64)
    episode_first = np.zeros(len(starts) + 1, np.int64)
    rows = 0
    for episode in range(len(starts)):
        state = starts[episode]
        for step in range(length):
            layer = step * action_stride
            pair = _draw(action_sum, layer + state_first[state], layer + state_first[state + 1], rng.random())
            pair += step * outcome_stride - layer
            outcome = _draw(outcome_sum, pair_first[pair], pair_first[pair + 1], rng.random())
            if rows == len(outcomes):
                outcomes = np.concatenate((outcomes, outcomes))
            outcomes[rows] = outcome
            rows += 1
            if ends[outcome]:
                break
            state = next_state[outcome]
        episode_first[episode + 1] = rows
    return outcomes[:rows], episode_first


@njit(cache=True, nogil=True)
def _draw(running_sum: Floats, first: int, stop: int, uniform: float) -> int:
    """An index from first to stop, never one whose weight is zero."""
    total = running_sum[stop]
    target = running_sum[first] + uniform * (total - running_sum[first])
    while stop - first > 1:
        middle = (first + stop) // 2
        if running_sum[middle] <= target and running_sum[middle] < total:
            first = middle
        else:
            stop = middle
    return first
