"""Solve constrained Markov decision processes from a model or a log, with a certificate."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cmdpkit.adapters.arrays import from_arrays as from_arrays
    from cmdpkit.adapters.gymnasium import from_gymnasium as from_gymnasium
    from cmdpkit.client import Client as Client
    from cmdpkit.errors import InputError as InputError
    from cmdpkit.errors import ServiceError as ServiceError
    from cmdpkit.policy import Policy as Policy
    from cmdpkit.problem import Problem as Problem
    from cmdpkit.results.result import Result as Result
    from cmdpkit.sampling import sample_log as sample_log
    from cmdpkit.solving import Solution as Solution
    from cmdpkit.solving import solve as solve
    from cmdpkit.tables.logs import read_log as read_log
    from cmdpkit.tables.policies import read_policy as read_policy
    from cmdpkit.tables.problems import read_problem as read_problem
    from cmdpkit.transitions import Log as Log

# Each name is imported on first use, so that `cmdpkit --help` does not wait for NumPy.
_HOMES = {
    "Client": "client",
    "InputError": "errors",
    "Log": "transitions",
    "Policy": "policy",
    "Problem": "problem",
    "Result": "results.result",
    "ServiceError": "errors",
    "Solution": "solving",
    "from_arrays": "adapters.arrays",
    "from_gymnasium": "adapters.gymnasium",
    "read_log": "tables.logs",
    "read_policy": "tables.policies",
    "read_problem": "tables.problems",
    "sample_log": "sampling",
    "solve": "solving",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'cmdpkit' has no attribute {name!r}")
        return getattr(import_module(f"cmdpkit.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
