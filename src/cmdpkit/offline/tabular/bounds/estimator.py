"""The two bases that rest on counts, as estimators of any policy."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from cmdpkit.certificates.large_sample import Moments
from cmdpkit.certificates.markov_test import Departure
from cmdpkit.common.arrays import Flags, Floats, Offsets, shares_of
from cmdpkit.markov.chain import Tick
from cmdpkit.offline.study.protocols import Estimate, Estimator
from cmdpkit.offline.study.sides import Sides
from cmdpkit.offline.tabular.bounds.episode_length import outlasts
from cmdpkit.offline.tabular.bounds.finite_sample import finite_sample_bound
from cmdpkit.offline.tabular.bounds.large_sample import Spread
from cmdpkit.offline.tabular.bounds.residuals import RowResiduals, departures
from cmdpkit.offline.tabular.counts.outcomes import OutcomeIndex
from cmdpkit.offline.tabular.counts.plug_in import PlugIn, estimate_policy, loop_rows
from cmdpkit.offline.tabular.counts.sufficient import Counts
from cmdpkit.results.offline import ThinPair

# The standard deviations by which some pair's held-out rows are expected to fall short of its training rows.
UNLUCKY = 2.0
# The most pairs to name, and the least share of the uncertainty that is worth it.
THIN_PAIRS, LEAST_SHARE = 10, 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class LargeSample(Estimate):
    rows: "CountsEstimator"
    plug_in: PlugIn

    @property
    def unsupported_mass(self) -> float:
        return self.plug_in.unsupported_mass

    def value(self, sides: Sides) -> Floats:
        return self.plug_in.value(sides)

    def moments(self, sides: Sides, most: Floats | None = None) -> Moments:
        """An outcome that the rows missed may lead to the worst state that the log shows. It may also lead to
        one of which the log shows little or nothing, but only so seldom that the whole log could miss
        that."""
        plug_in, rows = self.plug_in, self.rows
        if most is None:
            ceiling = plug_in.to_go(sides, plug_in.typical(sides)).max(axis=0)
            spread = Spread(plug_in, sides, ceiling)
            return spread.moments(spread.largest_jump(ceiling, plug_in.counts))
        unknown, whole = self.unknown(sides, most), self._on_whole_log or self
        spread, shown = (
            Spread(plug_in, sides, unknown),
            whole.plug_in.to_go(sides, whole.plug_in.typical(sides)),
        )
        shown = np.minimum(shown[rows.known].max(axis=0, initial=0), unknown)
        doubted = unknown
        if not rows.may_hide_states:
            to_go = whole.plug_in.to_go(sides, unknown)
            doubted = to_go + whole._doubt * (whole._unknown_step(sides, unknown) - to_go).clip(min=0)
            doubted = doubted[rows.known].max(axis=0, initial=0)
        jump = np.maximum(spread.largest_jump(shown, rows.judging), spread.largest_jump(doubted, rows.whole))
        return spread.moments(jump if plug_in.counts.starts else np.full(len(sides), np.inf))

    @cached_property
    def _on_whole_log(self) -> "LargeSample | None":
        """It only sets the price of what the rows do not show. None where these rows must serve."""
        rows = self.rows
        if rows.is_training or rows.counts is rows.whole:
            return None
        return rows.on_whole_log.estimate(self.plug_in.policy)

    def unknown(self, sides: Sides, most: Floats) -> Floats:
        """(I,) The worst cost-to-go. With prices and listed states, the policy's own choices limit it."""
        if self._on_whole_log:
            return self._on_whole_log.unknown(sides, most)
        plug_in, counts = self.plug_in, self.plug_in.counts
        is_limited = counts.is_priced[sides.signal] & (self.rows.outcomes.instance.spec.states is not None)
        if not is_limited.any():
            return most
        # In each state the doubted cost-to-go is known + exposed·u, and u is the greatest of them.
        nothing = np.zeros(len(sides))
        known = (1 - self._doubt) * plug_in.to_go(sides, nothing) + self._doubt * self._unknown_step(
            sides, nothing
        )
        exposed = (1 - self._doubt) * plug_in.exposure(sides) + self._doubt * self._going_on
        fixed_point = shares_of(known, 1 - 1e-12 - exposed, np.inf)
        greatest = np.maximum(np.where(known > 1e-9 * np.abs(sides.worst), fixed_point, 0), known).max(
            axis=0, initial=0
        )
        return np.where(is_limited, np.minimum(greatest, most), most)

    def wary_error(self, sides: Sides) -> Floats:
        spread = Spread(self.plug_in, sides, self.plug_in.typical(sides))
        return np.maximum(spread.error, np.sqrt(self.plug_in.occupancy**2 @ spread.pair_errors**2))

    def covariance(self, other: Estimate, sides: Sides) -> Floats:
        if not isinstance(other, LargeSample):
            return super().covariance(other, sides)
        rows, counts = np.flatnonzero(self.rows.part), self.plug_in.counts
        own, theirs = (each.plug_in.to_go(sides, each.plug_in.typical(sides)) for each in (self, other))
        at_start = counts.initial @ ((own - counts.initial @ own) * theirs) / max(counts.starts, 1)
        return at_start + [self._influence(rows, at) @ other._influence(rows, at) for at in sides.signal]

    def causes(self) -> list[str]:
        causes = []
        if loop_rows(self.rows.counts, self.plug_in.policy).any():
            causes.append(
                "It may reach states from which the rows that judge it show no end. If episodes end there, "
                "list them under terminal."
            )
        if self.rows.outcomes.instance.spec.states is None:
            causes.append(
                "Listing the problem's states would rule out unknown ones, and may tighten the bound."
            )
        return causes

    def thin_pairs(self, sides: Sides) -> list[ThinPair]:
        plug_in, counts, space = self.plug_in, self.plug_in.counts, self.rows.outcomes.instance.space
        typical = plug_in.typical(sides)
        spread = Spread(plug_in, sides, typical)
        unseen = spread.jumps(spread.to_go.max(axis=0), counts).clip(min=0)
        unlogged = (counts.rows == 0) * plug_in.occupancy
        doubt = (
            _shares(spread.by_pair) * spread.error
            + _shares(unseen**2) * unseen.max(axis=0)
            + unlogged[:, None] * (sides.worst_sum(counts.horizon) - typical).clip(min=0)
        )
        share = _shares(_shares(doubt).sum(axis=1))
        return [
            ThinPair(
                state=space.states[space.pair_state[pair]],
                action=space.actions[space.pair_action[pair]],
                rows=int(self.rows.whole.rows[pair]),
                share=float(share[pair]),
            )
            for pair in np.argsort(-share, kind="stable")[:THIN_PAIRS]
            if share[pair] >= LEAST_SHARE
        ]

    @cached_property
    def _doubt(self) -> Floats:
        """(S, 1) A state may be far worse than its few rows show, so each pair gets one at the worst."""
        counts = self.plug_in.counts
        return (counts.grouping @ (self.plug_in.policy / (counts.rows + 1)))[:, None]

    @cached_property
    def _going_on(self) -> Floats:
        counts = self.plug_in.counts
        return counts.discount * (counts.grouping @ (self.plug_in.policy * ~counts.final))[:, None]

    def _unknown_step(self, sides: Sides, unknown: Floats) -> Floats:
        """(S, I) The cost-to-go of a state whose next step the rows do not show."""
        counts = self.plug_in.counts
        if not counts.is_priced.any():
            return unknown[None]
        step = counts.grouping @ (self.plug_in.policy[:, None] * counts.worst_steps(sides))
        return np.where(counts.is_priced[sides.signal], step + self._going_on * unknown, unknown)

    def _influence(self, rows: Offsets, signal: int) -> Floats:
        outcomes = self.rows.outcomes
        residuals = RowResiduals(outcomes, self.plug_in, outcomes.instance.spec.signals[signal])
        return residuals.weight[outcomes.pair[outcomes.outcome_of_row[rows]]] * residuals.of(rows).sum(axis=1)


class FiniteSample(LargeSample):
    is_exact = True

    def upper(self, sides: Sides, most: Floats, delta: float, growth: float = 1.0) -> Floats:
        rows, policy = self.rows, self.plug_in.policy
        if not rows.counts.starts:
            return np.full(len(sides), np.inf)
        closed = rows.outcomes.instance.spec.states is not None
        return finite_sample_bound(
            rows.counts.grown(growth), policy, sides, most, closed=closed, delta=delta, tick=rows.tick
        )


class CountsEstimator(Estimator[Floats]):
    bound: ClassVar[type[LargeSample]] = LargeSample

    def __init__(
        self, outcomes: OutcomeIndex, part: Flags, half: Flags, tick: Tick, unread: float | None = None
    ) -> None:
        """`half` flags half of the log. For a trainer, its own rows times `unread` stand in for all of it."""
        self.outcomes, self.part, self.tick, self._half, self._unread = outcomes, part, tick, half, unread
        self.counts = outcomes.whole if part.all() else outcomes.count(part)
        self.seen = self.counts.signals

    def on(self, part: Flags) -> "CountsEstimator":
        return CountsEstimator(self.outcomes, part, self._half, self.tick, self._unread)

    def estimate(self, policy: Floats) -> LargeSample:
        self.tick()
        return self.bound(self, estimate_policy(self.counts, policy, self.tick))

    @cached_property
    def logged(self) -> Estimate:
        """It counts the rows whose action is not allowed too."""
        by_state = type(self)(self.outcomes.by_state, self.part, self._half, self.tick, self._unread)
        return by_state.estimate(np.ones(len(by_state.counts.rows)))

    @cached_property
    def whole(self) -> Counts:
        """All of the log. It only tells which states exist."""
        return self.outcomes.whole if self._unread is None else self.counts.grown(self._unread)

    @cached_property
    def on_whole_log(self) -> "CountsEstimator":
        return self.on(np.ones_like(self.part))

    @property
    def is_training(self) -> bool:
        return self._unread is not None

    @cached_property
    def judging(self) -> Counts:
        """The rows that judge or, for a trainer, a low forecast: a bound rests on its thinnest pair."""
        counts = self.counts
        if not self.is_training:
            return counts
        return replace(counts, rows=(counts.rows - UNLUCKY * np.sqrt(counts.rows)).clip(min=counts.rows > 0))

    @cached_property
    def known(self) -> Flags:
        """(S,) The states in which the log shows an episode going on, or in which one can start."""
        return self.whole.entered | (self.whole.state_rows + self.whole.initial > 0)

    @cached_property
    def may_hide_states(self) -> bool:
        return self.outcomes.instance.spec.states is None or not self.known[self.whole.pair_state].all()

    def assumptions(self) -> list[str]:
        assumed = [
            "The states are Markov, and the system will behave as it did while it was logged.",
            "Nothing unrecorded drove both the actions and the outcomes (no hidden confounding).",
            "An action or state with no rows costs the worst that the ranges, prices and promises allow.",
        ]
        if self.outcomes.instance.spec.states is not None:
            assumed.append("There are no states but those that the problem lists.")
        if not self.bound.is_exact:
            assumed.append(
                "The estimate's error is close to normal. An outcome that was never seen may have the worst "
                "value of the range, and lead to the state with the worst estimated cost-to-go."
            )
        return assumed

    def refutation(self, most_steps: float) -> str | None:
        if self.outcomes.weights is not None and self.bound.is_exact:
            return (
                "The propensity varies within a state and action, so the behaviour saw more than the "
                "state. The finite_sample basis cannot weigh by it: use large_sample or importance."
            )
        spec = self.outcomes.instance.spec
        if (
            spec.discount == 1
            and most_steps < spec.criterion.most_steps
            and outlasts(self.whole, most_steps, self.tick)
        ):
            return (
                f"The log shows a way of acting whose episodes have more than the promised {most_steps:g} "
                "steps left on average. Promise more or, if episodes end in a state that is never left, "
                "list it under terminal."
            )
        return None

    def departures(self, policy: Floats) -> dict[str, Departure]:
        return departures(self.outcomes, self._half, policy, self.tick)


class FiniteSampleEstimator(CountsEstimator):
    bound = FiniteSample


def _shares(amounts: Floats) -> Floats:
    total = amounts.sum(axis=0)
    return amounts / np.where(total > 0, total, 1)
