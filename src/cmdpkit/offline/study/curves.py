"""The progress and the learning curves of a job that makes an unknown number of solves."""

import math
from collections.abc import Mapping

from cmdpkit.common.arrays import Floats
from cmdpkit.data.spec import Spec
from cmdpkit.offline.engines.deviation import Payoffs, SaddleSolution, Watch
from cmdpkit.results.result import Result
from cmdpkit.tasks.interface import Progress

# Each solve is taken to be this share of the work that is left, since the number of rounds is not known.
SHARE_OF_A_SOLVE = 0.1


class CurveWriter:
    """`iteration` counts the engines' iterations over all the solves."""

    def __init__(self, spec: Spec, progress: Progress) -> None:
        self._spec, self._progress = spec, progress
        self._solves, self._fraction = 0, 0.0
        self._before, self._iteration = 0, 0

    def tick(self) -> None:
        self._progress(self._fraction)

    def watch(self, payoffs: Payoffs, psi: float) -> Watch:
        """For the solve that is about to start. `payoffs` has no pessimism in it."""
        done, self._before = self._solves, self._iteration
        self._solves += 1

        def watch(fraction: float, solution: SaddleSolution | None) -> None:
            self._fraction = max(self._fraction, 1 - (1 - SHARE_OF_A_SOLVE) ** (done + fraction))
            if solution is None:
                self.tick()
            else:
                costs = {"value": payoffs.costs @ solution.occupancy, "lambda": solution.multipliers}
                self.add(
                    float(payoffs.reward @ solution.occupancy), costs, psi=psi, iterations=solution.iterations
                )

        return watch

    def add(self, reward: float, costs: Mapping[str, Floats], *, psi: float, iterations: int = 0) -> None:
        """One point. `costs` holds a number of each kind for each budget."""
        point = {"psi": psi, "objective": self._spec.objective_sign * reward}
        for kind, numbers in costs.items():
            for budget, number in zip(self._spec.budgets, numbers.tolist(), strict=True):
                name = f"{kind}:{budget.signal}"
                if kind == "lambda":
                    point[name] = point.get(name, 0) + number
                else:
                    point.setdefault(name, number * budget.sign)
        self._emit(point, self._before + iterations)

    def finish(self, result: Result, psi: float) -> None:
        """The last point is about the policy that is returned."""
        point = {"psi": psi, "objective": result.objective.value}
        for report in result.certificate.constraints:
            point.setdefault(f"value:{report.signal}", report.value)
            point.setdefault(f"bound:{report.signal}", report.bound)
        self._fraction = 1.0
        self._emit(point, self._iteration)

    def _emit(self, point: Mapping[str, float | None], iteration: int) -> None:
        self._iteration = max(self._iteration + 1, iteration)
        known = {
            name: float(each) for name, each in point.items() if each is not None and math.isfinite(each)
        }
        self._progress(self._fraction, {"iteration": self._iteration} | known)
