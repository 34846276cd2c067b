"""Where two policies, or a policy and the logged behaviour, differ most.

Cases are grouped by the state or rule that each side applies. A group's difference is the total variation
distance between the two sides' probabilities, and its weight is how often it occurs.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from cmdpkit.common.arrays import FLOAT_NOISE, Floats, Offsets
from cmdpkit.common.labels import Labels, in_natural_order, positions
from cmdpkit.data.problem import Problem
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.policies.cases import cases_of, columns_read, features_read
from cmdpkit.policies.chances import Chances
from cmdpkit.policies.protocol import AnyPolicy, CaseColumns
from cmdpkit.policies.rules import RulePolicy
from cmdpkit.results.in_use import ActionUse, Difference, PolicyComparison
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.policies import read_policy
from cmdpkit.tables.problems import read_problem

if TYPE_CHECKING:
    import pandas as pd

# Visits are followed until this little is left, or for so many steps, or so many products in all.
NEGLIGIBLE, MOST_STEPS, MOST_WORK = 1e-9, 10_000, 500_000_000


@dataclass(frozen=True, eq=False)
class Side:
    policy: AnyPolicy
    fallback: str | None = None

    @property
    def most_choices(self) -> int:
        """The most actions that it may take in one situation."""
        return int(np.unique(self.policy.situations(), return_counts=True)[1].max(initial=1))


def compare(
    policy: "AnyPolicy | pd.DataFrame | str | Path",
    other: "AnyPolicy | pd.DataFrame | str | Path | None" = None,
    *,
    data: "Log | pd.DataFrame | str | Path | None" = None,
    problem: Problem | Mapping[str, Any] | str | Path | None = None,
    limit: int = 20,
) -> PolicyComparison:
    """Compare a policy with another or, with no `other`, with the behaviour in the log `data`.

    Situations are weighted by their rows in `data`, or else by their visits on the model of the `problem`.
    The problem also gives the fallback and the horizon.
    """
    policies = [
        each if isinstance(each, AnyPolicy) else read_policy(each)
        for each in (policy, other)
        if each is not None
    ]
    problem = problem if problem is None or isinstance(problem, Problem) else read_problem(problem)
    sides = [Side(each, problem.spec.fallback if problem else None) for each in policies]
    if data is None:
        return compare_on_model(sides, problem, limit)
    log = data if isinstance(data, Log) else read_log(data, features=features_read(*policies))
    return compare_on_log(sides, log, problem.spec.horizon if problem else None, limit)


def compare_on_log(sides: list[Side], log: Log, horizon: int | None, limit: int) -> PolicyComparison:
    """With one side, the other is the logged behaviour."""
    columns = _columns(sides)
    rows = np.flatnonzero(log.steps < (horizon or np.inf))
    if log.features:
        examples, case = rows, np.arange(len(rows))
    else:
        key = log.state[rows] + ("step" in columns) * len(log.states) * log.steps[rows]
        _, firsts, case = np.unique(key, return_index=True, return_inverse=True)
        examples = rows[firsts]
    weight, actions = np.bincount(case).astype(np.float64), _actions(sides, log.actions)
    logged = None
    if len(sides) == 1:
        taken = positions(log.actions, actions, "action", field="dataset")[log.action[rows]]
        logged = csr_array((1 / weight[case], (case, taken)), shape=(len(weight), len(actions) + 1))
    return _compare(sides, cases_of(log, examples, columns), weight, actions, logged, limit, on_log=True)


def compare_on_model(sides: list[Side], problem: Problem | None, limit: int) -> PolicyComparison:
    if len(sides) == 1:
        raise InputError(
            "a comparison needs another policy, or a log whose behaviour to compare with", field="dataset_id"
        )
    if problem is None or problem.model is None:
        raise InputError(
            "a comparison needs a log or a model, to say how often each situation occurs", field="dataset_id"
        )
    by_step = "step" in _columns(sides)
    visits = np.sum([_visits(problem, side, by_step=by_step) for side in sides], axis=0)
    step, state = np.nonzero(visits * problem.model.space.has_actions)
    cells = {"state": np.array(problem.model.space.states, object)[state]} | {"step": step}
    cases = CaseColumns(cells if by_step else {"state": cells["state"]}, len(state))
    return _compare(sides, cases, visits[step, state], _actions(sides), None, limit, on_log=False)


def _visits(problem: Problem, side: Side, *, by_step: bool) -> Floats:
    """(H, S) by step, and otherwise (1, S). They are discounted as the criterion says, and sum to 1."""
    spec, model = problem.spec, problem.model
    assert model is not None
    space = model.space
    policy = np.atleast_2d(side.policy.on_pairs(space, spec.horizon, side.fallback))
    steps = spec.horizon or min(MOST_STEPS, MOST_WORK // len(model.at(0).probability) + 1)
    visits, present = np.zeros((steps if by_step else 1, len(space.states))), problem.initial(space)
    for step in range(steps):
        visits[step % len(visits)] += present
        taken = present[space.pair_state] * policy[step % len(policy)]
        if (present := spec.discount * (model.at(step).predecessors @ taken)).sum() < NEGLIGIBLE:
            break
    return visits / visits.sum()


def _columns(sides: list[Side]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for side in sides for name in columns_read(side.policy)))


def _actions(sides: list[Side], logged: Labels = ()) -> Labels:
    named = (action for side in sides for action in (*side.policy.actions, side.fallback))
    return in_natural_order((*filter(None, named), *logged))


def _compare(
    sides: list[Side],
    cases: CaseColumns,
    weight: Floats,
    actions: Labels,
    logged: csr_array | None,
    limit: int,
    *,
    on_log: bool,
) -> PolicyComparison:
    chances = [Chances.of(side.policy, cases, side.fallback) for side in sides]
    example, group = _groups(sides, chances)
    count = np.bincount(group, weight)
    mean = diags_array(1 / count) @ csr_array((weight, (group, np.arange(len(group)))))
    matrices = [each.in_columns(actions) for each in chances] + ([] if logged is None else [logged])
    own, other = (csr_array(mean @ each) for each in matrices)
    share, difference = count / count.sum(), (abs(own - other).sum(axis=1) / 2).clip(max=1)
    differing = np.flatnonzero(difference > FLOAT_NOISE)
    ranked = differing[np.argsort(-(share * difference)[differing], kind="stable")]
    uses = zip(actions, (share @ own).tolist(), (share @ other).tolist(), strict=False)
    return PolicyComparison(
        against="policy" if logged is None else "logged",
        weighted_by="log" if on_log else "model",
        difference=float(share[differing] @ difference[differing]),
        actions=[ActionUse(action=name, policy=one, other=two) for name, one, two in uses if one or two],
        total=len(ranked),
        situations=[
            Difference(
                **_place(sides, chances, cases, example[at]),
                share=share[at],
                rows=round(count[at]) if on_log else None,
                difference=difference[at],
                policy=_choice(own, at, actions),
                other=_choice(other, at, actions),
            )
            for at in ranked[:limit].tolist()
        ],
    )


def _groups(sides: list[Side], chances: list[Chances]) -> tuple[Offsets, Offsets]:
    """One case of each group, and each case's group. Beside a table, each case is a state of its own."""
    key = np.arange(len(chances[0].situation))
    if all(isinstance(side.policy, RulePolicy) for side in sides):
        key = chances[0].situation * (len(sides[-1].policy) + 1) + chances[-1].situation
    return np.unique(key, return_index=True, return_inverse=True)[1:]


def _place(sides: list[Side], chances: list[Chances], cases: CaseColumns, case: int) -> dict[str, Any]:
    place: dict[str, Any] = {}
    for side, found, name in zip(sides, chances, ("when", "other_when"), strict=False):
        if isinstance(side.policy, RulePolicy):
            row = found.situation[case]
            place[name] = "no rule holds" if row < 0 else side.policy.texts[side.policy.situations()[row]]
        else:
            place |= {name: cases[name][case : case + 1].tolist()[0] for name in columns_read(side.policy)}
    return place


def _choice(matrix: csr_array, row: int, actions: Labels) -> dict[str, float]:
    """The likeliest first."""
    entries = slice(*matrix.indptr[row : row + 2])
    pairs = sorted(zip(-matrix.data[entries], matrix.indices[entries], strict=True))
    return {actions[at]: min(-float(negated), 1) for negated, at in pairs if at < len(actions)}
