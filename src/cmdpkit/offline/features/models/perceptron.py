"""A multilayer perceptron with ReLU units, fitted by Adam (Kingma and Ba, 2015) to squared errors.

scikit-learn's takes twice as long on a network this small, which was half of a job's time.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cmdpkit.offline.features.models.encoding import Singles

RATE, MEAN_DECAY, SQUARE_DECAY, EPSILON = 4e-3, 0.9, 0.999, 1e-8
# It also keeps the moments of a dead unit from decaying to subnormal numbers, which are slow.
WEIGHT_DECAY = 1e-6


class Perceptron:
    def __init__(self, widths: Sequence[int], rng: np.random.Generator) -> None:
        """`widths` runs from the inputs to the outputs."""
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(widths)]
        drawn = [rng.uniform(-1, 1, shape).ravel() * (6 / sum(shape)) ** 0.5 for shape in shapes]
        self._weights = np.concatenate(drawn, dtype=np.float32)
        self._gradient, self._mean, self._square = np.zeros((3, len(self._weights)), np.float32)
        ends = np.cumsum([len(each) for each in drawn])[:-1]
        # Views of the flat arrays. A layer's last row is its bias.
        self._layers, self._slopes = (
            [part.reshape(shape) for part, shape in zip(np.split(flat, ends), shapes, strict=True)]
            for flat in (self._weights, self._gradient)
        )
        self._steps = 0

    def __call__(self, inputs: Singles) -> Singles:
        return self._output(self.hidden(inputs))

    def hidden(self, inputs: Singles) -> Singles:
        return self._activations(inputs)[-1]

    def step(self, inputs: Singles, targets: Singles) -> None:
        activations = self._activations(inputs)
        error = (self._output(activations[-1]) - targets) / len(inputs)
        for at in reversed(range(len(self._layers))):
            np.matmul(activations[at].T, error, out=self._slopes[at][:-1])
            np.matmul(np.ones(len(error), np.float32), error, out=self._slopes[at][-1])
            if at:
                error = error @ self._layers[at][:-1].T
                error *= activations[at] > 0
        self._steps += 1
        gradient = self._gradient + WEIGHT_DECAY * self._weights
        self._mean += (1 - MEAN_DECAY) * (gradient - self._mean)
        self._square += (1 - SQUARE_DECAY) * (gradient * gradient - self._square)
        rate = RATE * (1 - SQUARE_DECAY**self._steps) ** 0.5 / (1 - MEAN_DECAY**self._steps)
        self._weights -= rate * self._mean / (np.sqrt(self._square) + EPSILON)

    def _activations(self, inputs: Singles) -> list[Singles]:
        found = [inputs]
        for layer in self._layers[:-1]:
            summed = found[-1] @ layer[:-1]
            summed += layer[-1]
            found.append(np.maximum(summed, np.zeros_like(layer[-1]), out=summed))
        return found

    def _output(self, hidden: Singles) -> Singles:
        return hidden @ self._layers[-1][:-1] + self._layers[-1][-1]
