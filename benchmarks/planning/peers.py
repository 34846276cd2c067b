"""Time `plan` beside Storm and HiGHS.

`plan` is timed from the request's checks to the returned policy and its certificate, each time on a freshly
built problem. The peers are timed on their solve alone, with their matrices already built.
"""

import argparse
import statistics
from collections.abc import Iterator

import numpy as np
from scipy.optimize import linprog

from benchmarks.measure import Clock, add_clock_option, print_table, timed
from cmdpkit.algorithms import prepare
from cmdpkit.data.problem import Problem
from cmdpkit.examples.grid import grid
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.results.result import Result
from tests.planning.oracle import occupancy_lp
from tests.planning.published import PUBLISHED

# Storm's precision is absolute and ours is relative. For values of up to 100, ours is then no looser.
STORM_PRECISION, TOLERANCE = 1e-7, 1e-9


def time_plan(problem: Problem, clock: Clock, repeats: int = 3, **options: float) -> tuple[float, Result]:
    fresh = [Problem(problem.spec, problem.transitions) for _ in range(repeats + 1)]
    runs = [
        timed(lambda each=each: prepare("plan", each, options=options).run().result, 1, clock)
        for each in fresh
    ]
    return statistics.median(seconds for seconds, _ in runs[1:]), runs[-1][1]


def time_storm(problem: Problem, clock: Clock) -> tuple[float, float]:
    """For a discounted maximum within `at_most` budgets. The discount becomes a chance of stopping."""
    import stormpy
    from stormpy import datastructures, developer, models

    developer.set_log_level(developer.LogLevel.ERR)
    spec, space, dynamics = problem.spec, problem.model.space, problem.model.at(0)
    successors, stopped = spec.discount * dynamics.successors, len(space.states)
    builder = datastructures.SparseMatrixBuilder[float](force_dimensions=False, has_custom_row_grouping=True)
    pairs = []
    for state in range(stopped + 1):
        builder.new_row_group(len(pairs))
        choices = range(*space.state_first[state : state + 2]) if state < stopped else ()
        for pair in choices or [space.pairs]:  # one row that stops and pays nothing, where there is no action
            outcomes = slice(*successors.indptr[[pair, min(pair + 1, space.pairs)]])
            for after, chance in zip(successors.indices[outcomes], successors.data[outcomes], strict=True):
                builder.add_next_value(len(pairs), after, chance)
            builder.add_next_value(len(pairs), stopped, 1 - successors.data[outcomes].sum())
            pairs.append(pair)
    labels = models.StateLabeling(stopped + 1)
    labels.add_label("init")
    labels.add_label_to_state("init", 0)
    rewards = {
        signal: models.SparseRewardModel[float](
            optional_state_action_reward_vector=np.append(dynamics.mean(signal), 0)[pairs].tolist()
        )
        for signal in spec.signals
    }
    model = models.SparseMdp[float](models.SparseModelComponents[float](builder.build(), labels, rewards))
    budgets = ", ".join(f'R{{"{each.signal}"}}<={each.limit!r} [C]' for each in spec.budgets)
    query = stormpy.parse_properties(f'multi(R{{"{spec.objective}"}}max=? [C], {budgets})')[0]
    environment = stormpy.Environment()
    environment.modelchecker().multi().precision = stormpy.Rational(STORM_PRECISION)
    seconds, answer = timed(lambda: stormpy.model_checking(model, query, environment=environment), 1, clock)
    return seconds, float(answer[0].value)


def beside_storm(clock: Clock) -> Iterator[dict[str, object]]:
    builders = {
        "Random, 5,000 × 10, 3 budgets": lambda: random_cmdp(5_000, 10, constraints=3, seed=1),
        "Random, 4,000 × 8, 3 budgets": lambda: random_cmdp(4_000, 8, constraints=3, seed=2),
        "Grid, 100 × 100, 2 budgets": lambda: grid(100, seed=1),
    }
    for name, build in builders.items():
        problem = build()
        seconds, result = time_plan(problem, clock, tolerance=TOLERANCE)
        storm, value = time_storm(problem, clock)
        yield {
            "Model": name,
            "plan, s": seconds,
            "Storm, s": storm,
            "Times as fast": storm / seconds,
            "plan's gap to the bound": result.plan.gap,
            "Storm's": abs(value - result.plan.dual_bound),
        }


def beside_highs(clock: Clock) -> Iterator[dict[str, object]]:
    builders = {name: build for name, (build, _) in PUBLISHED.items()}
    builders["Random, 200 × 10, 200 budgets"] = lambda: random_cmdp(200, 10, constraints=200, seed=1)
    for name, build in builders.items():
        problem = build()
        seconds, result = time_plan(problem, clock)
        program = occupancy_lp(problem)
        runs = [
            timed(lambda program=program, method=method: linprog(**program, method=method), 1, clock)
            for method in ("highs-ds", "highs-ipm")
        ]
        highs, solved = min((run for run in runs if run[1].success), key=lambda run: run[0])
        yield {
            "Model": name,
            "plan, ms": 1e3 * seconds,
            "HiGHS's better method, ms": 1e3 * highs,
            "Times as fast": highs / seconds,
            "Relative difference": abs(abs(solved.fun / result.objective.value) - 1),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_clock_option(parser)
    clock = parser.parse_args().clock
    print_table("Planning beside Storm", beside_storm(clock))
    print_table("Planning beside HiGHS", beside_highs(clock))


if __name__ == "__main__":
    main()
