"""The best policy over a finite horizon, by backward induction. Variable h·K + k is pair k at step h."""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse import block_diag, csc_array, eye_array, kron, vstack

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets, shares_of
from cmdpkit.markov.chain import Tick, compact
from cmdpkit.markov.krylov import Indices, Matrix, for_kernels
from cmdpkit.markov.recurrence import policy_matrix
from cmdpkit.markov.valuation import layered_mean, model_of
from cmdpkit.planning.criteria.pricer import TIE, Column, Pricer
from cmdpkit.planning.criteria.zero_budgets import ZeroBudgets
from cmdpkit.tasks.instance import Instance

# How many outcomes a kernel visits between ticks.
OUTCOMES_PER_CALL = 50_000_000


class HorizonPricer(Pricer):
    def __init__(self, instance: Instance, usable: Flags, tick: Tick) -> None:
        model, space, horizon = model_of(instance), instance.space, len(usable) // instance.space.pairs
        self._model, self._space, self._initial, self._tick = model, space, instance.initial, tick
        self._horizon, self.equations = horizon, horizon * int(space.has_actions.sum())
        # The model's layers, one above the other: a single layer, or one for each step.
        successors = compact(vstack([dynamics.successors for dynamics in model.steps], format="csr"))
        self._discount = instance.spec.discount
        self._matrix = for_kernels(successors if self._discount == 1 else self._discount * successors)
        self.signals = np.array([layered_mean(model, signal) for signal in instance.spec.signals])
        self.usable = usable
        self._weights = np.zeros(len(self.signals))
        stride = max(1, OUTCOMES_PER_CALL * len(model.steps) // (successors.nnz + successors.shape[0]))
        self._stages = [(start, min(start + stride, horizon)) for start in range(0, horizon, stride)]

    def best(self, weights: Floats, precision: float, to_beat: float = np.inf) -> Column:
        self._weights, usable = weights, self.usable
        choice = self._induct(weights, usable)
        values = self.signals @ self._visit(choice, self.signals.shape[1])
        # A policy has an entry for each step, so it is found again when needed and not kept.
        return Column(
            values,
            lambda: self._visit(self._induct(weights, usable), len(usable)),
            float(weights @ values),
            choice=lambda: self._as_variables(self._induct(weights, usable)),
        )

    def last_choice(self) -> Codes:
        return self._as_variables(self._induct(self._weights, self.usable))

    def column_of(self, choice: Codes) -> Column:
        pairs = np.zeros((self._horizon, len(self._initial)), np.uint32)
        pairs[:, self._space.has_actions] = (choice % self._space.pairs).reshape(self._horizon, -1)
        values = self.signals @ self._visit(pairs, self.signals.shape[1])
        return Column(values, lambda: self._visit(pairs, len(self.usable)), choice=lambda: choice)

    def policy_of(self, choice: Codes, variables: Codes, chances: Floats) -> Floats:
        policy = np.zeros(len(self.usable))
        policy[choice], policy[variables] = 1, chances
        return policy.reshape(self._horizon, -1)

    def owners(self) -> Codes:
        acting = np.cumsum(self._space.has_actions, dtype=np.int32)
        return (
            acting[self._space.pair_state]
            - 1
            + acting[-1] * np.arange(self._horizon, dtype=np.int32)[:, None]
        ).ravel()

    def reached_by(self, choice: Codes) -> Flags:
        return self.column_of(choice).flows()[choice] > 0

    def tied(self) -> Flags:
        tied = np.zeros_like(self.usable)
        self._induct(self._weights, self.usable, tied)
        return tied

    def policy(self, flows: Floats) -> Floats:
        space = self._space
        acting = np.flatnonzero(space.has_actions)
        policy = np.zeros((self._horizon, space.pairs))
        np.put_along_axis(policy, self._induct(self._weights, self.usable)[:, acting], 1.0, axis=1)
        flows = flows.reshape(policy.shape)
        total = np.add.reduceat(flows, space.state_first[acting], axis=1)
        return shares_of(flows, np.repeat(total, np.diff(space.state_first)[acting], axis=1), policy)

    def flow_equations(self) -> tuple[csc_array, Floats]:
        space, horizon, states = self._space, self._horizon, len(self._initial)
        leaving = kron(eye_array(horizon), policy_matrix(space.pair_state, np.ones(space.pairs), states))
        arriving = block_diag([self._model.at(step).successors.T for step in range(horizon)], format="csr")
        equations = (leaving - self._discount * eye_array(horizon * states, k=-states) @ arriving).tocsr()
        acting = np.tile(space.has_actions, horizon)
        return equations[acting].tocsc(), np.pad(self._initial, (0, (horizon - 1) * states))[acting]

    def flow_signals(self) -> Floats:
        return np.tile(self.signals, self._horizon // len(self._model.steps))

    def basis(self) -> Offsets:
        return self.last_choice().astype(np.int64)

    def _as_variables(self, pairs: Indices) -> Codes:
        steps = self._space.pairs * np.arange(self._horizon, dtype=np.int32)[:, None]
        return (pairs.view(np.int32)[:, self._space.has_actions] + steps).ravel()

    def _induct(self, weights: Floats, usable: Flags, tied: Flags | None = None) -> Indices:
        """(H, S) The best pair of each step and state. Marks the `tied` variables, if that is given."""
        states, reward = len(self._initial), weights @ self.signals
        choice, values = np.empty((self._horizon, states), np.uint32), np.zeros((2, states))
        first, tied = self._space.state_first.view(np.uint64), np.empty(0, np.bool_) if tied is None else tied
        for start, stop in reversed(self._stages):
            self._tick()
            _backward(first, self._matrix, reward, usable, start, stop, values, choice, tied)
        return choice

    def _visit(self, choice: Indices, size: int) -> Floats:
        """(size,) The expected use of each variable. With a size of K, that is summed over the steps."""
        present, flows = np.array([self._initial, self._initial]), np.zeros(size)
        present[0] *= self._space.has_actions
        for start, stop in self._stages:
            self._tick()
            _forward(self._matrix, self._space.pairs, choice, start, stop, present, flows)
        return flows


def build_pricer(instance: Instance, zeros: ZeroBudgets | None, tick: Tick) -> Pricer | None:
    model, space, horizon = model_of(instance), instance.space, instance.spec.horizon or 0
    usable = np.array([model.at(step).available for step in range(horizon)])
    if zeros:
        costly, unsafe = zeros.costly.reshape(-1, space.pairs), np.zeros(len(space.states), np.bool_)
        for step in reversed(range(horizon)):
            safe = usable[step] & ~costly[step % len(costly)]
            if instance.spec.discount > 0:
                safe &= model.at(step).successors @ unsafe == 0
            unsafe = space.has_actions & (space.per_state(safe) == 0)
            usable[step] &= safe | unsafe[space.pair_state]  # never entered, but a policy acts everywhere
        if instance.initial[unsafe].any():
            return None
    return HorizonPricer(instance, usable.ravel(), tick)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _backward(
    first: NDArray[np.uint64],
    matrix: Matrix,
    reward: Floats,
    usable: Flags,
    start: int,
    stop: int,
    values: Floats,
    choice: Indices,
    tied: Flags,
) -> None:
    """values[h % 2] holds the values at step h."""
    entries, column, probability = matrix
    pairs = np.int64(first[-1])
    worth = np.empty(pairs)
    for step in range(stop - 1, start - 1, -1):
        now, later = values[step % 2], values[1 - step % 2]
        variables, layer = np.uint64(step * pairs), np.uint64(step * pairs % len(reward))
        for state in range(len(now)):
            best, best_pair = -np.inf, first[state]
            for pair in range(first[state], first[state + 1]):
                total = reward[layer + pair]
                for entry in range(entries[layer + pair], entries[layer + pair + np.uint64(1)]):
                    total += probability[entry] * later[column[entry]]
                worth[pair] = total = total if usable[variables + pair] else -np.inf
                best_pair = pair if total > best else best_pair
                best = total if total > best else best
            now[state], choice[step, state] = best, best_pair
            if len(tied):
                for pair in range(first[state], first[state + 1]):
                    tied[variables + pair] = worth[pair] >= best - TIE * abs(best) > -np.inf


@njit(cache=True, nogil=True, fastmath={"contract"})
def _forward(
    matrix: Matrix, pairs: int, choice: Indices, start: int, stop: int, present: Floats, flows: Floats
) -> None:
    """present[h % 2] holds the probability of each state at step h."""
    entries, column, probability = matrix
    for step in range(start, stop):
        now, later = present[step % 2], present[1 - step % 2]
        variables, layer = step * pairs % len(flows), step * pairs % (len(entries) - 1)
        for state in range(len(now)):
            later[state] = 0.0
        for state in range(len(now)):
            if now[state] > 0:
                pair = choice[step, state]
                flows[variables + pair] += now[state]
                for entry in range(entries[layer + pair], entries[layer + pair + 1]):
                    later[column[entry]] += now[state] * probability[entry]
