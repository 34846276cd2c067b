"""A policy's Q and its occupancy on a basis, by least-squares TD (Lagoudakis and Parr, 2003).

With Φ the basis on each row's action and Φ′ on the policy's next one, Q = Φθ solves Φᵀ(Φ − γΦ′)θ = Φᵀy. The
transposed system gives the occupancy that each row stands for. The actions' weights share a prior, so an
action with few rows borrows from the rest.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, eigh, lu_factor, lu_solve

from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.offline.features.models.encoding import Singles
from cmdpkit.offline.features.sample import NOWHERE, Sample

# Of an action's own prior variance, beside the one that all the actions share.
OWN_VARIANCE = 0.5
# The ridge of an estimate that must not lean on its prior, and those that a trainer chooses from.
LIGHT_RIDGE, RIDGES = 0.05, 10 ** np.arange(-1.5, 4.1, 0.5)
BLOCK_ROWS = 2**15


@dataclass(frozen=True, eq=False, repr=False)
class Solved:
    policy: Floats
    """(m, A)"""
    q: Singles
    """(m, A, J)"""
    visits: Floats
    """(n,) The policy's occupancy that each row's situation stands for."""
    value: Floats
    """(J,)"""


class LinearModel:
    def __init__(
        self,
        sample: Sample,
        basis: Singles,
        penalty: Floats,
        weight: Floats,
        ridge: float | None = LIGHT_RIDGE,
    ) -> None:
        """`basis` is (m, d), and `weight` is each row's. With no `ridge`, each signal chooses its own."""
        self.sample, self.basis, self._weight = sample, basis, weight.astype(np.float32)
        actions, size = sample.actions, basis.shape[1]
        self._grams = np.array([self._product(rows, rows) for rows in sample.by_action])
        self._targets = self._project(sample.signals)
        prior = np.kron(np.linalg.inv(1 + OWN_VARIANCE * np.eye(actions)), np.diag(penalty))
        ridges = self._likeliest_ridges(prior) if ridge is None else np.full(sample.signals.shape[1], ridge)
        distinct, self._system_of = np.unique(ridges, return_inverse=True)
        self._systems = [block_diag(*self._grams) + each * prior for each in distinct]
        self._of_states = cho_factor(
            self._grams.sum(axis=0) + (LIGHT_RIDGE * np.diag(penalty) + 1e-6 * len(sample) * np.eye(size))
        )
        self._fixed = [lu_factor(each) for each in self._systems]
        self._policy, self._moves = (
            np.zeros((len(basis), actions), np.float32),
            np.zeros((actions, size, actions, size)),
        )

    def solve(self, policy: Floats) -> Solved:
        sample, (actions, size) = self.sample, self._moves.shape[:2]
        moves, factors = self._moves_under(policy).reshape(actions * size, -1), self._fixed
        if sample.is_sequential:
            factors = [lu_factor(each - sample.discount * moves) for each in self._systems]
        weights = np.column_stack(
            [lu_solve(factors[at], own) for at, own in zip(self._system_of, self._targets.T, strict=True)]
        )
        start = (policy[sample.starts].T.astype(np.float32) @ self.basis[sample.starts]).ravel() / np.float64(
            len(sample.starts)
        )
        arriving = start + sample.discount * lu_solve(factors[0], start, trans=1) @ moves
        occupancy = cho_solve(self._of_states, arriving.reshape(actions, size).sum(axis=0))
        by_function = np.column_stack(
            (weights.reshape(actions, size, -1).transpose(1, 0, 2).reshape(size, -1), occupancy)
        )
        values = self.basis @ by_function.astype(np.float32)
        # The fit can dip below zero, and what is cut off there is taken from the rest.
        visits = (sample.kept * values[: len(sample), -1]).clip(min=0)
        visits *= max(float(sample.kept @ values[: len(sample), -1]), 1) / (visits.sum() or 1)
        return Solved(policy, values[:, :-1].reshape(len(values), actions, -1), visits, start @ weights)

    def residuals(self, values: Floats) -> Floats:
        """(n, k) Less their regression on each row's situation and action."""
        weights = lu_solve(self._fixed[0], self._project(values)).reshape(
            self.sample.actions, -1, values.shape[1]
        )
        left = values.copy()
        for rows, own in zip(self.sample.by_action, weights.astype(np.float32), strict=True):
            left[rows] -= self.basis[rows] @ own
        return left

    def _moves_under(self, policy: Floats) -> Floats:
        """ΦᵀΦ′. Only the rows whose next choice has changed since the last policy are visited."""
        sample = self.sample
        if sample.is_sequential:
            change, self._policy = policy.astype(np.float32) - self._policy, policy.astype(np.float32)
            is_changed = np.asarray(change.any(axis=1))
            for taken, rows in enumerate(sample.by_action):
                rows = rows[is_changed[sample.after[rows]] & (sample.after[rows] != NOWHERE)]
                for action, by_row in enumerate(change[sample.after[rows]].T):
                    moved = np.flatnonzero(by_row)
                    self._moves[taken, :, action] += self._product(
                        rows[moved], sample.after[rows[moved]], by_row[moved]
                    )
        return self._moves

    def _product(self, rows: Offsets, others: Offsets, factor: Singles | float = 1.0) -> Floats:
        weight, total = self._weight[rows] * factor, np.zeros(2 * self.basis.shape[1:])
        for start in range(0, len(rows), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            total += (self.basis[rows[block]] * weight[block, None]).T @ self.basis[others[block]]
        return total

    def _project(self, values: Floats) -> Floats:
        weighted = (values * self._weight[:, None]).astype(np.float32)
        return np.concatenate(
            [self.basis[rows].T @ weighted[rows] for rows in self.sample.by_action], dtype=np.float64
        )

    def _likeliest_ridges(self, prior: Floats) -> Floats:
        """(J,) By the marginal likelihood of the signals' short sums, which are as noisy as the targets."""
        sample = self.sample
        sums = np.column_stack(
            [sample.episodes.sums_to_go(each, min(sample.discount, 0.5)) for each in sample.signals.T]
        )
        sums -= sums.mean(axis=0)
        variances, directions = eigh(block_diag(*self._grams), prior)
        variances, explained = variances.clip(min=0), (directions.T @ self._project(sums)) ** 2
        total = self._weight @ sums**2 + 1e-100

        def misfit(ridge: float) -> Floats:
            left = np.maximum(total - (explained / (variances + ridge)[:, None]).sum(axis=0), 1e-9 * total)
            return self._weight.sum() * np.log(left) + np.log1p(variances / ridge).sum()

        return RIDGES[np.argmin([misfit(each) for each in RIDGES], axis=0)]
