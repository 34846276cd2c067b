"""The one table of algorithms, and the one way to run them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from cmdpkit.common.record import Record
from cmdpkit.data.digests import log_digest
from cmdpkit.data.problem import Problem
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.policies.table import Policy
from cmdpkit.results.result import Result
from cmdpkit.tasks.instance import Instance, build_instance
from cmdpkit.tasks.interface import Algorithm, Progress, ignore_progress

# Each module holds its options and defines ALGORITHM. It is imported on first use, to keep start-up quick.
ALGORITHMS = {
    "dpdl": "cmdpkit.offline.dpdl",
    "adaptive-dpdl": "cmdpkit.offline.adaptive_dpdl",
    "uopt-rpgpd": "cmdpkit.online.uopt_rpgpd",
    "opt-primal-dual": "cmdpkit.online.opt_primal_dual",
    "plan": "cmdpkit.planning.plan",
    "frontier": "cmdpkit.planning.frontier",
    "evaluate": "cmdpkit.evaluate",
}


def load_algorithm(name: str) -> Algorithm[Any]:
    if name not in ALGORITHMS:
        raise InputError(f"unknown algorithm {name!r}: expected {', '.join(ALGORITHMS)}", field="algorithm")
    return import_module(ALGORITHMS[name]).ALGORITHM


def default_algorithm(*, has_data: bool, has_policy: bool) -> str:
    return "evaluate" if has_policy else "adaptive-dpdl" if has_data else "plan"


@dataclass(frozen=True, eq=False)
class Output:
    result: Result
    policy: AnyPolicy | None
    options: Record
    """The options as used, with each automatic choice filled in."""


@dataclass(frozen=True, eq=False)
class Task:
    """A request that has passed every check."""

    algorithm: Algorithm[Any]
    instance: Instance
    options: Record
    learned_from: tuple[str, ...]
    """The digests of the logs behind the policy that the task returns."""

    def run(self, seed: int = 0, progress: Progress = ignore_progress) -> Output:
        instance = self.instance
        answer = self.algorithm.solve(_blind(instance), self.options, np.random.default_rng(seed), progress)
        if answer.policy is None:
            return Output(answer.result, None, answer.options)
        result = answer.result
        if instance.log is not None and instance.model is not None:
            from cmdpkit.certificates.model import exact_values

            result = result.with_true_values(exact_values(instance, answer.policy))
        policy = replace(Policy.from_pairs(instance.space, answer.policy), learned_from=self.learned_from)
        return Output(result, policy, answer.options)


def prepare(
    name: str,
    problem: Problem,
    *,
    log: Log | None = None,
    policy: AnyPolicy | None = None,
    options: Mapping[str, Any] | None = None,
) -> Task:
    """Check a request in full. Raises InputError, with the cause, if it cannot work."""
    algorithm = load_algorithm(name)
    parsed = algorithm.options.parse(options or {}, field="options")
    _check_inputs(name, algorithm, problem, log, policy)
    instance = build_instance(problem, log, policy)
    if algorithm.check:
        algorithm.check(_blind(instance), parsed)
    return Task(algorithm, instance, parsed, _learned_from(log, policy))


def _learned_from(log: Log | None, policy: AnyPolicy | None) -> tuple[str, ...]:
    if policy is None:
        return () if log is None else (log_digest(log),)
    if log is not None and policy.learned_from and log_digest(log) in policy.learned_from:
        raise InputError(
            "a job learned this policy from the transitions in this log, so they cannot judge it fairly; use "
            "that job's own certificate, or evaluate on data that the policy has never seen",
            field="dataset_id",
        )
    return policy.learned_from


def _blind(instance: Instance) -> Instance:
    """Beside a log, the model only scores the result."""
    return instance if instance.log is None else replace(instance, model=None)


def _check_inputs(
    name: str, algorithm: Algorithm[Any], problem: Problem, log: Log | None, policy: AnyPolicy | None
) -> None:
    criterion, needs = problem.spec.criterion.type, algorithm.needs
    if criterion not in algorithm.criteria:
        raise InputError(
            f"{name} needs the criterion {' or '.join(algorithm.criteria)}, but the problem's is {criterion}",
            field="algorithm",
        )
    if needs == "log" and log is None:
        raise InputError(f"{name} learns from a log, so it needs a dataset", field="dataset_id")
    if needs == "model" and log is not None:
        raise InputError(f"{name} works on the model and takes no dataset", field="dataset_id")
    if log is None and problem.model is None:
        instead = ", or a dataset" if needs == "policy" else ""
        raise InputError(f"{name} needs a problem with transitions{instead}", field="problem_id")
    if (needs == "policy") != (policy is not None):
        raise InputError(f"{name} {'needs a' if policy is None else 'takes no'} policy", field="policy_id")
