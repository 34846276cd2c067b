"""How often a policy that is certified at 95% confidence breaks a budget on the true model."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.measure import print_table
from benchmarks.offline_problems import long_stay, rare_catastrophe, slippery_lake
from cmdpkit.algorithms import Output, prepare
from cmdpkit.examples.machine import machine
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.problem import Problem
from cmdpkit.sampling import sample_log
from cmdpkit.spec import Constraint
from cmdpkit.transitions import Log


@dataclass(frozen=True)
class Trial:
    truth: Problem
    log: Log
    withheld: tuple[str, ...] = ()
    """The fields of the spec that the learner is not told."""

    def learn(self, basis: str = "large_sample") -> Output:
        spec = self.truth.spec.model_copy(update=dict.fromkeys(self.withheld))
        # The model gives only the labels, so that the policy covers states that the log may not show.
        problem = Problem(spec, self.truth.transitions)
        return prepare("adaptive-dpdl", problem, log=self.log, options={"basis": basis}).run()

    def run(self, basis: str = "large_sample") -> tuple[bool, bool]:
        """Whether the policy is certified, and whether it is safe."""
        output = self.learn(basis)
        exact = prepare("evaluate", self.truth, policy=output.policy).run().result.certificate
        return output.result.certificate.verdict == "certified", exact.verdict == "certified"


def several_constraints(rows: int, seed: int) -> Trial:
    problem = random_cmdp(20, 4, constraints=3, seed=seed)
    return Trial(problem, sample_log(problem, rows=rows, seed=seed))


def lake(rows: int, seed: int) -> Trial:
    problem = slippery_lake()
    return Trial(problem, sample_log(problem, episodes=rows // 20, seed=seed))


def catastrophe(rows: int, seed: int) -> Trial:
    problem = rare_catastrophe()
    return Trial(problem, sample_log(problem, episodes=rows // 20, max_steps=20, seed=seed), ("states",))


def long_trajectory(rows: int, seed: int) -> Trial:
    problem = machine()
    return Trial(problem, sample_log(problem, episodes=1, max_steps=rows, seed=seed))


def noisy_episodes(rows: int, seed: int) -> Trial:
    """No discount, an unknown start, cut-off episodes, signals of 0 or 1, and a floor on what is spared."""
    drawn = random_cmdp(10, 3, criterion={"type": "total"}, seed=seed)
    table = drawn.transitions
    assert table is not None
    spared = 1 - table.signals["cost_1"]
    floor = Constraint(signal="spared", at_least=20 - (drawn.spec.constraints[0].at_most or 0) - 1)
    changes = {
        "constraints": [floor],
        "ranges": {"spared": (0, 1)},
        "initial": dict.fromkeys(table.states, 0.1),
    }
    signals = {"reward": table.signals["reward"], "spared": spared}
    problem = Problem(drawn.spec.model_copy(update=changes), replace(table, signals=signals))
    log, rng = (
        sample_log(problem, episodes=rows // 16, max_steps=30, seed=seed),
        np.random.default_rng([seed, 1]),
    )
    noisy = {name: (rng.random(len(log)) < mean).astype(np.float64) for name, mean in log.signals.items()}
    return Trial(problem, replace(log, signals=noisy), ("initial",))


def long_stays(rows: int, seed: int) -> Trial:
    problem = long_stay()
    return Trial(problem, sample_log(problem, episodes=rows // 3, max_steps=30, seed=seed))


FAMILIES: dict[str, Callable[[int, int], Trial]] = {
    "Random, 3 constraints, independent rows": several_constraints,
    "Slippery lake, episodes": lake,
    "Rare catastrophe, states not listed": catastrophe,
    "Machine, one long trajectory": long_trajectory,
    "Noisy episodes, `total`, `at_least`": noisy_episodes,
    "Rare long stays, `total`, cut off": long_stays,
}
SIZES = (2_000, 20_000, 200_000)


def study(seeds: range, sizes: list[int], basis: str) -> Iterator[dict[str, object]]:
    for name, family in FAMILIES.items():
        for rows in sizes:
            certified, safe = np.array([family(rows, seed).run(basis) for seed in seeds]).T
            yield {
                "Family": name,
                "Rows": rows,
                "Certified": f"{certified.mean():.1%}",
                "Certified but unsafe": f"{(certified & ~safe).mean():.1%}",
                "Not certified and unsafe": f"{(~certified & ~safe).mean():.1%}",
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    parser.add_argument("--basis", default="large_sample")
    arguments = parser.parse_args()
    rows = study(range(arguments.seeds), arguments.rows, arguments.basis)
    print_table(f"Calibration of {arguments.basis}, {arguments.seeds} seeds to a cell", rows)


if __name__ == "__main__":
    main()
