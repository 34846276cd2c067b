"""What live learners are sent and what they answer, in Python and over HTTP."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from cmdpkit import limits
from cmdpkit.common.record import Record
from cmdpkit.data.spec import Label, Name, Number
from cmdpkit.online.options import Confidence, Scale
from cmdpkit.results.certificate import Certificate
from cmdpkit.results.http_records import Id, Resource, Sent
from cmdpkit.results.result import Objective

MAX_BATCH_EPISODES = 10_000

Reading = Annotated[float, Field(ge=-limits.MAX_MAGNITUDE, le=limits.MAX_MAGNITUDE)]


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


class Episode(Record):
    states: Annotated[list[Label], Field(min_length=1)]
    """The first state, then the state after each action."""
    actions: list[Label]
    signals: dict[Name, list[Reading]]
    """Each signal's value at each step."""
    terminated: bool = False
    """The episode came to an end, as opposed to reaching the horizon or being cut off."""

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        steps = len(self.actions)
        if len(self.states) != steps + 1:
            raise ValueError(f"{steps} actions need {steps + 1} states, but there are {len(self.states)}")
        for signal, values in self.signals.items():
            if len(values) != steps:
                raise ValueError(
                    f"{steps} actions need {steps} values of {signal!r}, but there are {len(values)}"
                )
        return self


class Batch(Sent):
    id: Id
    """Chosen by the sender, and unique within the learner. A batch that is sent again counts once."""
    episodes: Annotated[list[Episode], Field(min_length=1, max_length=MAX_BATCH_EPISODES)]


class Receipt(Record):
    id: str
    repeated: bool
    """The batch had been counted before, and changed nothing this time."""
    episodes: int
    """How many the learner, or the frozen policy, had once this batch was counted."""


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
