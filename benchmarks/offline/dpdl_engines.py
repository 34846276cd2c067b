"""The speed of DPDL's two engines: the counts engine beside HiGHS, and a step of Algorithm 1."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.measure import print_table, timed
from cmdpkit.offline.engines.exact.engine import CountsEngine
from cmdpkit.offline.engines.sampled.engine import SampleEngine
from tests.offline.engines.problems import draw_log, linear_programme, random_problem

PSI = 16
STEPS = 10**7
SEED = 100
Row = dict[str, object]


def counts_rows() -> Iterator[Row]:
    flow, goal = random_problem(400)
    CountsEngine(flow).solve(goal, PSI)  # loads the kernel
    for states, discount in [(50, 0.95), (700, 0.95), (2_500, 0.95), (2_500, 0.99), (20_000, 0.99)]:
        flow, goal = random_problem(states, discount=discount, seed=SEED)
        engine = CountsEngine(flow)
        cold, solution = timed(partial(engine.solve, goal, PSI))
        warm, _ = timed(partial(engine.solve, replace(goal, limits=0.99 * goal.limits), PSI))
        row: Row = {"States": states, "γ": discount, "Cold (s)": cold, "Limits 1% lower, warm (s)": warm}
        row |= {"Converged": solution.converged, "HiGHS (s)": "not run", "Speed-up": "", "Relative error": ""}
        if states <= 2_500:
            # Its simplex method is the quicker only on the smallest.
            method = "highs-ds" if states <= 50 else "highs-ipm"
            seconds, peer = timed(partial(linear_programme, flow, goal, PSI, method))
            error = abs(solution.objective / peer.fun + 1)
            row |= {"HiGHS (s)": seconds, "Speed-up": seconds / cold, "Relative error": error}
        yield row


def step_rows() -> Iterator[Row]:
    for psi, spread in [(32, "slack"), (3, "tight")]:
        seconds = {}
        for states in (100, 10_000):
            flow, goal, rows = draw_log(*random_problem(states, seed=SEED), max(500_000, 400 * states))
            rng = np.random.default_rng(0)
            SampleEngine(flow, rows, rng, 100).solve(goal, psi)
            seconds[states], _ = timed(partial(SampleEngine(flow, rows, rng, STEPS).solve, goal, psi), 3)
            yield {
                "States": states,
                "Limit on Σ x/μ̂": spread,
                "Million steps a second": STEPS / seconds[states] / 1e6,
                "Time against 100 states": seconds[states] / seconds[100],
            }


def main() -> None:
    print_table(f"Counts engine: one solve at ψ = {PSI}, 4 actions, 2 constraints", counts_rows())
    print_table("Sample engine: 10⁷ steps with 2 constraints and 100 curve points", step_rows())


if __name__ == "__main__":
    main()
