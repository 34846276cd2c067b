"""The instance behind the lower bound of Chen, Zhang and Wen (section 5 and appendix F.1).

It is many copies of one block. From `start` an episode reaches `choose`, where an arm leads to `win` or
`lose` by a coin of nearly even odds, and from there back to `start`. Arm aᵢ's coin leans to a hidden side,
bᵢ's leans to `lose`, and e's is fair. The constraints say π(aᵢ) ≤ π(bᵢ) ≤ 1/4K, which spreads the best policy
over every arm that leans to `win`, so a learner has to find out each one. Blocks for which there are no
constraints left have one arm and e.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cmdpkit.adapters.numbered import numbered_problem
from cmdpkit.common.arrays import Floats
from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.markov.sampling import sample_log
from cmdpkit.policies.table import Policy

NULL = "null"


@dataclass(frozen=True, eq=False, repr=False)
class HardInstance:
    problem: Problem
    reference: Floats
    """(K,) μ, over the problem's pairs."""
    optimal_value: float
    """The closed form of equation 41."""

    def sample_log(self, rows: int, seed: int = 0) -> Log:
        """Independent rows from the reference distribution."""
        space = self.problem.space()
        states = dict(zip(space.states, space.per_state(self.reference).tolist(), strict=True))
        anywhere = replace(self.problem, spec=self.problem.spec.model_copy(update={"initial": states}))
        policy = Policy.from_pairs(space, space.policy_of(self.reference, space.uniform_policy()))
        return replace(
            sample_log(anywhere, policy, episodes=rows, max_steps=1, seed=seed), episode_first=None
        )


class Choice(NamedTuple):
    """One state and action."""

    state: str
    action: str
    outcomes: dict[str, float]
    signals: dict[str, float]
    share: float
    """Of the reference, when the block has all of the initial probability and the concentrability is 1."""


def hard_instance(
    blocks: int = 4,
    actions: int = 5,
    constraints: int = 8,
    *,
    concentrability: float = 2.0,
    gamma: float = 0.9,
    lean: float = 0.25,
    seed: int = 0,
) -> HardInstance:
    """The paper's S, A, I, C, γ and ϖ. `seed` draws the hidden sides θ. Up to `constraints` are used."""
    if not (blocks >= 1 and actions >= 3 and constraints >= 2):
        raise InputError("the hard instance needs at least 1 block, 3 actions and 2 constraints")
    if not (concentrability >= 2 and 0.5 <= gamma < 1 and 0 < lean <= 0.5):
        raise InputError("the hard instance needs concentrability ≥ 2, 0.5 ≤ gamma < 1 and 0 < lean ≤ 0.5")
    rng = np.random.default_rng(seed)
    arms = min(constraints // 2, (actions - 1) // 2)
    constrained = min(constraints // (2 * arms), blocks)
    free = blocks - constrained if constrained < blocks - 3 else 0
    weights = [1 / (constrained * (2 if free else 1))] * constrained + [1 / (2 * max(free, 1))] * free

    choices, shares, budgets, optimum = [], [], [], 0.0
    for block, weight in enumerate(weights):
        is_constrained = block < constrained
        sides = rng.choice([-1, 1], arms if is_constrained else 1)
        for choice in _block(block, lean * sides, gamma, is_constrained):
            choices.append(choice)
            shares.append(weight * choice.share / concentrability)
        visits = weight * _visits_to_choose(gamma)
        for arm in range(1, arms + 1) if is_constrained else ():
            budgets.append({"signal": f"lead_{block}_{arm}", "at_least": 0})
            budgets.append({"signal": f"use_{block}_{arm}", "at_most": visits / (4 * arms)})
        edge = lean * int((sides > 0).sum()) / (8 * arms if is_constrained else 1)
        optimum += visits * gamma / (2 * (1 - gamma)) * edge
    choices.append(Choice(NULL, "e", {NULL: 1}, {}, 0))
    shares.append(1 - sum(shares))

    signals = ["reward", *(str(budget["signal"]) for budget in budgets)]
    states = {label: code for code, label in enumerate(dict.fromkeys(each.state for each in choices))}
    moves = {label: code for code, label in enumerate(dict.fromkeys(each.action for each in choices))}
    spec = Spec.parse(
        {
            "name": "hard instance",
            "states": list(states),
            "actions": list(moves),
            "criterion": {"type": "discounted", "gamma": gamma},
            "initial": {f"start_{block}": weight for block, weight in enumerate(weights)},
            "maximize": "reward",
            "constraints": budgets,
            "ranges": {name: (0 if name.startswith("use") else -1, 1) for name in signals},
        }
    )
    rows = [(each, *outcome) for each in choices for outcome in each.outcomes.items()]
    problem = numbered_problem(
        spec,
        shape=(len(states), len(moves)),
        state=[states[each.state] for each, _, _ in rows],
        action=[moves[each.action] for each, _, _ in rows],
        next_state=[states[label] for _, label, _ in rows],
        probability=[probability for _, _, probability in rows],
        signals={name: [each.signals.get(name, 0) for each, _, _ in rows] for name in signals},
    )
    by_pair = np.lexsort(([moves[each.action] for each in choices], [states[each.state] for each in choices]))
    return HardInstance(problem, np.array(shares)[by_pair], optimum)


def _visits_to_choose(gamma: float) -> float:
    """The paper's v₁: the occupancy of `choose` under any policy, in a block that has every episode."""
    return 2 * gamma / ((2 + gamma) * (2 - gamma))


def _block(block: int, leans: Floats, gamma: float, constrained: bool) -> Iterator[Choice]:
    start, choose, win, lose = (f"{name}_{block}" for name in ("start", "choose", "win", "lose"))
    wait, linger = 1 / (2 - gamma), 2 - 1 / gamma
    choosing, paid = (1 - gamma) * _visits_to_choose(gamma), gamma * _visits_to_choose(gamma) / 2

    def coin(lean: float) -> dict[str, float]:
        return {win: (1 + lean) / 2, lose: (1 - lean) / 2}

    yield Choice(start, "e", {start: wait, choose: 1 - wait}, {}, 2 / (2 + gamma))
    yield Choice(win, "e", {win: linger, start: 1 - linger}, {"reward": 1}, 3 * paid / 4)
    yield Choice(lose, "e", {lose: linger, start: 1 - linger}, {"reward": -1}, paid / 2)
    yield Choice(choose, "e", coin(0), {}, choosing)
    if not constrained:
        yield Choice(choose, "a1", coin(leans[0]), {}, choosing)
        return
    for arm, lean in enumerate(leans, start=1):
        lead, use, share = f"lead_{block}_{arm}", f"use_{block}_{arm}", choosing / (4 * len(leans))
        yield Choice(choose, f"a{arm}", coin(lean), {lead: -1}, share)
        yield Choice(choose, f"b{arm}", coin(-abs(lean) / 2), {lead: 1, use: 1}, share)
