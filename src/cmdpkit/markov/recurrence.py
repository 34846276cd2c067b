"""A Markov chain that may never end: where it goes, where it is caught, and how it spends its time there."""

from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets, group_offsets
from cmdpkit.markov.chain import Chain, Tick

Effort = Literal["once", "refined", "factorised"]
TRANSIENT = -1
# Close enough to 1 that a discounted sum shows what a chain does in the long run.
VANISHING_DISCOUNT = 1 - 1e-7


def policy_matrix(pair_state: Codes, policy: Floats, states: int) -> csr_array:
    """(S, K) Multiplying by this averages over each state's pairs: `policy_matrix(...) @ successors` is P."""
    taken = np.flatnonzero(policy > 0).astype(np.int32)
    owner = pair_state[taken]
    if (owner[1:] < owner[:-1]).any():
        taken = taken[np.argsort(owner, kind="stable")]
    first = group_offsets(owner, states).astype(np.int32)
    return csr_array((policy[taken], taken, first), shape=(states, len(policy)))


def any_move(successors: csr_array, state_first: Offsets) -> csr_array:
    """(S, S) The links of all pairs together, in the same memory. A link may be listed more than once."""
    first = successors.indptr[state_first]
    return csr_array((successors.data, successors.indices, first), shape=(len(first) - 1,) * 2)


def nearest_first(links: csr_array, sources: Flags) -> Codes:
    """The states that can be reached from the sources, in the order of the fewest links that it takes."""
    starts, links, size = np.flatnonzero(sources).astype(np.int32), links.tocsr(), len(sources)
    if len(starts) == 1:
        return breadth_first_order(links, starts[0], return_predecessors=False)
    # SciPy searches from one state only, so an added one leads to all the sources.
    targets = np.concatenate((links.indices, starts))
    first = np.append(links.indptr, links.indptr[-1:] + len(starts))
    links = csr_array((np.ones(len(targets)), targets, first), shape=(size + 1, size + 1))
    return breadth_first_order(links, size, return_predecessors=False)[1:]


def reachable(links: csr_array, sources: Flags) -> Flags:
    reached = np.zeros(len(sources), np.bool_)
    reached[nearest_first(links, sources)] = True
    return reached


def invariant_pairs(pair_state: Codes, successors: csr_array, usable: Flags) -> Flags:
    """(K,) The usable pairs after which a policy can always go on with another.

    A loss can spread one state at a time down a long chain, so whole-array passes would take quadratic time.
    """
    states = successors.shape[1]
    left = np.bincount(pair_state[usable], minlength=states)
    lost = np.flatnonzero((left == 0) & (np.bincount(pair_state, minlength=states) > 0)).tolist()
    entering = successors.tocsc()
    kept, choices, owner = usable.tolist(), left.tolist(), pair_state.tolist()
    for state in lost:
        for pair in entering.indices[entering.indptr[state] : entering.indptr[state + 1]].tolist():
            if kept[pair]:
                kept[pair] = False
                choices[owner[pair]] -= 1
                if not choices[owner[pair]]:
                    lost.append(owner[pair])
    return np.array(kept)


def surely_reaching(
    pair_state: Codes, successors: csr_array, usable: Flags, arrives: Flags, tick: Tick
) -> Flags:
    """(K,) The usable pairs after which a policy can still be sure to take one that `arrives`."""
    states = successors.shape[1]
    while True:
        tick()
        taking = policy_matrix(pair_state, usable.astype(np.float64), states)
        cut_off = ~reachable((taking @ successors).T, taking @ arrives > 0)
        risky = usable & (successors @ cut_off > 0)
        if not risky.any():
            return usable
        usable = invariant_pairs(pair_state, successors, usable & ~risky)


def closed_classes(matrix: csr_array, can_end: Flags) -> Codes:
    """(S,) Numbers from 0 for the classes that the chain never leaves, and TRANSIENT elsewhere."""
    component, closed, _ = _components(matrix, can_end)
    return np.where(closed, np.cumsum(closed) - 1, TRANSIENT).astype(np.int32)[component]


def longest_sojourn(matrix: csr_array, can_end: Flags, tick: Tick) -> float:
    """A bound on the expected steps within any one strongly connected component that the chain leaves.

    Only these multiply rounding error, and they are far quicker to solve than a long chain of them.
    """
    component, closed, inside = _components(matrix, can_end)
    within = _with_only(matrix, inside)
    states = ~closed[component] & (np.diff(within.indptr) > 0)
    return Chain(within[states][:, states], tick=tick).longest_stay() if states.any() else 1.0


def most_visited(label: Codes, visits: Floats) -> Offsets:
    """(classes,) One state of each closed class."""
    order = np.lexsort((-visits, label))
    return order[np.searchsorted(label[order], np.arange(label.max(initial=TRANSIENT) + 1))]


def _components(matrix: csr_array, can_end: Flags) -> tuple[Codes, Flags, Flags]:
    """Each state's strongly connected component, which of those are closed, and the entries inside one."""
    count, component = connected_components(matrix, connection="strong")
    source = np.repeat(component, np.diff(matrix.indptr))
    inside, closed = source == component[matrix.indices], np.ones(count, np.bool_)
    closed[source[~inside]] = closed[component[can_end]] = False
    return component, closed, inside


def _with_only(matrix: csr_array, entries: Flags) -> csr_array:
    matrix = matrix.copy()
    matrix.data *= entries
    matrix.eliminate_zeros()
    return matrix


class Recurrence:
    """An undiscounted chain, split into its transient states and its closed classes.

    `matrix` stores no zeros, and `can_end` marks the rows that sum to less than 1.
    """

    def __init__(self, matrix: csr_array, can_end: Flags, tick: Tick, effort: Effort = "once") -> None:
        self._matrix, self._can_end, self._tick, self._effort = matrix, can_end, tick, effort
        self.label = closed_classes(matrix, can_end)
        self.recurrent = self.label != TRANSIENT
        self.classes = int(self.label.max(initial=TRANSIENT)) + 1

    @cached_property
    def transient(self) -> Chain:
        """The chain, stopped as it enters a closed class."""
        return self._chain(~self.recurrent, ~self.recurrent)

    def per_class(self, values: Floats | Flags) -> Floats:
        """(S,) to (classes,): the sum over each class."""
        return np.bincount(self.label + 1, weights=values, minlength=self.classes + 1)[1:].astype(np.float64)

    def spread(self, by_class: Floats) -> Floats:
        """(classes,) to (S,), with 0 in transient states."""
        return np.append(by_class, 0.0)[self.label]

    def passage(self, initial: Floats) -> Floats:
        """(S,) The expected visits to each transient state."""
        return self.transient.occupancy(initial * ~self.recurrent) * ~self.recurrent

    def passage_error(self, initial: Floats, passage: Floats) -> Floats:
        return np.where(self.recurrent, 0, self.transient.occupancy_error(initial * ~self.recurrent, passage))

    def hitting(self, initial: Floats, passage: Floats) -> Floats:
        """(classes,) The probability of being caught in each class."""
        return self.per_class(initial + passage @ self._matrix)

    @property
    def is_unichain(self) -> bool:
        """Whether every start leads to one and the same class."""
        return self.classes == 1 and not self._can_end.any()

    @cached_property
    def stationary(self) -> Floats:
        """(S,) The long-run share of each state within its class."""
        return self._as_shares(self._visits_per_tour)

    def long_run(self, initial: Floats) -> Floats:
        """(S,) The long-run share of each state."""
        if self.is_unichain:
            return initial.sum() * self.stationary
        return self.spread(self.hitting(initial, self.passage(initial))) * self.stationary

    @cached_property
    def stationary_error(self) -> Floats:
        """(S,) A bound on the error of `stationary`."""
        error = self._tour.occupancy_error(self._is_reference.astype(np.float64), self._visits_per_tour)
        if not np.isfinite(error).all():
            return np.where(self.recurrent, np.inf, 0)
        error = self._as_shares(error * self.recurrent)
        total = self.spread(self.per_class(error))
        return np.where(total < 0.5, 2 * (error + total * self.stationary), np.inf)

    def longest_tour(self) -> float:
        """A bound on the expected steps from any state of a class to its reference state."""
        return self._tour.longest_stay() if self.classes else 0.0

    def longest_passage(self) -> float:
        """A bound on the expected steps from any state to an ending or a closed class."""
        return 0.0 if self.recurrent.all() else self.transient.longest_stay()

    def gain_and_bias(self, reward: Floats) -> tuple[Floats, Floats]:
        """(S,) each: the long-run mean of `reward`, and the sum of what is earned above that mean."""
        gain = self.spread(self.per_class(self.stationary * reward))
        if self.is_unichain:
            gain[:] = gain[self.recurrent.argmax()]
        else:
            gain += self.transient.values(~self.recurrent * (self._matrix @ gain))
        bias = self._tour.values(self.recurrent * (reward - gain))
        if self.recurrent.all():
            return gain, bias
        return gain, bias + self.transient.values(~self.recurrent * (reward - gain + self._matrix @ bias))

    @cached_property
    def _is_reference(self) -> Flags:
        """One much-visited state of each class. Tours from a rare state would be too long to sum."""
        inside = Chain(self._between(self.recurrent, self.recurrent), VANISHING_DISCOUNT, tick=self._tick)
        visits = inside.occupancy(self.recurrent.astype(np.float64), reduction=1e-4)
        return np.bincount(most_visited(self.label, visits), minlength=len(visits)) > 0

    @cached_property
    def _tour(self) -> Chain:
        """The chain within its classes, stopped as it returns to the reference state."""
        return self._chain(self.recurrent, ~self._is_reference)

    @cached_property
    def _visits_per_tour(self) -> Floats:
        return self._tour.occupancy(self._is_reference.astype(np.float64)) * self.recurrent

    def _as_shares(self, visits: Floats) -> Floats:
        return visits * self.spread(1 / self.per_class(self._visits_per_tour))

    def _chain(self, sources: Flags, targets: Flags) -> Chain:
        chain = Chain(self._between(sources, targets), refines=self._effort == "refined", tick=self._tick)
        if self._effort == "factorised":
            chain.factorise()
        return chain

    def _between(self, sources: Flags, targets: Flags) -> csr_array:
        if sources.all() and targets.all():
            return self._matrix
        from_source = np.repeat(sources, np.diff(self._matrix.indptr))
        return _with_only(self._matrix, from_source & targets[self._matrix.indices])
