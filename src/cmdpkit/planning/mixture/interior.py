"""A guess at the occupancy LP's optimal basis when the budgets' rows are dense.

The simplex method crawls on dense rows, where the normal equations of Mehrotra's interior-point method (1992)
run at the speed of BLAS. Only the guess comes from here: HiGHS checks it, and finishes.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csc_array

from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.markov.chain import Tick

# The normal equations are held dense.
MOST_ROWS = 4_000
LEAST_DENSITY = 0.05
MOST_STEPS = 60
# By then the complementary pairs have shrunk enough to tell the basic variables from the others.
SHRINKAGE = 1e-10
# Keeps the normal equations positive definite when a flow equation is redundant.
RIDGE = 1e-12
# Keeps a flow that touches no signal from circling without end.
TOLL = 1e-3
STEP_SHARE = 0.995


def guess_solution(
    reward: Floats, costs: Floats, limits: Floats, equations: csc_array, supply: Floats, tick: Tick
) -> tuple[Floats, Offsets] | None:
    """Maximise reward·x, with costs·x ≤ limits and equations·x = supply.

    Returns the budgets' prices, and the variables from the likeliest to be basic, with the slacks numbered
    after x. None if the method does not suit, or does not converge.
    """
    budgets, flows = costs.shape
    rows = budgets + len(supply)
    if rows > MOST_ROWS or np.count_nonzero(costs) <= LEAST_DENSITY * costs.size:
        return None
    idle = (reward == 0) & ~costs.any(axis=0)
    right, objective = np.concatenate((limits, supply)), np.pad(TOLL * idle - reward, (0, budgets))

    def times(x: Floats) -> Floats:
        return np.concatenate((costs @ x[:flows] + x[flows:], equations @ x[:flows]))

    def transposed_times(y: Floats) -> Floats:
        return np.concatenate((y[:budgets] @ costs + equations.T @ y[budgets:], y[:budgets]))

    def factorise(weight: Floats) -> tuple[Floats, bool]:
        root = np.sqrt(weight[:flows])
        dense, sparse = costs * root, equations * root
        normal = np.zeros((rows, rows))
        normal[:budgets, :budgets] = dense @ dense.T + np.diag(weight[flows:])
        normal[budgets:, :budgets] = sparse @ dense.T
        normal[budgets:, budgets:] = (sparse @ sparse.T).toarray()
        normal[np.diag_indices(rows)] *= 1 + RIDGE
        return cho_factor(normal, lower=True, overwrite_a=True, check_finite=False)

    def newton(target: Floats) -> tuple[Floats, Floats, Floats]:
        """The step that changes each product x·z by `target`."""
        dual_residual = objective - transposed_times(y) - z
        dy = cho_solve(factors, right - times(x + (target - x * dual_residual) / z), check_finite=False)
        dz = dual_residual - transposed_times(dy)
        return (target - x * dz) / z, dy, dz

    x, y, z = np.ones(flows + budgets), np.zeros(rows), np.ones(flows + budgets)
    for _ in range(MOST_STEPS):
        tick()
        mean = x @ z / len(x)
        if mean < SHRINKAGE:
            return z[flows:], np.argsort(z / x)
        if not mean < 1 / SHRINKAGE:
            return None
        try:
            factors = factorise(x / z)
        except np.linalg.LinAlgError:
            return None
        dx, dy, dz = newton(-x * z)
        predicted = (x + _longest(x, dx) * dx) @ (z + _longest(z, dz) * dz) / len(x)
        dx, dy, dz = newton(mean * (predicted / mean) ** 3 - x * z - dx * dz)
        primal, dual = STEP_SHARE * _longest(x, dx), STEP_SHARE * _longest(z, dz)
        x, y, z = x + primal * dx, y + dual * dy, z + dual * dz
    return None


def _longest(point: Floats, step: Floats) -> float:
    """The largest share of the step, up to all of it, that leaves no entry negative."""
    return 1 / max(1.0, (-step / point).max())
