"""What live learners and trials are sent and what they answer, in Python and over HTTP."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import Discriminator, Field, Tag, model_validator

from cmdpkit import limits
from cmdpkit.common.record import Omitted, Record
from cmdpkit.data.spec import Label, Name, Number
from cmdpkit.errors import InputError
from cmdpkit.online.options import Confidence, Scale
from cmdpkit.results.certificate import Certificate
from cmdpkit.results.http_records import Id, Resource, Sent
from cmdpkit.results.result import Objective

MAX_BATCH_EPISODES = 10_000

Reading = Annotated[float, Field(ge=-limits.MAX_MAGNITUDE, le=limits.MAX_MAGNITUDE)]


Situation = Annotated[
    Annotated[Label, Tag("label")] | Annotated[dict[str, Any], Tag("features")],
    Discriminator(lambda value: "features" if isinstance(value, dict) else "label"),
]


class LearnerOptions(Record):
    confidence: Confidence = 0.95
    """Of the certificates of all of the learner's frozen policies together. It also sizes the margin."""
    changes_with_step: bool = False
    """Whether the same action in the same state can have other odds or signals at another step."""
    bonus_scale: Scale = 1.0
    """Multiplies the exploration bonus."""
    margin_scale: Scale = 1.0
    """Multiplies the margin that the learner keeps inside each budget. A wider one is certified sooner."""


class LearnerRequest(Sent):
    problem_id: Id
    """A finite-horizon problem that declares its states and actions, and has no transitions."""
    options: LearnerOptions = Field(default_factory=LearnerOptions)


class LearnerInfo(Resource):
    problem_id: str
    options: LearnerOptions
    episodes: int
    """How many it has learned from. Those of frozen policies are not among them."""
    steps: int


class _Steps(Record):
    # The order of the fields is part of the digest of each stored batch.
    states: list[Any]
    actions: list[Label]
    signals: dict[Name, list[Reading]]
    """Each signal's value at each step."""
    terminated: bool = False
    """The episode came to an end, as opposed to reaching the horizon or being cut off."""

    def check_lengths(self, *, needs_last: bool) -> Self:
        steps, states = len(self.actions), len(self.states)
        if states != steps + 1 and (needs_last or states != steps):
            raise ValueError(f"{steps} actions need {steps + 1} states, but there are {states}")
        for signal, values in self.signals.items():
            if len(values) != steps:
                raise ValueError(
                    f"{steps} actions need {steps} values of {signal!r}, but there are {len(values)}"
                )
        return self


class Episode(_Steps):
    states: Annotated[list[Label], Field(min_length=1)]
    """The first state, then the state after each action."""

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        return self.check_lengths(needs_last=True)


class PlayedEpisode(_Steps):
    states: Annotated[list[Situation], Field(min_length=1)]
    """The label, or an object of the features, before each action. The one after the last may follow."""

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        return self.check_lengths(needs_last=False)


Steps = TypeVar("Steps", bound=_Steps)


def are_episodes(given: object) -> bool:
    """As opposed to a table, which may be a list of rows."""
    if not isinstance(given, list | tuple):
        return False
    return (
        not given or isinstance(given[0], _Steps) or (isinstance(given[0], Mapping) and "states" in given[0])
    )


def parse_episodes(kind: type[Steps], episodes: Iterable[_Steps | Mapping[str, Any]]) -> list[Steps]:
    parsed = [
        kind.parse(
            dict(each) if isinstance(each, _Steps) and not isinstance(each, kind) else each,
            field=f"episodes.{at}",
        )
        for at, each in enumerate(episodes)
    ]
    if not parsed:
        raise InputError("a batch needs at least one episode", field="episodes")
    return parsed


class Batch(Sent):
    id: Id
    """Chosen by the sender, and unique within the learner. A batch that is sent again counts once."""
    episodes: Annotated[list[Episode], Field(min_length=1, max_length=MAX_BATCH_EPISODES)]


class Receipt(Record):
    id: str
    repeated: bool
    """The batch had been counted before, and changed nothing this time."""
    episodes: int
    """How many the learner, the frozen policy or the trial had once this batch was counted."""


class TrialBatch(Sent):
    """It has either `episodes` or `rows`."""

    id: Id
    """Chosen by the sender, and unique within the trial. A batch that is sent again counts once."""
    episodes: Omitted[Annotated[list[PlayedEpisode], Field(min_length=1, max_length=MAX_BATCH_EPISODES)]] = (
        None
    )
    rows: Omitted[Annotated[list[dict[str, Any]], Field(min_length=1)]] = None
    """The rows of a log."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.episodes is None) == (self.rows is None):
            raise ValueError("give exactly one of episodes and rows")
        return self


class TrialReceipt(Receipt):
    notes: list[str] = []
    """Each thing that was inferred or repaired in a table."""


class TrialOptions(Sent):
    """For a job's policy, the confidence and the promises of length default to the job's."""

    confidence: Confidence = 0.95
    """Of all the trials of this policy together."""
    ranges: dict[Name, tuple[Number, Number]] = {}
    """The least and greatest value of a signal in one step, in place of the spec's."""
    episode_ranges: dict[Name, tuple[Number, Number]] = {}
    """The least and greatest sum that the rest of an episode can give, in place of both of the spec's ranges
    for that signal. The narrower it is, the fewer episodes a certificate needs."""
    max_episode_length: Omitted[Annotated[int, Field(ge=1, le=10**9)]] = None
    """A promise: the most steps that an episode can last."""
    max_mean_remaining_steps: Omitted[Annotated[float, Field(ge=1, le=10**9)]] = None
    """A promise: at any point, an episode has on average at most this many steps left."""
    any_start: bool = False
    """Judge the episodes however they start, and not only if they start as the spec's `initial` says."""


class FreezeRequest(Sent):
    episode_ranges: dict[Name, tuple[Number, Number]] = {}
    """The least and greatest total of a signal in one episode, where that is narrower than the horizon times
    its range in one step. The narrower it is, the fewer episodes a certificate needs."""


class FrozenPolicy(Resource):
    learner_id: str
    learned_from: int
    """How many episodes the learner had seen."""
    episodes: int
    """How many episodes of this policy have been posted."""
    objective: Objective
    certificate: Certificate
