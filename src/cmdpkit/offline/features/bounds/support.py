"""Which of a policy's actions and situations the rows can speak for."""

from collections.abc import Sequence

import numpy as np

from cmdpkit.common.arrays import Flags, Floats, Offsets
from cmdpkit.offline.features.sample import NOWHERE, Column, Sample

# An action that the log takes more seldom than this is weighted as if it were this likely. The rest of its
# cases count as unsupported.
LEAST_PROPENSITY = 0.004
# Cases are grouped by their estimated propensity, and each group's rows are counted.
STRATA = np.array([0.001, 0.003, 0.01, 0.03, 0.1])
# Up to the first of these numbers of cases, a lack of rows may be chance. From the second on it is a rule.
BY_CHANCE, BY_RULE = 100, 300
# Logged propensities must cover the cases to within this many standard errors.
STANDARD_ERRORS = 3.5


class Support:
    def __init__(self, sample: Sample, chances: Floats, columns: Sequence[Column]) -> None:
        """`chances` is (m, A), the behaviour's as it was estimated."""
        self._sample, chances = sample, chances[: len(sample)]
        self._cell = (
            np.searchsorted(STRATA, chances) + (len(STRATA) + 1) * np.arange(sample.actions)
        ).astype(np.int16)
        self._own, self._size = (np.arange(len(sample)), sample.action), (len(STRATA) + 1) * sample.actions
        # Each group's rows correct the level of its estimates, which boosting leaves too high where they are
        # low.
        expected = np.bincount(self._cell.ravel(), chances.ravel(), self._size)
        found = np.bincount(self._cell[self._own], minlength=self._size)
        self.estimated = chances[self._own] * ((found + 1) / (expected + 1))[self._cell[self._own]]
        self.propensity = (
            self.estimated.clip(LEAST_PROPENSITY, 1) if sample.propensity is None else sample.propensity
        )
        self._leaves = _leaves_the_log(sample, columns)

    def lacking(self, policy: Floats, visits: Floats, weights: Floats) -> tuple[float, float]:
        """The occupancy that no row judges: where that may be chance, and where it is not."""
        sample, policy = self._sample, policy[: len(self._sample)]
        mass, cases = (
            np.bincount(self._cell.ravel(), each.ravel(), self._size)
            for each in (visits[:, None] * policy, policy)
        )
        rows = np.bincount(self._cell[self._own], policy[self._own], self._size)
        mass *= (1 - rows / (LEAST_PROPENSITY * cases + 1e-300)).clip(min=0)
        beyond = sample.discount * weights[self._leaves].sum()
        # Under a discount, what lies past the end of long records is reached too late to matter.
        beyond = min(
            beyond, 10 * (sample.discount ** (sample.step[self._leaves] + 1.0)).sum() / len(sample.starts)
        )
        mass, cases = np.append(mass, beyond), np.append(cases, len(self._leaves))
        by_rule = ((cases - BY_CHANCE) / (BY_RULE - BY_CHANCE)).clip(0, 1)
        shortfall = 0.0
        if sample.propensity is not None:
            shortfall = (visits - weights).sum() - STANDARD_ERRORS * np.linalg.norm(visits - weights)
        return float(mass @ (1 - by_rule)), max(float(mass @ by_rule), shortfall)


def _leaves_the_log(sample: Sample, columns: Sequence[Column]) -> Offsets:
    """The rows that lead to a value, or a category, at which no row shows a step."""
    rows = np.flatnonzero((sample.after != NOWHERE) & (sample.kept > 0))
    rows = rows[
        (sample.after[rows] >= len(sample))
        | (np.append(sample.kept, 0)[sample.after[rows].clip(max=len(sample))] == 0)
    ]
    shown, after = sample.situations[: len(sample)][sample.kept > 0], sample.situations[sample.after[rows]]
    is_new: Flags = np.zeros(len(rows), np.bool_)
    for column in columns if len(rows) else ():
        known, values = column.values[shown], column.values[after]
        if column.categories is None:
            is_new |= (values < np.fmin.reduce(known)) | (values > np.fmax.reduce(known))
        else:
            is_new |= ~np.isin(values, known) & ~np.isnan(values)
    return rows[is_new]
