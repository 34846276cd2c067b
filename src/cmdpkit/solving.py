"""Solving in the caller's own process, with no server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cmdpkit.algorithms import Output, default_algorithm, prepare
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.policies.protocol import AnyPolicy, Cases
from cmdpkit.results.in_use import Decision
from cmdpkit.results.summary import format_input_notes, format_rules
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.policies import read_policy
from cmdpkit.tables.problems import read_problem
from cmdpkit.tasks.interface import Point

if TYPE_CHECKING:
    import pandas as pd

    from cmdpkit.online.trial import Trial


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Output):
    curves: list[Point]
    input_notes: tuple[str, ...]
    """Each thing that was inferred or repaired while the inputs were read."""
    spec: Spec
    features: tuple[str, ...]
    """Those of the log, if it has any."""

    @property
    def best_guess(self) -> AnyPolicy | None:
        """The policy of `result.best_guess`."""
        return self.alternatives.get("best_guess")

    @property
    def corners(self) -> list[AnyPolicy]:
        """For a frontier from a log, the policy of each of `result.frontier.corners`."""
        return [policy for name, policy in self.alternatives.items() if name.startswith("corner-")]

    def decide(
        self, rows: Cases, *, which: str | None = None, rng: np.random.Generator | int | None = None
    ) -> list[Decision]:
        """An action and its propensity for each row. An unknown state takes the spec's `fallback`."""
        from cmdpkit.deciding import decide

        return decide(
            self._policy(which), rows, fallback=self.spec.fallback, horizon=self.spec.horizon, rng=rng
        )

    def trial(self, options: Mapping[str, Any] | None = None, *, which: str | None = None) -> "Trial":
        """A trial of the policy, with this job's budgets, confidence and promises."""
        from cmdpkit.online.trial import Trial
        from cmdpkit.online.trials.terms import options_of_job, with_limits_of

        policy, spec = self._policy(which), with_limits_of(self.spec, self.result, which)
        options = options_of_job(dict(self.options)) | dict(options or {})
        return Trial(spec, policy, options, features=self.features)

    def _policy(self, which: str | None) -> AnyPolicy:
        if (policy := self.alternatives.get(which) if which else self.policy) is None:
            raise InputError(f"this solution has no {which or 'policy'}", field="which" if which else None)
        return policy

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
    features = log.features.names if log is not None and log.features else ()
    algorithm = algorithm or default_algorithm(
        has_data=log is not None, has_policy=policy is not None, has_features=bool(features)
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
    return Solution(**vars(output), curves=curves, input_notes=notes, spec=problem.spec, features=features)
