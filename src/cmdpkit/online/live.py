"""A learner for an environment that only the user can run: it hands out a policy and takes back episodes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmdpkit import limits
from cmdpkit.common.arrays import FLOAT_NOISE
from cmdpkit.data.problem import Problem, count_pairs, declared_count
from cmdpkit.errors import InputError
from cmdpkit.online.batches import read_episodes
from cmdpkit.online.curves import policy_point
from cmdpkit.online.learners.experience import Experience, Iterate, Setting, check_learnable
from cmdpkit.online.learners.safe_learner import SafeLearner, next_update
from cmdpkit.online.live_records import Episode, FreezeRequest, LearnerOptions, parse_episodes
from cmdpkit.online.trial import Trial
from cmdpkit.policies.table import Policy
from cmdpkit.tables.problems import read_problem
from cmdpkit.tasks.interface import Point

# These two bound the work of one request.
MAX_LIVE_CELLS = 2_000_000
MOST_UPDATES_PER_BATCH = 16

_KEPT_OF_ITERATE = ("policy", "log_ratio", "multipliers", "unit")


def live_cells(problem: Problem) -> int:
    """The size of a learner for this problem, or its refusal, found before any memory is spent on it."""
    spec = problem.spec
    if spec.horizon is None:
        raise InputError(
            f"a learner needs the criterion finite_horizon, but the problem's is {spec.criterion.type}",
            field="problem_id",
        )
    if problem.model is not None:
        raise InputError(
            "a learner needs a problem with no transitions; on a model, run the algorithm uopt-rpgpd",
            field="problem_id",
        )
    if spec.states is None or spec.actions is None:
        raise InputError("a learner needs a problem that declares its states and actions", field="problem_id")
    states = declared_count(spec.states)
    pairs = count_pairs(spec, states, declared_count(spec.actions))
    cells = spec.horizon * max(pairs, states) * (1 + len(spec.budgets))
    limits.check_limit("steps × states × actions × signals", cells, MAX_LIVE_CELLS, field="criterion.horizon")
    return cells


def live_setting(problem: Problem, options: LearnerOptions) -> Setting:
    live_cells(problem)
    spec, space = problem.spec, problem.space()
    check_learnable(spec, space)
    return Setting(spec, space, np.ones((1, space.pairs), np.bool_), options.changes_with_step)


class LiveLearner:
    """It learns from counts, so episodes may come late, in any order, and from any policy."""

    def __init__(
        self,
        problem: Problem | Mapping[str, Any] | str | Path,
        options: LearnerOptions | Mapping[str, Any] | None = None,
        state: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        """`state` resumes a learner, from what its `state()` gave."""
        self._problem = problem = problem if isinstance(problem, Problem) else read_problem(problem)
        options = LearnerOptions.parse(options or {}, field="options")
        self._confidence, self._freezes = options.confidence, 0
        self.setting = setting = live_setting(problem, options)
        data, iterate = Experience.empty(setting), Iterate.first(setting)
        if state:
            data = Experience._make(state[name] for name in Experience._fields)
            iterate = iterate._replace(**{name: state[name] for name in _KEPT_OF_ITERATE})
        tuning = options.model_dump(exclude={"changes_with_step"})
        self._learner = SafeLearner(setting=setting, data=data, iterate=iterate, **tuning)

    @property
    def episodes(self) -> int:
        return self._learner.data.played

    def policy(self) -> Policy:
        """The policy to play next. It still explores."""
        return Policy.from_pairs(self.setting.space, self._learner.policy)

    def learn(self, episodes: Sequence[Episode | Mapping[str, Any]]) -> Point:
        """Gives the next point of the curves: the batch's mean totals, and estimates for the new policy."""
        learner, setting = self._learner, self.setting
        batch = read_episodes(setting, parse_episodes(Episode, episodes))
        due = next_update(learner.data.played)
        learner.observe(batch)
        for _ in range(MOST_UPDATES_PER_BATCH):
            learner.update()
            if (due := next_update(due)) > learner.data.played:
                break

        expected = learner.assess(learner.iterate)
        values = dict(zip(setting.signals, (expected.value * setting.signs).tolist(), strict=True))
        means = (batch.totals().mean(axis=0) * setting.signs).tolist()
        observed = {f"observed:{name}": mean for name, mean in zip(setting.signals, means, strict=True)}
        return policy_point(setting.spec, learner.data.played, values, learner.iterate.prices) | observed

    def final_policy(self) -> Policy:
        """The policy to certify: the best that the episodes so far support, with no exploring."""
        learner = self._learner
        final = learner.final(lambda: None) if learner.data.played else learner.iterate
        return Policy.from_pairs(self.setting.space, final.policy)

    def freeze(self, episode_ranges: Mapping[str, Sequence[float]] | None = None) -> Trial:
        """A trial of the final policy. Each later one of this object takes a smaller share of the risk."""
        ranges = FreezeRequest.parse({"episode_ranges": episode_ranges or {}}).episode_ranges
        self.check_episode_ranges(ranges)
        options = {"confidence": self._confidence, "episode_ranges": ranges}
        trial = Trial(self._problem, self.final_policy(), options, ordinal=self._freezes + 1)
        self._freezes += 1
        return trial

    def check_episode_ranges(self, episode_ranges: Mapping[str, tuple[float, float]]) -> None:
        """Refuse a range of totals that the episodes learned from have already left."""
        setting, data = self.setting, self._learner.data
        for at, (signal, sign) in enumerate(zip(setting.signals, setting.signs, strict=True)):
            if signal not in episode_ranges or not data.played:
                continue
            least, greatest = episode_ranges[signal]
            lowest, highest = sorted(sign * data.total_range[:, at])
            step_down, step_up = sorted(sign * data.step_range[:, at])
            # An episode that was cut off could have come back inside, if a step can lead that way.
            too_high = step_down >= 0 and highest > greatest + FLOAT_NOISE * abs(greatest)
            seen = highest if too_high else lowest
            if too_high or (step_up <= 0 and lowest < least - FLOAT_NOISE * abs(least)):
                raise InputError(
                    f"the learner has seen an episode whose {signal} totals {seen:g}, "
                    f"outside the range of {least:g} to {greatest:g}",
                    field=f"episode_ranges.{signal}",
                )

    def state(self) -> dict[str, NDArray[Any]]:
        iterate = {name: getattr(self._learner.iterate, name) for name in _KEPT_OF_ITERATE}
        return self._learner.data.trimmed()._asdict() | iterate
