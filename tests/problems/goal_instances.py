"""Random CMDPs of the kind in COptiDICE's benchmark (Lee et al., ICLR 2022), as dense arrays.

There are 50 states and 4 actions, each with 4 successors. The state that is hardest to reach pays once and
ends the episode. The logged behaviour is a softened optimal policy, moved to a cost near the budget.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog
from scipy.special import softmax

from cmdpkit.common.arrays import Floats
from cmdpkit.data.problem import Problem
from tests.problems.small_models import DISCOUNTED, dense_problem

STATES, ACTIONS, SUCCESSORS = 50, 4, 4
END = STATES - 1
GAMMA, BUDGET, PRIZE = 0.95, 2.0, 20.0
LOGGED_STEPS = 50
# The behaviour's value, on a scale from the uniform policy to the optimum.
BEHAVIOUR_QUALITY = 0.9


@dataclass(frozen=True)
class GoalModel:
    transition: Floats
    """(S, A, S)"""
    reward: Floats
    cost: Floats

    def occupancy(self, policy: Floats) -> Floats:
        chain = np.einsum("sa,sat->ts", policy, self.transition)
        return np.linalg.solve(np.eye(STATES) - GAMMA * chain, np.eye(STATES)[0])[:, None] * policy

    def values(self, policy: Floats) -> tuple[float, float]:
        occupancy = self.occupancy(policy)
        return float((occupancy * self.reward).sum()), float((occupancy * self.cost).sum())

    def flow(self) -> Floats:
        """(S, S·A) Times an occupancy, it gives the initial distribution."""
        return np.repeat(np.eye(STATES), ACTIONS, axis=1) - GAMMA * self.transition.reshape(-1, STATES).T

    def optimal_policy(self, budget: float) -> Floats:
        costs, start = self.cost.reshape(1, -1), np.eye(STATES)[0]
        return _policy_of(linprog(-self.reward.ravel(), costs, [budget], self.flow(), start).x)


@dataclass(frozen=True)
class GoalInstance:
    model: GoalModel
    behaviour: Floats
    optimal_value: float

    def score(self, value: float) -> float:
        """0 for the logged behaviour and 1 for the optimum."""
        logged = self.model.values(self.behaviour)[0]
        return (value - logged) / (self.optimal_value - logged)


def goal_instance(seed: int) -> GoalInstance:
    """The behaviour costs 10% less than the budget for an even seed, and up to 10% more for an odd one."""
    rng = np.random.default_rng(seed)
    transition = np.zeros((STATES, ACTIONS, STATES))
    for row in transition.reshape(-1, STATES):
        row[rng.choice(END, SUCCESSORS, replace=False)] = rng.dirichlet(np.ones(SUCCESSORS))
    goal = _hardest_state(transition)
    transition[[goal, END]] = np.eye(STATES)[END]
    reward = np.zeros((STATES, ACTIONS))
    reward[goal] = PRIZE
    while True:
        cost = rng.beta(0.2, 0.2, (STATES, ACTIONS))
        cost[np.arange(STATES), rng.integers(ACTIONS, size=STATES)] = cost[END] = 0
        model = GoalModel(transition, reward, cost)
        optimal_value, spent = model.values(model.optimal_policy(BUDGET))
        if spent > BUDGET - 1e-4:
            return GoalInstance(model, _behaviour(model, BUDGET * (1.1 if seed % 2 else 0.9)), optimal_value)


def _hardest_state(transition: Floats) -> int:
    reach = np.eye(STATES)  # from each state, to each goal
    for _ in range(100):
        reach = np.maximum(np.eye(STATES), GAMMA * (transition @ reach).max(axis=1))
    return int(np.where(reach[0] > 0, reach[0], np.inf)[:END].argmin())


def _behaviour(model: GoalModel, budget: float) -> Floats:
    best = model.optimal_policy(budget)
    chain = np.einsum("sa,sat->st", best, model.transition)
    to_go = np.linalg.solve(np.eye(STATES) - GAMMA * chain, (best * model.reward).sum(axis=1))
    action_value = model.reward + GAMMA * model.transition @ to_go
    uniform = model.values(np.full((STATES, ACTIONS), 1 / ACTIONS))[0]
    target = uniform + BEHAVIOUR_QUALITY * (model.values(best)[0] - uniform)
    for temperature in np.geomspace(2e-5, 100, 140):
        policy = _nearest_within(model, softmax(action_value / temperature, axis=1), budget)
        if model.values(policy)[0] <= target:
            break
    return policy


def _nearest_within(model: GoalModel, policy: Floats, budget: float) -> Floats:
    """The policy within the budget whose occupancy is nearest in χ², by Newton's method on the dual."""
    if model.values(policy)[1] <= budget:
        return policy
    reference = model.occupancy(policy).ravel() + 2e-5
    rows = np.vstack((model.flow(), model.cost.ravel()))
    targets = np.append(np.eye(STATES)[0], budget)

    def occupancy(prices: Floats) -> Floats:
        return reference * np.maximum(1 - prices @ rows, 0)

    def dual(prices: Floats) -> float:
        return occupancy(prices) ** 2 @ (0.5 / reference) + prices @ targets

    prices = np.zeros(len(rows))
    for _ in range(100):
        excess = rows @ occupancy(prices) - targets
        if np.abs(excess).max() < 1e-7:
            break
        curvature = (rows * (reference * (occupancy(prices) > 0))) @ rows.T + 1e-10 * np.eye(len(rows))
        step = np.linalg.solve(curvature, excess)
        while dual(prices + step) > dual(prices):
            step /= 2
        prices = prices + step
    return _policy_of(occupancy(prices))


def _policy_of(occupancy: Floats) -> Floats:
    weights = occupancy.reshape(STATES, ACTIONS).clip(0) + 1e-10
    return weights / weights.sum(axis=1, keepdims=True)


def goal_problem(model: GoalModel) -> Problem:
    spec = {
        "criterion": DISCOUNTED,
        "terminal": [END],
        "maximize": "reward",
        "constraints": [{"signal": "cost", "at_most": BUDGET}],
        "ranges": {"cost": (0, 1)},
    }
    return dense_problem(spec, model.transition, reward=model.reward[..., None], cost=model.cost[..., None])
