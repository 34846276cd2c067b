"""The progress and the learning curves of a job that makes an unknown number of solves."""

from collections.abc import Mapping

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.data.spec import Spec
from cmdpkit.results.result import Result
from cmdpkit.tasks.interface import Progress, curve_point

# Each solve is taken to be this share of the work that is left, since the number of rounds is not known.
SHARE_OF_A_SOLVE = 0.06


class CurveWriter:
    """`iteration` counts the iterations over all the solves."""

    def __init__(self, spec: Spec, progress: Progress) -> None:
        self._spec, self._progress = spec, progress
        self._solves, self._fraction = -1, 0.0
        self._before, self._iteration = 0, 0

    def tick(self) -> None:
        self._progress(self._fraction)

    def start_solve(self) -> None:
        self._solves, self._before = self._solves + 1, self._iteration
        self.advance(0)

    def advance(self, fraction: float) -> None:
        """This share of the current solve is done."""
        self._fraction = max(self._fraction, 1 - (1 - SHARE_OF_A_SOLVE) ** (self._solves + fraction))
        self.tick()

    def add(self, reward: float, costs: Mapping[str, Floats], iterations: int = 0, **others: float) -> None:
        """One point. `costs` holds a number of each kind for each budget."""
        spec, signs = self._spec, [budget.sign for budget in self._spec.budgets]
        by_budget = {kind: each if kind == "lambda" else each * signs for kind, each in costs.items()}
        self._emit(self._before + iterations, spec.objective_sign * reward, by_budget, others)

    def finish(self, result: Result, others: Mapping[str, float]) -> None:
        """The last point is about the policy that is returned."""
        reports, self._fraction = result.certificate.constraints, 1.0
        by_budget = {
            kind: np.array([getattr(each, kind) for each in reports], float) for kind in ("value", "bound")
        }
        self._emit(self._iteration, float(np.array(result.objective.value, float)), by_budget, others)

    def _emit(
        self, iteration: int, objective: float, by_budget: Mapping[str, Floats], others: Mapping[str, float]
    ) -> None:
        self._iteration = max(self._iteration + 1, iteration)
        self._progress(
            self._fraction, {**curve_point(self._spec, self._iteration, objective, **by_budget), **others}
        )
