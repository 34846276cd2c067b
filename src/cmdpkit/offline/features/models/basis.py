"""Functions of the features in which a policy's values are close to linear.

A small network learns each signal's Q for one policy by temporal differences. Its last hidden layer, with the
inputs and some hinges of them, is the basis. Only the basis is kept: each estimate solves for its own
weights.
"""

import numpy as np

from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.markov.chain import Tick
from cmdpkit.offline.features.models.encoding import Encoder, Singles
from cmdpkit.offline.features.models.perceptron import Perceptron
from cmdpkit.offline.features.sample import Sample

HIDDEN, WIDEST, NARROWEST = 64, 96, 16
# The unknowns of one linear solve, over all the actions.
UNKNOWNS = 1_200
# A round is this many steps of Adam against fixed targets, and the most rows of a step.
STEPS_PER_ROUND, BATCH_ROWS = 25, 400
# A basis is worth this many rounds on a log of ordinary size, and no more passes over the rows than these.
ROUNDS, ORDINARY_ROWS, MOST_PASSES, LEAST_ROUNDS = 56, 100_000, 10, 12
# The first rounds learn the logged sums, which gives Q its scale at once.
WARM_ROUNDS = 4
# On single decisions, this share of the rows shows when to stop: after so many rounds with no better fit.
CHECKING_SHARE, PATIENCE = 0.125, 3
HINGED_COLUMNS, HINGES = 6, np.array([-1.2, -0.4, 0.4, 1.2, 2.0], np.float32)
WHITENING_ROWS, BLOCK_ROWS = 20_000, 2**12


class ValueNetwork:
    def __init__(
        self, encoder: Encoder, inputs: Singles, sample: Sample, rng: np.random.Generator, tick: Tick
    ) -> None:
        self._inputs, self._sample, self._rng, self._tick = inputs, sample, rng, tick
        self._weights = 2 * encoder.weights
        room = UNKNOWNS // sample.actions
        ranked = np.argsort(-encoder.weights, kind="stable")
        self._linear = ranked[: room // 4]
        self._hinged = [at for at in ranked if encoder.is_number()[at] and encoder.weights[at] > 0.4][
            : min(HINGED_COLUMNS, room // 30)
        ]
        width = int(np.clip(min(room // 2, len(sample) // (20 * sample.actions)), NARROWEST, WIDEST))
        self._batch = int(np.clip(len(sample) // 100, 50, BATCH_ROWS))
        layers = (HIDDEN, HIDDEN, width) if sample.is_sequential else (HIDDEN, width)
        outputs = sample.actions * sample.signals.shape[1]
        self._network = Perceptron((inputs.shape[1], *layers, outputs), rng)
        self._sums = np.column_stack(
            [sample.episodes.sums_to_go(each, sample.discount) for each in sample.signals.T]
        )
        self._mean, self._scale = (
            self._sums.mean(axis=0),
            np.where(self._sums.std(axis=0) > 0, self._sums.std(axis=0), 1),
        )
        passes = MOST_PASSES * len(sample) / (STEPS_PER_ROUND * self._batch)
        self._rounds = max(min(ROUNDS * max(len(sample) / ORDINARY_ROWS, 1), passes), LEAST_ROUNDS)
        self._done = 0

    def train(self, policy: Floats, share: float = 1.0) -> None:
        """For a `share` of the rounds. `policy` is (m, A)."""
        sample, losses = self._sample, []
        checking = round(CHECKING_SHARE * len(sample)) * (not sample.is_sequential)
        order = self._rng.permutation(len(sample))
        for _ in range(max(round(share * self._rounds), 1)):
            self._tick()
            rows = order[self._rng.integers(checking, len(sample), size=STEPS_PER_ROUND * self._batch)]
            targets, wanted = self._q(rows), self._sums[rows]
            if self._done >= WARM_ROUNDS and sample.is_sequential:
                after = sample.after[rows]
                later = np.einsum("na,naj->nj", policy[after], self._q(after)) * self._scale + self._mean
                wanted = sample.signals[rows] + sample.goes_on[rows, None] * later
            # The other actions keep their present values as targets, which leaves them out of the loss.
            own = np.arange(len(rows)), sample.action[rows]
            targets[own] += sample.kept[rows, None] * ((wanted - self._mean) / self._scale - targets[own])
            inputs = self._inputs[rows] * self._weights
            for batch in np.split(np.arange(len(rows)), STEPS_PER_ROUND):
                self._network.step(inputs[batch], targets[batch].reshape(len(batch), -1))
            self._done += 1
            if checking:
                losses.append(self._loss(order[:checking]))
                if len(losses) - np.argmin(losses) > PATIENCE:
                    return

    def basis_on(self, inputs: Singles | None = None) -> tuple[Singles, Floats]:
        """(m, d), by default on its own sample, whitened for precision, with each function's penalty."""

        def raw(inputs: Singles) -> Singles:
            scaled = inputs * self._weights
            hinges = [
                0.15 * self._weights[at] * np.maximum(inputs[:, at, None] - HINGES, 0) for at in self._hinged
            ]
            return np.hstack(
                (
                    np.full((len(inputs), 1), 10, np.float32),
                    0.5 * self._network.hidden(scaled),
                    0.25 * scaled[:, self._linear],
                    *hinges,
                )
            )

        shown = raw(self._inputs[self._rng.integers(len(self._inputs), size=WHITENING_ROWS)]).astype(
            np.float64
        )
        variances, directions = np.linalg.eigh(shown.T @ shown / len(shown))
        kept = variances > 1e-8 * variances.max()
        whitening = (directions[:, kept] / variances[kept] ** 0.5).astype(np.float32)

        inputs = self._inputs if inputs is None else inputs
        values = np.empty((len(inputs), kept.sum()), np.float32)
        for start in range(0, len(inputs), BLOCK_ROWS):
            self._tick()
            np.matmul(
                raw(inputs[start : start + BLOCK_ROWS]), whitening, out=values[start : start + BLOCK_ROWS]
            )
        return values, 1 / variances[kept]

    def _loss(self, rows: Offsets) -> float:
        fitted = self._q(rows)[np.arange(len(rows)), self._sample.action[rows]]
        return float(np.mean((fitted - (self._sums[rows] - self._mean) / self._scale) ** 2))

    def _q(self, situations: Offsets) -> Singles:
        shape = len(situations), self._sample.actions, len(self._mean)
        if not self._done:
            return np.zeros(shape, np.float32)
        return self._network(self._inputs[situations] * self._weights).reshape(shape)
