"""An implicit form of the paper's dual step.

Equation 5 moves λ by the violation of the current policy, so λ and the policy circle each other until
regularisation damps them. Here λ moves by the violation that the *next* policy is predicted to have:

    λ = clip(λ₀ + rate·(shortfall − gain(λ)), 0, greatest),

where gain(λ) is the first-order change in each constrained utility under equation 4 with that λ. The solution
minimises a smooth convex function, which a projected Newton method does in a step or two from λ₀.
"""

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.online.learners.experience import Iterate

NEGLIGIBLE_REACH = 1e-12
NEWTON_STEPS = 8
HALVINGS = 20
# The next update corrects what this one leaves.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 0.05, 1e-10


def implicit_multipliers(
    iterate: Iterate,
    reach: Floats,
    shortfall: Floats,
    *,
    eta: float,
    tau: float,
    rate: Floats,
    greatest: Floats,
) -> Floats:
    """`shortfall` is how much each constrained utility should rise, in its `unit`."""
    pair_state = iterate.pair_state
    step, pair = np.nonzero((reach[:, pair_state] > NEGLIGIBLE_REACH) & (iterate.uniform > 0))
    start = iterate.multipliers
    if not len(pair):
        return start
    opens_state = np.diff(step * reach.shape[1] + pair_state[pair], prepend=-1) > 0
    first, group = np.flatnonzero(opens_state), np.cumsum(opens_state) - 1
    weight = reach[step[first], pair_state[pair[first]]]

    def per_state(values: Floats) -> Floats:
        return np.add.reduceat(values, first, axis=-1)

    q = np.ascontiguousarray(iterate.q[step, :, pair].T) / iterate.unit[:, None]
    advantage = q - per_state(q * iterate.policy[step, pair])[:, group]
    base = np.log(iterate.uniform[step, pair]) + (1 - eta * tau) * iterate.log_ratio[step, pair]
    base, advantage = base + eta * advantage[0], advantage[1:]

    def loss_and_policy(multipliers: Floats) -> tuple[float, Floats]:
        logit = base + (eta * multipliers) @ advantage
        top = np.maximum.reduceat(logit, first)
        odds = np.exp(np.maximum(logit - top[group], -50))
        total = per_state(odds)
        loss = weight @ (top + np.log(total)) / eta - multipliers @ shortfall
        return loss + ((multipliers - start) ** 2 / rate).sum() / 2, odds / total[group]

    multipliers = start.clip(max=greatest)
    loss, policy = loss_and_policy(multipliers)
    tolerance = RELATIVE_TOLERANCE * np.abs(shortfall) + ABSOLUTE_TOLERANCE
    for _ in range(NEWTON_STEPS):
        gains = per_state(advantage * policy)
        gradient = gains @ weight - shortfall + (multipliers - start) / rate
        free = np.where(gradient > 0, multipliers > 0, multipliers < greatest)
        if (np.abs(gradient) <= tolerance)[free].all():
            break
        centred = advantage[free] - gains[free][:, group]
        hessian = eta * (centred * (policy * weight[group])) @ centred.T + np.diag(1 / rate[free])
        move = np.zeros_like(multipliers)
        move[free] = np.linalg.solve(hessian, -gradient[free])
        for halvings in range(HALVINGS):
            trial = (multipliers + move / 2**halvings).clip(0, greatest)
            trial_loss, trial_policy = loss_and_policy(trial)
            if trial_loss < loss:
                multipliers, loss, policy = trial, trial_loss, trial_policy
                break
        else:
            break
    return multipliers
