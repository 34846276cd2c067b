"""What Algorithm 1 learns with the default and the theorem's steps, judged on the true model."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.measure import print_table
from cmdpkit.algorithms import prepare
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.instance import build_instance
from cmdpkit.offline.counts_engine.engine import CountsEngine
from cmdpkit.offline.sample_engine.engine import SampleEngine, StepRule
from cmdpkit.planning.evaluation import exact_values
from cmdpkit.sampling import sample_log
from tests.engines.problems import draw_log, linear_programme, occupancy_of, random_problem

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
    uniform = occupancy_of(true_flow, np.ones(len(learned))) @ true_goal.reward
    best = -linear_programme(true_flow, true_goal, 1e6).fun
    score = (learned @ true_goal.reward - uniform) / (best - uniform)
    return score, (true_goal.costs @ learned / true_goal.limits).max()


def whole_job(gradient: str, seed: int) -> Outcome:
    problem = random_cmdp(STATES, 4, constraints=2, seed=seed)
    log = sample_log(problem, rows=ROWS, seed=seed)
    result = prepare("dpdl", problem, log=log, options={"gradient": gradient}).run(seed).result
    uniform = exact_values(build_instance(problem), problem.space().uniform_policy())["reward"]
    best = prepare("plan", problem).run().result.objective.value
    score = (result.objective.true_value - uniform) / (best - uniform)
    return score, max(each.true_value / each.at_most for each in result.certificate.constraints)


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
        score, spent = np.array([method(seed) for seed in SEEDS]).T
        yield {
            "Method": name,
            "Median score": float(np.median(score)),
            "Worst score": float(score.min()),
            "Worst cost against its budget": f"{spent.max() - 1:+.2%}",
            "Runs over by 0.2%": int((spent > 1.002).sum()),
        }


def main() -> None:
    print_table(f"{len(SEEDS)} random problems: {STATES} states, 2 constraints, {ROWS:,} rows", rows())


if __name__ == "__main__":
    main()
