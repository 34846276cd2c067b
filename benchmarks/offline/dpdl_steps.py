"""What Algorithm 1 learns with the default and the theorem's steps, judged on the true model."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.measure import print_table
from cmdpkit.algorithms import prepare
from cmdpkit.data.problem import Problem
from cmdpkit.markov.sampling import sample_log
from cmdpkit.offline.engines.exact.engine import CountsEngine
from cmdpkit.offline.engines.sampled.engine import SampleEngine, StepRule
from tests.offline.engines.problems import draw_log, linear_programme, occupancy_of, random_problem
from tests.problems.small_models import dense_problem

STATES, ROWS, PSI = 50, 500_000, 32
SEEDS = range(100, 110)
Outcome = tuple[float, float]
"""The score, from 0 for the uniform policy to 1 for the optimum, and the worst cost over its budget."""


def engine_alone(steps: StepRule | None, iterations: int, seed: int) -> Outcome:
    true_flow, true_goal = random_problem(STATES, seed=seed)
    flow, goal, rows = draw_log(true_flow, true_goal, ROWS, seed=seed)
    rng = np.random.default_rng(seed)
    engine = SampleEngine(flow, rows, rng, iterations, steps) if steps else CountsEngine(flow)
    learned = occupancy_of(true_flow, engine.solve(goal, PSI).occupancy)
    return score(learned @ true_goal.reward, seed), (true_goal.costs @ learned / true_goal.limits).max()


def score(value: float, seed: int) -> float:
    flow, goal = random_problem(STATES, seed=seed)
    uniform = occupancy_of(flow, np.ones(len(goal.reward))) @ goal.reward
    return (value - uniform) / (-linear_programme(flow, goal, 1e6).fun - uniform)


def as_problem(seed: int) -> Problem:
    """The problem that `engine_alone` solves."""
    flow, goal = random_problem(STATES, seed=seed)
    signals = dict(zip(("reward", "cost_1", "cost_2"), (goal.reward, *goal.costs), strict=True))
    spec = {
        "criterion": {"type": "discounted", "gamma": flow.discount},
        "initial": dict(enumerate(flow.initial.tolist())),
        "maximize": "reward",
        "constraints": [{"signal": f"cost_{i + 1}", "at_most": limit} for i, limit in enumerate(goal.limits)],
        "ranges": dict.fromkeys(signals, (0, 1)),
    }
    transition = flow.successors.toarray().reshape(STATES, -1, STATES)
    return dense_problem(
        spec, transition, **{name: each.reshape(STATES, -1, 1) for name, each in signals.items()}
    )


def whole_job(gradient: str, seed: int) -> Outcome:
    problem = as_problem(seed)
    log = sample_log(problem, rows=ROWS, seed=seed)
    result = prepare("dpdl", problem, log=log, options={"gradient": gradient}).run(seed).result
    spent = max(each.true_value / each.at_most for each in result.certificate.constraints)
    return score(result.objective.true_value, seed), spent


def rows() -> Iterator[dict[str, object]]:
    methods: dict[str, Callable[[int], Outcome]] = {
        "Theorem's steps, 10⁷, no margin": partial(engine_alone, "theorem", 10**7),
        "Default steps, 10⁶, no margin": partial(engine_alone, "default", 10**6),
        "Default steps, 10⁷, no margin": partial(engine_alone, "default", 10**7),
        "Counts engine, no margin": partial(engine_alone, None, 0),
        "A `dpdl` job with `sample`": partial(whole_job, "sample"),
        "A `dpdl` job with `counts`": partial(whole_job, "counts"),
    }
    for name, method in methods.items():
        scores, spent = np.array([method(seed) for seed in SEEDS]).T
        yield {
            "Method": name,
            "Median score": float(np.median(scores)),
            "Worst score": float(scores.min()),
            "Worst cost against its budget": f"{spent.max() - 1:+.2%}",
            "Runs over by 0.2%": int((spent > 1.002).sum()),
        }


def main() -> None:
    print_table(f"{len(SEEDS)} random problems: {STATES} states, 2 constraints, {ROWS:,} rows", rows())


if __name__ == "__main__":
    main()
