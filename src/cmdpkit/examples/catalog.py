"""The built-in examples: one for each kind of answer that the service gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Log
from cmdpkit.examples.grid import grid
from cmdpkit.examples.machine import machine
from cmdpkit.examples.uopt_benchmark import uopt_benchmark
from cmdpkit.policies.table import Policy

Inputs = tuple[Problem, Log | None]

# How often the logged operators repair a machine that is good, worn, failing and broken.
OPERATORS_REPAIR = (0.05, 0.2, 0.4, 0.7)


@dataclass(frozen=True, kw_only=True)
class Example:
    title: str
    description: str
    algorithm: str
    build: Callable[[], Inputs]
    """The same problem and log on every call."""
    options: dict[str, Any] = field(default_factory=dict)


def _named(name: str, problem: Problem, *, keep_model: bool = True) -> Problem:
    spec = problem.spec.model_copy(update={"name": name})
    return Problem(spec, problem.transitions if keep_model else None)


def _logged_machine(name: str, episodes: int, *, keep_model: bool = True) -> Inputs:
    # Numba stays unloaded until an example needs it.
    from cmdpkit.markov.sampling import sample_log

    problem, repair = machine(), np.array(OPERATORS_REPAIR)
    operators = Policy.from_pairs(problem.space(), np.column_stack([1 - repair, repair]).ravel())
    return _named(name, problem, keep_model=keep_model), sample_log(problem, operators, episodes=episodes)


def _grid() -> Inputs:
    return _named("Slippery grid", grid(10, hazard=1.6, fuel=9.5)), None


def logged_pump(episodes: int = 400) -> tuple[Problem, Log]:
    import pyarrow as pa

    from cmdpkit.examples.pump import Pump
    from cmdpkit.tables.logs.reading import read_log

    pump = Pump()
    log = read_log(pa.table(pump.log(episodes, np.random.default_rng(0))), features=pump.features)
    return Problem(Spec.parse(pump.spec() | {"name": "Pump maintenance"})), log


EXAMPLES = {
    "rules": Example(
        title="Learn rules from sensors",
        description="When should a pump slow down or be repaired? Its log has continuous readings, and the "
        "answer is a few rules that keep the budget on failures.",
        algorithm="policy-tree",
        build=logged_pump,
        options={"max_rules": 8},
    ),
    "learn": Example(
        title="Learn from a log",
        description="When should a wearing machine be repaired? A large log of its operators is enough to "
        "certify a policy within the downtime budget.",
        algorithm="adaptive-dpdl",
        build=lambda: _logged_machine("Machine maintenance", 2000),
    ),
    "thin-data": Example(
        title="Too little data",
        description="The same question with a short log. Nothing can be certified, and the result says "
        "what would help.",
        algorithm="adaptive-dpdl",
        build=lambda: _logged_machine("Machine maintenance, short log", 20, keep_model=False),
    ),
    "plan": Example(
        title="Plan on a model",
        description="Cross a slippery grid within budgets on hazards and fuel. The answer is exact, with "
        "the price of each budget.",
        algorithm="plan",
        build=_grid,
    ),
    "frontier": Example(
        title="Choose a budget",
        description="The grid's best crossing at every budget on hazards. Click a point for its policy.",
        algorithm="frontier",
        build=_grid,
    ),
    "online": Example(
        title="Learn online",
        description="A learner plays a random environment that it knows nothing about. Watch its curves "
        "as it works towards a safe policy.",
        algorithm="uopt-rpgpd",
        build=lambda: (_named("Random environment", uopt_benchmark(independent=1)), None),
    ),
}
