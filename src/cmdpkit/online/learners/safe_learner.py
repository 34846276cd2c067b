"""UOpt-RPGPD with the constants and the margin that make it end on a safe policy.

An update is the paper's: optimistic regularised evaluation, a dual step, mirror ascent. The dual step aims
a margin above each threshold, and measures the policy without its bonus. Each utility's unit is the spread
of the totals seen, per step, so no constant depends on a signal's scale.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from cmdpkit.common.arrays import FLOAT_NOISE, Flags, Floats
from cmdpkit.markov.sampling import Simulator
from cmdpkit.online.learners import kernels
from cmdpkit.online.learners.dual_step import implicit_multipliers
from cmdpkit.online.learners.experience import (
    NO_SNAPSHOTS,
    EpisodeBatch,
    Experience,
    Iterate,
    Setting,
    Snapshots,
)
from cmdpkit.online.learners.margin import ValueForecast, estimate

# Updates follow the growth of the data, since one more episode changes the estimates less and less.
UPDATES_PER_DOUBLING = 32
# τ is (k + 3) to minus this power, and an update moves the policy a fixed share of the way to its optimum.
TAU_EXPONENT, ETA_TIMES_TAU = 0.6, 0.1
# The bonus has the paper's two terms, in φ and in φ², without its sum over next states.
ROOT_BONUS, SQUARE_BONUS = 0.1, 0.03
# So small a bonus could drop an action for good after a few unlucky tries. So episode k also takes about this
# many random actions, over √k. Their cost shrinks as fast as the margin does.
RANDOM_ACTIONS = 2.0
# The margin allows for this many outcomes, each as bad as the whole spread, that a pair has not yet shown.
UNSEEN_OUTCOMES = 0.25
# A margin that took all of the room between a budget and the best conceivable total could never be met.
USABLE_ROOM = 0.9
# The dual step asks for half of the shortfall, because its prediction is only of first order.
CORRECTION, DUAL_RATE = 0.5, 1e4
# The final policy takes this many updates, and stops once its estimate keeps nearly all of each margin.
LEAST_SETTLING, MOST_SETTLING, SETTLED_SHARE = 80, 300, 0.9
NEGLIGIBLE_PROBABILITY = 1e-12


@dataclass(eq=False, kw_only=True)
class SafeLearner:
    setting: Setting
    data: Experience
    iterate: Iterate
    confidence: float
    bonus_scale: float
    margin_scale: float
    b_gap: float | None = None
    policy: Floats = field(init=False)
    """(H, K) What is played: the iterate's policy, with a few random actions."""

    def __post_init__(self) -> None:
        self.policy = self._exploring_policy()

    def longest_run(self) -> int:
        return next_update(self.data.played) - self.data.played

    def play(self, simulator: Simulator, chances: Floats, kept: Snapshots = NO_SNAPSHOTS) -> EpisodeBatch:
        if self.data.played and next_update(self.data.played - 1) == self.data.played:
            self.update()
        episodes = EpisodeBatch.room_for(len(chances), self.setting)
        kernels.simulate(
            simulator, self.iterate._replace(policy=self.policy), chances, episodes, 0, len(chances)
        )
        self.observe(episodes)
        for policy in kept.policies:
            policy[:] = self.policy
        return episodes

    def observe(self, episodes: EpisodeBatch) -> None:
        self.data = self.data.with_room_for(int(episodes.first[-1]))
        kernels.record(self.data, episodes, self.setting.horizon, 0, len(episodes.start))

    def update(self) -> None:
        self._step(self.iterate, self.assess(self.iterate))
        self.policy = self._exploring_policy()

    def final(self, keep_alive: Callable[[], None]) -> Iterate:
        """The same updates on the episodes so far, with caution in place of optimism, until they settle."""
        iterate = deepcopy(self.iterate)
        for updates in range(MOST_SETTLING):
            expected = self.assess(iterate, exploring=False)
            aim = self.setting.thresholds + SETTLED_SHARE * self.margins(expected)
            is_settled = (expected.value[1:] >= aim - FLOAT_NOISE * iterate.unit[1:]).all()
            if is_settled and updates >= LEAST_SETTLING:
                break
            self._step(iterate, expected)
            keep_alive()
        for chances in iterate.policy:
            chances[:] = self.setting.space.policy_of(chances * (chances > NEGLIGIBLE_PROBABILITY), chances)
        return iterate

    def assess(self, iterate: Iterate, *, exploring: bool = True) -> ValueForecast:
        """Evaluate an iterate in place, and say what its policy is expected to earn."""
        data, horizon = self.data, self.setting.horizon
        least, greatest = data.step_range
        span, spread = data.step_span, np.ptp(data.total_range, axis=0)
        iterate.unit[:] = np.where(spread > FLOAT_NOISE * span, spread, span) / horizon
        remaining = np.arange(horizon, 0.0, -1)[:, None]
        # With no declared range, allow for more than was seen: of the objective, and of what falls short.
        optimistic = ~self.setting.declared_range.any(axis=0) & np.append(True, self._room < 0)
        cap = remaining * (greatest + optimistic * span)
        if exploring:
            bonus, weight, untried = self._bonus(), iterate.unit, cap
        else:
            bonus = -self.margin_scale * UNSEEN_OUTCOMES * horizon / data.visits.clip(min=1)
            weight, untried = iterate.unit * np.append(True, ~self._absolute), remaining * least
        kernels.evaluate(data, iterate, bonus, weight, untried, cap, self._tau)
        return estimate(data, iterate)

    def margins(self, expected: ValueForecast) -> Floats:
        """(J − 1,) How far above each threshold to aim."""
        z = math.sqrt(2 * math.log(max(len(self.setting.thresholds), 1) / (1 - self.confidence)))
        margin = self.margin_scale * (z * expected.error + UNSEEN_OUTCOMES * expected.thin_data)
        return np.minimum(
            margin[1:], USABLE_ROOM * np.minimum(self._room, self.setting.bands / 2).clip(min=0)
        )

    def _bonus(self) -> Floats:
        """(L, K) In each utility's unit."""
        visits, horizon = self.data.visits.clip(min=1), self.setting.horizon
        log = math.log(visits.size / (1 - self.confidence))
        square = (np.log(np.log(np.maximum(2 * visits, math.e))) + log) / visits
        return self.bonus_scale * (ROOT_BONUS * np.sqrt(square) + SQUARE_BONUS * horizon * square)

    def _exploring_policy(self) -> Floats:
        # A budget such as zero leaves no room for a random action.
        actions = 0 if (self._room == 0).any() else self.bonus_scale * RANDOM_ACTIONS
        share = min(actions / (self.setting.horizon * math.sqrt(self.data.played + 1)), 1)
        return (1 - share) * self.iterate.policy + share * self.iterate.uniform

    def _step(self, iterate: Iterate, expected: ValueForecast) -> None:
        horizon, unit, eta = self.setting.horizon, iterate.unit[1:], ETA_TIMES_TAU / self._tau
        if len(unit):
            shortfall = (self.setting.thresholds + self.margins(expected) - expected.value[1:]) / unit
            # A soft policy only nears a budget such as zero, so its multiplier is pushed on to the cap.
            shortfall += self._absolute * horizon / DUAL_RATE
            cap = horizon / self.setting.b_gaps(self.b_gap, unit)
            iterate.multipliers[:] = implicit_multipliers(
                iterate,
                expected.reach,
                CORRECTION * shortfall,
                eta=eta,
                tau=self._tau,
                rate=DUAL_RATE * (1 + iterate.multipliers) / horizon,
                greatest=np.minimum(1 + 2 * iterate.multipliers, cap),
            )
        kernels.ascend(iterate, eta, self._tau)

    @property
    def _tau(self) -> float:
        return (self.data.played + 3.0) ** -TAU_EXPONENT

    @property
    def _room(self) -> Floats:
        return self.setting.horizon * self.data.step_range[1, 1:] - self.setting.thresholds

    @property
    def _absolute(self) -> Flags:
        """(J − 1,) The budgets that a single step short of the best would break."""
        return self._room <= 0


def next_update(episodes: int) -> int:
    """The first count past `episodes` after which an update is due."""
    # The counts are spaced by a power of two, so whether one is due does not depend on those before it.
    spacing = 1 << (episodes // UPDATES_PER_DOUBLING // 2).bit_length()
    return (episodes // spacing + 1) * spacing
