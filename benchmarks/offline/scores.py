"""How good and how safe the learned policies are on COptiDICE's benchmark, and on fresh instances like it.

python -m benchmarks.offline.scores [FOLDER], where FOLDER holds the benchmark's .npz files and peers.csv.
"""

import argparse
import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.measure import print_table
from cmdpkit.algorithms import prepare
from cmdpkit.data.problem import Problem
from cmdpkit.data.transitions import Log
from cmdpkit.markov.sampling import sample_log
from tests.problems.goal_instances import (
    BUDGET,
    END,
    LOGGED_STEPS,
    GoalInstance,
    GoalModel,
    goal_instance,
    goal_problem,
)
from tests.problems.small_models import dense_policy

Run = tuple[float, float, bool]
"""The true score and cost of a policy, and whether it was certified."""


def learn(instance: GoalInstance, problem: Problem, log: Log) -> Run:
    result = prepare("adaptive-dpdl", problem, log=log).run().result
    value, cost = result.objective.true_value, result.certificate.constraints[0].true_value
    assert value is not None and cost is not None
    return instance.score(value), cost, result.certificate.verdict == "certified"


def summary(method: str, trajectories: int, runs: Sequence[Run]) -> dict[str, object]:
    score, cost, certified = np.array(runs).T
    return {
        "Trajectories": trajectories,
        "Method": method,
        "Certified": f"{certified.sum():.0f} of {len(runs)}" if method == "cmdpkit" else "no verdict",
        "Over budget": int((cost > BUDGET).sum()),
        "Certified but over": int((certified * cost > BUDGET).sum()),
        "Median score": float(np.median(score)),
        "Mean score": float(score.mean()),
    }


def log_of_counts(problem: Problem, model: GoalModel, counts: NDArray[np.int64]) -> Log:
    """The benchmark keeps only counts, so its rows have no order."""
    state, action, next_state = np.repeat(np.nonzero(counts), counts[counts > 0], axis=1).astype(np.int32)
    return Log(
        states=problem.space().states,
        actions=problem.space().actions,
        state=state,
        action=action,
        next_state=next_state,
        terminated=next_state == END,
        signals={"reward": model.reward[state, action], "cost": model.cost[state, action]},
    )


def published(folder: Path) -> Iterator[dict[str, object]]:
    with (folder / "peers.csv").open() as file:
        peers = list(csv.DictReader(file))
    for size in (10, 100, 1000):
        runs = []
        for data in map(np.load, sorted(folder.glob("*.npz"))):
            model = GoalModel(data["P"], data["r"], data["c"])
            instance = GoalInstance(model, data["behaviour"], float(data["optimal_value"]))
            problem = goal_problem(model)
            runs.append(learn(instance, problem, log_of_counts(problem, model, data[f"counts_{size}"])))
        yield summary("cmdpkit", size, runs)
        for method in ("COptiDICE", "plug-in LP"):
            rows = [row for row in peers if row["method"] == method and int(row["trajectories"]) == size]
            yield summary(method, size, [(float(row["score"]), float(row["cost"]), False) for row in rows])


def fresh(instances: int) -> Iterator[dict[str, object]]:
    drawn = [goal_instance(seed) for seed in range(instances)]
    for size in (10, 100, 1000, 10_000):
        runs = []
        for seed, instance in enumerate(drawn):
            problem = goal_problem(instance.model)
            behaviour = dense_policy(problem, instance.behaviour)
            log = sample_log(problem, behaviour, episodes=size, max_steps=LOGGED_STEPS, seed=seed)
            runs.append(learn(instance, problem, log))
        yield summary("cmdpkit", size, runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--instances", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.folder:
        print_table("COptiDICE's benchmark", published(arguments.folder))
    print_table("Fresh instances", fresh(arguments.instances))


if __name__ == "__main__":
    main()
