"""A model as a simulator, and a log drawn from it.

The online kernels walk the same `Simulator` in a loop of their own. They draw between compiled updates, and
Numba's cache does not notice a change to a kernel in another file.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from cmdpkit.common.arrays import Codes, Floats, Offsets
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


class Simulator(NamedTuple):
    """The outcomes of pair k in layer l are rows first[l, k] to first[l, k + 1]."""

    initial_sums: Floats
    """(S + 1,) Running sums of the initial distribution, from 0."""
    first: Offsets
    sums: Floats
    """(rows + 1,) Running sums of the outcomes' probabilities, from 0."""
    next_state: Codes
    """Where an outcome ends the episode, this is negative: the state's complement, ~state."""
    signals: Floats
    """(J, rows) Each multiplied by its sign, if signs are given."""

    @classmethod
    def of(cls, model: Model, initial: Floats, names: Sequence[str], signs: Floats | None = None) -> Self:
        steps = model.steps
        rows_before = np.cumsum([0, *(len(each.probability) for each in steps[:-1])])
        probability = np.concatenate([each.probability for each in steps])
        next_state = [np.where(each.ends, ~each.next_state, each.next_state) for each in steps]
        signals = np.concatenate([at.signals[name] for name in names for at in steps]).reshape(len(names), -1)
        return cls(
            initial_sums=np.cumulative_sum(initial, include_initial=True),
            first=np.array([each.pair_first for each in steps]) + rows_before[:, None],
            sums=np.cumulative_sum(probability, include_initial=True),
            next_state=np.concatenate(next_state),
            signals=signals if signs is None else signals * signs[:, None],
        )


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
    length = 1 if rows else _length(problem.spec, max_steps)
    action_sums = np.cumulative_sum(_action_chances(model, policy, horizon).ravel(), include_initial=True)
    signals, rng = list(model.steps[0].signals), np.random.default_rng(seed)
    simulator = Simulator.of(model, start, signals)
    starts = rng.choice(len(start), count, p=start / start.sum())
    outcome, episode_first = _simulate(simulator, space.state_first, action_sums, starts, length, rng)
    pair = np.repeat(np.tile(np.arange(space.pairs), len(model.steps)), np.diff(simulator.first).ravel())
    next_state = simulator.next_state[outcome]
    return Log(
        states=space.states,
        actions=space.actions,
        state=space.pair_state[pair][outcome],
        action=space.pair_action[pair][outcome],
        next_state=np.maximum(next_state, ~next_state),
        terminated=next_state < 0,
        signals={name: values[outcome] for name, values in zip(signals, simulator.signals, strict=True)},
        episode_first=None if rows else episode_first,
    )


def _length(spec: Spec, max_steps: int | None) -> int:
    if max_steps:
        return min(max_steps, spec.horizon or max_steps)
    if spec.horizon:
        return spec.horizon
    if spec.discount < 1:
        return math.ceil(math.log(NEGLIGIBLE_WEIGHT, max(spec.discount, NEGLIGIBLE_WEIGHT)))
    return UNDISCOUNTED_STEPS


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


@njit(cache=True, nogil=True)
def _simulate(
    simulator: Simulator,
    state_first: Offsets,
    action_sums: Floats,
    starts: Offsets,
    length: int,
    rng: np.random.Generator,
) -> tuple[Offsets, Offsets]:
    """The outcome of each step, and where each episode starts. `action_sums` may hold one layer a step."""
    first, pairs = simulator.first, state_first[-1]
    stride = pairs if len(action_sums) > pairs + 1 else 0
    outcomes = np.empty(len(starts), np.int64)
    episode_first = np.zeros(len(starts) + 1, np.int64)
    rows = 0
    for episode in range(len(starts)):
        state = starts[episode]
        for step in range(length):
            at, layer = step * stride, min(step, len(first) - 1)
            pair = _draw(action_sums, at + state_first[state], at + state_first[state + 1], rng.random()) - at
            outcome = _draw(simulator.sums, first[layer, pair], first[layer, pair + 1], rng.random())
            if rows == len(outcomes):
                outcomes = np.concatenate((outcomes, outcomes))
            outcomes[rows] = outcome
            rows += 1
            state = simulator.next_state[outcome]
            if state < 0:
                break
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
