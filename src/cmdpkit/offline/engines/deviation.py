"""The deviation-controlled saddle problem of DPDL (Chen, Zhang and Wen, equations 6 to 8).

    max over x in X, min over V and λ ≥ 0, of  r·x + V·(ρ + γPᵀx − Σₐx) + λ·(limits − costs x)

    X = {0 ≤ x ≤ ψHμ̂,  Σ x/μ̂ ≤ NψH,  Σ x ≤ 4/(1 − γ)},  with H the horizon and N = min(K, S + I)

V and λ are bounded, so there is always an answer: where ψ is too small or the limits cannot be met, the
flow or a limit gives way at a price, and the solution says by how much. Both engines solve this problem.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy.sparse import csr_array

from cmdpkit.common.arrays import Codes, Flags, Floats

# A limit at the least possible cost has no Slater margin, and λ still needs a bound.
MIN_SLATER = 1e-3
# In horizons. Beside a loop that is followed for longer, rounding hides the rest of the flow.
LONGEST = 1e6


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Flow:
    """What a log shows of the dynamics, over S states and K pairs.

    A pair whose reference is 0 is never used. Flow that reaches a state with no usable pair ends there,
    so a goal's reward and costs must already hold the price of getting there.
    """

    pair_state: Codes
    """(K,)"""
    successors: csr_array
    """(K, S) The probability of going on in each state. A row falls short of 1 where episodes end."""
    discount: float
    """1 under the total criterion."""
    initial: Floats
    """(S,)"""
    reference: Floats
    """(K,) μ̂: each pair's share of the rows."""
    horizon: float
    """H: 1/(1 − γ), or the mean length of an episode."""
    longest: float = 0.0
    """With no discount, the most steps that the logged behaviour has left on average, from any state."""

    @cached_property
    def usable(self) -> Flags:
        """(K,)"""
        return self.reference > 0

    @cached_property
    def live(self) -> Flags:
        """(S,) The states with a usable pair."""
        return np.bincount(self.pair_state[self.usable], minlength=len(self.initial)) > 0

    def caps(self, psi: float) -> Floats:
        """(K,) The most occupancy that each pair may have."""
        return psi * self.horizon * self.reference

    def support(self, constraints: int) -> int:
        """N: the most pairs that an optimal policy needs."""
        return min(int(self.usable.sum()), int(self.live.sum()) + constraints)

    def spread_limit(self, psi: float, constraints: int) -> float:
        """The most that Σ x/μ̂ may be."""
        return self.support(constraints) * psi * self.horizon

    def mass_limit(self, psi: float) -> float:
        """The most that Σ x may be. With no discount a good policy may run far longer than the logged one."""
        if self.discount < 1:
            return 4 / (1 - self.discount)
        return min(max(4.0, psi), LONGEST) * self.horizon

    def imbalance(self, occupancy: Floats) -> Floats:
        """(S,) What enters each state, less what leaves it."""
        leaving = np.bincount(self.pair_state, weights=occupancy, minlength=len(self.initial))
        return self.initial + self.discount * (occupancy @ self.successors) - leaving


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Payoffs:
    """Maximise reward·x with costs x ≤ limits. Vary one with `dataclasses.replace`."""

    reward: Floats
    """(K,)"""
    costs: Floats
    """(I, K)"""
    limits: Floats
    """(I,) With the margin κ already taken off."""
    reward_unit: float
    cost_units: Floats
    """(I,) Dividing by its unit brings a signal to the paper's scale, [−1, 1]."""
    slater: float
    """φ: how far inside every limit some policy stays, for each step and on the paper's scale."""

    @classmethod
    def on(cls, flow: Flow, reward: Floats, costs: Floats, limits: Floats) -> Self:
        """Take the units from the signals, and for φ half of the most that it could be."""
        seen = np.vstack((reward, costs))[:, flow.usable]
        units = np.abs(seen).max(axis=1, initial=0)
        units[units == 0] = 1
        room = (limits / flow.horizon - seen[1:].min(axis=1, initial=0)) / units[1:]
        return cls(
            reward=reward,
            costs=costs,
            limits=limits,
            reward_unit=float(units[0]),
            cost_units=units[1:],
            slater=max(float(room.min(initial=2)) / 2, MIN_SLATER),
        )

    @property
    def multiplier_bound(self) -> float:
        """The bound on λ, on the paper's scale."""
        return 8 / self.slater

    def value_bound(self, horizon: float) -> float:
        """The bound on |V|, on the paper's scale."""
        return 8 * horizon * (1 + 2 / self.slater)


class SaddleSolution:
    """In the payoffs' units. Each figure is about the log's own model, and promises nothing beyond it."""

    def __init__(
        self,
        flow: Flow,
        payoffs: Payoffs,
        point: tuple[Floats, Floats, Floats],
        *,
        binds: bool,
        iterations: int,
        converged: bool = True,
    ) -> None:
        """`point` is x, V and λ on the paper's scale. ψ `binds` if a larger one would change the answer."""
        self.occupancy, self.values = point[0], point[1] * payoffs.reward_unit
        self.multipliers = point[2] * payoffs.reward_unit / payoffs.cost_units
        """(I,) λ: the reward gained for each unit by which a limit is loosened."""
        self.objective, self.spent = float(payoffs.reward @ point[0]), payoffs.costs @ point[0]
        self.leak = float(np.abs(flow.imbalance(point[0])[flow.live]).sum())
        """It is 0 for the occupancy of a policy."""
        self.binds, self.iterations, self.converged = binds, iterations, converged


Watch = Callable[[float, SaddleSolution | None], None]
"""Told the share of one solve that is done and, at a point of the curves, the answer so far. It may raise."""


def unwatched(fraction: float, solution: SaddleSolution | None) -> None:
    """For a caller that does not watch."""


class Engine(Protocol):
    def solve(self, payoffs: Payoffs, psi: float, watch: Watch = unwatched) -> SaddleSolution:
        """Every payoffs given to one engine has the same number of constraints."""
