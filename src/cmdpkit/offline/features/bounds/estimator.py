"""The doubly robust estimate of a policy's values from rows with features, and what its bound allows for.

On each basis, J = mean V(start) + Σ w(x)·ρ·δ, where δ = y + γV(x′) − Q(x, a) is a row's residual, w the
occupancy that its situation stands for and ρ the policy's probability of its action over the behaviour's. J
is right if either Q or wρ is. What is left of the models' error is allowed for by the largest of three:

- Two bases were learned apart. Their estimates are averaged, and the whole gap between them is added.
- The weights are carried k steps along each row's own episode, which leans less on the model. Where that
  raises the estimate by more than chance would, the excess is added.
- Neighbours' residuals show how far Q is wrong. That matters as far as the policy leaves the log's
  situations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmdpkit.certificates.large_sample import Moments
from cmdpkit.certificates.markov_test import (
    Departure,
    find_departure,
)
from cmdpkit.common.arrays import Codes, Floats, shares_of
from cmdpkit.common.labels import Labels
from cmdpkit.data.spec import Spec
from cmdpkit.markov.chain import Tick
from cmdpkit.offline.features.bounds.folds import Fold, Terms
from cmdpkit.offline.features.bounds.residuals import Matched
from cmdpkit.offline.study.protocols import Estimate, Estimator
from cmdpkit.offline.study.sides import Sides
from cmdpkit.policies.rules import RulePolicy
from cmdpkit.results.offline import ThinPair

# The standard errors of a carried estimate's rise that are put down to chance, and the most that one may
# have, in standard errors of the estimate, to be heeded at all.
CHANCE, MOST_NOISE = 1.5, 2.5
# The variance is at least this share of what it would be if heavy rows were as noisy as the rest.
LEAST_VARIANCE = 0.5
# The share of the misfit that is allowed for: twice the most that noiseless test worlds have needed.
ALIGNED = 0.15
THIN_PAIRS, LEAST_SHARE = 10, 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Grouped:
    """A policy that acts alike within each group of the log's situations."""

    group: Codes
    rules: RulePolicy
    """Each group is one of its rules."""


@dataclass(frozen=True, eq=False, repr=False)
class DoublyRobust(Estimate):
    folds: Sequence[Terms]
    policy: Grouped | None
    whole: float
    """The log's rows, over these."""

    @cached_property
    def _shares(self) -> Floats:
        rows = np.array([len(each.sample) for each in self.folds])
        return rows / rows.sum()

    def _mean(self, by_fold: Sequence[Floats | float | tuple[float, float]]) -> Floats:
        return np.tensordot(self._shares, np.array(by_fold), 1)

    @cached_property
    def _influence(self) -> Floats:
        return np.concatenate(
            [share * each.influence for share, each in zip(self._shares, self.folds, strict=True)]
        )

    @cached_property
    def misfit(self) -> Floats:
        """(J,) What is allowed for Q's own error."""
        return ALIGNED * self._mean([each.misfit for each in self.folds])

    @property
    def unsupported_mass(self) -> float:
        return float(self._mean([each.lacking[1] for each in self.folds]))

    def value(self, sides: Sides) -> Floats:
        return sides.of(self._mean([each.values.mean(axis=0) for each in self.folds]))

    def moments(self, sides: Sides, most: Floats | None = None) -> Moments:
        folds, influence = self.folds, sides.of(self._influence)
        even = (self._shares**2 @ np.array([each.even_variance for each in folds]))[sides.signal]
        variance = np.maximum((influence**2).sum(axis=0), LEAST_VARIANCE * even)
        # A row stands for this much occupancy, where the policy spends its time.
        weight = sum(
            share**2 * each.weights @ each.weights / max(each.weights.sum(), 1)
            for share, each in zip(self._shares, folds, strict=True)
        )
        typical = sides.of(
            self._mean(
                [each.visits @ each.to_go[: len(each.sample)] / each.visits.sum().clip(1) for each in folds]
            )
        )
        later = np.max(
            [sides.of(each.extremes).max(axis=0) * each.sample.goes_on.max() for each in folds], axis=0
        )
        shown = np.minimum(sides.worst + later.clip(min=0), sides.worst_rest if most is None else most)
        near, far = ((each - typical).clip(min=0) for each in (shown, shown if most is None else most))
        by_chance, by_rule = self._mean([each.lacking for each in folds])
        return Moments(
            value=self.value(sides),
            allowance=by_chance * near + by_rule * far + self._model_error(sides, np.sqrt(variance)),
            error=np.sqrt(variance),
            jump=weight * np.maximum(near, far / self.whole),
            skew=shares_of((influence**3).sum(axis=0), variance).clip(min=0),
            feedback=np.zeros(len(sides)),
        )

    def wary_error(self, sides: Sides) -> Floats:
        return np.hypot(self.moments(sides).error, self.misfit[sides.signal] / 2)

    def covariance(self, other: Estimate, sides: Sides) -> Floats:
        if not isinstance(other, DoublyRobust):
            return super().covariance(other, sides)
        return (self._influence * other._influence).sum(axis=0)[sides.signal]

    def thin_pairs(self, sides: Sides) -> list[ThinPair]:
        assert self.policy is not None
        rules, doubt = self.policy.rules, np.zeros((3, self.policy.rules.chances.size))
        for fold in self.folds:
            sample = fold.sample
            group = self.policy.group[sample.situations[: len(sample)]]
            pair, squares = (
                group * sample.actions + sample.action,
                (fold.weights[:, None] * sides.of(fold.residuals)) ** 2,
            )
            doubt[0] += np.bincount(pair, minlength=doubt.shape[1])
            doubt[1] += np.bincount(
                pair, (squares / (squares.sum(axis=0) + 1e-300)).sum(axis=1), doubt.shape[1]
            )
            doubt[2] += (np.bincount(group, fold.visits, len(rules.chances))[:, None] * rules.chances).ravel()
        rows, share = doubt[0], doubt[1] + (doubt[0] == 0) * doubt[2] * len(self.folds) * len(sides)
        share /= share.sum() or 1
        return [
            ThinPair(
                state=rules.texts[rule],
                action=rules.actions[action],
                rows=round(self.whole * rows[pair]),
                share=share[pair],
            )
            for pair in np.argsort(-share, kind="stable")[:THIN_PAIRS]
            for rule, action in [divmod(pair, len(rules.actions))]
            if share[pair] >= LEAST_SHARE
        ]

    def _model_error(self, sides: Sides, error: Floats) -> Floats:
        gap = np.abs(self._mean([each.values[0] - each.values[-1] for each in self.folds]))[sides.signal]
        steps = min(len(each.carried) for each in self.folds)
        rises = sides.of(
            np.concatenate(
                [share * each.carried[:steps] for share, each in zip(self._shares, self.folds, strict=True)],
                axis=1,
            )
        )
        noise = rises.std(axis=1) * rises.shape[1] ** 0.5
        excess = np.where(noise <= MOST_NOISE * error, rises.sum(axis=1) - CHANCE * noise, 0)
        return np.max([gap, excess.max(axis=0, initial=0), self.misfit[sides.signal]], axis=0)


class FeatureEstimator(Estimator[Grouped]):
    def __init__(self, folds: Sequence[Fold], spec: Spec, actions: Labels, whole: float, tick: Tick) -> None:
        self._folds, self._spec, self._actions, self._whole, self._tick = folds, spec, actions, whole, tick
        self.seen = np.concatenate(
            [[each.sample.signals.min(axis=0), each.sample.signals.max(axis=0)] for each in folds]
        )

    def estimate(self, policy: Grouped) -> DoublyRobust:
        self._tick()
        terms = [
            fold.terms(policy.rules.chances[policy.group[fold.sample.situations]]) for fold in self._folds
        ]
        return DoublyRobust(terms, policy, self._whole)

    def of_terms(self, terms: Terms) -> DoublyRobust:
        return DoublyRobust([terms], None, self._whole)

    @cached_property
    def logged(self) -> Estimate:
        return DoublyRobust([fold.logged_terms() for fold in self._folds], None, self._whole)

    def assumptions(self) -> list[str]:
        is_logged = self._folds[0].sample.propensity is not None
        return [
            "The features are Markov, and the system will behave as it did while it was logged.",
            "Each propensity is the true chance of its action."
            if is_logged
            else "Nothing but the features drove both the actions and the outcomes (no hidden confounding).",
            "Situations with like features have like outcomes, and the estimate's error is close to normal.",
            "An action that the log avoids in some situations costs the worst there.",
        ]

    def departures(self, policy: Grouped) -> dict[str, Departure]:
        names, terms = dict.fromkeys(each.signal for each in self._spec.budgets), self.estimate(policy).folds
        matched = [
            (Matched(fold, self._actions), own)
            for fold, own in zip(self._folds, terms, strict=True)
            if fold.sample.is_sequential
        ]
        found = {}
        for name in names:
            self._tick()
            at = self._spec.signals.index(name)
            blocks = (
                block for rows, own in matched for block in rows.blocks(own, name, at, 1 / len(matched))
            )
            if departure := find_departure(blocks, len(names)):
                found[name] = departure
        return found
