"""What a trial is held to: the budgets, and the promises that limit an episode's total."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.common.labels import preview
from cmdpkit.data.spec import Spec
from cmdpkit.errors import InputError
from cmdpkit.online.live_records import TrialOptions
from cmdpkit.results.result import Result

# A longer `initial` is not tested, since the count of each first state would be kept.
MAX_TESTED_STARTS = 10_000
# Where only the mean length is promised, an episode is followed for so many times that mean, and the rest is
# priced by the promise. That limits its total, at a cost of about e⁻⁸ of the range if lengths are geometric.
MEAN_LENGTHS = 8


def short_spec(spec: Spec) -> dict[str, Any]:
    """The fields that decisions and trials need, without the long lists."""
    is_long = len(spec.initial or ()) > MAX_TESTED_STARTS
    return spec.model_dump(mode="json", exclude={"states", "actions", "allowed", *["initial"] * is_long})


def with_limits_of(spec: Spec, result: Result, which: str | None = None) -> Spec:
    """The budgets as numbers, from a job's certificate. A frontier's corner has a budget of its own."""
    limits = [
        each.model_dump(include={"signal", "at_most", "at_least"}) for each in result.certificate.constraints
    ]
    if which and which.startswith("corner-") and (frontier := result.frontier):
        varied = next(each for each in limits if each["signal"] == frontier.signal and frontier.side in each)
        varied[frontier.side] = frontier.corners[int(which.removeprefix("corner-"))].budget
    return Spec.parse(dict(spec) | {"constraints": limits})


def options_of_job(used: Mapping[str, Any]) -> dict[str, Any]:
    """A job's confidence and promises hold for its trial too."""
    return {name: used[name] for name in TrialOptions.model_fields if used.get(name) is not None}


@dataclass(frozen=True, eq=False)
class Terms:
    spec: Spec
    """With the ranges of the options in place of its own."""
    options: TrialOptions

    @classmethod
    def of(cls, spec: Spec, options: TrialOptions) -> Self:
        if spec.criterion.type == "average":
            raise InputError(
                "a trial adds up whole episodes, so it needs the criterion discounted, finite_horizon or "
                "total, and not average",
                field="criterion",
            )
        if any(budget.share for budget in spec.budgets):
            raise InputError(
                "a trial needs each budget as a number. For one against the logged behaviour, give the "
                "job's result too, whose certificate has that number",
                field="constraints",
            )
        for field in ("ranges", "episode_ranges"):
            for signal, (least, greatest) in getattr(options, field).items():
                if signal not in spec.signals:
                    fault = f"unknown signal {signal!r}: expected {preview(spec.signals)}"
                    raise InputError(fault, field=f"{field}.{signal}")
                if least > greatest:
                    fault = f"the range of {signal!r} runs from {least:g} down to {greatest:g}"
                    raise InputError(fault, field=f"{field}.{signal}")
        priced = {
            name: (min(each.values()), max(each.values()))
            for name, each in (spec.prices or {}).items()
            if each
        }
        steps = (spec.ranges or {}) | priced
        changes = {
            "ranges": {name: steps[name] for name in steps.keys() - options.episode_ranges} | options.ranges,
            "episode_ranges": (spec.episode_ranges or {}) | options.episode_ranges,
            "initial": None
            if options.any_start or len(spec.initial or ()) > MAX_TESTED_STARTS
            else spec.initial,
        }
        return cls(spec.model_copy(update=changes), options)

    @cached_property
    def longest(self) -> float:
        """The most steps of an episode that count."""
        return min(self.spec.horizon or math.inf, self.options.max_episode_length or math.inf)

    def reach(self, signal: str, sign: int) -> "Reach":
        def end(ranges: Mapping[str, tuple[float, float]] | None) -> float:
            return max(sign * each for each in ranges[signal]) if ranges and signal in ranges else math.inf

        return Reach(self, end(self.spec.ranges), end(self.spec.episode_ranges))


@dataclass(frozen=True, eq=False)
class Reach:
    """How far one signal can go in one direction. Each figure is of the signal times that sign."""

    terms: Terms
    step: float
    """The most of one step. Infinite if nothing is promised, as is the next."""
    promised: float
    """The most of the rest of an episode."""

    @cached_property
    def followed(self) -> float:
        """The steps of an episode that a bound reads."""
        mean = self._mean_steps
        return math.ceil(MEAN_LENGTHS * mean) if mean and math.isinf(self.promised) else self.terms.longest

    @cached_property
    def greatest(self) -> float:
        """Of a total. An episode may end at once, and then totals zero."""
        by_mean = self._mean_steps and math.isinf(self.promised)
        steps = self._steps_after(np.zeros(1, np.int64)) + (self.followed if by_mean else 0)
        return min(
            float(self._worst(steps)[0]) if not self._mean_steps or by_mean else math.inf, self.promised
        )

    def rest(self, taken: Offsets) -> Floats:
        """The most that can be expected after so many steps, discounted to the episode's start."""
        most = np.minimum(self._worst(self._steps_after(taken)), max(self.promised, 0))
        weight = self.terms.spec.discount ** taken.astype(np.float64)
        return np.multiply(weight, most, out=np.zeros(len(taken)), where=weight > 0)

    @property
    def _mean_steps(self) -> float | None:
        """The promise of a mean length, where nothing else limits the steps and they may cost something."""
        terms = self.terms
        is_needed = terms.spec.discount == 1 and math.isinf(terms.longest) and self.step > 0
        return terms.options.max_mean_remaining_steps if is_needed else None

    def _steps_after(self, taken: Offsets) -> Floats:
        """The most that the weights of the remaining steps can sum to."""
        discount, left = self.terms.spec.discount, (self.terms.longest - taken).clip(min=0)
        if self._mean_steps:
            return np.full(len(taken), self._mean_steps)
        if discount in (0, 1):
            return (left if discount else left > 0).astype(np.float64)
        return -np.expm1(left * math.log(discount)) / (1 - discount)

    def _worst(self, steps: Floats) -> Floats:
        return np.multiply(self.step, steps, out=np.zeros(len(steps)), where=(steps > 0) & (self.step > 0))
