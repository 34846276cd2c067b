"""Slow, obvious answers, worked out from a problem's raw table: the occupancy LP and a policy's values."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


class Tables:
    """Each array has a row for every state and action, allowed or not, and a list entry for each step."""

    def __init__(self, problem):
        spec, table = problem.spec, problem.transitions
        self.spec = spec
        self.state_at = {label: at for at, label in enumerate(table.states)}
        self.action_at = {label: at for at, label in enumerate(table.actions)}
        states, actions = self.shape = len(table.states), len(table.actions)
        self.terminal = np.isin(table.states, spec.terminal or [])
        self.initial = np.array([spec.initial.get(label, 0.0) for label in table.states]) * ~self.terminal
        self.initial /= sum(spec.initial.values())
        allowed = np.repeat(~self.terminal[:, None], actions, axis=1)
        for state, some in (spec.allowed or {}).items():
            allowed[self.state_at[state]] &= np.isin(table.actions, some)
        pair = table.state.astype(int) * actions + table.action
        goes_on = ~table.terminated & ~self.terminal[table.next_state]
        self.moves, self.means, self.allowed = [], [], []
        for step in [None] if table.step is None else range(spec.horizon):
            chance = table.probability * (True if step is None else table.step == step)
            entries = chance[goes_on], (pair[goes_on], table.next_state[goes_on])
            self.moves.append(sparse.csr_array(entries, shape=(states * actions, states)))
            self.means.append(
                {name: np.bincount(pair, chance * table.signals[name], allowed.size) for name in spec.signals}
            )
            self.allowed.append(allowed.ravel() & (np.bincount(pair, chance, allowed.size) > 0))
        if spec.horizon and table.step is None:
            self.moves, self.means, self.allowed = (
                each * spec.horizon for each in (self.moves, self.means, self.allowed)
            )
        self.leave = sparse.kron(sparse.eye_array(states), np.ones((1, actions)), format="csr")

    def within_reach(self):
        """The pairs that a policy can come to. The LP would put flow on a loop that none can enter."""
        usable = self.allowed[0].copy()
        for budget in self.spec.budgets:
            cost = budget.sign * self.means[0][budget.signal]
            if budget.limit == 0 and cost[self.allowed[0]].min() >= 0:
                usable &= cost == 0
        reached = self.initial > 0
        while ((more := (usable * (reached @ self.leave)) @ self.moves[0] > 0) & ~reached).any():
            reached |= more
        return self.allowed[0] & (reached @ self.leave > 0)

    def can_always_end(self):
        can_end = self.terminal.copy()
        for _ in range(len(can_end)):
            can_end |= self.leave @ (self.allowed[0] & (self.moves[0] @ ~can_end < 1 - 1e-9)) > 0
        return can_end.all()


@dataclass
class Solution:
    outcome: str
    value: float | None = None


def occupancy_lp(problem):
    """The arguments of `linprog`."""
    tables, spec = Tables(problem), problem.spec
    leave, moves, means, allowed = tables.leave, tables.moves, tables.means, tables.allowed
    if spec.horizon:
        arrive = sparse.block_diag([each.T for each in moves], format="csr")
        delay = sparse.eye_array(arrive.shape[0], k=-leave.shape[0])
        equations = sparse.block_diag([leave] * spec.horizon) - spec.discount * delay @ arrive
        supply = np.pad(tables.initial, (0, arrive.shape[0] - leave.shape[0]))
    elif spec.criterion.type == "average":
        balance = leave - moves[0].T
        equations = sparse.block_array([[balance, None], [leave, balance]])
        supply = np.concatenate((0 * tables.initial, tables.initial))
        means, allowed = [means[0], {name: 0 * mean for name, mean in means[0].items()}], allowed * 2
    else:
        equations, supply = leave - spec.discount * moves[0].T, tables.initial
        if spec.criterion.type == "total":
            allowed = [tables.within_reach()]
    used = np.concatenate(allowed)

    def row(signal):
        return np.concatenate([each[signal] for each in means])[used]

    return {
        "c": -spec.objective_sign * row(spec.objective),
        "A_ub": np.array([each.sign * row(each.signal) for each in spec.budgets]).reshape(-1, used.sum()),
        "b_ub": np.array([each.sign * each.limit for each in spec.budgets]),
        "A_eq": sparse.csc_array(equations)[:, used],
        "b_eq": supply,
    }


def solve_lp(problem):
    program = occupancy_lp(problem)
    if not len(program["c"]):  # every episode is over before it starts
        return Solution("optimal", 0.0) if (program["b_ub"] >= 0).all() else Solution("infeasible")
    exact = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
    solved = linprog(**program, options=exact)
    if solved.status == 0:
        return Solution("optimal", -problem.spec.objective_sign * solved.fun)
    feasible = linprog(**program | {"c": 0 * program["c"]}, options=exact).status == 0
    return Solution("unbounded" if feasible else "infeasible")


def values_of(problem, policy):
    """The values of a Policy, from its rows, by dense algebra. Under `total` they must be finite."""
    tables, spec = Tables(problem), problem.spec
    chances = np.zeros((spec.horizon or 1, *tables.shape))
    for row in policy.rows():
        at = row.get("step", slice(None)), tables.state_at[row["state"]], tables.action_at[row["action"]]
        chances[at] += row["probability"]
    chances = chances.reshape(len(chances), -1)
    assert not chances[:, ~np.any(tables.allowed, axis=0)].any(), "the policy takes a forbidden action"
    return _values(tables, chances)


def pure_policy_values(problem):
    """Of each policy with one action for each state and step. Under `total`, it must be sure to end."""
    tables, steps = Tables(problem), problem.spec.horizon or 1
    tables.leave, tables.moves = tables.leave.toarray(), [each.toarray() for each in tables.moves]
    allowed = np.array(tables.allowed).reshape(-1, tables.shape[1])
    options = [at * len(row) + np.flatnonzero(row) for at, row in enumerate(allowed) if row.any()]
    for taken in product(*options):
        chances = np.bincount(taken, minlength=allowed.size).reshape(steps, -1) * 1.0
        if not problem.spec.criterion.must_end or _ends(tables, chances[0]):
            yield _values(tables, chances)


def _ends(tables, chances):
    """Or comes to states in which nothing more can happen."""
    moves, allowed = tables.moves[0], tables.allowed[0]
    eventful = np.any(
        [moves.sum(axis=1) < 1 - 1e-9, *(each != 0 for each in tables.means[0].values())], axis=0
    )
    active = tables.leave @ (allowed & eventful) > 0
    for _ in active:
        active |= tables.leave @ (allowed & (moves @ active > 0)) > 0
    return tables.initial @ np.linalg.matrix_power((tables.leave * chances) @ moves, 2**20) @ active < 1e-6


def _values(tables, chances):
    spec, choose = tables.spec, [tables.leave * each for each in chances]
    if spec.horizon:
        present, values = tables.initial, dict.fromkeys(spec.signals, 0.0)
        for step in range(spec.horizon):
            flow = present @ choose[step]
            values = {name: total + flow @ tables.means[step][name] for name, total in values.items()}
            present = spec.discount * flow @ tables.moves[step]
        return values
    chain = spec.discount * (choose[0] @ tables.moves[0])
    chain = chain.toarray() if sparse.issparse(chain) else chain
    visits = (
        _long_run(chain, tables.initial) if spec.criterion.type == "average" else _sum(chain, tables.initial)
    )
    return {name: visits @ choose[0] @ tables.means[0][name] for name in spec.signals}


def _sum(chain, initial):
    """The first 2⁴⁰ terms of initial·(I + P + P² + …), by doubling."""
    visits = initial
    for _ in range(40):
        if (later := visits @ chain).max() < 1e-18:
            break
        visits, chain = visits + later, chain @ chain
    return visits


def _long_run(chain, initial):
    """The limit of a lazy chain, which has no period. An added last state stands for the end."""
    ending = np.where((lost := 1 - chain.sum(axis=1)) > 1e-13, lost, 0)
    chain = np.block([[chain, ending[:, None]], [np.zeros(len(chain)), 1]]) + np.eye(len(chain) + 1)
    for _ in range(50):
        chain = chain @ chain
        chain /= chain.sum(axis=1, keepdims=True)
    return (np.append(initial, 0) @ chain)[:-1]
