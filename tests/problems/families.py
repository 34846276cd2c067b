"""Unlike problems with a known model and a logged behaviour, on which a learned policy can be scored."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
from scipy.stats import poisson

from cmdpkit import Log, Policy, Problem, sample_log, solve
from cmdpkit.data.spec import Constraint
from cmdpkit.examples.machine import machine
from cmdpkit.examples.random_cmdp import random_cmdp
from tests.problems.goal_instances import LOGGED_STEPS, goal_instance, goal_problem
from tests.problems.small_models import dense_policy, dense_problem, slippery_lake


@dataclass(frozen=True, eq=False)
class Family:
    problem: Problem
    behaviour: Policy
    steps: int = 200
    """Where a record is cut off."""
    coins: tuple[str, ...] = ()
    """The signals that are logged as 0 or 1, with the model's value as the chance."""
    options: dict = field(default_factory=dict)

    def log(self, rows, seed):
        """Whole episodes, with at least so many rows in all."""
        first = sample_log(self.problem, self.behaviour, episodes=200, max_steps=self.steps)
        episodes = max(round(rows * 200 / len(first)), 1)
        log = sample_log(self.problem, self.behaviour, episodes=episodes, max_steps=self.steps, seed=seed)
        rng = np.random.default_rng([seed, 1])
        tossed = {name: 1.0 * (rng.random(len(log)) < log.signals[name]) for name in self.coins}
        return replace(log, signals={**log.signals, **tossed})

    def judge(self, policy):
        """The score, where the logged behaviour has 0 and the optimum 1, and whether the budgets are kept."""
        result = solve(self.problem, policy=policy).result
        logged, best = self._ends
        return (result.objective.value - logged) / (best - logged), result.certificate.verdict == "certified"

    @cached_property
    def _ends(self):
        return [solve(self.problem, policy=each).result.objective.value for each in (self.behaviour, None)]

    def plain_optimum(self, log: Log):
        """The optimum of the estimated model. It acts uniformly where the log shows nothing."""
        space = self.problem.space()
        states, actions = len(space.states), len(space.actions)
        times = np.zeros((states + 1, actions, states + 1))
        after = np.where(log.terminated, states, log.next_state)
        np.add.at(times, (log.state, log.action, after), 1)
        rows = times.sum(axis=2)
        signals = {name: np.zeros((states + 1, actions)) for name in self.problem.spec.signals}
        for name, sums in signals.items():
            np.add.at(sums, (log.state, log.action), log.signals[name] / rows[log.state, log.action])
        times[rows == 0, states] = 1
        spec = self.problem.spec.model_dump(include={"criterion", "maximize", "minimize", "constraints"})
        spec |= {
            "initial": dict(enumerate(self.problem.initial(space).tolist())),
            "terminal": [states],
            "allowed": {at: np.flatnonzero(rows[at]).tolist() for at in np.flatnonzero(rows.any(axis=1))},
        }
        means = {name: each[..., None] for name, each in signals.items()}
        plan = solve(dense_problem(spec, times / times.sum(axis=2, keepdims=True), **means)).policy
        if plan is None:
            return self.behaviour
        chances = np.full((states + 1, actions), 1 / actions)
        seen = np.flatnonzero(rows.any(axis=1))
        chances[seen] = plan.predict_proba([{"state": state} for state in seen])
        return dense_policy(self.problem, chances)


def at_logged_cost(transition, reward, cost, behaviour, gamma, *, first=0, terminal=(), **family):
    """The budget is what the logged behaviour spends. `reward` and `cost` are (S, A) or (S, A, S)."""
    spec = {
        "criterion": {"type": "discounted", "gamma": gamma},
        "initial": {first: 1},
        "terminal": list(terminal),
        "maximize": "reward",
        "constraints": [{"signal": "cost", "at_most": 0}],
        "ranges": {"cost": (0, 1)},
    }
    problem = dense_problem(spec, transition, reward=np.atleast_3d(reward), cost=np.atleast_3d(cost))
    behaviour = dense_policy(problem, behaviour)
    spent = solve(problem, policy=behaviour).result.certificate.constraints[0].value
    spec = problem.spec.model_copy(update={"constraints": [Constraint(signal="cost", at_most=spent)]})
    return Family(Problem(spec, problem.transitions), behaviour, **family)


def uniform(problem, **family):
    return Family(problem, Policy.from_pairs(problem.space(), problem.space().uniform_policy()), **family)


def river(length=12):
    """The prize is upstream, where the behaviour seldom gets. Swimming costs."""
    transition, reward = np.zeros((length, 2, length)), np.zeros((length, 2))
    for state in range(length):
        transition[state, 0, max(state - 1, 0)] = 1
        for move, chance in ((1, 0.55), (0, 0.4), (-1, 0.05)):
            transition[state, 1, np.clip(state + move, 0, length - 1)] += chance
    reward[0, 0], reward[-1, 1] = 0.02, 1
    return at_logged_cost(
        transition, reward, np.tile([0, 1], (length, 1)), np.tile([0.3, 0.7], (length, 1)), 0.97
    )


def stock(room=25, actions=6):
    """Order 0 to 10 units. The cost is the chance of running out, and its budget is small."""
    transition, (reward, cost) = np.zeros((room, actions, room)), np.zeros((2, room, actions))
    demand = np.arange(40)
    chance = poisson.pmf(demand, 4) / poisson.cdf(39, 4)
    for state, action in np.ndindex(room, actions):
        held = min(state + 2 * action, room - 1)
        left = (held - demand).clip(0)
        np.add.at(transition[state, action], left, chance)
        reward[state, action] = chance @ (np.minimum(held, demand) - 0.3 * left) - 1.5 * (action > 0)
        cost[state, action] = chance @ (demand > held)
    liking = np.exp(-((2 * np.arange(actions) - (10 - np.arange(room)[:, None]).clip(0)) ** 2) / 8) + 0.02
    return at_logged_cost(transition, reward, cost, liking / liking.sum(axis=1, keepdims=True), 0.95, first=5)


def ramp(length=60, fastest=4):
    """A cart is paid once, at the far end."""
    speeds = 2 * fastest + 1
    end = length * speeds
    transition, (reward, cost) = np.zeros((end + 1, 5, end + 1)), np.zeros((2, end + 1, 5))
    transition[end, :, end] = 1
    for state, action in np.ndindex(end, 5):
        cost[state, action] = (action - 2) ** 2 / 4
        for push, chance in ((-1, 0.25), (0, 0.5), (1, 0.25)):
            speed = np.clip(state % speeds - fastest + action - 2 + push, -fastest, fastest)
            place = max(state // speeds + speed, 0)
            transition[state, action, end if place >= length else place * speeds + speed + fastest] += chance
            reward[state, action] += chance * 100 * (place >= length)
    return at_logged_cost(
        transition, reward, cost, np.full((end + 1, 5), 0.2), 0.98, first=fastest, terminal=[end]
    )


def rare_prize(depth=8):
    """No budget. Each step of digging costs, and only the deepest has a small chance of a large prize."""
    transition, reward = np.zeros((depth + 1, 3, depth + 1)), np.zeros((depth + 1, 3, depth + 1))
    for state in range(depth):
        transition[state, 0, state] = 1
        transition[state, 1, max(state - 1, 0)] = 1
        np.add.at(transition[state, 2], [min(state + 1, depth - 1), state], [0.7, 0.3])
    transition[depth - 1, 2, depth - 1 :], transition[depth, :, 0] = [0.97, 0.03], 1
    reward[:] = np.array([-5, -8, -12])[:, None]
    reward[depth - 1, 2, depth] = 20_000
    spec = {"criterion": {"type": "discounted", "gamma": 0.98}, "maximize": "reward", "constraints": []}
    problem = dense_problem(spec, transition, reward=reward)
    return Family(problem, dense_policy(problem, np.tile([0.25, 0.35, 0.4], (depth + 1, 1))), steps=100)


def offers(groups=10, actions=8):
    """Single decisions with noisy clicks and complaints, and a behaviour that already leans the right way."""
    rng = np.random.default_rng(0)
    click, complaint = rng.beta(4, 16, (2, groups + 1, actions))
    transition = np.zeros((groups + 1, actions, groups + 1))
    transition[..., :groups] = 1 / groups
    liking = np.exp(8 * click)
    behaviour = liking / liking.sum(axis=1, keepdims=True)
    return at_logged_cost(transition, click, complaint, behaviour, 0.8, steps=20, coins=("reward", "cost"))


def goal(seed=0):
    """One of COptiDICE's random problems, with a behaviour that is already good."""
    instance = goal_instance(seed)
    problem = goal_problem(instance.model)
    return Family(problem, dense_policy(problem, instance.behaviour), LOGGED_STEPS)


FAMILIES: dict[str, Callable[[], Family]] = {
    name: cache(build)
    for name, build in {
        "river": river,
        "stock": stock,
        "ramp": ramp,
        "rare prize": rare_prize,
        "offers": offers,
        "goal": goal,
        "machine": lambda: uniform(machine(), steps=100),
        "lake": lambda: uniform(slippery_lake()),
        "random": lambda: uniform(random_cmdp(50, 4, constraints=2), steps=100),
    }.items()
}
