"""What the HTTP API is sent and what it answers. The service and the client share these records."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import ConfigDict, Field

from cmdpkit.common.record import Omitted, Record
from cmdpkit.data.criteria import Criterion
from cmdpkit.data.features import FeatureKind
from cmdpkit.data.spec import Constraint, Name
from cmdpkit.results.certificate import Verdict
from cmdpkit.results.result import Objective, Outcome, Result

Id = Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
Which = Annotated[str, Field(pattern=r"^(best_guess|corner-[0-9]{1,4})$")]
JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Role = Literal["admin", "write", "read", "decide"]
UNFINISHED = ("queued", "running")

Item = TypeVar("Item")


class Sent(Record):
    """A request's body or query. FastAPI needs these to be built when they are defined."""

    model_config = ConfigDict(defer_build=False)


class Page(Record, Generic[Item]):
    items: list[Item]
    """Newest first."""
    next_cursor: str | None
    """Pass it as `cursor` for the next page. Null on the last."""


class Resource(Record):
    id: str
    created_at: datetime


class ProblemInfo(Resource):
    """A problem without its long lists, which are in its spec."""

    name: str | None
    states: int | None
    """How many there are. Null when only a log can say."""
    actions: int | None
    transitions: int | None
    """The rows of its model. Null when it has none."""
    criterion: Criterion
    maximize: Omitted[str] = None
    minimize: Omitted[str] = None
    constraints: list[Constraint]
    ranges: Omitted[dict[str, tuple[float, float]]] = None
    prices: Omitted[dict[str, dict[str, float]]] = None
    notes: list[str]
    """Each thing that was inferred or repaired."""


class SignalInfo(Record):
    min: float
    max: float
    mean: float


class FeatureInfo(Record):
    kind: FeatureKind
    missing: float
    """The share of the rows that lack it."""
    min: Omitted[float] = None
    """Of a number, as are `max` and `mean`."""
    max: Omitted[float] = None
    mean: Omitted[float] = None
    categories: Omitted[int] = None
    """How many a flag or a category has."""
    category_labels: Omitted[list[str]] = None
    """The first 200."""


class DatasetInfo(Resource):
    name: str | None
    """The name of the uploaded file."""
    rows: int
    """The number of transitions."""
    digest: str
    """Of its situations and actions, in any order. The signals are no part of it."""
    episodes: int
    """0 when the rows have no known order."""
    states: int
    """The number of distinct labels. 0 for a log with features."""
    actions: int
    state_labels: list[str]
    """The first 200."""
    action_labels: list[str]
    """The first 200."""
    first_states: dict[str, int]
    """How many episodes start in each of the 20 commonest first states."""
    features: dict[str, FeatureInfo] = {}
    signals: dict[str, SignalInfo]
    unusable_columns: dict[str, str]
    """Why each other column cannot serve as a signal."""
    has_propensities: bool | None = None
    """Null for a dataset that release 0.1.0 stored."""
    single_decisions: bool = False
    """Whether no row says what followed it, so that the log serves only a horizon of 1."""
    file_rows: Omitted[list[int]] = None
    """The rows of each file, oldest first, when there are several."""
    notes: list[str]
    """Each thing that was inferred or repaired."""


class PolicyInfo(Resource):
    name: str | None
    """The name of the uploaded file."""
    rows: int
    states: int
    actions: int
    notes: list[str]


class JobLimits(Record):
    """A job that passes one fails. Each defaults to the most that the service allows."""

    seconds: Omitted[Annotated[float, Field(gt=0)]] = None
    memory_mb: Omitted[Annotated[int, Field(gt=0)]] = None


class JobRequest(Sent):
    algorithm: Name
    problem_id: Id
    dataset_id: Id | None = None
    policy_id: Id | None = None
    """The policy to evaluate: the id of an uploaded one, or of the job that returned it."""
    options: dict[str, Any] = {}
    seed: Annotated[int, Field(ge=0, lt=2**53)] = 0
    """The same inputs, options and seed give the same result."""
    limits: JobLimits = Field(default_factory=JobLimits)


class JobSummary(Resource):
    algorithm: str
    state: JobState
    progress: float
    """From 0 to 1."""
    problem_id: str
    problem_name: str | None
    dataset_id: str | None
    policy_id: str | None
    started_at: datetime | None
    finished_at: datetime | None
    error: str | None
    """Why the job failed."""
    outcome: Outcome | None
    verdict: Verdict | None
    objective: Objective | None
    policy_rows: int | None
    """The size of its policy. Null when it has none."""

    @property
    def finished(self) -> bool:
        return self.state not in UNFINISHED


class Job(JobSummary):
    seed: int
    options: dict[str, Any]
    """Once it has succeeded, the values that were used, with each automatic choice filled in."""
    limits: JobLimits
    attempt: int
    """How many times a worker has started it."""
    result: Result | None


class RuleCondition(Record):
    feature: str
    test: Literal["<=", ">", "in", "not in", "is missing", "is known"]
    value: float | list[str] | None
    or_missing: bool


class PolicyRow(Record):
    """A table's row has a `state`. A rule's has `rule`, `when` and `conditions` in its place."""

    step: Omitted[int] = None
    state: Omitted[str] = None
    rule: Omitted[int] = None
    when: Omitted[str] = None
    conditions: Omitted[list[RuleCondition]] = None
    """From the tree's root down. `when` says the same in fewer words."""
    action: str
    probability: float
    share: Omitted[float] = None
    """Of the policy's decisions, those that this rule makes."""
    logged: Omitted[float] = None
    """How often the log took this action in this rule's cases."""
    learned_from: Omitted[str] = None


class PolicyPage(Record):
    rows: list[PolicyRow]
    total: int
    """How many rows match, on all pages."""
    next_cursor: str | None


class Curves(Record):
    points: list[dict[str, int | float]]
    """Each has its `index`, its `iteration` and named numbers."""
    total: int
    """How many points follow `after`, before any thinning."""


class KeyRequest(Sent):
    name: Name
    """Who or what will use it."""
    role: Role = "write"
    """`admin` may do everything, `write` all but manage keys, and `read` only read. `decide` may only ask
    for decisions and post a trial's episodes."""


class KeyInfo(Resource):
    name: str
    role: Role
    revoked_at: datetime | None


class NewKey(KeyInfo):
    key: str
    """Shown only this once."""


class ErrorDetails(Record):
    """An RFC 9457 problem."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    """What was wrong, and what was expected."""
    field: Omitted[str] = None
    row: Omitted[int] = None
    column: Omitted[str] = None
