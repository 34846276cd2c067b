"""Sums along the episodes of a log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmdpkit.common.arrays import Floats, Offsets


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Episode e is rows first[e] to first[e + 1], of n rows in all."""

    first: Offsets

    @cached_property
    def lengths(self) -> Offsets:
        return np.diff(self.first)

    @cached_property
    def step(self) -> Offsets:
        """(n,) The rows before each one in its episode."""
        return np.arange(self.first[-1]) - np.repeat(self.first[:-1], self.lengths)

    @cached_property
    def remaining(self) -> Offsets:
        """(n,) The rows from each one to its episode's last, both counted."""
        return np.repeat(self.lengths, self.lengths) - self.step

    def sums_to_go(self, values: Floats, discount: float) -> Floats:
        """(n,) The discounted sum from each row to the end of its episode's record."""
        sums, reach = values.astype(np.float64), 1
        while reach < self.lengths.max():
            sums[:-reach] += discount**reach * sums[reach:] * (self.remaining[:-reach] > reach)
            reach *= 2
        return sums

    def accumulate(self, operation: np.ufunc, values: Floats) -> Floats:
        """(n,) The running sum, product or least value within each episode."""
        running, reach = values.astype(np.float64), 1
        while reach < self.lengths.max():
            joined = operation(running[reach:], running[:-reach])
            running[reach:] = np.where(self.step[reach:] >= reach, joined, running[reach:])
            reach *= 2
        return running
