"""The residuals of a log with features, for the test of the Markov assumption.

No model of Q is exact, and the past can predict its error through the present features alone. So each row is
compared with a near neighbour that took the same action in another episode, and shares that error.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cmdpkit.certificates.markov_test import Residuals, commonest_actions
from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.common.labels import Labels
from cmdpkit.offline.features.bounds.folds import Fold, Terms


class Matched:
    def __init__(self, fold: Fold, actions: Labels) -> None:
        self._fold, self._common = fold, commonest_actions(actions, fold.sample.action)
        self._blocks = fold.neighbours

    def blocks(self, terms: Terms, name: str, at: int, share: float) -> Iterator[Residuals]:
        """Of the signal at this position. The fold stands for a `share` of the policy's occupancy."""
        sample, model = self._fold.sample, self._fold.models[0]
        parts = np.column_stack((model.residuals(sample.signals[:, at, None]), terms.residuals[:, at]))
        variances = np.maximum(parts**2 - model.residuals(parts**2), 0.1 * np.mean(parts**2, axis=0))
        # The past tells of these, and so of their own errors, which are in the residuals too.
        fitted = np.column_stack((terms.to_go[: len(sample), at], terms.q[:, at]))
        paired = sum(terms.weights[rows[pairs]].sum() for rows, pairs in self._blocks)
        scale = share * terms.weights.sum() / (paired or 1)
        for rows, (one, other) in self._blocks:
            differences, expected = np.zeros((2, len(rows), 2))
            differences[one] = (parts[rows[one]] - parts[rows[other]]) / 2**0.5
            expected[one] = (variances[rows[one]] + variances[rows[other]]) / 2
            yield Residuals(
                step=sample.step[rows],
                parts=differences,
                whole=differences[:, 1],
                variances=expected,
                weight=scale
                * np.bincount(one, terms.weights[rows[one]] + terms.weights[rows[other]], len(rows)),
                series={
                    name: sample.signals[rows, at],
                    "the features": terms.to_go[rows, at],
                    "surprising outcomes": parts[rows, 1],
                },
                actions={
                    label: (sample.action[rows] == action) * 1.0 for label, action in self._common.items()
                },
                centre=partial(self._differences, fitted, rows, one, other),
            )

    def _differences(
        self, fitted: Floats, rows: Offsets, one: Offsets, other: Offsets, past: Floats
    ) -> Floats:
        """(F, n) Between neighbours, less what the difference in their bases explains."""
        basis, action = self._fold.models[0].basis, self._fold.sample.action[rows[one]]
        left = np.zeros_like(past)
        for taken in np.unique(action):
            first, second = one[action == taken], other[action == taken]
            apart = np.hstack(
                [each[rows[first]] - each[rows[second]] for each in (basis, fitted)], dtype=float
            )
            gaps = (past[:, first] - past[:, second]) / 2**0.5
            if len(first) > 2 * apart.shape[1]:
                gram = apart.T @ apart + 1e-9 * len(first) * np.eye(apart.shape[1])
                gaps -= np.linalg.solve(gram, (gaps @ apart).T).T @ apart.T
            left[:, first] = gaps
        return left
