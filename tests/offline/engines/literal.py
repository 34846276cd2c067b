"""Algorithm 1 as printed, with the slips corrected: dense vectors, and a full projection at each step."""

import numpy as np
from scipy.optimize import brentq


def project(proposed, caps, weights, mass_limit, spread_limit):
    """The KKT point of appendix A.3, and whether each of its two multipliers is positive."""

    def point(alpha, beta):
        return np.minimum(proposed * np.exp(-alpha - weights * beta), caps)

    def least(excess):
        return brentq(excess, 0, 700, xtol=1e-18, maxiter=500) if excess(0) > 0 else 0

    def alpha_at(beta):
        return least(lambda alpha: point(alpha, beta).sum() - mass_limit)

    beta = least(lambda beta: weights @ point(alpha_at(beta), beta) - spread_limit)
    return point(alpha_at(beta), beta), (alpha_at(beta) > 1e-12, beta > 1e-12)


def iterates(lagrangian, allowed, steps, start, samples):
    """Each (V, λ, x) at which a gradient is taken, and which multipliers the projection then needed."""
    values, multipliers, x = start
    gamma, states = lagrangian.discount, len(values)

    def unit(state):
        return (np.arange(states) == state).astype(float)

    for first, pair, successor, noise in zip(*samples, strict=True):
        reward, *utilities = lagrangian.signals[pair] + noise * lagrangian.noise_scales
        onward = gamma * unit(successor) - unit(lagrangian.pair_state[pair])
        weight = x[pair] / allowed.reference[pair]
        in_values = unit(first) + weight * onward
        in_multipliers = weight * np.array(utilities)
        in_x = np.zeros(len(x))
        in_x[pair] = (reward + values @ onward + multipliers @ utilities) / allowed.reference[pair]

        next_x, active = project(
            x * np.exp(steps.occupancy * in_x),
            allowed.caps,
            1 / allowed.reference,
            allowed.mass_limit,
            allowed.spread_limit,
        )
        yield (values, multipliers, x), active
        x = next_x
        values = np.clip(values - steps.values * in_values, -lagrangian.value_bound, lagrangian.value_bound)
        multipliers = multipliers * np.exp(-steps.multipliers * in_multipliers)
        multipliers /= max(multipliers.sum() / lagrangian.multiplier_bound, 1)
