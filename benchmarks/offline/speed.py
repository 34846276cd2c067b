"""The time and peak memory of whole jobs on a log in memory, up to the certificate."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cmdpkit
from benchmarks.measure import in_fresh_process, print_table, timed
from cmdpkit.examples.machine import machine
from cmdpkit.examples.pump import Pump
from cmdpkit.examples.random_cmdp import random_cmdp

Job = tuple[cmdpkit.Problem | dict[str, Any], cmdpkit.Log, dict[str, Any]]


def random_job(states: int, rows: int, **options: str) -> Job:
    drawn = random_cmdp(states, 4, constraints=2)
    anywhere = dict.fromkeys(drawn.space().states, 1 / states)
    problem = cmdpkit.Problem(drawn.spec.model_copy(update={"initial": anywhere}), drawn.transitions)
    return cmdpkit.Problem(problem.spec), cmdpkit.sample_log(problem, rows=rows), options


def icu_job() -> Job:
    from examples.icu_sepsis_dose import PROMISE, icu_sepsis

    problem, ward, clinicians = icu_sepsis()
    return problem, cmdpkit.sample_log(ward, clinicians, episodes=170_000), PROMISE


def mountain_car_job(episodes: int = 1_000, bins: int = 60) -> Job:
    """Gymnasium's car on a grid of bins. A driver who seldom changes the pedal seldom reaches the flag."""
    import gymnasium

    env, rng, rows = gymnasium.make("MountainCar-v0"), np.random.default_rng(0), []
    low, high = env.observation_space.low, env.observation_space.high  # type: ignore[attr-defined]
    for episode in range(episodes):
        (seen, _), action = env.reset(seed=episode), 1
        for step in range(200):
            action = int(rng.integers(3)) if rng.random() < 0.06 else action
            after, _, ended, _, _ = env.step(action)
            state, following = ((np.array([seen, after]) - low) / (high - low) * bins).astype(int) @ (
                bins + 1,
                1,
            )
            rows.append((episode, step, state, action, following, 100.0 * ended, float(action != 1), ended))
            seen = after
            if ended:
                break
    names = ["episode", "step", "state", "action", "next_state", "prize", "fuel", "terminated"]
    spec = {
        "criterion": {"type": "discounted", "gamma": 0.99},
        "maximize": "prize",
        "constraints": [{"signal": "fuel", "at_most": 60}],
        "ranges": {"fuel": [0, 1]},
    }
    return spec, cmdpkit.read_log(pd.DataFrame(rows, columns=names)), {}


def pump_job(rows: int, features: int) -> Job:
    """All but three of the features are noise."""
    pump, rng = Pump(), np.random.default_rng(0)
    columns = pump.log(rows // pump.recorded_steps, rng)
    noise = {f"sensor_{at}": rng.normal(size=rows) for at in range(features - len(pump.features))}
    return pump.spec(), cmdpkit.read_log(pd.DataFrame(columns | noise), features=[*pump.features, *noise]), {}


JOBS: dict[str, Callable[[], Job]] = {
    "Random, 50 states": partial(random_job, 50, 500_000),
    "Random, 50 states, `sample`": partial(random_job, 50, 500_000, gradient="sample"),
    "Random, 50 states, `finite_sample`": partial(random_job, 50, 500_000, basis="finite_sample"),
    "Random, 2,500 states": partial(random_job, 2_500, 1_000_000),
    "Random, 20,000 states": partial(random_job, 20_000, 10_000_000),
    "Random, 100,000 states": partial(random_job, 100_000, 150_000),
    "Mountain car, binned": mountain_car_job,
    "ICU-Sepsis": icu_job,
    "Pump, 10 features": partial(pump_job, 200_000, 10),
    "Pump, 30 features": partial(pump_job, 2_000_000, 30),
}


def measure(name: str) -> dict[str, object]:
    problem, log, options = JOBS[name]()
    # A small job first loads the libraries and kernels, as a service's worker has.
    if log.features is None:
        cmdpkit.solve(
            machine(),
            cmdpkit.sample_log(machine(), episodes=50),
            options=options | {"max_mean_remaining_steps": 1_000},
        )
    else:
        cmdpkit.solve(*pump_job(3_000, 3)[:2])
    start = time.process_time()
    seconds, solution = timed(lambda: cmdpkit.solve(problem, log, options=options))
    return {
        "Log": name,
        "Rows": len(log),
        "Verdict": solution.result.certificate.verdict,
        "Seconds": seconds,
        "CPU seconds": time.process_time() - start,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="Run the logs whose name has this in it.")
    only = parser.parse_args().only
    runs = (in_fresh_process(measure, name) for name in JOBS if only in name)
    print_table("Learning from a log", (row | {"Peak MB": memory} for row, memory in runs))


if __name__ == "__main__":
    main()
