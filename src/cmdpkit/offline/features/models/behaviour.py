"""The logged behaviour's chance of every action in any situation."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from cmdpkit.common.arrays import Codes, Floats, shares_of
from cmdpkit.offline.features.models.encoding import Singles
from cmdpkit.offline.features.sample import Sample

LINEAR_ROWS, BOOSTED_ROWS = 20_000, 80_000
# An action with fewer rows is given its share of the log everywhere, which is below any use.
LEAST_ROWS = 10
# An action is ruled out past its last value of an input if, at its rate just before, this many rows were due.
DUE_ROWS, LAST_ROWS = 15, 20


class BehaviourModel:
    """Boosted trees find the rules that people follow, and a logistic model gives them smooth scores."""

    def __init__(self, inputs: Singles, sample: Sample, rng: np.random.Generator) -> None:
        rows = rng.permutation(len(sample))[:BOOSTED_ROWS]
        counts = np.bincount(sample.action[rows], minlength=sample.actions)
        self._shares, self._modelled = counts / counts.sum(), counts >= LEAST_ROWS
        self._limits = _limits(inputs[: len(sample)], sample.action)
        rows = rows[self._modelled[sample.action[rows]]]
        self._is_constant = self._modelled.sum() < 2
        if self._is_constant:
            return
        action, some = (
            sample.action[rows],
            np.union1d(
                np.arange(min(len(rows), LINEAR_ROWS)), np.unique(sample.action[rows], return_index=True)[1]
            ),
        )
        self._linear = LogisticRegression(tol=1e-3, max_iter=500).fit(inputs[rows[some]], action[some])
        self._boosted = HistGradientBoostingClassifier(
            max_iter=40,
            learning_rate=0.25,
            max_leaf_nodes=8,
            min_samples_leaf=50,
            max_bins=255,
            l2_regularization=5,
            early_stopping=True,
            validation_fraction=max(len(rows) // 8, sample.actions),
            n_iter_no_change=3,
            tol=1e-4,
            random_state=0,
        ).fit(self._with_scores(inputs[rows]), action)

    def chances(self, inputs: Singles) -> Floats:
        """(m, A)"""
        chances = np.tile(self._shares, (len(inputs), 1))
        if not self._is_constant:
            chances[:, self._modelled] = self._shares[self._modelled].sum() * self._boosted.predict_proba(
                self._with_scores(inputs)
            )
        for action, at, sign, limit in self._limits:
            chances[sign * inputs[:, at] > limit, action] = 0
        return shares_of(
            chances, np.broadcast_to(chances.sum(axis=1, keepdims=True), chances.shape), 1 / chances.shape[1]
        )

    def _with_scores(self, inputs: Singles) -> Floats:
        return np.hstack((inputs, self._linear.predict_proba(inputs)), dtype=np.float64)


def _limits(inputs: Singles, action: Codes) -> list[tuple[int, int, int, float]]:
    """Hard limits, such as never above some age. Trees would place them only to within a bin."""
    limits = []
    for at, values in enumerate(inputs.T):
        order = np.argsort(values)
        for sign in (1, -1):
            ordered, taken = sign * values[order[::sign]], action[order[::sign]]
            for each in np.flatnonzero(np.bincount(action) > LAST_ROWS):
                last = np.flatnonzero(taken == each)[-LAST_ROWS:]
                first, stop = (
                    np.searchsorted(ordered, ordered[last[0]]),
                    np.searchsorted(ordered, ordered[last[-1]], "right"),
                )
                if (len(ordered) - stop) * np.mean(taken[first:stop] == each) > DUE_ROWS:
                    limits.append((int(each), at, sign, float(ordered[last[-1]])))
    return limits
