"""From columns as they come to inputs of a like scale, each weighted by how much it tells of the signals."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.ensemble import HistGradientBoostingRegressor

from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.markov.chain import Tick
from cmdpkit.offline.features.sample import Column, Sample

Singles = NDArray[np.float32]

# The rows that set each column's scale, and those that rank the columns.
SCALING_ROWS, RANKING_ROWS, CHECKING_ROWS = 20_000, 50_000, 6_000
QUANTILES = np.concatenate(([0, 0.001, 0.005], np.linspace(0.02, 0.98, 25), [0.995, 0.999, 1]))
# Each of this many of the commonest categories is an input. The rest share one more.
MOST_CATEGORIES = 24
# Sums over the next few steps show the columns that act only through the dynamics.
SHORT_DISCOUNT = 0.8
# No column is dropped, since a rare cost may hide what it depends on.
LEAST_WEIGHT = 0.1
COORDINATES = 8


class Encoder:
    """A number becomes a blend of its rank's normal score and its z-score, which tames skew and outliers."""

    def __init__(
        self, columns: Sequence[Column], sample: Sample, rng: np.random.Generator, tick: Tick
    ) -> None:
        self._columns, shown = columns, sample.situations[rng.permutation(len(sample))[:SCALING_ROWS]]
        self._codes = [_code(column, column.values[shown]) for column in columns]
        widths = [self._encode(at, shown[:1]).shape[1] for at in range(len(columns))]
        self.owner = np.repeat(np.arange(len(columns)), widths)
        """The column of each input."""
        self.relevance = self._rank(sample, rng, tick)
        """(F,) From 0 to 1."""
        self.weights = np.maximum(self.relevance**0.25, LEAST_WEIGHT)[self.owner].astype(np.float32)

    def __call__(self, situations: Offsets) -> Singles:
        return np.hstack([self._encode(at, situations) for at in range(len(self._columns))], dtype=np.float32)

    def coordinates(self, inputs: Singles) -> Singles:
        """The few inputs that tell most, by their weights."""
        telling = np.argsort(-self.weights, kind="stable")[:COORDINATES]
        return inputs[:, telling] * self.weights[telling]

    def is_number(self) -> NDArray[np.bool_]:
        """The inputs that are a number's value."""
        is_first = np.diff(self.owner, prepend=-1) > 0
        return is_first & np.array([each.categories is None for each in self._columns])[self.owner]

    def _encode(self, at: int, situations: Offsets) -> Floats:
        column, (knots, scores, has_gaps) = self._columns[at], self._codes[at]
        values = column.values[situations]
        if column.categories is None:
            inputs = [np.nan_to_num(np.interp(values, knots, scores))]
        else:
            inputs = [2.0 * (values == each) for each in knots]
        return np.column_stack(inputs + [2.0 * np.isnan(values)] * has_gaps)

    def _rank(self, sample: Sample, rng: np.random.Generator, tick: Tick) -> Floats:
        """By how much shuffling a column worsens small boosted models of the signals, on rows left out."""
        rows = rng.permutation(len(sample))[: RANKING_ROWS + CHECKING_ROWS]
        checking = min(len(rows) // 5, CHECKING_ROWS)
        relevance = np.zeros(len(self._columns))
        if checking < 20:
            return relevance + 1
        inputs = np.column_stack((self(sample.situations[rows]), sample.action[rows])).astype(np.float64)
        targets = list(sample.signals.T)
        if sample.is_sequential:
            targets += [
                sample.episodes.sums_to_go(each, min(sample.discount, SHORT_DISCOUNT)) for each in targets
            ]
        for target in targets:
            model = HistGradientBoostingRegressor(
                max_iter=30,
                learning_rate=0.2,
                max_leaf_nodes=12,
                min_samples_leaf=40,
                max_bins=63,
                early_stopping=False,
                random_state=0,
            )
            model.fit(inputs[checking:], target[rows[checking:]])
            shown, truth = inputs[:checking], target[rows[:checking]]
            loss, gains = (model.predict(shown) - truth) ** 2, np.zeros(len(relevance))
            for at in range(len(relevance)):
                tick()
                shuffled = np.where(np.append(self.owner == at, False), np.roll(shown, 1, axis=0), shown)
                harm = (model.predict(shuffled) - truth) ** 2 - loss
                gains[at] = max(harm.mean() - harm.std() / checking**0.5, 0)
            relevance = np.maximum(relevance, gains / (gains.max() or 1))
        return relevance if relevance.any() else relevance + 1


def _code(column: Column, shown: Floats) -> tuple[Floats, Floats, bool]:
    """A number's knots and their scores, or the commonest categories. And whether any value is missing."""
    known, has_gaps = np.sort(shown[~np.isnan(shown)]), bool(np.isnan(column.values).any())
    if not len(known):
        return np.zeros(1), np.zeros(1), has_gaps
    if column.categories is not None:
        counts = np.bincount(known.astype(np.intp))
        commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_CATEGORIES)]
        return commonest[: 1 if len(column.categories) == 2 else None].astype(float), np.zeros(0), has_gaps
    knots = np.unique(np.quantile(known, QUANTILES))
    rank = (np.searchsorted(known, knots) + np.searchsorted(known, knots, "right")) / (2 * len(known))
    scores = ndtri(rank.clip(1e-4, 1 - 1e-4)) + 2 * ((knots - known.mean()) / (known.std() or 1)).clip(-5, 5)
    scored = np.interp(known, knots, scores)
    return knots, (scores - scored.mean()) / (scored.std() or 1), has_gaps
