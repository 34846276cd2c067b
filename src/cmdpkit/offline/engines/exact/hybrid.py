"""Large saddle problems, where a factorisation fills in: the primal-dual hybrid gradient method.

It is the restarted, reflected Halpern form, in the metric of `hybrid_steps.Metric`. An iteration is one
pass over the matrix.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, eigsh

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.engines.deviation import Watch
from cmdpkit.offline.engines.exact.hybrid_steps import Metric, halpern_steps
from cmdpkit.offline.engines.exact.saddle import Saddle, SaddlePoint

# Far below a log's sampling error. The first is a share of the flow, and the second is for each step on the
# paper's scale. The leak sums many small errors that cancel, so it is allowed more.
LEAK_TOLERANCE, TOLERANCE = 5e-4, 1e-4
MAX_ITERATIONS = 20_000
ITERATIONS_PER_CHECK = 48
# Restart when the step has shrunk this much, or stalls after shrinking, or is this share of all the work.
SHRUNK, STALLED, OVERDUE = 0.2, 0.8, 0.36
# How far a restart moves the balance between the steps of x and y towards the one that it observed.
BALANCE_GAIN = 0.3
# A pair may pay soon if its advantage would, after this many times its last change, be this near to 0.
LOOK_AHEAD, NEARLY = 2, 0.1
# Lanczos approaches the norm from below, and a step that is too long diverges.
NORM_TOLERANCE, NORM_MARGIN = 0.02, 1.05
# Keeps the metric definite where no episode ends, a cost is constant, or a state only returns to itself.
LEAST_CURVATURE = 1e-9


class Point(NamedTuple):
    x: Floats
    y: Floats

    def copy(self) -> "Point":
        return Point(self.x.copy(), self.y.copy())


class HybridGradient:
    def __init__(self, states: int, logged: Floats, slack: float) -> None:
        """`logged` is the reference's occupancy over the usable pairs. `slack` multiplies the tolerances."""
        self._states, self._logged, self._slack = states, logged, slack
        self._point: Point | None = None
        self._balance = 1.0

    def solve(self, saddle: Saddle, watch: Watch) -> SaddlePoint:
        x, y = self._point or (np.zeros(len(saddle.caps)), np.zeros(len(saddle.bounds)))
        point = Point(x.clip(0, saddle.caps), y.clip(saddle.lower, saddle.upper))
        iterations = refit_at = 0
        error = self._error(saddle, point)
        while error > 1 and iterations < MAX_ITERATIONS:
            if iterations >= refit_at:
                metric = fit_metric(saddle.matrix, self._states, self._weights(saddle, point))
                refit_at = 2 * iterations + 100
            anchor = point
            point, error, iterations = self._until_restart(saddle, metric, anchor, iterations, watch)
            moved_x, moved_y = _squared_distances(metric, point, anchor)
            if moved_x > 0 and moved_y > 0:
                observed = np.sqrt(moved_y / moved_x)
                self._balance *= float(np.clip((observed / self._balance) ** BALANCE_GAIN, 0.1, 10))
        self._point = point
        return SaddlePoint(*point, iterations, converged=error <= 1)

    def _until_restart(
        self, saddle: Saddle, metric: Metric, anchor: Point, earlier: int, watch: Watch
    ) -> tuple[Point, float, int]:
        balance, matrix = self._balance, saddle.matrix
        iterate, stepped = anchor.copy(), anchor.copy()
        arguments = (
            (matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32), matrix.data),
            (saddle.reward, saddle.caps),
            (saddle.bounds, saddle.lower, saddle.upper),
            Metric(
                metric.weights / balance, metric.diagonal / balance, metric.level / balance, metric.slopes
            ),
            (anchor.x, anchor.y),
            (iterate.x, iterate.y),
            (stepped.x, stepped.y),
        )

        every_pair = moving = np.arange(len(anchor.x), dtype=np.uint32)
        advantage = saddle.advantage(anchor.y)

        def measured_step(done: int) -> float:
            before = iterate.copy()
            halpern_steps(*arguments, every_pair, done, 1)
            in_x, in_y = _squared_distances(metric, stepped, before)
            coupling = (stepped.x - before.x) @ (matrix @ (stepped.y - before.y))
            return np.sqrt(max(in_x * balance + in_y / balance - 2 * coupling, 0))

        first = previous = measured_step(0)
        done = 1
        while True:
            halpern_steps(*arguments, moving, done, ITERATIONS_PER_CHECK - 1)
            done += ITERATIONS_PER_CHECK
            length, error = measured_step(done - 1), self._error(saddle, stepped)
            watch(min((earlier + done) / MAX_ITERATIONS, 1), None)
            if (
                error <= 1
                or length <= SHRUNK * first
                or previous < length <= STALLED * first
                or done >= min(OVERDUE * (earlier + done), MAX_ITERATIONS - earlier)
            ):
                return stepped, error, earlier + done
            previous, before, advantage = length, advantage, saddle.advantage(stepped.y)
            # Most pairs are at 0 and far from paying. They sit out the steps until the next check.
            hopeful = advantage + LOOK_AHEAD * np.abs(advantage - before) > -NEARLY * np.abs(advantage).mean()
            moving = every_pair[hopeful | (iterate.x != 0) | (anchor.x != 0)]

    def _weights(self, saddle: Saddle, point: Point) -> Floats:
        """Long steps for the pairs that carry flow, and short ones for those that rest firmly on a bound."""
        firmness = np.abs(saddle.advantage(point.y))
        return (0.3 * self._logged + point.x) / (1 + 10 * firmness / (firmness.mean() or 1))

    def _error(self, saddle: Saddle, point: Point) -> float:
        """The worst of leak, overspending, their price, and advantage left unused, over its tolerance."""
        x, y = point
        slack = saddle.bounds - x @ saddle.matrix
        slack[np.where(slack > 0, y <= saddle.lower, y >= saddle.upper)] = 0
        leak, overspent = np.abs(slack[: self._states]).sum(), np.abs(slack[self._states :]).max()
        advantage = saddle.advantage(y)
        room = np.where(advantage > 0, np.minimum(saddle.caps - x, x + self._logged), -x)
        per_step = max(overspent, abs(slack @ y), room @ advantage) / self._logged.sum()
        return float(max(leak / LEAK_TOLERANCE, per_step / TOLERANCE)) / self._slack


def fit_metric(matrix: csr_array, states: int, weights: Floats) -> Metric:
    """The curvature that `weights` gives each part of y, scaled up until the method is stable."""
    ending = matrix @ (np.arange(matrix.shape[1]) < states)
    level = max(float(weights @ ending**2), LEAST_CURVATURE * float(weights.sum()))
    slopes = ((weights * ending) @ matrix)[states:] / level
    diagonal = weights @ matrix.power(2)
    diagonal[states:] -= level * slopes**2
    diagonal = diagonal.clip(min=LEAST_CURVATURE * weights.mean())
    root = np.sqrt(weights)

    def there_and_back(x: Floats) -> Floats:
        gradient = (root * x) @ matrix
        force, step = gradient[:states].sum(), gradient / diagonal
        step[states:] -= force * slopes / diagonal[states:]
        step[:states] += force / level - slopes @ step[states:]
        return root * (matrix @ step)

    operator = LinearOperator((len(root), len(root)), there_and_back, dtype=np.float64)
    [norm], _ = eigsh(operator, 1, ncv=10, tol=NORM_TOLERANCE, rng=0)
    return Metric(weights, diagonal * norm * NORM_MARGIN, float(level * norm * NORM_MARGIN), slopes)


def _squared_distances(metric: Metric, one: Point, other: Point) -> tuple[float, float]:
    weights, diagonal, level, slopes = metric
    in_x, in_y = one.x - other.x, one.y - other.y
    states = len(in_y) - len(slopes)
    tilt = slopes @ in_y[states:]
    shift = (diagonal[:states] @ in_y[:states] - level * tilt) / (diagonal[:states].sum() + level)
    in_y[:states] -= shift
    return float(in_x @ (in_x / weights)), float(diagonal @ in_y**2 + level * (shift + tilt) ** 2)
