"""The certificate: whether exactly the returned policy keeps its budgets, and how sure that is."""

from typing import Literal

from cmdpkit.common.record import Omitted, Record
from cmdpkit.results.offline import VerifyRound

Verdict = Literal["certified", "violated", "not_certified"]
Basis = Literal["model", "large_sample", "finite_sample", "importance"]


class ConstraintReport(Record):
    """One side of a constraint. A constraint with both sides has two reports."""

    signal: str
    at_most: Omitted[float] = None
    at_least: Omitted[float] = None
    logged: Omitted[float] = None
    """For a budget against the logged behaviour, its share. The limit above is then an estimate."""
    value: float | None
    """Exact on a model, and otherwise an estimate. Null when it is unknown or not finite."""
    bound: float | None
    """The worst that the value can be at the stated confidence. Null when there is no finite bound."""
    verdict: Verdict
    slack: Omitted[float] = None
    """How far an exact value is inside the budget."""
    shadow_price: Omitted[float] = None
    """How much the optimum improves for each unit by which the budget is loosened."""
    true_value: Omitted[float] = None
    """The value on the problem's model, when a job on a log has one."""


class Certificate(Record):
    verdict: Verdict
    """`certified`: all constraints hold together. `violated`: one is shown not to hold."""
    basis: Basis
    confidence: float
    """1 on a model."""
    constraints: list[ConstraintReport]
    reason: str
    """The verdict and its cause, in plain words."""
    assumptions: list[str] = []
    verify: list[VerifyRound] = []
    """The paper's VERIFY for each round of DPDL. It needs far more data than the verdict does."""
