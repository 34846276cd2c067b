"""The options that the online algorithms share."""

from typing import Annotated

from pydantic import Field

from cmdpkit import limits
from cmdpkit.common.record import Omitted, Record

MAX_EPISODES = 100_000_000

Confidence = Annotated[float, Field(ge=0.5, le=0.999999)]
Scale = Annotated[float, Field(ge=0, le=1000)]
Amount = Annotated[float, Field(ge=1 / limits.MAX_MAGNITUDE, le=limits.MAX_MAGNITUDE)]


class OnlineOptions(Record):
    episodes: Annotated[int, Field(ge=1, le=MAX_EPISODES)] = 100_000
    """How many episodes the learner plays."""
    changes_with_step: Omitted[bool] = None
    """Whether to learn each step's transitions apart. By default, only if the table has a `step` column."""
    b_gap: Omitted[Amount] = None
    """A slack that some policy has on every budget, in the signals' units. It caps λ."""
    evaluate_every: Omitted[Annotated[int, Field(ge=1, le=MAX_EPISODES)]] = None
    """Score every n-th episode's policy on the model, and more at first. By default episodes / 200."""
    epsilon: Omitted[Amount] = None
    """A greater gap or violation counts as a mistake. By default 5% of the optimum, and of each budget."""
