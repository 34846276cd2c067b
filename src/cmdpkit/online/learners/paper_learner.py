"""A learner that follows the paper to the letter: one update for each episode, and no margin."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from cmdpkit.common.arrays import Floats
from cmdpkit.online.learners import kernels
from cmdpkit.online.learners.experience import EpisodeBatch, Experience, Iterate, Setting
from cmdpkit.online.learners.simulator import Simulator

# About a tenth of a second of compiled code, in transitions and pairs visited.
WORK_PER_RUN = 30_000_000


@dataclass(eq=False, kw_only=True)
class PaperLearner:
    setting: Setting
    data: Experience
    iterate: Iterate
    rule: Callable[[Floats], kernels.Rule]
    """The constants, given the width of each constrained utility's range as far as it is known."""

    @property
    def policy(self) -> Floats:
        return self.iterate.policy

    def longest_run(self) -> int:
        transitions = int(self.data.successors.sum()) * self.setting.horizon // len(self.data.visits)
        work = transitions * len(self.setting.signs) + 10 * self.iterate.q.size
        return 1 + min(WORK_PER_RUN // work, self.data.played)

    def play(self, world: Simulator, chances: Floats) -> EpisodeBatch:
        episodes = EpisodeBatch.room_for(len(chances), self.setting)
        self.data = self.data.with_room_for(len(episodes.pair))
        rule = self.rule(self.data.step_span[1:])
        kernels.learn(world, self.data, self.iterate, rule, self.setting.thresholds, chances, episodes)
        return episodes

    def final(self, keep_alive: Callable[[], None]) -> Iterate:
        return self.iterate


def uniform_pac_log(setting: Setting, confidence: float) -> float:
    states = len(setting.space.states)
    return math.log(48 * states**2 * setting.most_actions * setting.horizon / (1 - confidence))


def naive_log(episodes: int, confidence: float) -> float:
    return math.log(episodes / (1 - confidence))
