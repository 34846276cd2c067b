"""What a kind of log must offer, so that one piece of code can learn, test and report on any of them.

P is a policy in that kind's own form. A `part` flags rows of the log.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Generic, Protocol, TypeVar

import numpy as np

from cmdpkit.certificates.large_sample import Moments
from cmdpkit.certificates.markov_test import Departure
from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.transitions import Log
from cmdpkit.offline.study.sides import Sides
from cmdpkit.offline.study.split import Split
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.offline import ThinPair, VerifyRound
from cmdpkit.tasks.instance import Instance

P = TypeVar("P")
Judged = TypeVar("Judged", contravariant=True)

# A policy that is likelier than this to go where no row judges it has no estimate worth the name.
MOST_UNSUPPORTED = 0.5


class Estimate(ABC):
    """A fixed policy, as some rows show it. An array has an entry for each of the sides."""

    is_exact: ClassVar[bool] = False
    """Whether `upper` holds at any size of log."""

    @property
    def unsupported_mass(self) -> float:
        """The discounted probability that it takes an action where no row judges it."""
        return 0.0

    @property
    def informative(self) -> bool:
        return self.unsupported_mass < MOST_UNSUPPORTED

    @abstractmethod
    def value(self, sides: Sides) -> Floats:
        """With a neutral guess for what the rows do not show."""

    @abstractmethod
    def moments(self, sides: Sides, most: Floats | None = None) -> Moments:
        """What the rows do not show has a cost-to-go of `most` or, by default, the worst that they do."""

    def upper(self, sides: Sides, most: Floats, delta: float, growth: float = 1.0) -> Floats:
        """Each cost is at most this with probability 1 − δ. `growth` forecasts it for more rows."""
        return self.moments(sides, most).grown(growth).upper(delta)

    def wary_error(self, sides: Sides) -> Floats:
        """A standard error that is not fooled by a few rows that were all alike."""
        return self.moments(sides).error

    def covariance(self, other: "Estimate", sides: Sides) -> Floats:
        """With another estimate from the same rows. Taken as 0 for one on another basis."""
        return np.zeros(len(sides))

    def causes(self) -> list[str]:
        """What else a reader should know of why its bound is wide."""
        return []

    def thin_pairs(self, sides: Sides) -> list[ThinPair]:
        """Where more rows would help most."""
        return []


class Estimator(ABC, Generic[P]):
    """One basis, on one part of the log."""

    seen: Floats
    """(n, J) Values of the signals, whose extremes stand in for a range that is not declared."""

    @abstractmethod
    def estimate(self, policy: P) -> Estimate: ...

    @property
    @abstractmethod
    def logged(self) -> Estimate:
        """The logged behaviour."""

    @abstractmethod
    def assumptions(self) -> list[str]: ...

    def refutation(self, most_steps: float) -> str | None:
        """Why the log does not suit this basis, or the promised length of an episode."""
        return None

    def departures(self, policy: P) -> dict[str, Departure]:
        """From the Markov assumption, for each constrained signal that shows one."""
        return {}


class Aim(Protocol[Judged]):
    """What a policy is trained to meet."""

    @property
    def sides(self) -> Sides: ...

    @property
    def worst(self) -> Floats | None:
        """When it is meant for a certificate, the cost-to-go that the bound gives to the unknown."""

    @property
    def growth(self) -> float:
        """The rows that will judge it, over those that train it."""

    def forecast(self, policy: Callable[[], Judged | None], estimate: Estimate) -> Floats:
        """(I,) The cost that must fit each limit: the training rows' estimate, and a margin for its doubt.

        Only another basis needs the policy itself, and makes do with the estimate where there is none.
        """


class Trainer(ABC, Generic[P]):
    """Learns from one part of the log, and reads no other."""

    estimator: Estimator[P]

    @abstractmethod
    def policy(self, aim: Aim[P]) -> P:
        """The best whose forecast fits the limits, or else the nearest."""

    @abstractmethod
    def path(self, aim: Aim[P]) -> Iterable[P]:
        """From far inside the limits to a little past them."""

    def rounds(self) -> list[VerifyRound]:
        return []

    def choices(self) -> Mapping[str, float]:
        """The options that the rows chose."""
        return {}


@dataclass(eq=False, repr=False)
class Study(ABC, Generic[P]):
    """One log, set up for one job."""

    instance: Instance
    log: Log
    split: Split

    @abstractmethod
    def estimator(self, part: Flags, basis: str, near: P) -> Estimator[P]:
        """For policies that are much like `near`, and were not learned from these rows."""

    @abstractmethod
    def forecaster(self, trainer: Trainer[P], basis: str) -> Estimator[P]:
        """The same on the training rows."""

    @abstractmethod
    def trainer(self, part: Flags) -> Trainer[P]: ...

    @abstractmethod
    def given(self) -> P:
        """The policy to evaluate."""

    @abstractmethod
    def chances(self, policy: P) -> Floats:
        """(n,) The policy's probability of each row's action."""

    @abstractmethod
    def export(self, policy: P) -> Floats | AnyPolicy: ...

    def notes(self) -> list[str]:
        return list(self.log.notes)
