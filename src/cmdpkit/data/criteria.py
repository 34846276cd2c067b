"""How the steps of an episode add up. Solvers ask a criterion, and never infer it from its discount."""

import math
from typing import Annotated, Literal

from pydantic import Field

from cmdpkit import limits
from cmdpkit.common.record import Record


class _Criterion(Record):
    @property
    def discount(self) -> float:
        return 1.0

    @property
    def most_steps(self) -> float:
        """The most that the weights of an episode's steps can sum to. Infinite if nothing limits it."""
        return math.inf

    @property
    def must_end(self) -> bool:
        """Whether a plan may use only the policies that are sure to end their episodes."""
        return False


class Discounted(_Criterion):
    """The sum of a signal, with step t weighted by gamma to the power t."""

    type: Literal["discounted"]
    gamma: Annotated[float, Field(ge=0, lt=1)]

    @property
    def discount(self) -> float:
        return self.gamma

    @property
    def most_steps(self) -> float:
        return 1 / (1 - self.gamma)


class FiniteHorizon(_Criterion):
    """The sum of a signal over the first `horizon` steps."""

    type: Literal["finite_horizon"]
    horizon: Annotated[int, Field(ge=1, le=limits.MAX_HORIZON)]

    @property
    def most_steps(self) -> float:
        return self.horizon


class Total(_Criterion):
    """The plain sum of a signal until the episode ends."""

    type: Literal["total"]

    @property
    def must_end(self) -> bool:
        return True


class Average(_Criterion):
    """The long-run mean of a signal per step."""

    type: Literal["average"]


Criterion = Annotated[Discounted | FiniteHorizon | Total | Average, Field(discriminator="type")]
