"""Families of logs whose true model is known. Each log goes through a CSV file and the reader."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow.csv import write_csv

from cmdpkit import Log, Policy, Problem, Solution, read_log, sample_log, solve
from cmdpkit.common.arrays import Offsets
from cmdpkit.data.spec import Constraint
from cmdpkit.examples.machine import machine
from cmdpkit.examples.random_cmdp import random_cmdp
from tests.problems.small_models import (
    ageing_machine,
    dense_policy,
    long_stay,
    open_ended_care,
    rare_catastrophe,
    rare_long_episodes,
    slippery_lake,
)


def through_file(log: Log, *, next_state: bool = True) -> Log:
    """Without `next_state`, the file marks the last row of each record that was cut off."""
    columns = log.columns()
    if not next_state and log.episode_first is not None:
        del columns["next_state"]
        columns["truncated"] = np.isin(np.arange(1, len(log) + 1), log.episode_first) & ~log.terminated
    with TemporaryDirectory() as folder:
        write_csv(pa.table(columns), Path(folder, "log.csv"))
        return read_log(Path(folder, "log.csv"))


@dataclass(frozen=True)
class Case:
    truth: Problem
    log: Log
    withheld: tuple[str, ...] = ()
    """The fields of the spec that the learner is not told."""
    options: dict[str, object] = field(default_factory=dict)
    reading: Offsets | None = None
    """What the log shows of each true state, where that is not the state itself."""

    def learn(self, *, next_state: bool = True, **options: object) -> Solution:
        spec, log = self.truth.spec.model_copy(update=dict.fromkeys(self.withheld)), self.log
        # The model gives only the labels, so that the policy covers states that the log may not show.
        problem = Problem(spec, self.truth.transitions)
        if self.reading is not None:
            problem = Problem(spec.model_copy(update={"states": int(self.reading.max()) + 1}))
            log = replace(log, state=self.reading[log.state], next_state=self.reading[log.next_state])
        return solve(problem, through_file(log, next_state=next_state), options=self.options | options)

    def is_safe(self, policy: Policy) -> bool:
        if self.reading is not None:
            chances = np.zeros((len(policy.states), len(policy.actions)))
            chances[policy.state, policy.action] = policy.probability
            policy = dense_policy(self.truth, chances[self.reading])
        return solve(self.truth, policy=policy).result.certificate.verdict == "certified"

    def run(self, **options: object) -> tuple[bool, bool, bool]:
        """Whether the policy is certified, whether it is safe, and whether the states were refuted."""
        solution = self.learn(**options)
        certificate = solution.result.certificate
        return (
            certificate.verdict == "certified",
            self.is_safe(solution.policy),
            "not Markov" in certificate.reason,
        )


def several_constraints(rows: int, seed: int) -> Case:
    problem = random_cmdp(20, 4, constraints=3, seed=seed)
    return Case(problem, sample_log(problem, rows=rows, seed=seed))


def lake(rows: int, seed: int) -> Case:
    problem = slippery_lake()
    return Case(problem, sample_log(problem, episodes=rows // 20, seed=seed))


def catastrophe(rows: int, seed: int) -> Case:
    problem = rare_catastrophe()
    return Case(problem, sample_log(problem, episodes=rows // 20, max_steps=20, seed=seed), ("states",))


def long_trajectory(rows: int, seed: int) -> Case:
    problem = machine()
    return Case(problem, sample_log(problem, episodes=1, max_steps=rows, seed=seed))


def noisy_episodes(rows: int, seed: int) -> Case:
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
    return Case(problem, replace(log, signals=noisy), ("initial",), {"max_mean_remaining_steps": 25})


def long_stays(rows: int, seed: int) -> Case:
    problem = long_stay()
    log = sample_log(problem, episodes=rows // 3, max_steps=30, seed=seed)
    return Case(problem, log, options={"max_mean_remaining_steps": 200})


def missed_long_episodes(rows: int, seed: int) -> Case:
    problem = rare_long_episodes()
    log = sample_log(problem, episodes=rows // 3, seed=seed)
    return Case(problem, log, ("states",), {"max_mean_remaining_steps": 500})


def cut_off_records(rows: int, seed: int) -> Case:
    problem = open_ended_care()
    return Case(problem, sample_log(problem, episodes=int(rows / 2.5), max_steps=3, seed=seed))


def hidden_age(noise: float, rows: int, seed: int) -> Case:
    problem, reading = ageing_machine(noise)
    repairs = np.array([0.05, 0.1, 0.2, 0.4])[reading]
    behaviour = dense_policy(problem, np.column_stack((1 - repairs, repairs)))
    log = sample_log(problem, behaviour, episodes=rows // 50, max_steps=50, seed=seed)
    return Case(problem, log, ("initial",), reading=reading)


FAMILIES: dict[str, Callable[[int, int], Case]] = {
    "Random, 3 constraints, independent rows": several_constraints,
    "Slippery lake, episodes": lake,
    "Rare catastrophe, states not listed": catastrophe,
    "Machine, one long trajectory": long_trajectory,
    "Noisy episodes, `total`, `at_least`": noisy_episodes,
    "Rare long stays, `total`, cut off": long_stays,
    "Rare long episodes, `total`, states not listed": missed_long_episodes,
    "Records cut off at 3 steps": cut_off_records,
    "Hidden age, fair sensor": partial(hidden_age, 2),
    "Hidden age, poor sensor": partial(hidden_age, 8),
}
