"""Solving in the caller's own process, with no server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cmdpkit.algorithms import Output, default_algorithm, prepare
from cmdpkit.data.problem import Problem
from cmdpkit.data.transitions import Log
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.summary import format_input_notes, format_rules
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.policies import read_policy
from cmdpkit.tables.problems import read_problem
from cmdpkit.tasks.interface import Point

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Output):
    curves: list[Point]
    input_notes: tuple[str, ...]
    """Each thing that was inferred or repaired while the inputs were read."""

    @property
    def best_guess(self) -> AnyPolicy | None:
        """The policy of `result.best_guess`."""
        return self.alternatives.get("best_guess")

    @property
    def corners(self) -> list[AnyPolicy]:
        """For a frontier from a log, the policy of each of `result.frontier.corners`."""
        return [policy for name, policy in self.alternatives.items() if name.startswith("corner-")]

    def __repr__(self) -> str:
        parts = str(self.result), format_rules(self.policy), format_input_notes(self.input_notes)
        return "\n\n".join(filter(None, parts))


def solve(
    problem: Problem | Mapping[str, Any] | str | Path,
    data: "Log | pd.DataFrame | str | Path | None" = None,
    *,
    algorithm: str | None = None,
    policy: "AnyPolicy | pd.DataFrame | str | Path | None" = None,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: Callable[[float], object] | None = None,
) -> Solution:
    """Find the best policy within the budgets, or judge the given `policy`.

    The default algorithm is `evaluate` with a policy, `adaptive-dpdl` with a log of states,
    `policy-tree` with one of features, and otherwise `plan`.
    `progress` is called with the share of the work that is done. Bad input raises `InputError`.
    """
    problem = problem if isinstance(problem, Problem) else read_problem(problem)
    log = data if data is None or isinstance(data, Log) else read_log(data)
    policy = policy if policy is None or isinstance(policy, AnyPolicy) else read_policy(policy)
    has_features = log is not None and log.features is not None
    algorithm = algorithm or default_algorithm(
        has_data=log is not None, has_policy=policy is not None, has_features=has_features
    )
    task = prepare(algorithm, problem, log=log, policy=policy, options=options)
    curves: list[Point] = []

    def record(fraction: float, point: Point | None = None) -> None:
        if point is not None:
            curves.append({"index": len(curves), **point})
        if progress:
            progress(fraction)

    output = task.run(seed, record)
    notes = tuple(note for each in (problem, log, policy) if each is not None for note in each.notes)
    return Solution(output.result, output.policy, output.options, output.alternatives, curves, notes)
