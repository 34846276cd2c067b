"""The one table of algorithms, and the one way to run them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.common.record import Record
from cmdpkit.data.digests import batch_digests, feature_digests, log_digest
from cmdpkit.data.problem import Problem
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.policies.rules import RulePolicy
from cmdpkit.policies.table import Policy
from cmdpkit.results.result import Result
from cmdpkit.tasks.instance import Instance, build_instance
from cmdpkit.tasks.interface import Algorithm, Progress, ignore_progress

# Each module holds its options and defines ALGORITHM. It is imported on first use, to keep start-up quick.
ALGORITHMS = {
    "dpdl": "cmdpkit.offline.dpdl",
    "adaptive-dpdl": "cmdpkit.offline.adaptive_dpdl",
    "policy-tree": "cmdpkit.offline.policy_tree",
    "uopt-rpgpd": "cmdpkit.online.uopt_rpgpd",
    "opt-primal-dual": "cmdpkit.online.opt_primal_dual",
    "plan": "cmdpkit.planning.plan",
    "frontier": "cmdpkit.planning.frontier",
    "evaluate": "cmdpkit.evaluate",
}
# These names stand for another method when the job has a log.
ON_A_LOG = {"frontier": "cmdpkit.offline.frontier"}


def load_algorithm(name: str, *, has_log: bool = False) -> Algorithm[Any]:
    if name not in ALGORITHMS:
        raise InputError(f"unknown algorithm {name!r}: expected {', '.join(ALGORITHMS)}", field="algorithm")
    return import_module((ALGORITHMS | ON_A_LOG if has_log else ALGORITHMS)[name]).ALGORITHM


def variants(name: str) -> list[Algorithm[Any]]:
    return [load_algorithm(name, has_log=has_log) for has_log in (False, True)[: 1 + (name in ON_A_LOG)]]


def default_algorithm(*, has_data: bool, has_policy: bool, has_features: bool = False) -> str:
    learner = "policy-tree" if has_features else "adaptive-dpdl"
    return "evaluate" if has_policy else learner if has_data else "plan"


@dataclass(frozen=True, eq=False)
class Output:
    result: Result
    policy: AnyPolicy | None
    options: Record
    """The options as used, with each automatic choice filled in."""
    alternatives: Mapping[str, AnyPolicy]
    """The result's other policies: `best_guess`, and `corner-0` onwards for a frontier from a log."""


@dataclass(frozen=True, eq=False)
class Task:
    """A request that has passed every check."""

    algorithm: Algorithm[Any]
    instance: Instance
    options: Record
    log: Log | None
    """As it was given."""
    judged: AnyPolicy | None

    def run(self, seed: int = 0, progress: Progress = ignore_progress) -> Output:
        instance = self.instance
        answer = self.algorithm.solve(_blind(instance), self.options, np.random.default_rng(seed), progress)
        if answer.policy is None:
            return Output(answer.result, None, answer.options, {})
        result = answer.result
        if instance.log is not None and instance.model is not None:
            from cmdpkit.certificates.model import exact_values

            assert isinstance(answer.policy, np.ndarray), "a log with features has no model"
            result = result.with_true_values(exact_values(instance, answer.policy))
        alternatives = {name: self._labelled(each) for name, each in answer.alternatives.items()}
        return Output(result, self._labelled(answer.policy), answer.options, alternatives)

    def _labelled(self, policy: Floats | AnyPolicy) -> AnyPolicy:
        if isinstance(policy, np.ndarray):
            policy = Policy.from_pairs(self.instance.space, policy)
        if self.judged is not None:
            return replace(policy, learned_from=self.judged.learned_from)
        return replace(policy, learned_from=_digests(self.log, policy)) if self.log is not None else policy


def prepare(
    name: str,
    problem: Problem,
    *,
    log: Log | None = None,
    policy: AnyPolicy | None = None,
    options: Mapping[str, Any] | None = None,
) -> Task:
    """Check a request in full. Raises InputError, with the cause, if it cannot work."""
    algorithm = load_algorithm(name, has_log=log is not None)
    parsed = algorithm.options.parse(options or {}, field="options")
    _check_inputs(name, algorithm, problem, log, policy)
    instance = build_instance(problem, log, policy)
    if algorithm.check:
        algorithm.check(_blind(instance), parsed)
    _refuse_own_log(log, policy)
    return Task(algorithm, instance, parsed, log, policy)


def _digests(log: Log, policy: AnyPolicy) -> tuple[str, ...]:
    """By which the log is known again: whole, joined with others, or read with other features."""
    digests = [log_digest(log), *(batch_digests(log) if log.batch_first is not None else ())]
    if isinstance(policy, RulePolicy):
        digests += feature_digests(log, policy.features)
    return tuple(dict.fromkeys(digests))


def _refuse_own_log(log: Log | None, policy: AnyPolicy | None) -> None:
    if log is None or policy is None or not policy.learned_from:
        return
    if set(policy.learned_from).intersection(_digests(log, policy)):
        raise InputError(
            "a job learned this policy from the transitions in this log, so they cannot judge it fairly; use "
            "that job's own certificate, or evaluate on data that the policy has never seen",
            field="dataset_id",
        )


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
        instead = ", or a dataset" if needs != "model" else ""
        raise InputError(f"{name} needs a problem with transitions{instead}", field="problem_id")
    if log is None and any(budget.share for budget in problem.spec.budgets):
        raise InputError("a budget against the logged behaviour needs a dataset", field="dataset_id")
    if (needs == "policy") != (policy is not None):
        raise InputError(f"{name} {'needs a' if policy is None else 'takes no'} policy", field="policy_id")
