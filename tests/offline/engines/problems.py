"""Seeded saddle problems and logs, and plain ways to solve and judge them."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from cmdpkit.offline.engines.deviation import Flow, Payoffs
from cmdpkit.offline.engines.sampled.rows import Rows


def random_problem(states, *, actions=4, successors=5, constraints=2, discount=0.95, ending=0.0, seed=0):
    """An uneven reference, and limits a little below what the reference spends."""
    rng = np.random.default_rng(seed)
    pairs = states * actions
    probability = rng.dirichlet(np.ones(successors), pairs) * (1 - ending * rng.uniform(0, 2, (pairs, 1)))
    matrix = sparse.csr_array(
        (probability.ravel(), rng.integers(states, size=probability.size), np.arange(pairs + 1) * successors),
        shape=(pairs, states),
    )
    matrix.sum_duplicates()
    flow = Flow(
        pair_state=np.arange(pairs, dtype=np.int32) // actions,
        successors=matrix,
        discount=discount,
        initial=rng.dirichlet(np.ones(states)),
        reference=rng.dirichlet(np.full(pairs, 4.0)),
        horizon=1 / (1 - discount * (1 - ending)),
    )
    costs = rng.random((constraints, pairs))
    return flow, Payoffs.on(flow, rng.random(pairs), costs, 0.85 * flow.horizon * costs @ flow.reference)


def draw_log(flow, goal, count, *, noise=0.1, in_order=False, seed=0):
    """Independent rows from the reference, with the flow and goal that they estimate."""
    rng = np.random.default_rng(seed)
    matrix, (pairs, states) = flow.successors, flow.successors.shape
    pair = rng.permutation(np.repeat(np.arange(pairs), rng.multinomial(count, flow.reference)))
    cumulative = np.append(0, np.cumsum(matrix.data))
    entry = np.searchsorted(cumulative, cumulative[matrix.indptr[pair]] + rng.random(count)) - 1
    goes_on = entry < matrix.indptr[pair + 1]
    next_state = np.where(goes_on, matrix.indices[entry.clip(max=matrix.nnz - 1)], -1)
    seen = np.bincount(pair, minlength=pairs)
    errors = rng.uniform(-noise, noise, (count, 1 + len(goal.limits)))
    bias = np.array([np.bincount(pair, each, pairs) for each in errors.T]) / seen.clip(min=1)
    estimate = replace(
        flow,
        reference=seen / count,
        successors=sparse.csr_array(
            (1 / seen[pair[goes_on]], (pair[goes_on], next_state[goes_on])), shape=(pairs, states)
        ),
    )
    rows = Rows(
        pair=pair.astype(np.int32),
        next_state=next_state.astype(np.int32),
        noise=errors - bias.T[pair],
        in_order=in_order,
    )
    return estimate, Payoffs.on(estimate, goal.reward + bias[0], goal.costs + bias[1:], goal.limits), rows


def occupancy_of(flow, weights):
    """The exact occupancy of the policy that takes each action in proportion to its weight."""
    states, pairs = len(flow.initial), len(weights)
    weights = weights + 1e-300
    policy = weights / np.bincount(flow.pair_state, weights, states)[flow.pair_state]
    choice = sparse.csr_array((policy, (flow.pair_state, np.arange(pairs))), shape=(states, pairs))
    chain = (choice @ flow.successors).toarray()
    return np.linalg.solve(np.eye(states) - flow.discount * chain.T, flow.initial) @ choice


def linear_programme(flow, goal, psi, method="highs"):
    """The best occupancy in the paper's X, with flow and limits as hard constraints."""
    pairs, states = flow.successors.shape
    leaving = sparse.csr_array((np.ones(pairs), (flow.pair_state, np.arange(pairs))), shape=(states, pairs))
    support = min(pairs, states + len(goal.limits))
    return linprog(
        -goal.reward,
        A_ub=np.vstack((goal.costs, 1 / flow.reference / support)),
        b_ub=np.append(goal.limits, psi * flow.horizon),
        A_eq=leaving - flow.discount * flow.successors.T,
        b_eq=flow.initial,
        bounds=np.column_stack((np.zeros(pairs), psi * flow.horizon * flow.reference)),
        method=method,
    )
