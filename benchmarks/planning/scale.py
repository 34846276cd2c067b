"""How the time and memory of `plan` grow with the states. Each model runs in a process of its own.

The time is that of the job. The peak memory also covers building and checking the model.
"""

import argparse
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from benchmarks.measure import Clock, add_clock_option, in_fresh_process, print_table, timed
from cmdpkit import from_arrays
from cmdpkit.algorithms import prepare
from cmdpkit.data.problem import Problem
from cmdpkit.examples.grid import grid
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.results.result import Result


def random_family(**criterion):
    return lambda states: random_cmdp(states, 4, constraints=2, criterion=criterion)


def queue(states: int) -> Problem:
    """Three speeds of service, with a budget on the mean cost that lets the queue drain."""
    grows, cost = np.array([0.7, 0.45, 0.2]), np.array([0.0, 1, 3])
    length = np.arange(states)
    up, down = (
        csr_array((np.ones(states), (length, (length + change).clip(0, states - 1))), shape=(states, states))
        for change in (1, -1)
    )
    spec = {
        "criterion": {"type": "average"},
        "initial": {0: 1},
        "minimize": "length",
        "constraints": [{"signal": "cost", "at_most": 1.3}],
    }
    signals = {"length": 1.0 * length, "cost": np.tile(cost, (states, 1))}
    return from_arrays(
        [each * up + (1 - each) * down for each in grows], signals, spec, layout="pymdptoolbox"
    )


# Each family, and the fewest states that it is run with.
FAMILIES = {
    "Random, γ = 0.95": (random_family(type="discounted", gamma=0.95), 10**4),
    "Random, γ = 0.9999": (random_family(type="discounted", gamma=0.9999), 10**4),
    "Random, total": (random_family(type="total"), 10**4),
    "Random, average": (random_family(type="average"), 10**4),
    "Random, 20 steps": (random_family(type="finite_horizon", horizon=20), 10**4),
    "Grid, γ = 0.99": (lambda states: grid(round(states**0.5)), 10**4),
    "Grid, total": (lambda states: grid(round(states**0.5), gamma=None), 10**4),
    "Queue, average": (queue, 3_000),
}
# Only these go on to a third size by default.
FAR = ("Grid, γ = 0.99", "Grid, total", "Queue, average")


def time_job(family: str, states: int, clock: Clock) -> tuple[float, Result]:
    build = FAMILIES[family][0]
    prepare("plan", build(400)).run()  # loads the kernels
    problem = build(states)
    return timed(lambda: prepare("plan", problem).run().result, clock=clock)


def growth(only: str, everything: bool, clock: Clock) -> Iterator[dict[str, object]]:
    for family in (each for each in FAMILIES if each.startswith(only)):
        before = None
        for power in range(3 if everything or family in FAR else 2):
            states = FAMILIES[family][1] * 10**power
            (seconds, result), memory = in_fresh_process(time_job, family, states, clock)
            yield {
                "Model": family,
                "States": states,
                "Seconds": seconds,
                "Times the size before": seconds / before if before else "",
                "Rounds": result.plan.iterations,
                "Peak MB": memory,
                "Outcome": result.outcome,
            }
            before = seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="run every family at three sizes")
    parser.add_argument("--only", default="", help="the start of a family's name, such as Grid")
    add_clock_option(parser)
    arguments = parser.parse_args()
    print_table("Planning as the model grows", growth(arguments.only, arguments.all, arguments.clock))


if __name__ == "__main__":
    main()
