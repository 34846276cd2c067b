"""All that a learner knows: the task as it was posed, and the counts of its own episodes.

Learners work on J utilities, each to be made large: the objective first, then one for each budget. They keep
the user's scale, so an episode that has ended simply pays nothing more. The tuples here go to compiled code.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cmdpkit import limits
from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets
from cmdpkit.data.space import Space
from cmdpkit.data.spec import Spec
from cmdpkit.errors import InputError

ENDED = -1
"""The next state of a step that ends its episode."""
# A learner holds a few numbers for each step, pair and utility.
MAX_CELLS = 20_000_000
# Too small a b_gap only loosens the cap on λ, while too large a one can hold λ below its optimum.
B_GAP_SHARE = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Setting:
    """What a learner is told in advance. It holds no probability and no signal of a model."""

    spec: Spec
    space: Space
    allowed: Flags
    """(H, K), or (1, K) where the same actions are allowed at every step."""
    changes_with_step: bool
    """Whether counts are kept in one layer for each step. Otherwise all steps share a layer."""

    @property
    def horizon(self) -> int:
        assert self.spec.horizon is not None
        return self.spec.horizon

    @cached_property
    def most_actions(self) -> int:
        """The paper's A."""
        return int(np.diff(self.space.state_first).max())

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """(J,)"""
        return (self.spec.objective, *(budget.signal for budget in self.spec.budgets))

    @cached_property
    def signs(self) -> Floats:
        """(J,) A utility is its signal times this."""
        return np.array([self.spec.objective_sign, *(-each.sign for each in self.spec.budgets)], np.float64)

    @cached_property
    def thresholds(self) -> Floats:
        """(J − 1,) The least expected total of each constrained utility."""
        return self.signs[1:] * [budget.limit for budget in self.spec.budgets]

    @cached_property
    def bands(self) -> Floats:
        """(J − 1,) How far above each threshold an opposite budget on the same signal lies, if any."""
        names, signs = np.array(self.signals[1:]), self.signs[1:]
        opposite = (names == names[:, None]) & (signs != signs[:, None])
        return np.min(-self.thresholds - self.thresholds[:, None], axis=1, where=opposite, initial=np.inf)

    @cached_property
    def declared_range(self) -> Floats:
        """(2, J) The least and greatest utility of one step, or 0 and 0 where the spec does not say."""
        ranges = self.spec.ranges or {}
        return np.sort(np.array([ranges.get(name, (0, 0)) for name in self.signals]).T * self.signs, axis=0)

    @cached_property
    def uniform_policy(self) -> Floats:
        """(H, K) Over the actions allowed at each step. A state that has none then cannot be reached."""
        uniform = self.space.uniform_policy()
        policy = np.array([self.space.policy_of(1.0 * row, uniform) for row in self.allowed])
        return np.repeat(policy, self.horizon // len(policy), axis=0)

    def b_gaps(self, b_gap: float | None, unit: Floats, default_share: float = B_GAP_SHARE) -> Floats:
        """(J − 1,) b_gap in each utility's `unit`: the user's, or a share of an episode's range."""
        return np.full(len(unit), default_share * self.horizon) if b_gap is None else b_gap / unit


def check_learnable(spec: Spec, space: Space, limit: int = MAX_CELLS) -> None:
    if spec.discount < 1:
        raise InputError(
            "online learning counts all steps of an episode alike, so it takes no gamma. Leave gamma out, or "
            "plan on a model or learn from a log, which both take it",
            field="criterion.gamma",
        )
    cells = (spec.horizon or 1) * max(space.pairs, len(space.states)) * (1 + len(spec.budgets))
    limits.check_limit("steps × states × actions × signals", cells, limit, field="criterion.horizon")


class EpisodeBatch(NamedTuple):
    """Episode e begins in start[e], and its steps are rows first[e] to first[e + 1]."""

    first: Offsets
    start: Codes
    pair: Codes
    next_state: Codes
    utility: Floats
    """(rows, J)"""

    @classmethod
    def room_for(cls, episodes: int, setting: Setting) -> Self:
        rows = episodes * setting.horizon
        return cls(
            first=np.zeros(episodes + 1, np.int64),
            start=np.empty(episodes, np.int32),
            pair=np.empty(rows, np.int32),
            next_state=np.empty(rows, np.int32),
            utility=np.empty((rows, len(setting.signals))),
        )

    def totals(self) -> Floats:
        """(episodes, J)"""
        episodes = len(self.start)
        owner = np.repeat(np.arange(episodes), np.diff(self.first))
        return np.column_stack([np.bincount(owner, each, episodes) for each in self.utility[: len(owner)].T])


class Snapshots(NamedTuple):
    """Room for the policies of some episodes of a run, which are scored together after it."""

    episodes: Offsets
    """(n,) Their places in the run, in order."""
    policies: Floats
    """(n, H, K)"""


NO_SNAPSHOTS = Snapshots(np.empty(0, np.int64), np.empty((0, 1, 1)))


class Experience(NamedTuple):
    """The empirical model, as sparse as the transitions seen.

    The successors of a pair lie together in `successor` and `times`. When they fill their place, a power of
    two, they move to one twice as large at the end.
    """

    episodes: Offsets
    """(1,)"""
    starts: Floats
    """(S,) How many episodes began in each state."""
    visits: Floats
    """(L, K)"""
    mean: Floats
    """(L, J, K)"""
    scatter: Floats
    """(L, J, K) The sum of squared deviations from `mean`."""
    bonus: Floats
    """(L, K) The paper's β, which only its own loop keeps up."""
    step_range: Floats
    """(2, J) The declared range of one step's utility, widened by what was seen."""
    total_range: Floats
    """(2, J) The least and greatest total of an episode so far."""
    place: NDArray[np.uint32]
    """(L, K)"""
    successors: NDArray[np.uint32]
    """(L, K)"""
    used: Offsets
    """(1,) The end of the last place."""
    successor: NDArray[np.uint32]
    times: Floats

    @classmethod
    def empty(cls, setting: Setting) -> Self:
        layers = setting.horizon if setting.changes_with_step else 1
        pairs, states, utilities = setting.space.pairs, len(setting.space.states), len(setting.signs)
        return cls(
            episodes=np.zeros(1, np.int64),
            starts=np.zeros(states),
            visits=np.zeros((layers, pairs)),
            mean=np.zeros((layers, utilities, pairs)),
            scatter=np.zeros((layers, utilities, pairs)),
            bonus=np.zeros((layers, pairs)),
            step_range=setting.declared_range.copy(),
            total_range=np.repeat([[np.inf], [-np.inf]], utilities, axis=1),
            place=np.zeros((layers, pairs), np.uint32),
            successors=np.zeros((layers, pairs), np.uint32),
            used=np.zeros(1, np.int64),
            successor=np.empty(0, np.uint32),
            times=np.empty(0),
        )

    @property
    def played(self) -> int:
        return int(self.episodes[0])

    @property
    def step_span(self) -> Floats:
        """(J,) The width of `step_range`, or 1 while it has none."""
        least, greatest = self.step_range
        return np.where(greatest > least, greatest - least, 1.0)

    def with_room_for(self, steps: int) -> Self:
        # A pair's place and those that it left behind sum to at most four times its contents.
        needed = 4 * (int(self.successors.sum()) + steps)
        return self if needed <= len(self.times) else self._resized(2 * needed)

    def trimmed(self) -> Self:
        return self._resized(self.used[0])

    def _resized(self, size: int) -> Self:
        successor, times, used = np.zeros(size, np.uint32), np.zeros(size), slice(self.used[0])
        successor[used], times[used] = self.successor[used], self.times[used]
        return self._replace(successor=successor, times=times)


class Iterate(NamedTuple):
    """The policy and the multipliers, with the values of their last evaluation."""

    state_first: Offsets
    pair_state: Codes
    uniform: Floats
    """(H, K)"""
    policy: Floats
    """(H, K)"""
    log_ratio: Floats
    """(H, K) ln(policy / uniform), which stays finite where `policy` underflows."""
    multipliers: Floats
    """(J − 1,) λ, between utilities that are each divided by their `unit`."""
    unit: Floats
    """(J,)"""
    q: Floats
    """(H, J, K)"""
    v: Floats
    """(H + 1, J, S)"""

    @classmethod
    def first(cls, setting: Setting) -> Self:
        (horizon, pairs), utilities = setting.uniform_policy.shape, len(setting.signs)
        return cls(
            state_first=setting.space.state_first,
            pair_state=setting.space.pair_state,
            uniform=setting.uniform_policy,
            policy=setting.uniform_policy.copy(),
            log_ratio=np.zeros((horizon, pairs)),
            multipliers=np.zeros(utilities - 1),
            unit=np.ones(utilities),
            q=np.zeros((horizon, utilities, pairs)),
            v=np.zeros((horizon + 1, utilities, len(setting.space.states))),
        )

    @property
    def prices(self) -> Floats:
        """(J − 1,) λ in the user's units: so much of the objective for one unit of the signal."""
        return self.multipliers * self.unit[0] / self.unit[1:]
