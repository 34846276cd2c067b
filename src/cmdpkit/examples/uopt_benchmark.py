"""The random CMDP of Kitamura et al. (2024), appendix D, and a variant with independent constraints."""

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.common.labels import numbered
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import ModelTable

CONCENTRATION = 0.1


def uopt_benchmark(
    states: int = 30, actions: int = 3, horizon: int = 10, *, independent: int | None = None, seed: int = 0
) -> Problem:
    """Transitions and rewards are drawn anew for each step, and half of the rewards are 0.

    As in the paper, the one utility is 1 − reward and must reach half of its greatest total, so the gap is
    exactly minus the violation. With `independent`, that many utilities are drawn as the reward is. Each
    must then reach half-way from the uniform policy's total to that of the policy with the greatest sum of
    them all.
    """
    rng = np.random.default_rng(seed)
    shape = (horizon, states, actions)
    transition = rng.dirichlet(np.full(states, CONCENTRATION), shape)
    start = int(rng.integers(states))

    def draw_signal() -> Floats:
        return rng.random(shape) * (rng.random(shape) < 0.5)

    reward = draw_signal()
    if independent is None:
        utilities = {"utility": 1 - reward}
    else:
        utilities = {f"utility_{n + 1}": draw_signal() for n in range(independent)}
    greedy, _ = _induct(transition, sum(utilities.values(), np.zeros(shape)))
    other = np.zeros(shape) if independent is None else np.full(shape, 1 / actions)
    thresholds = {
        name: sum(_induct(transition, utility, policy)[1][start] for policy in (greedy, other)) / 2
        for name, utility in utilities.items()
    }
    signals = {"reward": reward, **utilities}
    spec = Spec.parse(
        {
            "name": "UOpt-RPGPD benchmark",
            "states": states,
            "actions": actions,
            "criterion": {"type": "finite_horizon", "horizon": horizon},
            "initial": {start: 1},
            "maximize": "reward",
            "constraints": [{"signal": name, "at_least": float(least)} for name, least in thresholds.items()],
            "ranges": dict.fromkeys(signals, (0, 1)),
        }
    )
    step, state, action, next_state = np.array(np.nonzero(transition), np.int32)
    table = ModelTable(
        states=numbered(states),
        actions=numbered(actions),
        step=step,
        state=state,
        action=action,
        next_state=next_state,
        terminated=np.zeros(len(step), np.bool_),
        probability=transition[transition > 0],
        signals={name: signal[step, state, action] for name, signal in signals.items()},
    )
    return Problem(spec, table)


def _induct(transition: Floats, signal: Floats, policy: Floats | None = None) -> tuple[Floats, Floats]:
    """A policy, by default the best for the signal, and its expected total from each first state."""
    taken, value = np.zeros_like(signal), np.zeros(signal.shape[1])
    for step in reversed(range(len(signal))):
        q = signal[step] + transition[step] @ value
        taken[step] = np.eye(q.shape[1])[q.argmax(axis=1)] if policy is None else policy[step]
        value = (taken[step] * q).sum(axis=1)
    return taken, value
