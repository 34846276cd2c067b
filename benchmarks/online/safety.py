"""How often online learning ends on a safe policy, and how often a frozen policy's certificate is wrong.

The default constants were chosen on other seeds than these.
"""

import argparse
from dataclasses import replace

import numpy as np

from benchmarks.measure import print_table
from cmdpkit.algorithms import prepare
from cmdpkit.certificates.betting import upper_bound
from cmdpkit.data.problem import Problem
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.examples.uopt_benchmark import uopt_benchmark
from tests.online.problems import frozen_lake

FIRST_SEED = 2000
HORIZON = {"type": "finite_horizon", "horizon": 10}


def noisy(seed):
    """Each outcome pays 0 or 1, and any state may come first."""
    problem, rng = uopt_benchmark(independent=3, seed=seed), np.random.default_rng(seed)
    table = problem.transitions
    signals = {name: 1.0 * (rng.random(len(mean)) < mean) for name, mean in table.signals.items()}
    spec = problem.spec.model_copy(update={"initial": dict.fromkeys(table.states, 1 / len(table.states))})
    return Problem(spec, replace(table, signals=signals))


FAMILIES = {
    "The paper's benchmark": lambda seed: uopt_benchmark(seed=seed),
    "The same, 1 independent constraint": lambda seed: uopt_benchmark(independent=1, seed=seed),
    "The same, 3 independent constraints": lambda seed: uopt_benchmark(independent=3, seed=seed),
    "The same, with noisy signals and a random start": noisy,
    "`random_cmdp`, 1 constraint": lambda seed: random_cmdp(30, 3, criterion=HORIZON, seed=seed),
    "`random_cmdp`, 3 constraints": lambda seed: random_cmdp(
        30, 3, constraints=3, criterion=HORIZON, seed=seed
    ),
    "FrozenLake 8 × 8, horizon 100": lambda seed: frozen_lake("FrozenLake8x8-v1", 100, 0.05),
}


def ending(family, seeds, **options):
    results = [
        prepare("uopt-rpgpd", FAMILIES[family](seed), options=options).run(seed).result
        for seed in range(FIRST_SEED, FIRST_SEED + seeds)
    ]
    gaps = [each.online.gap / each.online.optimum for each in results]
    unsafe = [each.online.unsafe_episodes / each.online.episodes for each in results]
    return {
        "Ends safe": f"{sum(each.certificate.verdict == 'certified' for each in results)} of {seeds}",
        "Median gap": f"{np.median(gaps):.2%}",
        "Worst gap": f"{max(gaps):.2%}",
        "Unsafe episodes": f"{np.mean(unsafe):.1%}",
    }


def calibration_rows(runs=1000, risk=0.025):
    """The risk is that of a learner's first frozen policy at 95%. Totals are 0 or 1."""
    rng, looks = np.random.default_rng(FIRST_SEED), np.unique(np.geomspace(10, 100_000, 200).astype(int))
    for budget in (0.5, 0.05, 0.002):

        def certified(chance, budget=budget):
            hits = rng.binomial(np.diff(looks, prepend=0), chance, (runs, len(looks))).cumsum(axis=1)
            mean, scatter = hits / looks, hits * (1 - hits / looks)
            ours = np.vectorize(upper_bound)(looks, mean, scatter, 1.0, risk)
            return ours <= budget, mean + 1.645 * np.sqrt(scatter) / looks <= budget

        (ours, normal), (safe, _) = certified(budget * 1.001), certified(budget / 2)
        yield {
            "Budget": budget,
            "Wrongly certified": f"{ours.any(axis=1).mean():.1%}",
            "By a 95% normal bound": f"{normal.any(axis=1).mean():.1%}",
            "Episodes to certify half the budget": int(np.median(looks[safe.argmax(axis=1)])),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=60)
    seeds = parser.parse_args().seeds
    rows = ({"Problem": name} | ending(name, seeds // 3 if "Lake" in name else seeds) for name in FAMILIES)
    print_table("Default options, 10⁵ episodes", rows)
    family = "The same, 3 independent constraints"
    variants = [{"episodes": 1000}, {"episodes": 10_000}, {"margin_scale": 0}]
    rows = ({"Options": f"`{options}`"} | ending(family, seeds // 3, **options) for options in variants)
    print_table("The benchmark with 3 independent constraints", rows)
    print_table("A policy 0.1% over budget, looked at 200 times up to 10⁵ episodes", calibration_rows())


if __name__ == "__main__":
    main()
