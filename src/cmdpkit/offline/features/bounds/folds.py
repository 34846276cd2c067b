"""Rows with the models that judge a policy on them, and the terms of its doubly robust estimate."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cmdpkit.common.arrays import Floats, Offsets, shares_of
from cmdpkit.offline.features.bounds.neighbours import neighbours
from cmdpkit.offline.features.bounds.support import Support
from cmdpkit.offline.features.models.encoding import Singles
from cmdpkit.offline.features.models.lstd import LIGHT_RIDGE, LinearModel, Solved
from cmdpkit.offline.features.sample import Sample

CARRIED_STEPS = 2
# The standard errors of the likeness of neighbours' residuals that are put down to chance.
CHANCE_LIKENESS = 2.5
# Logged propensities reweigh the rows, in case the behaviour saw more than the features, by at most this
# factor.
MOST_REWEIGHTING = 5.0


class Fold:
    """Some rows, with bases and a behaviour that were learned from others or, in training, from these."""

    def __init__(self, sample: Sample, support: Support, coordinates: Singles) -> None:
        """`coordinates` is (n, k): near rows have near ones."""
        self.neighbours = neighbours(sample, coordinates) if sample.is_sequential else []
        self._pairs = np.hstack([np.zeros((2, 0), np.intp), *(rows[own] for rows, own in self.neighbours)])
        self.sample, self.support, self.models = sample, support, list[LinearModel]()
        self._weight = sample.kept
        if sample.propensity is not None:
            self._weight = sample.kept * (support.estimated / sample.propensity).clip(
                1 / MOST_REWEIGHTING, MOST_REWEIGHTING
            )

    def fit(self, bases: Sequence[tuple[Singles, Floats]], ridge: float | None = LIGHT_RIDGE) -> None:
        self._penalty = bases[0][1]
        self.models = [LinearModel(self.sample, *basis, self._weight, ridge) for basis in bases]

    def terms(self, policy: Floats) -> "Terms":
        solved, sample = [model.solve(policy) for model in self.models], self.sample
        ratio = policy[np.arange(len(sample)), sample.action] / self.support.propensity
        return Terms(sample, solved, ratio, self._pairs, self.support)

    def logged_terms(self) -> "Terms":
        """The behaviour as one action, made of all that it did."""
        sample = replace(self.sample, action=np.zeros_like(self.sample.action), actions=1)
        model = LinearModel(sample, self.models[0].basis, self._penalty, sample.kept)
        return Terms(
            sample,
            [model.solve(np.ones((len(model.basis), 1)))],
            np.ones(len(sample)),
            self._pairs[:, :0],
            None,
        )


def _average(arrays: Sequence[Floats]) -> Floats:
    return sum(arrays[1:], arrays[0]) / len(arrays)


class Terms:
    """One fold's part in an estimate. An array's last axis is the J signals."""

    def __init__(
        self, sample: Sample, solved: Sequence[Solved], ratio: Floats, pairs: Offsets, support: Support | None
    ) -> None:
        self.sample, self.solved, self._ratio, rows = sample, solved, ratio, np.arange(len(sample))
        to_go = [np.einsum("ma,maj->mj", each.policy.astype(np.float32), each.q) for each in solved]
        own = [each.q[rows, sample.action] for each in solved]
        residuals = [
            sample.signals + sample.goes_on[:, None] * later[sample.after] - now
            for later, now in zip(to_go, own, strict=True)
        ]
        starts = [each[sample.starts].mean(axis=0, dtype=np.float64) for each in to_go]
        self.values = np.array(
            [
                start + (each.visits * ratio) @ left
                for start, each, left in zip(starts, solved, residuals, strict=True)
            ]
        )
        """For each basis."""
        self.visits, self.to_go, self.residuals, self.q = map(
            _average, ([each.visits for each in solved], to_go, residuals, own)
        )
        self.weights = self.visits * ratio
        self._support, self._pairs = support, pairs

    @cached_property
    def influence(self) -> Floats:
        """Each cluster's part in the error."""
        sample, by_row = self.sample, self.weights[:, None] * self.residuals
        starts = sample.starts[sample.starts < len(sample)]
        by_row[starts] += (self.to_go[starts] - self.to_go[sample.starts].mean(axis=0)) / len(sample.starts)
        summed = np.add.reduceat(by_row, sample.clusters)
        return summed - summed.mean(axis=0)

    @cached_property
    def even_variance(self) -> Floats:
        return (
            self.weights
            @ self.weights
            * shares_of(
                self.weights @ self.residuals**2, np.full(self.residuals.shape[1], self.weights.sum())
            )
        )

    @cached_property
    def carried(self) -> Floats:
        """(CARRIED_STEPS, clusters, J) Each cluster's part in the rise of the estimate."""
        sample, weights, rises = self.sample, self.weights, []
        opens, begins = sample.episodes.first[:-1], sample.step[sample.episodes.first[:-1]] == 0
        for _ in range(CARRIED_STEPS * sample.is_sequential):
            visits = np.roll(sample.goes_on * weights, 1)
            visits[opens] = begins / len(sample.starts)
            weights = visits * sample.kept * self._ratio
            rises.append(np.add.reduceat((weights - self.weights)[:, None] * self.residuals, sample.clusters))
        return np.array(rises).reshape(-1, len(sample.clusters), self.residuals.shape[1])

    @cached_property
    def misfit(self) -> Floats:
        """How far Q's own error would move the estimate, were it aligned with the occupancy's shift."""
        (one, other), mass = self._pairs, self.visits.sum()
        weight = self.weights[one] + self.weights[other]
        products = weight[:, None] * self.residuals[one] * self.residuals[other]
        shared = products.sum(axis=0) - CHANCE_LIKENESS * np.linalg.norm(products, axis=0)
        shift = self.visits.std() / (self.visits.mean() or 1)
        return mass * shift * np.sqrt(shared.clip(min=0) / (weight.sum() or 1))

    @cached_property
    def lacking(self) -> tuple[float, float]:
        return (
            self._support.lacking(self.solved[0].policy, self.visits, self.weights)
            if self._support
            else (0, 0)
        )

    @cached_property
    def extremes(self) -> Floats:
        """(2, J) Of the cost-to-go, without the few situations where a fit is wildest."""
        return np.quantile(self.to_go[:: 1 + len(self.to_go) // 20_000], [0.002, 0.998], axis=0)
