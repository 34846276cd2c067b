"""The linear program around one policy: the budgets' prices, and the chances in a tree's leaves."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.features.training.tree import Tree

# The safest policies are often the least supported, so no limit is kept at more than this many times its
# price.
PRICE_ROOM, LEAST_PRICE = 16.0, 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Linearised:
    """The leaves' program around one policy."""

    tree: Tree
    gains: Floats
    """(1 + I, nodes, A) The reward and the costs of each choice."""
    by_case: Floats
    """(1 + I, cases, A) The same in each of the cases that the tree was grown on."""
    limits: Floats
    margin: Floats
    visits: Floats
    most_prices: Floats

    def chances(self, loosening: float) -> Floats:
        """(nodes, A) A limit gives way where it costs too much reward to keep."""
        (reward, *costs), (nodes, actions) = self.gains, self.gains.shape[1:]
        scales = _or_one(np.abs(self.gains).sum(axis=(1, 2)))
        if not costs:
            return np.eye(actions)[reward.argmax(axis=1)]
        rows = np.hstack((np.reshape(costs, (len(costs), -1)) / scales[1:, None], -np.eye(len(costs))))
        # No choice moves a row by more than 1, so the clips change nothing but the solver's conditioning.
        limits = ((self.limits + loosening * self.margin) / scales[1:]).clip(-2, 2)
        prices = (self.most_prices * scales[1:] / scales[0]).clip(max=1e6)
        found = linprog(
            np.append(-reward.ravel() / scales[0], prices) * 1e3,
            rows * 1e3,
            limits * 1e3,
            np.hstack((np.kron(np.eye(nodes), np.ones(actions)), np.zeros((nodes, len(costs))))),
            np.ones(nodes),
            method="highs-ds",
        )
        chances = found.x[: nodes * actions].reshape(nodes, actions).round(4).clip(min=0)
        return chances / chances.sum(axis=1, keepdims=True)


def most_prices(q: Floats, prices: Floats) -> Floats:
    return PRICE_ROOM * np.maximum(prices, LEAST_PRICE * _units(q))


def _units(q: Floats) -> Floats:
    """(I,) The price at which a cost varies as much as the reward."""
    spreads = _or_one(q.std(axis=(1, 2)))
    return spreads[0] / spreads[1:]


def _or_one(scales: Floats) -> Floats:
    """A signal that no choice changes has no scale of its own."""
    return np.where(scales > 0, scales, 1)


def least_prices(q: Floats, weight: Floats, limits: Floats) -> Floats:
    """(I,) At which the greedy policy's gains in the costs keep the limits, by bisection in turn."""
    prices, cases = np.zeros(len(limits)), np.arange(len(weight))
    units = _units(q)
    for at in [*range(len(limits))] * (1 if len(limits) == 1 else 3):
        prices[at] = 0
        others, costs = q[0] - np.tensordot(prices, q[1:], 1), q[1 + at]

        def is_over(
            price: float, others: Floats = others, costs: Floats = costs, limit: float = limits[at]
        ) -> bool:
            return bool(weight @ costs[cases, (others - price * costs).argmax(axis=1)] > limit)

        if is_over(0):
            low, high = -8.0, 4.0
            for _ in range(12):
                middle = (low + high) / 2
                low, high = (middle, high) if is_over(units[at] * np.exp(middle)) else (low, middle)
            prices[at] = units[at] * np.exp(high)
    return prices
