"""How the steps of an episode add up. Solvers ask a criterion, and never infer it from its discount."""

import math
from typing import Annotated, Literal

from pydantic import Field, field_validator

from cmdpkit import limits
from cmdpkit.common.record import Omitted, Record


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

    @field_validator("gamma", mode="before")
    @classmethod
    def _is_a_discount(cls, gamma: object) -> object:
        if gamma == 1:
            raise ValueError(
                "gamma must be less than 1. With no discount, use the criterion total for the sum until the "
                "episode ends, average for the long-run mean per step, or finite_horizon"
            )
        return gamma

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
    gamma: Omitted[Annotated[float, Field(ge=0, le=1)]] = None
    """Step t, counted from 0, is weighted by gamma to the power t. When absent, all steps count alike."""

    @property
    def discount(self) -> float:
        return 1.0 if self.gamma is None else self.gamma

    @property
    def most_steps(self) -> float:
        if self.discount == 1:
            return self.horizon
        # 1 − γᴴ would lose its digits when γ is next to 1.
        return -math.expm1(self.horizon * math.log(self.gamma)) / (1 - self.gamma) if self.gamma else 1.0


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
