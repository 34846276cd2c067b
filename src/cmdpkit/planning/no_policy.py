"""The results of a plan that has no policy to return."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cmdpkit.data.spec import Constraint, Spec
from cmdpkit.markov.sums import TINY
from cmdpkit.planning.mixture.goal import NEGLIGIBLE_EXCESS
from cmdpkit.planning.optimisation import Plan
from cmdpkit.results.certificate import Certificate, ConstraintReport, Verdict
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
        return _without_policy("infeasible", spec, None, reason, "not_certified")
    # The flows, unlike the search's values, are exactly zero where the mixture never goes.
    sums = found.search.pricer.flow_signals() @ found.optimum.flows()
    values = dict(zip(spec.signals, sums.tolist(), strict=True))
    missed = (found.goal.excess(found.optimum.values) > NEGLIGIBLE_EXCESS / 10).tolist()
    if not any(missed):  # the model's graph shows a risk that is too small for the search
        bans = [each for each in spec.budgets if each.limit == 0]
        broken = [each for each in bans if each.sign * values[each.signal] > 0] or bans
        missed = [each in broken for each in spec.budgets]
        values |= {each.signal: each.sign * max(each.sign * values[each.signal], TINY) for each in broken}
    moves = [
        f"{each.signal} {replace(each, limit=values[each.signal])}"
        for each, moved in zip(spec.budgets, missed, strict=True)
        if moved
    ]
    others = f" and {len(moves) - NAMED} more changes" if len(moves) > NAMED else ""
    policies = "policy that ends its episodes" if spec.criterion.type == "total" else "policy"
    reason = f"No {policies} keeps all the budgets, but one would with {', '.join(moves[:NAMED])}{others}."
    nearest = list(_moved(spec.constraints, iter(missed), values))
    return _without_policy("infeasible", spec, found, reason, "violated", missed, nearest)


def unbounded(spec: Spec, found: Plan | None) -> Result:
    reason = (
        f"There is no best policy: {spec.objective} can be made as {'large' if spec.maximize else 'small'} "
        "as you like within the budgets, by putting off the end of the episode."
    )
    return _without_policy("unbounded", spec, found, reason, "not_certified")


def _moved(
    constraints: list[Constraint], missed: Iterator[bool], values: dict[str, float]
) -> Iterator[Constraint]:
    for constraint in constraints:
        sides = [side for side in ("at_most", "at_least") if getattr(constraint, side) is not None]
        yield constraint.model_copy(
            update={side: values[constraint.signal] for side in sides if next(missed)}
        )


def _without_policy(
    outcome: Outcome,
    spec: Spec,
    found: Plan | None,
    reason: str,
    verdict: Verdict,
    missed: Sequence[bool] = (),
    nearest: list[Constraint] | None = None,
) -> Result:
    reports = [
        ConstraintReport(
            **budget.as_fields(),
            value=None,
            bound=None,
            verdict="violated" if missed and missed[index] else "not_certified",
        )
        for index, budget in enumerate(spec.budgets)
    ]
    return Result(
        outcome=outcome,
        objective=Objective(signal=spec.objective, value=None),
        certificate=Certificate(
            verdict=verdict, basis="model", confidence=1.0, constraints=reports, reason=reason
        ),
        plan=PlanReport(
            method=found.search.method if found else "graph_search",
            iterations=found.search.rounds if found else 0,
            dual_bound=None,
            gap=None,
            nearest_budgets=nearest,
        ),
    )
