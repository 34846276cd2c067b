"""The certificate of a frozen policy, from fresh episodes of it. It stays valid however often it is read.

It uses each episode's totals and nothing else, so it needs no Markov assumption and no model.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, Self

import numpy as np

from cmdpkit.certificates.betting import upper_bound
from cmdpkit.certificates.verdict import Finding, build_certificate
from cmdpkit.common.arrays import Floats
from cmdpkit.common.labels import preview
from cmdpkit.common.record import Omitted, Record
from cmdpkit.data.spec import Budget, Spec
from cmdpkit.errors import InputError
from cmdpkit.online import refutation
from cmdpkit.online.batches import read_episodes
from cmdpkit.online.learners.experience import Setting
from cmdpkit.online.live_records import Episode
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.certificate import Certificate, Verdict
from cmdpkit.results.result import Objective

ASSUMPTIONS = [
    "The episodes are independent runs of exactly this policy, in the environment where it will be used.",
    "Every episode that was played is posted, once, whatever its outcome.",
]
# A sum of readings may pass its declared range by this share, through rounding.
ROUNDING = 1e-12
# The chance that a batch which did follow the policy is refused for seeming not to.
FALSE_REFUSAL = 1e-9
REFUTED = {
    "policy": "Taken together, these episodes do not take their actions as the frozen policy does, so they "
    "say nothing of it: freeze again, and draw each action with the frozen policy's probabilities.",
    "initial": "These episodes do not start as the problem's initial says, so they say nothing of that "
    "problem: start them so and freeze again, or make a learner for a problem without initial.",
}


class SignalTotals(Record):
    """One signal's totals over the episodes so far."""

    declared: tuple[float, float] | None
    """The least and greatest that a total can be."""
    exceeded: bool = False
    """A total was outside `declared`, or a step was outside the range that `declared` came from."""
    mean: float = 0.0
    scatter: float = 0.0

    def adding(self, totals: Floats, before: int, *, steps_inside: bool) -> Self:
        shift, share = float(totals.mean()) - self.mean, len(totals) / (before + len(totals))
        least, greatest = self.declared or (-math.inf, math.inf)
        outside = (totals < least - ROUNDING * abs(least)) | (totals > greatest + ROUNDING * abs(greatest))
        return self.model_copy(
            update={
                "exceeded": self.exceeded or bool(outside.any()) or not steps_inside,
                "mean": self.mean + share * shift,
                "scatter": self.scatter + float(totals.var()) * len(totals) + shift**2 * before * share,
            }
        )

    def bound(self, sign: int, episodes: int, risk: float) -> float:
        """On the expected total: from above for a sign of 1, and from below for −1. NaN if there is none."""
        if self.declared is None or self.exceeded:
            return math.nan
        greatest = max(sign * end for end in self.declared)
        return sign * upper_bound(episodes, sign * self.mean, self.scatter, greatest, risk) + 0.0


class Trial(Record):
    confidence: float
    ordinal: int
    """From 1. A learner's n-th trial takes 1/(n(n + 1)) of the risk, so that retrying gains nothing."""
    episodes: int = 0
    tallies: dict[str, SignalTotals]
    starts: dict[str, int] = {}
    """How many episodes began in each state, if the problem declares `initial`."""
    against_policy: list[float] = []
    against_budgets: list[list[float]] = []
    """The bets of `refutation`. Those on a budget are over the latest batches that favour them most."""
    refuted: Omitted[Literal["policy", "initial"]] = None

    @classmethod
    def begin(
        cls,
        spec: Spec,
        *,
        confidence: float = 0.95,
        ordinal: int = 1,
        episode_ranges: Mapping[str, tuple[float, float]] | None = None,
    ) -> Self:
        declared = _totals_from_ranges(spec)
        for signal, (least, greatest) in (episode_ranges or {}).items():
            field = f"episode_ranges.{signal}"
            if signal not in spec.signals:
                raise InputError(f"unknown signal {signal!r}: expected {preview(spec.signals)}", field=field)
            if least > greatest:
                raise InputError(
                    f"the range of {signal!r} runs from {least:g} down to {greatest:g}", field=field
                )
            declared[signal] = (least, greatest)
        tallies = {signal: SignalTotals(declared=declared.get(signal)) for signal in spec.signals}
        return cls(confidence=confidence, ordinal=ordinal, tallies=tallies)

    def adding(self, setting: Setting, policy: AnyPolicy, episodes: Sequence[Episode]) -> Self:
        spec, batch = setting.spec, read_episodes(setting, episodes, as_evidence=True)
        against_policy = refutation.against_policy(
            setting, policy.on_pairs(setting.space, setting.horizon), batch
        )
        if refutation.refutes(against_policy, FALSE_REFUSAL):
            raise InputError(
                "these episodes do not take their actions as the frozen policy does; play the policy that "
                "was frozen, with its randomness, and not the one that the learner explores with",
                field="episodes",
            )
        against_policy += self.against_policy or 0
        refuted = self.refuted or ("policy" if refutation.refutes(against_policy) else None)
        starts = Counter(self.starts)
        if spec.initial:
            starts.update(setting.space.states[state] for state in batch.start.tolist())
            if refutation.refutes(refutation.against_initial(spec.initial, starts)):
                refuted = refuted or "initial"

        totals = dict(zip(setting.signals, (batch.totals() * setting.signs).T, strict=True))
        steps = dict(zip(setting.signals, (batch.utility * setting.signs).T, strict=True))
        from_steps, tallies = _totals_from_ranges(spec), {}
        for name, tally in self.tallies.items():
            left = tally.declared == from_steps.get(name) and spec.first_outside_range({name: steps[name]})
            tallies[name] = tally.adding(totals[name], self.episodes, steps_inside=not left)
        return self.model_copy(
            update={
                "episodes": self.episodes + len(episodes),
                "tallies": tallies,
                "starts": dict(starts),
                "against_policy": against_policy.tolist(),
                "against_budgets": [self._bets_on(at, each, totals) for at, each in enumerate(spec.budgets)],
                "refuted": refuted,
            }
        )

    def objective(self, spec: Spec) -> Objective:
        tally = self.tallies[spec.objective]
        least, greatest = (tally.bound(sign, self.episodes, self._risk / 2) for sign in (-1, 1))
        interval = None if self.refuted or math.isnan(least) else (least, greatest)
        return Objective(
            signal=spec.objective, value=tally.mean if self.episodes else None, interval=interval
        )

    def certificate(self, spec: Spec) -> Certificate:
        findings = [self._finding(at, budget, len(spec.budgets)) for at, budget in enumerate(spec.budgets)]

        def explain(verdict: Verdict, deciding: list[Finding]) -> str:
            return self._explain(findings.index(deciding[0]), deciding[0].budget, verdict)

        constrained = {budget.signal: self.tallies[budget.signal].declared for budget in spec.budgets}
        ranges = [
            f"An episode's total of {signal} is always from {ends[0]:g} to {ends[1]:g}."
            for signal, ends in constrained.items()
            if ends
        ]
        return build_certificate(findings, explain, "finite_sample", self.confidence, ASSUMPTIONS + ranges)

    def _bets_on(self, at: int, budget: Budget, totals: Mapping[str, Floats]) -> list[float]:
        """Page's cumulative sum, by batch, since the order within one means nothing."""
        if (declared := self.tallies[budget.signal].declared) is None:
            return []
        sign, least = budget.sign, min(budget.sign * end for end in declared)
        bets = refutation.against_budget(sign * totals[budget.signal], least, sign * budget.limit)
        return np.maximum(bets + (self.against_budgets[at] if self.against_budgets else 0), 0).tolist()

    def _is_broken_lately(self, at: int) -> bool:
        return bool(self.against_budgets) and refutation.refutes(np.array(self.against_budgets[at]))

    def _finding(self, at: int, budget: Budget, budgets: int) -> Finding:
        tally = self.tallies[budget.signal]
        value = tally.mean if self.episodes else math.nan
        # To certify, every budget must pass, so each has the whole risk. Any one can show a violation.
        worst = tally.bound(budget.sign, self.episodes, self._risk)
        if self.refuted or (budget.excess(worst) <= 0 and self._is_broken_lately(at)):
            return Finding(budget, value)
        return Finding(budget, value, worst, tally.bound(-budget.sign, self.episodes, self._risk / budgets))

    def _explain(self, at: int, budget: Budget, verdict: Verdict) -> str:
        signal, tally = budget.signal, self.tallies[budget.signal]
        limit, seen = f"its budget of {budget}", f"On {self.episodes:,} episodes"
        confidence = f"{100 * self.confidence:g}% confidence"
        if verdict == "certified":
            return f"{seen}, the policy keeps every budget with {confidence}."
        if self.refuted:
            return REFUTED[self.refuted]
        if tally.declared is None:
            return (
                f"Nothing can be certified without the range of {signal}: freeze again with episode_ranges."
            )
        if tally.exceeded:
            return (
                f"An episode's {signal} was outside its declared range, by which a total is from "
                f"{tally.declared[0]:g} to {tally.declared[1]:g}, so nothing can be certified: freeze again "
                "with episode_ranges that hold."
            )
        if not self.episodes:
            return "No episodes of this policy have been posted yet."
        seen += f", {signal} averages {tally.mean:.4g}"
        if verdict == "violated":
            return f"{seen}, which breaks {limit} with {confidence}."
        if self._is_broken_lately(at):
            return f"{seen}, but the latest break {limit}. If the environment has changed, freeze again."
        return f"{seen}, and more are needed to tell whether it keeps {limit}."

    @property
    def _risk(self) -> float:
        return (1 - self.confidence) / (self.ordinal * (self.ordinal + 1))


def _totals_from_ranges(spec: Spec) -> dict[str, tuple[float, float]]:
    """An episode may end at once, and then totals zero."""
    assert spec.horizon is not None
    return {
        signal: (spec.horizon * min(least, 0), spec.horizon * max(greatest, 0))
        for signal, (least, greatest) in (spec.ranges or {}).items()
    }
