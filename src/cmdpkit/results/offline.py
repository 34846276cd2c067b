"""The parts of a result that only a log gives."""

from typing import Literal

from cmdpkit.common.record import Omitted, Record
from cmdpkit.data.spec import Constraint


class VerifyRound(Record):
    """One round of DPDL, and what the paper's VERIFY made of it."""

    psi: float
    passed: bool
    guaranteed: bool
    """True only when all of the theorem's conditions hold."""
    epsilon: Omitted[float] = None
    """The tolerance that was tested."""
    smallest_epsilon: Omitted[float] = None
    """The smallest tolerance at which this round would pass."""
    flow_residual: Omitted[float] = None
    objective: Omitted[float] = None
    """VERIFY's estimate, in the user's units."""


class Comparison(Record):
    """Estimates of one signal under the logged behaviour and under the policy."""

    signal: str
    logged: float | None
    policy: float | None
    difference_interval: Omitted[tuple[float, float]] = None
    """Around policy − logged, at the certificate's confidence."""


class Behaviour(Record):
    """How the policy compares with what the log's authors do today."""

    objective: Literal["better", "worse", "unclear"]
    signals: list[Comparison]


class ThinPair(Record):
    """A state and action where more data would help."""

    state: str
    action: str
    rows: int
    share: float
    """Its estimated share of the uncertainty."""


class Advice(Record):
    """Estimates, and not promises, of what would lead to a certificate."""

    estimated_certifiable_budgets: Omitted[list[Constraint]] = None
    """The tightest budgets that this log could certify."""
    estimated_rows_needed: Omitted[int] = None
    """The size of a log like this one that could certify the budgets as asked."""
    thin_pairs: list[ThinPair]
