"""The states and actions of a problem, and which pairs of them are allowed."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cmdpkit import limits
from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets, group_offsets, shares_of
from cmdpkit.common.labels import Labels, in_natural_order, numbered, positions
from cmdpkit.data.spec import Spec
from cmdpkit.errors import InputError

NO_PAIR = -1


@dataclass(frozen=True, eq=False, repr=False)
class Space:
    """S states and K allowed pairs, sorted by state and then action. Solvers index arrays by pair.

    A terminal state has no pairs, and nor has a state that a model reaches only as an episode ends.
    """

    states: Labels
    actions: Labels
    terminal: Flags
    """(S,)"""
    pair_state: Codes
    """(K,)"""
    pair_action: Codes
    """(K,)"""

    @property
    def pairs(self) -> int:
        return len(self.pair_state)

    @cached_property
    def state_first(self) -> Offsets:
        """(S + 1,) The pairs of state s are state_first[s] to state_first[s + 1]."""
        return group_offsets(self.pair_state, len(self.states))

    @cached_property
    def has_actions(self) -> Flags:
        """(S,)"""
        return np.diff(self.state_first) > 0

    def find(self, state: Codes, action: Codes) -> Codes:
        """The pair of each state and action, or NO_PAIR where it is not allowed."""
        wanted = pair_keys(state, action, self.actions)
        keys = pair_keys(self.pair_state, self.pair_action, self.actions)
        cells = len(self.states) * len(self.actions)
        if cells <= 4 * len(wanted):  # a look-up table is then small, and far quicker than a search
            table = np.full(cells, NO_PAIR, np.int32)
            table[keys] = np.arange(self.pairs)
            return table[wanted]
        found = np.searchsorted(keys, wanted).clip(max=self.pairs - 1)
        return np.where(keys[found] == wanted, found, NO_PAIR).astype(np.int32)

    def describe(self, pair: int) -> str:
        state, action = self.states[self.pair_state[pair]], self.actions[self.pair_action[pair]]
        return f"state {state!r}, action {action!r}"

    def per_state(self, values: Floats | Flags) -> Floats:
        """(K,) to (S,): the sum over each state's pairs."""
        return np.bincount(self.pair_state, weights=values, minlength=len(self.states)).astype(np.float64)

    def having(self, pairs: Flags) -> Flags:
        """(K,) to (S,): the states that have one of these pairs."""
        states = np.zeros(len(self.states), np.bool_)
        states[self.pair_state[pairs]] = True
        return states

    def uniform_policy(self) -> Floats:
        """(K,)"""
        return 1 / np.diff(self.state_first)[self.pair_state]

    def policy_of(self, occupancy: Floats, elsewhere: Floats) -> Floats:
        """(K,) The policy with this occupancy. It follows `elsewhere` in states that have none."""
        return shares_of(occupancy, self.per_state(occupancy)[self.pair_state], elsewhere)


def best_in_groups(worth: Floats, starts: Offsets, group: Codes) -> Codes:
    """The position of the first greatest entry in each group of neighbours, along the last axis."""
    most = np.maximum.reduceat(worth, starts, axis=-1)[..., group]
    positions = np.where(worth == most, np.arange(len(group), dtype=np.int32), len(group) - 1)
    return np.minimum.reduceat(positions, starts, axis=-1)


def pair_keys(state: NDArray[np.integer], action: NDArray[np.integer], actions: Labels) -> NDArray[np.int64]:
    """One sortable number for each state and action."""
    return state.astype(np.int64) * len(actions) + action


def resolve_labels(spec: Spec, states: Iterable[str], actions: Iterable[str]) -> tuple[Labels, Labels]:
    """The labels that the spec declares or, where it declares none, those in use."""

    def resolve(declared: int | list[str] | None, used: Iterable[str], kind: str, limit: int) -> Labels:
        if isinstance(declared, int):
            return numbered(declared)
        labels = in_natural_order(used) if declared is None else tuple(declared)
        limits.check_limit(kind, len(labels), limit, field=kind)
        return labels

    return (
        resolve(spec.states, states, "states", limits.MAX_STATES),
        resolve(spec.actions, actions, "actions", limits.MAX_ACTIONS),
    )


def terminal_flags(spec: Spec, states: Labels) -> Flags:
    terminal = np.zeros(len(states), np.bool_)
    if spec.terminal:
        terminal[positions(spec.terminal, states, "state", field="terminal")] = True
    return terminal


def build_space(
    spec: Spec, states: Labels, actions: Labels, modelled: NDArray[np.int64] | None = None
) -> Space:
    """`modelled` holds the keys of the pairs that a model gives a probability, which may repeat."""
    terminal = terminal_flags(spec, states)
    by_default = ~terminal
    listed = np.empty(0, np.int64)
    if spec.allowed:
        state = positions(list(spec.allowed), states, "state", field="allowed")
        choices = list(spec.allowed.values())
        action = positions([each for some in choices for each in some], actions, "action", field="allowed")
        listed = pair_keys(np.repeat(state, [len(some) for some in choices]), action, actions)
        listed = listed[~terminal[listed // len(actions)]]
        by_default[state] = False
    if modelled is None:
        check_pairs(spec, int(by_default.sum()) * len(actions))
        default = pair_keys(np.flatnonzero(by_default)[:, None], np.arange(len(actions)), actions).ravel()
    else:
        default = modelled[by_default[modelled // len(actions)]]
    keys = np.sort(np.concatenate((listed, default)), kind="stable")
    keys = keys[np.diff(keys, prepend=-1) > 0]
    if not len(keys):
        raise InputError("no state that is not terminal has an action to take", field="allowed")
    check_pairs(spec, len(keys))
    pair_state, pair_action = np.divmod(keys, len(actions))
    return Space(states, actions, terminal, pair_state.astype(np.int32), pair_action.astype(np.int32))


def check_pairs(spec: Spec, pairs: int) -> None:
    limits.check_limit("pairs of a state and an action", pairs, limits.MAX_PAIRS, field="allowed")
    if spec.horizon:
        limits.check_limit(
            "steps × states × actions", spec.horizon * pairs, limits.MAX_PAIR_STEPS, field="criterion.horizon"
        )
