"""A learner that follows the paper to the letter: one update for each episode, and no margin."""

from collections.abc import Callable

from cmdpkit.common.arrays import Floats
from cmdpkit.markov.sampling import Simulator
from cmdpkit.online.learners import kernels
from cmdpkit.online.learners.experience import (
    NO_SNAPSHOTS,
    EpisodeBatch,
    Experience,
    Iterate,
    Setting,
    Snapshots,
)

# About a tenth of a second of compiled code, in transitions and pairs visited.
WORK_PER_RUN = 30_000_000


class PaperLearner:
    def __init__(self, setting: Setting, rule: Callable[[Floats], kernels.Rule]) -> None:
        """`rule` gives the constants, from the known width of each constrained utility's range."""
        self.setting, self.rule = setting, rule
        self.data, self.iterate = Experience.empty(setting), Iterate.first(setting)
        self.policy = self.iterate.policy  # it is updated in place

    def longest_run(self) -> int:
        transitions = int(self.data.successors.sum()) * self.setting.horizon // len(self.data.visits)
        work = transitions * len(self.setting.signs) + 10 * self.iterate.q.size
        return 1 + min(WORK_PER_RUN // work, self.data.played)

    def play(self, simulator: Simulator, chances: Floats, kept: Snapshots = NO_SNAPSHOTS) -> EpisodeBatch:
        episodes = EpisodeBatch.room_for(len(chances), self.setting)
        self.data = self.data.with_room_for(len(episodes.pair))
        rule = self.rule(self.data.step_span[1:])
        kernels.learn(
            simulator, self.data, self.iterate, rule, self.setting.thresholds, chances, episodes, kept
        )
        return episodes

    def final(self, keep_alive: Callable[[], None]) -> Iterate:
        return self.iterate
