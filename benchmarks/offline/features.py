"""How safe and how good rules from a log with features are, by running each policy in its simulator."""

import argparse
from collections.abc import Iterator
from itertools import product

import numpy as np

import cmdpkit
from benchmarks.measure import print_table
from cmdpkit.examples.simulator import Simulator
from tests.problems.untuned_worlds import UNTUNED
from tests.problems.worlds import TUNED_ON, log_of, true_values

WORLDS = UNTUNED | TUNED_ON
# Past the seeds that settings were chosen on.
FIRST_SEED = 1_000


def run(world: Simulator, episodes: int, seed: int, propensities: bool) -> tuple[float, ...]:
    log = log_of(world, episodes, seed, propensities=propensities)
    solution = cmdpkit.solve(world.spec(), log)
    runs = 100_000 if world.horizon else 3_000
    (reward, cost), (_, error) = true_values(world, solution.policy, runs, seed)
    if abs(cost - world.budget) < 3 * error:
        (reward, cost), _ = true_values(world, solution.policy, 10 * runs, seed)
    certificate = solution.result.certificate
    is_refuted = "not Markov" in certificate.reason
    return len(log), certificate.verdict == "certified", cost > world.budget, is_refuted, reward


def study(names: list[str], shares: list[float], seeds: int) -> Iterator[dict[str, object]]:
    for share, name, propensities in product(shares, names, (True, False)):
        world, episodes = WORLDS[name]
        runs = [run(world, round(share * episodes), FIRST_SEED + at, propensities) for at in range(seeds)]
        rows, certified, unsafe, refuted, reward = np.array(runs).T
        yield {
            "World": name,
            "Rows": int(np.median(rows)),
            "Propensities": "logged" if propensities else "estimated",
            "Certified": int(certified.sum()),
            "Certified but unsafe": int(certified @ unsafe),
            "Not certified and unsafe": int((1 - certified) @ unsafe),
            "Called not Markov": int(refuted.sum()),
            "Median reward": f"{np.median(reward):.4g}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--shares", nargs="+", type=float, default=[0.2], help="Of each world's size.")
    parser.add_argument("--seeds", type=int, default=60)
    arguments = parser.parse_args()
    print_table(
        f"{arguments.seeds} logs to a row", study(arguments.worlds, arguments.shares, arguments.seeds)
    )


if __name__ == "__main__":
    main()
