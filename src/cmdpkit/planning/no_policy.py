"""The results of a plan that has no policy to return."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from math import inf, nan

from cmdpkit.certificates.verdict import Finding, build_certificate
from cmdpkit.data.spec import Budget, Constraint, Spec
from cmdpkit.markov.policy_values import PolicyValues
from cmdpkit.markov.sums import TINY
from cmdpkit.planning.mixture.goal import NEGLIGIBLE_EXCESS
from cmdpkit.planning.optimisation import Plan
from cmdpkit.results.planning import PlanReport
from cmdpkit.results.result import Objective, Outcome, Result

NEVER_ENDS = "From some states an episode can never end. Only policies that keep out of them were considered."
# A reason names this many of the budgets that must move.
NAMED = 3


def infeasible(spec: Spec, found: Plan | None) -> Result:
    """`found` is None when no policy is sure to end the episode."""
    if found is None:
        reason = (
            "No policy is sure to end the episode, which the total criterion needs. List the states where "
            "episodes end under terminal, or choose another criterion."
        )
        return _without_policy("infeasible", spec, None, reason, {})
    # The flows, unlike the search's values, are exactly zero where the mixture never goes.
    sums = found.search.pricer.flow_signals() @ found.optimum.flows()
    values = dict(zip(spec.signals, sums.tolist(), strict=True))
    is_missed = found.goal.excess(found.optimum.values) > NEGLIGIBLE_EXCESS / 10
    missed = list(compress(spec.budgets, is_missed))
    if not missed:  # the model's graph shows a risk that is too small for the search
        zeros = [each for each in spec.budgets if each.limit == 0]
        missed = [each for each in zeros if each.excess(values[each.signal]) > 0] or zeros
        values |= {each.signal: each.sign * max(each.excess(values[each.signal]), TINY) for each in missed}
    moved = {each: replace(each, limit=values[each.signal]) for each in missed}
    policies = "policy that ends its episodes" if spec.criterion.must_end else "policy"
    reason = f"No {policies} keeps all the budgets, but one would with {_moves(moved)}."
    return _without_policy("infeasible", spec, found, reason, moved)


def no_deterministic_policy(spec: Spec, found: Plan, nearest: PolicyValues | None) -> Result:
    """`nearest` holds the values of the one that came nearest to the budgets."""
    values = nearest.value if nearest else {}
    missed = [each for each in spec.budgets if 0 < each.excess(values.get(each.signal, nan)) < inf]
    moved = {each: replace(each, limit=values[each.signal]) for each in missed}
    reason = "No policy that takes one action in each state keeps all the budgets"
    reason += f", but one would with {_moves(moved)}." if moved else "."
    if found.optimum.status == "optimal":
        reason += " A policy that randomises may keep them as they are."
    return _without_policy("infeasible", spec, found, reason, moved)


def unbounded(spec: Spec, found: Plan | None) -> Result:
    reason = (
        f"There is no best policy: {spec.objective} can be made as {'large' if spec.maximize else 'small'} "
        "as you like within the budgets, by putting off the end of the episode."
    )
    return _without_policy("unbounded", spec, found, reason, {})


def _moves(moved: Mapping[Budget, Budget]) -> str:
    moves = [f"{each.signal} {each}" for each in moved.values()]
    return ", ".join(moves[:NAMED]) + (
        f" and {len(moves) - NAMED} more changes" if len(moves) > NAMED else ""
    )


def _with_moved(constraint: Constraint, moved: Mapping[Budget, Budget]) -> Constraint:
    sides = [moved.get(each, each).as_fields() for each in constraint.budgets]
    return constraint.model_copy(update=sides[0] | sides[-1])


def _without_policy(
    outcome: Outcome, spec: Spec, found: Plan | None, reason: str, moved: Mapping[Budget, Budget]
) -> Result:
    """`moved` takes each budget that cannot be met to the nearest that can."""
    findings = [Finding(each, best=each.sign * inf if each in moved else nan) for each in spec.budgets]
    certificate = build_certificate(findings, lambda *_: reason, "model")
    if not findings:  # with no budget to break, there is still no policy to certify
        certificate = certificate.model_copy(update={"verdict": "not_certified", "reason": reason})
    return Result(
        outcome=outcome,
        objective=Objective(signal=spec.objective, value=None),
        certificate=certificate,
        plan=PlanReport(
            method=found.search.method if found else "graph_search",
            iterations=found.search.rounds if found else 0,
            dual_bound=None,
            gap=None,
            nearest_budgets=[_with_moved(each, moved) for each in spec.constraints] if moved else None,
        ),
    )
