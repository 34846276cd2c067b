"""How the time and memory of `plan` grow with the states. Each model runs in a process of its own.

The time is that of the job. The peak memory also covers building and checking the model.
"""

import argparse
from collections.abc import Iterator

from benchmarks.measure import in_fresh_process, print_table, timed
from cmdpkit.algorithms import prepare
from cmdpkit.examples.grid import grid
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.results.result import Result


def random_family(**criterion):
    return lambda states: random_cmdp(states, 4, constraints=2, criterion=criterion)


# Each family, and the most states that it is run with by default.
FAMILIES = {
    "Random, γ = 0.95": (random_family(type="discounted", gamma=0.95), 10**6),
    "Random, γ = 0.9999": (random_family(type="discounted", gamma=0.9999), 10**5),
    "Random, total": (random_family(type="total"), 10**5),
    "Random, average": (random_family(type="average"), 10**5),
    "Random, 20 steps": (random_family(type="finite_horizon", horizon=20), 10**5),
    "Grid, γ = 0.99": (lambda states: grid(round(states**0.5)), 10**5),
    "Grid, total": (lambda states: grid(round(states**0.5), gamma=None), 10**5),
}


def time_job(family: str, states: int) -> tuple[float, Result]:
    build = FAMILIES[family][0]
    prepare("plan", build(400)).run()  # loads the kernels
    problem = build(states)
    return timed(lambda: prepare("plan", problem).run().result)


def growth(everything: bool) -> Iterator[dict[str, object]]:
    for family, (_, most) in FAMILIES.items():
        for states in (size for size in (10**4, 10**5, 10**6) if everything or size <= most):
            (seconds, result), memory = in_fresh_process(time_job, family, states)
            yield {
                "Model": family,
                "States": states,
                "Seconds": seconds,
                "µs a state": 1e6 * seconds / states,
                "Rounds": result.plan.iterations,
                "Peak MB": memory,
                "Outcome": result.outcome,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="run every family up to a million states")
    print_table("Planning as the model grows: 4 actions, 2 budgets", growth(parser.parse_known_args()[0].all))


if __name__ == "__main__":
    main()
