"""The parts of a result that only planning gives."""

from typing import Literal

from cmdpkit.common.record import Omitted, Record
from cmdpkit.data.spec import Constraint


class PlanReport(Record):
    method: str
    iterations: int
    """How many problems without budgets were solved."""
    dual_bound: float | None
    """No policy that keeps the budgets has a better objective."""
    gap: float | None
    """The distance from the returned policy's objective to the dual bound."""
    deterministic_bound: Omitted[float] = None
    """With the option `deterministic`: no such policy that keeps the budgets has a better objective."""
    stopped_early: Omitted[bool] = None
    """For a plan that is not optimal. False if the search finished, and no policy that it can return was
    found to reach the dual bound."""
    nearest_budgets: Omitted[list[Constraint]] = None
    """For an infeasible problem, the nearest budgets that can be met."""


class Corner(Record):
    budget: float
    objective: float
    value: Omitted[float] = None
    """From a log, the estimate of the varied signal under this corner's policy."""
    bound: Omitted[float] = None
    """From a log, its bound, which is the `budget` too. All the corners' bounds hold together."""
    interval: Omitted[tuple[float, float]] = None
    """From a log, around the estimate of the objective."""


class Frontier(Record):
    """The best objective as one budget varies. It is straight between corners."""

    signal: str
    side: Literal["at_most", "at_least"]
    corners: list[Corner]
    """In order of budget."""
    gap: float = 0.0
    """The most by which the best objective can beat the lines between the corners."""
    is_bound: bool = False
    """No policy beats the line, but a plan may fall short of it. The result's notes say why."""
