"""The records of a policy in use: its decisions, its trial, and how it differs from another."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from cmdpkit.common.record import Omitted, Record
from cmdpkit.results.certificate import Certificate, Verdict
from cmdpkit.results.http_records import Id, Sent, Which
from cmdpkit.results.in_use_summary import summarise_comparison, summarise_trial
from cmdpkit.results.result import Objective

MAX_DECISIONS = 100_000


class PolicyChoice(Sent):
    which: Which | None = None
    """In place of the job's own policy: `best_guess`, or a frontier's `corner-0` onwards."""


class DecisionRequest(Sent):
    rows: Annotated[list[dict[str, Any]], Field(max_length=MAX_DECISIONS)]
    """Each has `state` or the features, and `step` if the policy changes with time. The rest is ignored."""
    seed: Omitted[Annotated[int, Field(ge=0, lt=2**53)]] = None
    """For tests. Requests with one seed share their random numbers, so their draws are not independent."""


class Decision(Record):
    action: str
    propensity: float
    """The chance with which this action was drawn. Log it beside the action."""
    fallback: Annotated[bool, Field(exclude_if=lambda value: not value)] = False
    """The policy does not know this state, so the action is the spec's `fallback`."""


class Decisions(Record):
    decisions: list[Decision]
    """One for each row, in order."""


class ActionShare(Record):
    action: str
    taken: float
    """Its share of the steps."""
    expected: float
    """The share that the policy gives it, in the states that were met."""


class Adherence(Record):
    """How well the actions follow the policy."""

    follows: bool
    """False after any departure, or once the actions are shown not to have the policy's probabilities."""
    share: float | None
    """Of the steps, those whose action the policy could have taken. Null with no steps."""
    departures: int
    """The episodes with any other step. From that step on, each counts as the worst that it could be."""
    unknown_states: int
    """The steps in a state that the policy does not know, where it takes its fallback if it has one."""
    actions: list[ActionShare]


class Spend(Record):
    """One budget's signal, as a mean total for an episode."""

    value: float
    """Over all the episodes so far."""
    latest: float
    """Over this batch alone."""
    bound: float | None


class TrialInfo(Record):
    """Names a trial that has episodes."""

    job_id: str
    which: str | None
    """Null for the job's own policy."""
    problem_name: str | None


class TrialPoint(Record):
    """The trial as it stood after one batch."""

    time: Omitted[datetime] = None
    """When a service counted the batch."""
    episodes: int
    verdict: Verdict
    objective: float
    spend: list[Spend]
    """In the order of the certificate's constraints."""


class TrialReport(Record):
    verdict: Verdict
    """The certificate's. It stays valid however often it is read."""
    episodes: int
    steps: int
    batches: int
    cut_off: int
    """The episodes whose record stops before they end. The bounds allow for whatever could have followed."""
    ordinal: int
    """From 1. It rises when a trial that has episodes is started afresh."""
    objective: Objective
    certificate: Certificate
    """Each constraint's `value` is the spend so far: the mean of the episodes' recorded totals."""
    adherence: Adherence
    history: list[TrialPoint]
    """Oldest first."""

    def __str__(self) -> str:
        return summarise_trial(self)


class ComparisonQuery(PolicyChoice):
    against: Id | None = None
    """A job, or an uploaded policy. By default, the behaviour in the log."""
    against_which: Which | None = None
    """As `which`, for the job that `against` names."""
    dataset_id: Id | None = None
    """The log whose rows weigh the situations. By default either job's, and with none, a model does."""
    limit: Annotated[int, Field(ge=1, le=1000)] = 20
    """How many situations to list."""


class Difference(Record):
    """A state or a rule, and what each side does there."""

    state: Omitted[str] = None
    step: Omitted[int] = None
    when: Omitted[str] = None
    """The policy's rule."""
    other_when: Omitted[str] = None
    """The other policy's rule. With `when`, it covers the cases that meet both."""
    share: float
    """Of all decisions, those that are made here."""
    rows: Omitted[int] = None
    """How many rows of the log that is."""
    difference: float
    """From 0 to 1: the probability that would have to move to other actions to make the two alike."""
    policy: dict[str, float]
    """The probability of each action. Empty where it has none."""
    other: dict[str, float]


class ActionUse(Record):
    """An action's share of all decisions."""

    action: str
    policy: float
    other: float


class PolicyComparison(Record):
    against: Literal["logged", "policy"]
    weighted_by: Literal["log", "model"]
    """The rows of a log, or the mean of the two policies' expected visits on the model."""
    difference: float
    """The sum of `share` times `difference` over all situations: the share of decisions that change."""
    actions: list[ActionUse]
    total: int
    """In how many situations they differ."""
    situations: list[Difference]
    """Those with the greatest `share` times `difference`, in that order."""

    def __str__(self) -> str:
        return summarise_comparison(self)
