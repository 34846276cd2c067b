"""The question that a problem asks, as users write it in JSON: all of a problem but its model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from cmdpkit import limits
from cmdpkit.common.arrays import Floats
from cmdpkit.common.labels import preview, to_label
from cmdpkit.common.record import Omitted, Record
from cmdpkit.data.criteria import Criterion, FiniteHorizon
from cmdpkit.errors import InputError


def _as_label(value: object) -> object:
    return value if value is None or isinstance(value, Mapping | list) else to_label(value)


def _refuse_repeats(labels: list[str]) -> None:
    if len(set(labels)) < len(labels):
        raise ValueError(f"the label {Counter(labels).most_common(1)[0][0]!r} is listed twice")


Name = Annotated[str, Field(min_length=1, max_length=limits.MAX_LABEL_LENGTH, pattern=r"^[^\x00]*$")]
Label = Annotated[Name, BeforeValidator(_as_label, json_schema_input_type=str | float)]
Number = Annotated[float, Field(strict=True, ge=-limits.MAX_MAGNITUDE, le=limits.MAX_MAGNITUDE)]
# Choosing the branch first keeps an error about a list from being reported as "not an integer".
_ListOrCount = Discriminator(lambda value: "count" if isinstance(value, int | float | str) else "labels")
StateLabels = Annotated[
    Annotated[int, Field(strict=True, ge=1, le=limits.MAX_STATES), Tag("count")]
    | Annotated[list[Label], Field(min_length=1, max_length=limits.MAX_STATES), Tag("labels")],
    _ListOrCount,
]
ActionLabels = Annotated[
    Annotated[int, Field(strict=True, ge=1, le=limits.MAX_ACTIONS), Tag("count")]
    | Annotated[list[Label], Field(min_length=1, max_length=limits.MAX_ACTIONS), Tag("labels")],
    _ListOrCount,
]


class Logged(Record):
    """A share of what the logged behaviour gives."""

    logged: Annotated[float, Field(strict=True, gt=0, le=1e6)]


def _as_limit(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """One message, in place of one for each kind of limit."""
    try:
        return validate(value)
    except ValidationError as error:
        cause = error.errors()[-1 if isinstance(value, Mapping) else 0]["msg"]
        raise ValueError(
            f'{cause}. A limit is a number, "logged", or a share as in {{"logged": 0.8}}'
        ) from None


Limit = Annotated[Number | Literal["logged"] | Logged, WrapValidator(_as_limit)]


class Constraint(Record):
    """A limit on the expected sum of a signal under the criterion."""

    signal: Name
    at_most: Omitted[Limit] = None
    """A number. With a log, also "logged", or {"logged": 0.8} for a share of the behaviour's value."""
    at_least: Omitted[Limit] = None

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.at_most is None and self.at_least is None:
            raise ValueError("a constraint needs at_most, at_least or both")
        if (
            isinstance(self.at_most, float)
            and isinstance(self.at_least, float)
            and self.at_least > self.at_most
        ):
            raise ValueError(f"at_least ({self.at_least:g}) is above at_most ({self.at_most:g})")
        return self

    @property
    def budgets(self) -> list["Budget"]:
        sides = (1, self.at_most), (-1, self.at_least)
        return [Budget.of(self.signal, sign, limit) for sign, limit in sides if limit is not None]


@dataclass(frozen=True)
class Budget:
    """One side of a constraint: sign·value ≤ sign·limit, so `at_most` has sign 1 and `at_least` −1."""

    signal: str
    sign: int
    limit: float
    share: float = 0.0
    """For a budget against the logged behaviour. Its `limit` is then an estimate, or 0 until there is one."""

    @classmethod
    def of(cls, signal: str, sign: int, limit: float | str | Logged) -> Self:
        if isinstance(limit, Logged | str):
            return cls(signal, sign, 0.0, 1.0 if isinstance(limit, str) else limit.logged)
        return cls(signal, sign, limit)

    def __str__(self) -> str:
        limit = f"{self.limit:.9g}"
        if self.share:
            times = f"{self.share:g} times " * (self.share != 1)
            limit = f"{times}the logged behaviour's (about {self.limit:.4g})"
        return f"at {'most' if self.sign > 0 else 'least'} {limit}"

    def excess(self, value: float) -> float:
        """How far a value is past the budget. Negative inside it."""
        return self.sign * (value - self.limit)

    def as_fields(self) -> dict[str, Any]:
        """The budget in the words of a constraint."""
        return {"signal": self.signal, "at_most" if self.sign > 0 else "at_least": self.limit}


class Spec(Record):
    """What to optimise, under which budgets. Every number is in the user's units."""

    name: Omitted[Name] = None
    states: Omitted[StateLabels] = None
    """Labels, or a count n for the labels 0 to n − 1. When absent, the labels that the tables use."""
    actions: Omitted[ActionLabels] = None
    """Labels or a count, as for `states`."""
    criterion: Criterion
    initial: Omitted[Annotated[dict[Label, Annotated[Number, Field(ge=0)]], Field(min_length=1)]] = None
    """The probability of starting in each state. When absent, the first states of the log's episodes."""
    terminal: Omitted[list[Label]] = None
    """Entering one of these states ends the episode."""
    allowed: Omitted[dict[Label, list[Label]]] = None
    """The actions of each state. A state left out has those of the model or, with no model, all."""
    maximize: Omitted[Name] = None
    minimize: Omitted[Name] = None
    constraints: Annotated[list[Constraint], Field(max_length=limits.MAX_CONSTRAINTS)]
    ranges: Omitted[dict[Name, tuple[Number, Number]]] = None
    """The least and greatest value of a signal in one step. A log certifies nothing without them."""
    episode_ranges: Omitted[dict[Name, tuple[Number, Number]]] = None
    """The least and greatest sum of a signal that the rest of an episode can give, from any step on."""
    prices: Omitted[dict[Name, dict[Label, Number]]] = None
    """For a signal that the action alone fixes, its value under each action."""
    fallback: Omitted[Label] = None
    """The action to take in a state that the policy does not know."""

    @field_validator("states", "actions")
    @classmethod
    def _labels_are_distinct(cls, labels: int | list[str] | None) -> int | list[str] | None:
        if isinstance(labels, list):
            _refuse_repeats(labels)
        return labels

    @field_validator("initial", "allowed", mode="before")
    @classmethod
    def _keys_are_distinct(cls, by_state: object) -> object:
        if isinstance(by_state, Mapping):
            _refuse_repeats([to_label(state) for state in by_state])
        return by_state

    @field_validator("ranges", "episode_ranges")
    @classmethod
    def _ranges_are_ordered(
        cls, ranges: dict[str, tuple[float, float]] | None
    ) -> dict[str, tuple[float, float]] | None:
        for signal, (least, greatest) in (ranges or {}).items():
            if least > greatest:
                raise ValueError(f"the range of {signal!r} runs from {least:g} down to {greatest:g}")
        return ranges

    @model_validator(mode="after")
    def _has_one_objective(self) -> Self:
        if (self.maximize is None) == (self.minimize is None):
            raise ValueError("give exactly one of maximize and minimize")
        return self

    @property
    def objective(self) -> str:
        return self.maximize or self.minimize or ""

    @property
    def objective_sign(self) -> int:
        """Multiplying the objective by this gives a reward to maximise."""
        return 1 if self.maximize else -1

    @property
    def budgets(self) -> tuple[Budget, ...]:
        return tuple(budget for constraint in self.constraints for budget in constraint.budgets)

    @property
    def signals(self) -> tuple[str, ...]:
        """The signals that a job uses, the objective first."""
        return tuple(dict.fromkeys([self.objective, *(each.signal for each in self.constraints)]))

    def prices_of(self, signal: str, actions: Sequence[str]) -> list[float]:
        prices, field = (self.prices or {})[signal], f"prices.{signal}"
        if missing := [action for action in actions if action not in prices]:
            raise InputError(f"{field} lacks {preview(missing)}: give every action a price", field=field)
        return [prices[action] for action in actions]

    def first_outside_range(self, signals: Mapping[str, Floats]) -> tuple[str, int, str] | None:
        """A signal and a row at which it leaves its declared range, with that fault in words."""
        for signal, (least, greatest) in (self.ranges or {}).items():
            values = signals.get(signal)
            if values is not None and (outside := (values < least) | (values > greatest)).any():
                fault = f"outside its declared range of {least:g} to {greatest:g}"
                return signal, int(outside.argmax()), fault
        return None

    @property
    def discount(self) -> float:
        return self.criterion.discount

    @property
    def horizon(self) -> int | None:
        return self.criterion.horizon if isinstance(self.criterion, FiniteHorizon) else None
