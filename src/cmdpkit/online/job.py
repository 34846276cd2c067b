"""An online job: a learner plays in a simulation of the model, and the model scores what it played.

The scores flow only to the curves and the result. The learner is given a `Setting` and its own episodes.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, TypeVar

import numpy as np

from cmdpkit.certificates.model import certificate_of, objective_of
from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.markov.policy_values import policy_values
from cmdpkit.markov.sampling import Simulator
from cmdpkit.markov.valuation import model_of
from cmdpkit.online.curves import Regrets
from cmdpkit.online.learners.experience import (
    NO_SNAPSHOTS,
    EpisodeBatch,
    Experience,
    Iterate,
    Setting,
    Snapshots,
    check_learnable,
)
from cmdpkit.online.learners.kernels import draw_chances
from cmdpkit.online.options import OnlineOptions
from cmdpkit.online.scores import Scorer
from cmdpkit.planning.plan import default_plan
from cmdpkit.results.result import Result
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Algorithm, Answer, Progress

DEFAULT_EVALUATIONS = 200
MOST_POINTS = 1000
# Early policies change quickly, so they are scored each time that the episodes have grown by this share.
EARLY_GROWTH = 0.25
# Bounds the memory of a run of episodes, in steps times utilities, and that of the policies kept from it.
CELLS_PER_RUN = 500_000

Options = TypeVar("Options", bound=OnlineOptions)


class Learner(Protocol):
    setting: Setting
    data: Experience
    iterate: Iterate
    policy: Floats
    """(H, K) The policy of the last episode."""

    def longest_run(self) -> int:
        """The most episodes that the next call of `play` may be given."""

    def play(self, simulator: Simulator, chances: Floats, kept: Snapshots = NO_SNAPSHOTS) -> EpisodeBatch:
        """Play one episode for each row of `chances`, learn from them, and fill `kept`."""

    def final(self, keep_alive: Callable[[], None]) -> Iterate:
        """The policy to end on."""


def online_algorithm(
    kind: type[Options],
    build_learner: Callable[[Setting, Options], Learner],
    preset: Callable[[Options], Mapping[str, Any]] = lambda options: {},
) -> Algorithm[Options]:
    """`preset` gives defaults for the options, or raises InputError if they do not go together."""

    def check(instance: Instance, options: Options) -> None:
        check_learnable(instance.spec, instance.space)
        preset(options)

    def solve(instance: Instance, options: Options, rng: np.random.Generator, progress: Progress) -> Answer:
        automatic = {
            "changes_with_step": len(model_of(instance).steps) > 1,
            "evaluate_every": max(options.episodes // DEFAULT_EVALUATIONS, 1),
        }
        options = kind.model_validate({**automatic, **preset(options), **options.model_dump()})
        return _run(instance, build_learner(setting_of(instance, options), options), options, rng, progress)

    return Algorithm(options=kind, solve=solve, needs="model", criteria=("finite_horizon",), check=check)


def setting_of(instance: Instance, options: OnlineOptions) -> Setting:
    allowed = np.array([dynamics.available for dynamics in model_of(instance).steps])
    return Setting(instance.spec, instance.space, allowed, bool(options.changes_with_step))


def _scored_episodes(episodes: int, every: int) -> Iterator[tuple[Offsets, Offsets]]:
    """For each point of the curves: the episodes whose policies are scored, and how many each stands for."""
    played = 0
    while played < episodes:
        marks, point = [played], played + max(min(episodes / MOST_POINTS, EARLY_GROWTH * played), 1)
        while played < point and played < episodes:
            played += min(1 + int(EARLY_GROWTH * played), every - played % every, episodes - played)
            marks.append(played)
        yield np.array(marks[1:]), np.diff(marks)


def _run(
    instance: Instance, learner: Learner, options: OnlineOptions, rng: np.random.Generator, progress: Progress
) -> Answer:
    spec, episodes, every = instance.spec, options.episodes, options.evaluate_every or 1
    # Only the scores use the optimum.
    best = default_plan(instance, lambda: progress(0.0)).result
    scores = Regrets(spec, best.objective.value if best.outcome == "optimal" else None, options.epsilon)
    setting, horizon = learner.setting, learner.setting.horizon
    simulator = Simulator.of(model_of(instance), instance.initial, setting.signals, setting.signs)
    longest_run = 1 + CELLS_PER_RUN // (horizon * len(setting.signs))
    scorer, most_kept = Scorer(instance), 1 + CELLS_PER_RUN // learner.policy.size

    for marks, strides in _scored_episodes(episodes, every):
        while len(marks):
            played = learner.data.played
            count = min(int(marks[:most_kept][-1]) - played, longest_run, learner.longest_run())
            due = int(marks.searchsorted(played + count, "right"))
            kept = Snapshots(marks[:due] - played - 1, np.empty((due, *learner.policy.shape)))
            learner.play(simulator, draw_chances(rng, count, horizon), kept)
            if due:
                scores.add(scored := scorer.score(kept.policies), strides[:due])
            marks, strides = marks[due:], strides[due:]
            progress(learner.data.played / (episodes + 1))
        if (played := learner.data.played) < episodes:
            last = {signal: float(each[-1]) for signal, each in scored.value.items()}
            progress(played / (episodes + 1), scores.point(played, last, learner.iterate.prices))

    final = learner.final(lambda: progress(episodes / (episodes + 1)))
    values = policy_values(instance, final.policy)
    certificate = certificate_of(spec, values)
    progress(1.0, scores.point(episodes, values.value, final.prices))
    # A policy may keep, within the certificate's tolerance, budgets that none keeps exactly.
    infeasible = best.outcome == "infeasible" and certificate.verdict != "certified"
    notes = []
    if infeasible:
        notes.append("No policy keeps every budget on this model. The policy given is the learner's last.")
    elif best.outcome == "optimal" and certificate.verdict != "certified":
        notes.append("Some policy does keep every budget on this model. More episodes may find one.")
    if every > 1:
        notes.append(
            f"Regrets and counts of episodes are estimated from one policy in every {every:,} episodes."
        )
    result = Result(
        outcome="infeasible" if infeasible else "learned",
        objective=objective_of(spec, values),
        certificate=certificate,
        online=scores.report(episodes, every, values.value),
        notes=notes,
    )
    return Answer(result, final.policy, options)
