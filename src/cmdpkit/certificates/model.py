"""The exact values of a policy on a known model, and the verdict that follows from them."""

import math
from typing import Literal

import numpy as np

from cmdpkit.certificates.verdict import Finding, build_certificate
from cmdpkit.common.arrays import Floats, finite
from cmdpkit.data.space import Space, best_in_groups
from cmdpkit.data.spec import Budget, Spec
from cmdpkit.markov.policy_values import PolicyValues, policy_values
from cmdpkit.markov.sums import TINY
from cmdpkit.results.certificate import Certificate, Verdict
from cmdpkit.results.result import Objective, Result, Rounded
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Progress, ignore_progress


def exact_values(instance: Instance, policy: Floats) -> dict[str, float]:
    """By signal. Infinite where a sum grows without end, and NaN where no value can be given."""
    return policy_values(instance, policy).value


def evaluate_on_model(instance: Instance, progress: Progress = ignore_progress) -> Result:
    """The values and the verdict for the instance's policy, and for that policy without its randomness."""
    spec, policy = instance.spec, instance.policy
    assert policy is not None, "`prepare` refuses a request that lacks the policy"

    values = rounded_values = policy_values(instance, policy, lambda: progress(0.0))
    rounded = round_policy(instance.space, policy)
    if not np.array_equal(rounded, policy):
        rounded_values = policy_values(instance, rounded, lambda: progress(0.5))
    return Result(
        outcome="evaluated",
        objective=objective_of(spec, values),
        certificate=certificate_of(spec, values),
        rounded=Rounded(
            objective=objective_of(spec, rounded_values), certificate=certificate_of(spec, rounded_values)
        ),
        notes=[values.caveat] if values.caveat else [],
    )


def round_policy(space: Space, policy: Floats) -> Floats:
    """Keep only the likeliest action of each state; of several, the first."""
    acting = space.has_actions
    likeliest = best_in_groups(
        policy, space.state_first[:-1][acting], (np.cumsum(acting) - 1)[space.pair_state]
    )
    rounded = np.zeros_like(policy)
    np.put_along_axis(rounded, likeliest, 1.0, axis=-1)
    return rounded


def objective_of(spec: Spec, values: PolicyValues) -> Objective:
    value = values.value[spec.objective]
    infinities: dict[float, Literal["infinity", "-infinity"]] = {math.inf: "infinity", -math.inf: "-infinity"}
    return Objective(
        signal=spec.objective,
        value=finite(value),
        error=values.sums[spec.objective].error if math.isfinite(value) else None,
        diverges_to=infinities.get(value),
    )


def certificate_of(spec: Spec, values: PolicyValues) -> Certificate:
    def explain(verdict: Verdict, deciding: list[Finding]) -> str:
        if verdict == "certified":
            return "On the model, the policy keeps every budget."
        in_all = f" In all, {len(deciding)} budgets are {verdict.replace('_', ' ')}."
        return _why_not(deciding[0].budget, values, verdict) + (in_all if len(deciding) > 1 else "")

    certificate = build_certificate([finding_of(each, values) for each in spec.budgets], explain, "model")
    return certificate.model_copy(update={"reason": f"{certificate.reason} {values.caveat}".strip()})


def finding_of(budget: Budget, values: PolicyValues) -> Finding:
    found = values.sums[budget.signal]
    best, worst = (found.least, found.greatest)[:: budget.sign]
    return Finding(budget, values.value[budget.signal], worst, best, found.tolerance(budget))


def _why_not(budget: Budget, values: PolicyValues, verdict: Verdict) -> str:
    value, error = values.value[budget.signal], values.sums[budget.signal].error
    limit = f"its budget of {budget}"
    if math.isnan(value):
        if verdict == "violated":
            return f"On the model, {budget.signal} breaks {limit}."
        return f"On the model, {budget.signal} has no definite value to set against {limit}."
    if math.isinf(value):
        return f"On the model, {budget.signal} {'grows' if value > 0 else 'falls'} without end, past {limit}."
    if verdict == "violated":
        amount = "tiny but not zero" if abs(value) == TINY else f"{value:.9g}"
        return f"On the model, {budget.signal} is {amount}, which breaks {limit}."
    return (
        f"On the model, {budget.signal} is {value:.9g}, but the numerical error may reach {error:.2g}, "
        f"which is too much to tell whether it keeps {limit}."
    )
