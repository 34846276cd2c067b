"""The certificate of a frozen policy, from fresh episodes of it. It stays valid however often it is read.

It uses each episode's totals and nothing else, so it needs no Markov assumption and no model.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from cmdpkit.arrays import Floats
from cmdpkit.errors import InputError
from cmdpkit.labels import preview
from cmdpkit.online.batches import read_episodes
from cmdpkit.online.confidence_sequence import upper_bound
from cmdpkit.online.experience import Episodes, Setting
from cmdpkit.online.resources import Episode
from cmdpkit.policy import Policy
from cmdpkit.record import Record
from cmdpkit.results.certificate import NO_BUDGET, Certificate, ConstraintReport, Verdict, joint_verdict
from cmdpkit.results.result import Objective
from cmdpkit.spec import Budget, Spec

ASSUMPTIONS = [
    "The episodes are independent runs of exactly this policy, in the environment where it will be used.",
    "Every episode that was played is posted, once, whatever its outcome.",
]
# A sum of readings may pass its declared range by this share, through rounding.
ROUNDING = 1e-12
# The chance that a batch which did follow the policy is refused for seeming not to.
FALSE_ALARM = 1e-9


class Tally(Record):
    """One signal's totals over the episodes so far."""

    declared: tuple[float, float] | None
    """The least and greatest that a total can be."""
    exceeded: bool = False
    """A total was outside `declared`."""
    mean: float = 0.0
    scatter: float = 0.0

    def adding(self, totals: Floats, before: int) -> Self:
        shift, share = float(totals.mean()) - self.mean, len(totals) / (before + len(totals))
        least, greatest = self.declared or (-math.inf, math.inf)
        inside = least - ROUNDING * abs(least) <= totals.min() and totals.max() <= greatest + ROUNDING * abs(
            greatest
        )
        return self.model_copy(
            update={
                "exceeded": self.exceeded or not inside,
                "mean": self.mean + share * shift,
                "scatter": self.scatter + float(totals.var()) * len(totals) + shift**2 * before * share,
            }
        )

    def bound(self, sign: int, episodes: int, risk: float) -> float | None:
        """On the expected total: from above for a sign of 1, and from below for −1."""
        if self.declared is None or self.exceeded:
            return None
        greatest = max(sign * end for end in self.declared)
        return sign * upper_bound(episodes, sign * self.mean, self.scatter, greatest, risk) + 0.0


class Trial(Record):
    confidence: float
    ordinal: int
    """From 1. A learner's n-th trial takes 1/(n(n + 1)) of the risk, so that retrying gains nothing."""
    episodes: int = 0
    tallies: dict[str, Tally]

    @classmethod
    def begin(
        cls,
        spec: Spec,
        *,
        confidence: float = 0.95,
        ordinal: int = 1,
        episode_ranges: Mapping[str, tuple[float, float]] | None = None,
    ) -> Self:
        assert spec.horizon is not None
        # An episode may end at once, and then totals zero.
        declared = {
            signal: (spec.horizon * min(least, 0), spec.horizon * max(greatest, 0))
            for signal, (least, greatest) in (spec.ranges or {}).items()
        }
        for signal, (least, greatest) in (episode_ranges or {}).items():
            field = f"episode_ranges.{signal}"
            if signal not in spec.signals:
                raise InputError(f"unknown signal {signal!r}: expected {preview(spec.signals)}", field=field)
            if least > greatest:
                raise InputError(
                    f"the range of {signal!r} runs from {least:g} down to {greatest:g}", field=field
                )
            declared[signal] = (least, greatest)
        tallies = {signal: Tally(declared=declared.get(signal)) for signal in spec.signals}
        return cls(confidence=confidence, ordinal=ordinal, tallies=tallies)

    def adding(self, setting: Setting, policy: Policy, episodes: Sequence[Episode]) -> Self:
        batch = read_episodes(setting, episodes, whole=True)
        _check_followed(setting, policy.on_pairs(setting.space, setting.horizon), batch)
        totals = dict(zip(setting.signals, (batch.totals() * setting.signs).T, strict=True))
        tallies = {name: tally.adding(totals[name], self.episodes) for name, tally in self.tallies.items()}
        return self.model_copy(update={"episodes": self.episodes + len(episodes), "tallies": tallies})

    def objective(self, spec: Spec) -> Objective:
        tally = self.tallies[spec.objective]
        least, greatest = (tally.bound(sign, self.episodes, self._risk / 2) for sign in (-1, 1))
        interval = None if least is None or greatest is None else (least, greatest)
        return Objective(
            signal=spec.objective, value=tally.mean if self.episodes else None, interval=interval
        )

    def certificate(self, spec: Spec) -> Certificate:
        reports = [self._report(budget, len(spec.budgets)) for budget in spec.budgets]
        verdicts = [report.verdict for report in reports]
        verdict = joint_verdict(verdicts)
        if verdict == "certified":
            seen = f"On {self.episodes:,} episodes"
            reason = f"{seen}, the policy keeps every budget with {self._percent} confidence."
        else:
            reason = self._explain(spec.budgets[verdicts.index(verdict)], verdict)
        constrained = {budget.signal: self.tallies[budget.signal].declared for budget in spec.budgets}
        ranges = [
            f"An episode's total of {signal} is always from {ends[0]:g} to {ends[1]:g}."
            for signal, ends in constrained.items()
            if ends
        ]
        return Certificate(
            verdict=verdict,
            basis="finite_sample",
            confidence=self.confidence,
            constraints=reports,
            reason=reason if reports else NO_BUDGET,
            assumptions=ASSUMPTIONS + ranges,
        )

    def _report(self, budget: Budget, budgets: int) -> ConstraintReport:
        tally, sign = self.tallies[budget.signal], budget.sign
        # To certify, every budget must pass, so each has the whole risk. Any one can show a violation.
        worst = tally.bound(sign, self.episodes, self._risk)
        best = tally.bound(-sign, self.episodes, self._risk / budgets)
        verdict: Verdict = "not_certified"
        if worst is not None and sign * worst <= sign * budget.limit:
            verdict = "certified"
        elif best is not None and sign * best > sign * budget.limit:
            verdict = "violated"
        value = tally.mean if self.episodes else None
        return ConstraintReport(**budget.as_fields(), value=value, bound=worst, verdict=verdict)

    def _explain(self, budget: Budget, verdict: Verdict) -> str:
        signal, tally = budget.signal, self.tallies[budget.signal]
        limit = f"its budget of {budget}"
        if tally.declared is None:
            return (
                f"Nothing can be certified without the range of {signal}: freeze again with episode_ranges."
            )
        if tally.exceeded:
            return (
                f"An episode's total of {signal} was outside its declared range of {tally.declared[0]:g} to "
                f"{tally.declared[1]:g}, so nothing can be certified: freeze again with a range that holds."
            )
        if not self.episodes:
            return "No episodes of this policy have been posted yet."
        seen = f"On {self.episodes:,} episodes, {signal} averages {tally.mean:.4g}"
        if verdict == "violated":
            return f"{seen}, which breaks {limit} with {self._percent} confidence."
        return f"{seen}, and more are needed to tell whether it keeps {limit}."

    @property
    def _risk(self) -> float:
        return (1 - self.confidence) / (self.ordinal * (self.ordinal + 1))

    @property
    def _percent(self) -> str:
        return f"{100 * self.confidence:g}%"


def _check_followed(setting: Setting, policy: Floats, batch: Episodes) -> None:
    """Refuse the episodes of another policy, by the likelihood ratio against blurred copies of this one."""
    step = np.arange(len(batch.pair)) - np.repeat(batch.first[:-1], np.diff(batch.first))
    with np.errstate(divide="ignore"):
        surprise = setting.uniform_policy[step, batch.pair] / policy[step, batch.pair]
    blurs = (0.5, 0.05, 0.005)
    if max(np.log1p(blur * (surprise - 1)).sum() for blur in blurs) > math.log(len(blurs) / FALSE_ALARM):
        raise InputError(
            "these episodes take actions that the frozen policy takes seldom or never; play the policy that "
            "was frozen, which differs from the one that the learner explores with",
            field="episodes",
        )
