"""All that a trial keeps of its episodes: a few sums for each signal, and the wealth of each bet.

It uses each episode's totals and nothing else, so it needs no Markov assumption and no model. Where part of
an episode is not known, each bound takes the total at the end that is least favourable to itself.
"""

import math
from collections import Counter
from typing import Literal, Self

import numpy as np

from cmdpkit.certificates.betting import upper_bound
from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.common.record import Omitted, Record
from cmdpkit.data.spec import Budget, Spec
from cmdpkit.online.live_records import TrialOptions
from cmdpkit.online.trials import bets
from cmdpkit.online.trials.played import Conduct, Played
from cmdpkit.online.trials.terms import Terms

# A sum of readings may pass its declared range by this share, through rounding.
ROUNDING = 1e-12


class Extreme(Record):
    """A signal's totals times a sign, each with its unknown part as great as it could be."""

    mean: float = 0.0
    scatter: float = 0.0
    exceeded: bool = False
    """A step, a total or an episode's length went past what was promised in this direction."""

    def adding(self, totals: Floats, before: int, *, exceeded: bool) -> Self:
        shift, share = float(totals.mean()) - self.mean, len(totals) / (before + len(totals))
        return type(self)(
            mean=self.mean + share * shift,
            scatter=self.scatter + float(totals.var()) * len(totals) + shift**2 * before * share,
            exceeded=self.exceeded or exceeded,
        )


class Tally(Record):
    mean: float = 0.0
    """Of the totals as they were recorded."""
    high: Extreme = Extreme()
    low: Extreme = Extreme()

    def towards(self, sign: int) -> Extreme:
        return self.high if sign > 0 else self.low


class Watch(Record):
    """The bets that one budget is broken, by batch, since the order within one means nothing."""

    lately: list[float] = []
    """Page's cumulative sum: over the latest batches that favour them most."""
    ever: list[float] = []
    """See `bets.from_any_batch`."""
    broken_by: Omitted[int] = None
    """The count of episodes with which it was shown to be broken."""


class Evidence(Record):
    options: TrialOptions
    ordinal: int = 1
    """From 1. The n-th trial takes 1/(n(n + 1)) of the risk, so that retrying gains nothing."""
    batches: int = 0
    episodes: int = 0
    cut_off: int = 0
    tallies: dict[str, Tally] = {}
    watches: list[Watch] = []
    starts: dict[str, int] = {}
    """How many episodes began in each state, if the problem declares `initial`."""
    against_policy: list[float] = []
    refuted: Omitted[Literal["policy", "initial"]] = None
    steps: int = 0
    departed_steps: int = 0
    departures: int = 0
    unknown_states: int = 0
    taken: dict[str, float] = {}
    expected: dict[str, float] = {}
    """Each action's count, had the policy been followed in the states that were met."""

    @property
    def risk(self) -> float:
        return (1 - self.options.confidence) / (self.ordinal * (self.ordinal + 1))

    def tally(self, signal: str) -> Tally:
        return self.tallies.get(signal, Tally())

    def watch(self, at: int) -> Watch:
        return self.watches[at] if self.watches else Watch()

    def bound(self, terms: Terms, signal: str, sign: int, risk: float) -> float:
        """On the expected total: from above for a sign of 1, and from below for −1. NaN if there is none."""
        extreme, greatest = self.tally(signal).towards(sign), terms.reach(signal, sign).greatest
        if extreme.exceeded or math.isinf(greatest):
            return math.nan
        return sign * upper_bound(self.episodes, extreme.mean, extreme.scatter, greatest, risk) + 0.0

    def best_case(self, terms: Terms, budget: Budget) -> float:
        """The bound that can show the budget to be broken over all the episodes."""
        return self.bound(terms, budget.signal, -budget.sign, self._risk_of_alarm(terms.spec))

    def adding(self, terms: Terms, played: Played, conduct: Conduct) -> Self:
        spec, followed = terms.spec, played.steps_before(conduct.departs)
        counted = self._with_conduct(spec, played, conduct).model_copy(
            update={
                "batches": self.batches + 1,
                "episodes": self.episodes + len(played),
                "cut_off": self.cut_off
                + int((~played.ended & (played.episodes.lengths < terms.longest)).sum()),
                "departures": self.departures + int((followed < played.episodes.lengths).sum()),
                "tallies": {name: self._tally_with(terms, played, name, followed) for name in spec.signals},
            }
        )
        watches = [counted._watch_with(terms, played, at, each) for at, each in enumerate(spec.budgets)]
        return counted.model_copy(update={"watches": watches})

    def _with_conduct(self, spec: Spec, played: Played, conduct: Conduct) -> Self:
        against_policy = bets.against_policy(conduct) + (self.against_policy or 0)
        refuted = self.refuted or ("policy" if bets.refutes(against_policy) else None)
        starts = Counter(self.starts)
        if spec.initial and not refuted:
            starts.update(each if isinstance(each, str) else "" for each in played.starts)
            refuted = "initial" if bets.refutes(bets.against_initial(spec.initial, starts)) else None
        actions = conduct.chances.actions

        def plus(counts: dict[str, float], more: Floats | Offsets) -> dict[str, float]:
            return dict(Counter(counts) + Counter(dict(zip(actions, (1.0 * more).tolist(), strict=False))))

        return self.model_copy(
            update={
                "against_policy": against_policy.tolist(),
                "refuted": refuted,
                "starts": {} if refuted else dict(starts),
                "steps": self.steps + len(conduct.action),
                "departed_steps": self.departed_steps + int(conduct.departs.sum()),
                "unknown_states": self.unknown_states + int(conduct.chances.unknown.sum()),
                "taken": plus(self.taken, np.bincount(conduct.action[conduct.action >= 0])),
                "expected": plus(self.expected, conduct.chances.matrix.sum(axis=0)),
            }
        )

    def _tally_with(self, terms: Terms, played: Played, signal: str, followed: Offsets) -> Tally:
        tally, lengths, extremes = self.tally(signal), played.episodes.lengths, {}
        recorded = played.totals(signal, terms.spec.discount, lengths)
        for name, sign in (("high", 1), ("low", -1)):
            reach = terms.reach(signal, sign)
            # Even the kindest ending would leave these totals past the range.
            least = -_greatest_totals(terms, played, signal, -sign, lengths)
            exceeded = (
                (sign * played.signals[signal] > reach.step).any()
                or (least > reach.greatest + ROUNDING * abs(reach.greatest))[lengths <= reach.followed].any()
                or (lengths.max() > terms.longest and reach.step > 0)
            )
            totals = np.minimum(_greatest_totals(terms, played, signal, sign, followed), reach.greatest)
            totals = totals if math.isfinite(reach.greatest) else np.zeros(len(played))
            extremes[name] = tally.towards(sign).adding(totals, self.episodes, exceeded=bool(exceeded))
        share = len(played) / (self.episodes + len(played))
        return Tally(mean=tally.mean + share * (float(recorded.mean()) - tally.mean), **extremes)

    def _watch_with(self, terms: Terms, played: Played, at: int, budget: Budget) -> Watch:
        """It reads each episode as it was played, so it also sees a cost that departures brought."""
        watch, signal, sign = self.watch(at), budget.signal, budget.sign
        least, limit = -terms.reach(signal, -sign).greatest, sign * budget.limit
        if watch.broken_by or math.isinf(least) or self.tally(signal).towards(-sign).exceeded:
            return watch
        totals = -_greatest_totals(terms, played, signal, -sign, played.episodes.lengths)
        won = bets.against_budget(totals, least, limit)
        ever = bets.from_any_batch(np.array(watch.ever or -np.inf), won, self.batches - 1)
        is_broken = (
            bets.has_won(ever, self._risk_of_alarm(terms.spec))
            or budget.excess(self.best_case(terms, budget)) > 0
            # Where no total can be below the limit, one above it settles the matter.
            or (limit <= least and totals.max() > limit + ROUNDING * abs(limit))
        )
        return Watch(
            lately=np.maximum(won + (watch.lately or 0), 0).tolist(),
            ever=ever.tolist(),
            broken_by=self.episodes if is_broken else None,
        )

    def _risk_of_alarm(self, spec: Spec) -> float:
        """Any budget can show a violation, in either of two ways."""
        return self.risk / (2 * len(spec.budgets))


def _greatest_totals(terms: Terms, played: Played, signal: str, sign: int, known: Offsets) -> Floats:
    """(E,) The most that the signal times this sign can total, if so many steps of each episode are known."""
    reach = terms.reach(signal, sign)
    steps = np.minimum(known, reach.followed).astype(np.int64)
    is_whole = played.ended & (steps == played.episodes.lengths)
    return sign * played.totals(signal, terms.spec.discount, steps) + np.where(is_whole, 0, reach.rest(steps))
