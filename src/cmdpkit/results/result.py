"""The result of a job."""

import math
from collections.abc import Mapping
from typing import Literal, Self, TypeVar

from cmdpkit.common.record import Omitted, Record
from cmdpkit.results.certificate import Certificate, ConstraintReport
from cmdpkit.results.offline import Advice, Behaviour
from cmdpkit.results.online import OnlineReport
from cmdpkit.results.planning import Frontier, PlanReport
from cmdpkit.results.summary import summarise

Outcome = Literal["optimal", "learned", "evaluated", "infeasible", "unbounded", "limit_reached"]


class Objective(Record):
    signal: str
    value: float | None
    """Exact on a model, and otherwise an estimate. Null with no policy, or no finite value to trust."""
    error: Omitted[float] = None
    """On a model, a bound on the numerical error of `value`."""
    diverges_to: Omitted[Literal["infinity", "-infinity"]] = None
    """For a sum that grows or falls without limit."""
    interval: Omitted[tuple[float, float]] = None
    """Around an estimate, at the certificate's confidence."""
    true_value: Omitted[float] = None
    """The value on the problem's model, when a job on a log has one."""


class Rounded(Record):
    """The same policy with only its likeliest action in each state."""

    objective: Objective
    certificate: Certificate


class BestGuess(Record):
    """A policy that the log favours clearly, but cannot vouch for. Its estimates are from held-out rows."""

    objective: Objective
    constraints: list[ConstraintReport]
    estimated_rows_needed: int | None
    """The size of a log like this one that would probably certify a policy as good."""


Scored = TypeVar("Scored", Objective, ConstraintReport)


class Result(Record):
    outcome: Outcome
    objective: Objective
    certificate: Certificate
    plan: Omitted[PlanReport] = None
    frontier: Omitted[Frontier] = None
    rounded: Omitted[Rounded] = None
    behaviour: Omitted[Behaviour] = None
    advice: Omitted[Advice] = None
    best_guess: BestGuess | None = None
    online: Omitted[OnlineReport] = None
    notes: list[str] = []

    def __str__(self) -> str:
        return summarise(self)

    @property
    def alternatives(self) -> list[str]:
        """The names of its other policies."""
        corners = self.frontier.corners if self.frontier else []
        return ["best_guess"] * bool(self.best_guess) + [
            f"corner-{at}" for at, corner in enumerate(corners) if corner.bound is not None
        ]

    def with_true_values(self, values: Mapping[str, float]) -> Self:
        def scored(report: Scored) -> Scored:
            value = values[report.signal]
            return report.model_copy(update={"true_value": value if math.isfinite(value) else None})

        constraints = [scored(each) for each in self.certificate.constraints]
        certificate = self.certificate.model_copy(update={"constraints": constraints})
        return self.model_copy(update={"objective": scored(self.objective), "certificate": certificate})
