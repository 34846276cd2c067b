"""The importance basis: whole episodes weighted by their propensities, with no Markov assumption.

Let U be the worst total that an episode could still come to, which starts at the declared worst and can only
fall. With ρ the running product of the policy's probabilities over the logged ones, X = Σ ρ·(fall of U) is
never negative, and its mean is at most the declared worst less the policy's cost. That holds whatever the
behaviour saw, and actions that it never takes or steps that were not recorded simply count at the worst.

A lower bound on the mean of X follows from Markov's inequality: for a mean of at most m, no bet
Π(1 + b(X/m − 1)) has an expectation above 1. The bets b are a fixed grid, and their wealth is averaged.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Generic

import numpy as np
from scipy.special import logsumexp

from cmdpkit.certificates.large_sample import Moments
from cmdpkit.common.arrays import Flags, Floats, shares_of
from cmdpkit.data.episodes import Episodes
from cmdpkit.offline.study.protocols import Estimate, Estimator, P, Study
from cmdpkit.offline.study.sides import Sides

# The best bet is about 2.5·mean/(deviation·√n), so these serve up to 10⁷ episodes.
BETS = 0.9 / 2.5 ** np.arange(10)
# Rounding X down to this ratio between levels keeps the bound valid, and the bets quick on a large log.
LEVEL_RATIO = 1.0001


class ImportanceEstimator(Estimator[P], Generic[P]):
    def __init__(self, study: Study[P], part: Flags, max_length: int | None) -> None:
        log, spec = study.log, study.instance.spec
        assert log.propensity is not None, "`check_log` refuses a log that lacks them"
        whole = np.logical_and.reduceat(part, log.order.first[:-1])
        self._study, self._rows = study, np.flatnonzero(np.repeat(whole, log.order.lengths))
        self._propensity, self.ended = log.propensity[self._rows], log.terminated[self._rows]
        self.episodes = Episodes(np.cumulative_sum(log.order.lengths[whole], include_initial=True))
        self.discount, self.horizon = (
            spec.discount,
            min(filter(None, (spec.horizon, max_length)), default=np.inf),
        )
        self.seen = np.column_stack([log.signals[name][self._rows] for name in spec.signals])
        self.start_weight = np.ones(whole.sum())
        if spec.initial:
            start = log.first_states[whole]
            self.start_weight = study.instance.initial[start] * len(start) / np.bincount(start)[start]

    def estimate(self, policy: P) -> Estimate:
        return self._weighted(self._study.chances(policy)[self._rows] / self._propensity)

    @cached_property
    def logged(self) -> Estimate:
        return self._weighted(np.ones(len(self._rows)))

    def refutation(self, most_steps: float) -> str | None:
        if not len(self._rows):
            return "The importance basis needs many whole episodes, and this log has a few long ones."
        spec = self._study.instance.spec
        if (
            self.discount == 1
            and np.isinf(self.horizon)
            and np.isfinite(most_steps)
            and not spec.episode_ranges
        ):
            return (
                "The importance basis needs max_episode_length or episode_ranges, and not only a mean length."
            )
        return None

    def assumptions(self) -> list[str]:
        return [
            "Episodes are independent, and the system will behave as it did while it was logged.",
            "Each propensity is the true chance of its action, given all that the behaviour saw.",
        ]

    def _weighted(self, ratio: Floats) -> "Weighted":
        if not len(ratio):
            return Weighted(self, ratio)
        with np.errstate(over="ignore", invalid="ignore"):
            weight = np.nan_to_num(self.episodes.accumulate(np.multiply, ratio)).clip(max=1e100)
        return Weighted(self, weight * np.repeat(self.start_weight, self.episodes.lengths))

    def worst_totals(self, sides: Sides, at: int) -> tuple[float, Floats]:
        """U before the first step, and its fall on each row."""
        step, discount, worst = self.episodes.step, self.discount, sides.worst[at]

        def rest(steps: Floats) -> Floats:
            weight = steps if discount == 1 else (1 - discount**steps) / (1 - discount)
            return np.minimum(worst * (weight if worst > 0 else np.sign(weight)), sides.worst_rest[at])

        so_far = self.episodes.accumulate(np.add, discount**step * sides.of(self.seen)[:, at])
        first = max(float(rest(np.array(self.horizon, float))), 0)
        left = self.horizon - 1 - step.astype(float)
        later = np.where(self.ended, 0, discount ** (step + 1) * rest(left).clip(min=0))
        totals = self.episodes.accumulate(np.minimum, np.minimum(so_far + later, first))
        return first, np.where(step == 0, first, np.roll(totals, 1)) - totals


@dataclass(frozen=True, eq=False, repr=False)
class Weighted(Estimate):
    is_exact = True
    rows: ImportanceEstimator  # type: ignore[type-arg]
    weight: Floats
    """ρ, for each row."""

    @property
    def unsupported_mass(self) -> float:
        return float(not self.weight.any())

    def value(self, sides: Sides) -> Floats:
        return self._estimate(sides)[0]

    def moments(self, sides: Sides, most: Floats | None = None) -> Moments:
        value, error = self._estimate(sides)
        nothing = np.zeros(len(sides))
        return Moments(
            value=value, error=error, allowance=nothing, jump=nothing, skew=nothing, feedback=nothing
        )

    def upper(self, sides: Sides, most: Floats, delta: float, growth: float = 1.0) -> Floats:
        bounds = np.full(len(sides), np.inf)
        for at in range(len(sides) if len(self.weight) else 0):
            with np.errstate(invalid="ignore"):
                first, falls = self.rows.worst_totals(sides, at)
            if np.isfinite(first):
                gains = np.add.reduceat(self.weight * falls, self.rows.episodes.first[:-1])
                bounds[at] = first - least_mean(gains, delta, growth)
        return bounds

    def causes(self) -> list[str]:
        last = self.weight[self.rows.episodes.first[1:] - 1]
        effective = last.sum() ** 2 / max(last @ last, np.finfo(float).tiny)
        return [f"Weighted by their propensities, its {len(last):,} episodes count as {effective:,.0f}."]

    def _estimate(self, sides: Sides) -> tuple[Floats, Floats]:
        """Each step's weights are normalised, over the episodes that reach it or have ended before it."""
        rows, weight, step = self.rows, self.weight, self.rows.episodes.step
        if not len(weight):
            return np.zeros(len(sides)), np.zeros(len(sides))
        ended = np.bincount(step, weight * rows.ended).astype(float)
        mass = np.cumsum(ended) - ended + np.bincount(step, weight)
        scale = shares_of(rows.discount ** np.arange(len(mass), dtype=float), mass)
        costs = (weight * scale[step])[:, None] * sides.of(rows.seen)
        by_step = np.array([np.bincount(step, each) for each in costs.T]).T.reshape(len(mass), -1)
        per_weight = shares_of(np.ones(len(mass)), mass)[:, None] * by_step
        later = per_weight.sum(axis=0) - np.cumsum(per_weight, axis=0)
        centred = costs - weight[:, None] * (per_weight[step] + rows.ended[:, None] * later[step])
        influence = np.add.reduceat(centred, rows.episodes.first[:-1])
        return by_step.sum(axis=0), np.sqrt((influence**2).sum(axis=0))


def least_mean(values: Floats, delta: float, growth: float = 1.0) -> float:
    """With probability 1 − δ, the mean of independent values that are never negative is at least this."""
    from scipy.optimize import brentq  # other jobs start sooner without it

    positive = values[values > 0]
    if not len(positive):
        return 0.0
    levels, counts = np.unique(np.floor(np.log(positive) / log(LEVEL_RATIO)), return_counts=True)
    levels, counts = (
        np.append(LEVEL_RATIO**levels, 0),
        growth * np.append(counts, len(values) - len(positive)),
    )

    def surplus(log_mean: float) -> float:
        wealth = np.log1p(BETS[:, None] * (levels / np.exp(log_mean) - 1)) @ counts
        return float(logsumexp(wealth)) - log(len(BETS) / delta)

    highest = log(values.mean())
    return (
        float(np.exp(brentq(surplus, highest - 60, highest, xtol=1e-7))) if surplus(highest - 60) > 0 else 0.0
    )
