"""The verdict of a trial, from its evidence."""

import math
from dataclasses import dataclass

import numpy as np

from cmdpkit.certificates.verdict import Finding, build_certificate
from cmdpkit.data.spec import Budget
from cmdpkit.online.trials import bets
from cmdpkit.online.trials.evidence import Evidence
from cmdpkit.online.trials.played import Played
from cmdpkit.online.trials.terms import Terms
from cmdpkit.results.certificate import Certificate, Verdict
from cmdpkit.results.in_use import ActionShare, Adherence, Spend, TrialPoint, TrialReport
from cmdpkit.results.result import Objective

# Unknown endings are named as a cause once they take this share of the room under a budget.
WORTH_SAYING = 0.25
ASSUMPTIONS = [
    "The episodes are independent runs of exactly this policy, in the environment where it will be used.",
    "Every episode that was played is posted, once, whatever its outcome.",
]


@dataclass(frozen=True, eq=False)
class Verdicts:
    terms: Terms
    evidence: Evidence
    again: str = "start a new trial"
    """How its reader would try again."""

    def report(self, history: list[TrialPoint]) -> TrialReport:
        evidence, certificate = self.evidence, self.certificate()
        return TrialReport(
            **evidence.model_dump(include={"episodes", "steps", "batches", "cut_off", "ordinal"}),
            verdict=certificate.verdict,
            objective=self.objective(),
            certificate=certificate,
            adherence=self._adherence(),
            history=history,
        )

    def point(self, latest: Played) -> TrialPoint:
        """The evidence must include the latest batch."""
        spec, certificate, lengths = self.terms.spec, self.certificate(), latest.episodes.lengths
        return TrialPoint(
            episodes=self.evidence.episodes,
            verdict=certificate.verdict,
            objective=self.evidence.tally(spec.objective).mean,
            spend=[
                Spend(
                    value=self.evidence.tally(each.signal).mean,
                    latest=latest.totals(each.signal, spec.discount, lengths).mean(),
                    bound=each.bound,
                )
                for each in certificate.constraints
            ],
        )

    def objective(self) -> Objective:
        evidence, signal = self.evidence, self.terms.spec.objective
        least, greatest = (evidence.bound(self.terms, signal, sign, evidence.risk / 2) for sign in (-1, 1))
        return Objective(
            signal=signal,
            value=evidence.tally(signal).mean if evidence.episodes else None,
            interval=None if evidence.refuted or math.isnan(least + greatest) else (least, greatest),
        )

    def certificate(self) -> Certificate:
        findings = [self._finding(at, budget) for at, budget in enumerate(self.terms.spec.budgets)]

        def explain(verdict: Verdict, deciding: list[Finding]) -> str:
            return self._explain(findings.index(deciding[0]), deciding[0].budget, verdict)

        confidence = self.terms.options.confidence
        return build_certificate(findings, explain, "finite_sample", confidence, self._assumptions())

    def _finding(self, at: int, budget: Budget) -> Finding:
        evidence, tally = self.evidence, self.evidence.tally(budget.signal)
        value = tally.mean if evidence.episodes else math.nan
        # To certify, every budget must pass, so each has the whole risk.
        worst = evidence.bound(self.terms, budget.signal, budget.sign, evidence.risk)
        is_broken = evidence.watch(at).broken_by is not None
        is_doubted = budget.excess(worst) <= 0 and (is_broken or self._is_broken_lately(at))
        if is_doubted or evidence.refuted or tally.high.exceeded or tally.low.exceeded:
            worst = math.nan
        best = budget.sign * math.inf if is_broken else evidence.best_case(self.terms, budget)
        return Finding(budget, value, worst, best)

    def _is_broken_lately(self, at: int) -> bool:
        return bets.refutes(np.array(self.evidence.watch(at).lately))

    def _explain(self, at: int, budget: Budget, verdict: Verdict) -> str:
        evidence, signal, again = self.evidence, budget.signal, self.again
        tally, limit = evidence.tally(signal), f"its budget of {budget}"
        seen = f"On {evidence.episodes:,} episodes"
        confidence = f"{100 * self.terms.options.confidence:g}% confidence"
        if verdict == "certified":
            return f"{seen}, the policy keeps every budget with {confidence}."
        seen += f", {signal} averages {tally.mean:.4g}"
        if verdict == "violated":
            strayed = " Not all of them follow the policy." * bool(
                evidence.departures or evidence.refuted == "policy"
            )
            if budget.excess(evidence.best_case(self.terms, budget)) > 0:
                return f"{seen}, which breaks {limit} with {confidence}.{strayed}"
            last = evidence.watch(at).broken_by
            return f"{seen}. The latest of the first {last:,} break {limit} with {confidence}.{strayed}"
        if fault := self._fault(budget):
            return fault
        if not evidence.episodes:
            return "No episodes of this policy have been posted yet."
        if self._is_broken_lately(at):
            return f"{seen}, but the latest break {limit}. If the environment has changed, {again}."
        return f"{seen}, and more are needed to tell whether it keeps {limit}.{self._cost_of_gaps(budget)}"

    def _fault(self, budget: Budget) -> str:
        """Why no number of episodes can bring a certificate."""
        signal, again = budget.signal, self.again
        tally, reach = self.evidence.tally(signal), self.terms.reach(signal, budget.sign)
        if self.evidence.refuted == "policy":
            return (
                "Taken together, these episodes do not take their actions as the policy does, so they say "
                f"nothing of it: {again}, and draw each action with the policy's probabilities."
            )
        if self.evidence.refuted:
            return (
                "These episodes do not start as the problem's initial says, so they say nothing of that "
                f"problem: start them so and {again}, or use a problem without initial."
            )
        if math.isinf(reach.greatest):
            missing = f"the range of {signal}" if math.isinf(reach.step) else "a limit on an episode's length"
            return f"Nothing can be certified without {missing}: {again} with episode_ranges."
        if tally.high.exceeded or tally.low.exceeded:
            lengths = ", or it was longer than promised" * bool(self.terms.options.max_episode_length)
            return (
                f"An episode's {signal} was outside its declared range{lengths}, so nothing can be "
                f"certified: {again} with episode_ranges that hold."
            )
        return ""

    def _cost_of_gaps(self, budget: Budget) -> str:
        evidence, tally = self.evidence, self.evidence.tally(budget.signal)
        worst = budget.sign * tally.towards(budget.sign).mean
        gaps = [
            words
            for words, count in (("were cut off", evidence.cut_off), ("left the policy", evidence.departures))
            if count
        ]
        if not gaps or abs(worst - tally.mean) <= WORTH_SAYING * abs(budget.limit - tally.mean):
            return ""
        return f" With the worst ending for those that {' or '.join(gaps)}, the average is {worst:.4g}."

    def _assumptions(self) -> list[str]:
        terms, promises = self.terms, []
        for signal in dict.fromkeys(budget.signal for budget in terms.spec.budgets):
            low, high = terms.reach(signal, -1), terms.reach(signal, 1)
            is_by_mean = min(low.followed, high.followed) < terms.longest
            if math.isfinite(low.greatest + high.greatest) and not is_by_mean:
                ends = f"from {0 - low.greatest:g} to {high.greatest:g}"
                promises.append(f"An episode's total of {signal} is always {ends}.")
            elif math.isfinite(low.step):
                promises.append(f"One step's {signal} is always from {0 - low.step:g} to {high.step:g}.")
        if mean := terms.options.max_mean_remaining_steps:
            promises.append(f"At any point, an episode has on average at most {mean:g} steps left.")
        return ASSUMPTIONS + promises

    def _adherence(self) -> Adherence:
        evidence, steps = self.evidence, self.evidence.steps
        return Adherence(
            follows=evidence.refuted != "policy" and not evidence.departures,
            share=1 - evidence.departed_steps / steps if steps else None,
            departures=evidence.departures,
            unknown_states=evidence.unknown_states,
            actions=[
                ActionShare(
                    action=action,
                    taken=evidence.taken.get(action, 0) / steps,
                    expected=evidence.expected.get(action, 0) / steps,
                )
                for action in evidence.expected | evidence.taken
            ],
        )
