"""What a policy, with its fallback, does in each of some cases."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from cmdpkit.common.arrays import Flags, Floats, Offsets
from cmdpkit.common.labels import Labels
from cmdpkit.policies.protocol import Cases, Chooser, spread


@dataclass(frozen=True, eq=False, repr=False)
class Chances:
    actions: Labels
    """The policy's, and then the fallback if that is another."""
    matrix: csr_array
    """(n, actions + 1) Each row sums to 1. The last column is for an unknown case with no fallback."""
    situation: Offsets
    """(n,) The first row of the policy's table that is about each case, or −1 for an unknown case."""

    @classmethod
    def of(cls, policy: Chooser, rows: Cases, fallback: str | None) -> Self:
        actions = policy.actions
        if fallback is not None and fallback not in actions:
            actions = (*actions, fallback)
        (first, stop), (action, probability) = policy.locate(rows), policy.entries()
        unknown = first == stop
        case, own = spread(first, stop + unknown)
        known = ~unknown[case]
        column = np.full(len(case), len(actions) if fallback is None else actions.index(fallback))
        chance = np.ones(len(case))
        column[known], chance[known] = action[own[known]], probability[own[known]]
        offsets = np.cumulative_sum(stop + unknown - first, include_initial=True)
        matrix = csr_array((chance, column, offsets), shape=(len(first), len(actions) + 1))
        matrix.sum_duplicates()
        return cls(actions, matrix, np.where(unknown, -1, first))

    @property
    def unknown(self) -> Flags:
        return self.situation < 0

    def draw(self, rng: np.random.Generator) -> tuple[Offsets, Floats]:
        """An action for each case, and the chance that it had."""
        first, stop = self.matrix.indptr[:-1], self.matrix.indptr[1:]
        running = np.cumulative_sum(self.matrix.data, include_initial=True)
        point = running[first] + rng.random(len(first)) * (running[stop] - running[first])
        drawn = (np.searchsorted(running, point, "right") - 1).clip(first, stop - 1)
        return self.matrix.indices[drawn], self.matrix.data[drawn].clip(max=1)

    def in_columns(self, actions: Labels) -> csr_array:
        """The matrix over these actions, which include its own."""
        place = {label: at for at, label in enumerate(actions)}
        column, matrix = np.array([*map(place.__getitem__, self.actions), len(actions)]), self.matrix
        shape = len(self.situation), len(actions) + 1
        return csr_array((matrix.data, column[matrix.indices], matrix.indptr), shape, copy=True)
