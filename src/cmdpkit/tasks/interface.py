"""What every algorithm is: a plain function of an instance, options, a generator and a progress callback."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, Literal, Protocol, TypeVar

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.common.record import Record
from cmdpkit.data.spec import Spec
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.result import Result
from cmdpkit.tasks.instance import Instance

Point = Mapping[str, float]
"""One point of the learning curves: `iteration`, and finite numbers in the user's units.

`objective` is the objective's value. A number about one signal is named `kind:signal`, as in `value:dose`,
`bound:dose`, `violation:dose` and `lambda:dose`.
"""

OptionsT = TypeVar("OptionsT", bound=Record)


class Progress(Protocol):
    def __call__(self, fraction: float, point: Point | None = None) -> None:
        """Report the share of the work that is done. It may raise, to stop the solver."""


def curve_point(
    spec: Spec, iteration: float, objective: float, **by_budget: Iterable[float]
) -> dict[str, float]:
    """Each keyword is a kind of number, with one for each budget, in its signal's units.

    Of a budget with two sides, the prices add up, the violation is the worse, and the rest is the first's.
    """
    point = {"iteration": iteration, "objective": objective}
    for kind, numbers in by_budget.items():
        for budget, number in zip(spec.budgets, map(float, numbers), strict=True):
            name = f"{kind}:{budget.signal}"
            if (first := point.get(name)) is not None:
                number = {"lambda": first + number, "violation": max(first, number)}.get(kind, first)
            point[name] = number
    return {name: number for name, number in point.items() if math.isfinite(number)}


def ignore_progress(fraction: float, point: Point | None = None) -> None:
    """For a caller that does not watch."""


@dataclass(frozen=True, eq=False)
class Answer:
    result: Result
    policy: Floats | AnyPolicy | None
    """An array is (K,), or (H, K) under a finite horizon. The certificate is about exactly this policy."""
    options: Record
    """The options as used, with each automatic choice filled in."""
    alternatives: Mapping[str, Floats | AnyPolicy] = field(default_factory=dict)
    """The result's other policies: `best_guess`, and `corner-0` onwards for a frontier from a log."""


@dataclass(frozen=True, kw_only=True)
class Algorithm(Generic[OptionsT]):
    options: type[OptionsT]
    solve: Callable[[Instance, OptionsT, np.random.Generator, Progress], Answer]
    needs: Literal["model", "log", "policy"]
    """`policy` also needs a log or a model to judge it on. Given a log, a solver never sees the model."""
    criteria: tuple[str, ...] = ("discounted", "finite_horizon", "total", "average")
    check: Callable[[Instance, OptionsT], None] | None = None
    """Raises InputError, quickly, for any other request that cannot work."""
