"""One run of Algorithm 1, from a feasible point to the average of its iterates."""

from typing import NamedTuple

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.engines.sampled.descent import (
    VALUE,
    Duals,
    Lagrangian,
    Samples,
    Steps,
    descend,
    hold,
    settle,
)


class SaddleIterate(NamedTuple):
    """The paper's Z, on its scale. x covers the usable pairs."""

    values: Floats
    multipliers: Floats
    x: Floats


class DeviationSet(NamedTuple):
    """The paper's X."""

    reference: Floats
    caps: Floats
    mass_limit: float
    spread_limit: float

    def usage(self, x: Floats) -> float:
        """The largest share of a limit that ψ sets which x takes up."""
        return float(max((x / self.caps).max(), (x / self.reference).sum() / self.spread_limit))

    def shrunk_to_fit(self, x: Floats) -> Floats:
        x = np.minimum(x, self.caps)
        return x / max(1, self.usage(x), x.sum() / self.mass_limit)


class Descent:
    def __init__(
        self, lagrangian: Lagrangian, allowed: DeviationSet, steps: Steps, start: SaddleIterate
    ) -> None:
        self._lagrangian, self._steps = lagrangian, steps
        self._pairs, self._totals = hold(start.x, *allowed)
        values = np.zeros(len(start.values) + 1, VALUE)
        values["value"][:-1] = start.values
        self._duals = Duals(values, start.multipliers.copy(), np.zeros(len(start.multipliers)))
        self.taken = 0

    def advance(self, samples: Samples) -> int:
        """Returns how many of the samples were used, which is all of them unless the steps are slow."""
        used = descend(
            self._lagrangian, self._steps, samples, self._pairs, self._totals, self._duals, self.taken
        )
        settle(self._pairs, self._totals, False)
        self.taken += used
        return used

    def average(self) -> SaddleIterate:
        """Over the iterates at which a gradient was taken."""
        values = self._duals.values[:-1]
        return SaddleIterate(
            values["value"] - values["lateness"] / self.taken,
            self._duals.multipliers_summed / self.taken,
            self._pairs["summed"].clip(min=0) / self.taken,
        )
