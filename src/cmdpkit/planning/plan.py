"""`plan`: the best policy for a known model, what each budget costs, and a bound that proves it best."""

from dataclasses import replace

import numpy as np

from cmdpkit.certificates.model import certificate_of, objective_of
from cmdpkit.common.arrays import finite
from cmdpkit.common.labels import preview
from cmdpkit.data.criteria import Average
from cmdpkit.data.spec import Constraint, Spec
from cmdpkit.errors import InputError
from cmdpkit.markov.chain import Tick
from cmdpkit.markov.policy_values import policy_values
from cmdpkit.markov.sums import BUDGET_TOLERANCE
from cmdpkit.markov.total import has_dead_ends
from cmdpkit.planning.choice import ScoredPolicy, choose_policy
from cmdpkit.planning.deterministic.tree import Tree
from cmdpkit.planning.mixture.search import LEEWAY
from cmdpkit.planning.no_policy import NEVER_ENDS, infeasible, no_deterministic_policy, unbounded
from cmdpkit.planning.optimisation import (
    Plan,
    PlanOptions,
    PlanProgress,
    find_optimum,
    rescaled_search,
    with_constraints,
)
from cmdpkit.results.planning import PlanReport
from cmdpkit.results.result import Result
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Algorithm, Answer, Progress

# Each finer scale for a budget can show a risk that is smaller still.
MOST_RESCALINGS = 4
# A policy that beats the dual bound by this share, beyond what its budgets' tolerance buys, disproves it.
DISPROOF = 1e-5
OUT_OF_REACH = "which may take one that counts its steps or remembers a first toss of a coin"


def plan(instance: Instance, options: PlanOptions, rng: np.random.Generator, progress: Progress) -> Answer:
    return plan_and_keep(with_constraints(instance, options.constraints), options, PlanProgress(progress))[0]


def default_plan(instance: Instance, tick: Tick) -> Answer:
    """For a job that needs a plan on its way, and shows nothing of that plan's progress."""
    return plan_and_keep(instance, PlanOptions(), PlanProgress(lambda fraction, point=None: tick()))[0]


def plan_and_keep(
    instance: Instance, options: PlanOptions, reporter: PlanProgress
) -> tuple[Answer, Plan | None]:
    """The answer, and the search behind it, for further questions about the same model."""
    spec = instance.spec
    found = find_optimum(instance, options, reporter)
    dead_ends = spec.criterion.must_end and has_dead_ends(instance)
    if dead_ends and not options.deterministic and _gains_for_ever_in_a_dead_end(instance, reporter):
        return Answer(unbounded(spec, found), None, options), None
    if found is None:
        return Answer(infeasible(spec, None), None, options), None

    notes = [NEVER_ENDS] if dead_ends else []
    for tries_left in reversed(range(MOST_RESCALINGS)):
        options = options.model_copy(update={"method": found.search.method})
        if explain := {"infeasible": infeasible, "unbounded": unbounded}.get(found.optimum.status):
            if options.deterministic:
                return _without_dice(instance, found, options, reporter, notes), found
            return Answer(explain(spec, found), None, options), found
        chosen = choose_policy(instance, found.search, found.goal, found.optimum)
        is_done = chosen.reaches_optimum and found.optimum.status == "optimal"
        has_tiny_budget = (np.abs(found.goal.limits) < found.goal.scales).any()
        if is_done or found.search.rounds >= found.search.most_rounds or not (has_tiny_budget and tries_left):
            break
        direct = policy_values(instance, found.search.pricer.policy(found.optimum.flows()), reporter.tick)
        closer = rescaled_search(spec, found, direct)
        if closer is None or (chosen.keeps_budgets and closer.optimum.status == "infeasible"):
            break
        found = closer
    result = _result(spec, found, chosen, notes)
    if options.deterministic:
        if result.outcome != "optimal" or ((chosen.policy > 0) & (chosen.policy < 1)).any():
            return _without_dice(instance, found, options, reporter, notes), found
        assert result.plan
        report = result.plan.model_copy(update={"deterministic_bound": result.plan.dual_bound})
        result = result.model_copy(update={"plan": report, "certificate": chosen.certificate})
    return Answer(result, chosen.policy, options), found


def check_constraints(instance: Instance, options: PlanOptions) -> None:
    for index, constraint in enumerate(options.constraints or ()):
        check_signal(instance, constraint.signal, field=f"options.constraints.{index}.signal")
        if any(budget.share for budget in constraint.budgets):
            raise InputError(
                "a budget against the logged behaviour needs a dataset", field=f"options.constraints.{index}"
            )


def check_signal(instance: Instance, signal: str, *, field: str) -> None:
    if signal not in instance.spec.signals:
        raise InputError(
            f"{signal!r} is not one of the signals that the problem names ({preview(instance.spec.signals)})",
            field=field,
        )


def _result(spec: Spec, found: Plan, chosen: ScoredPolicy, notes: list[str]) -> Result:
    search, optimum = found.search, found.optimum
    bound, scale = optimum.bound, found.goal.scale_of(optimum.values)
    if chosen.keeps_budgets and chosen.worth > bound:  # rounding can leave the two in the wrong order
        bought = 0.0 if optimum.prices is None else BUDGET_TOLERANCE * optimum.prices @ found.goal.scales
        bound = chosen.worth if chosen.worth - bound <= DISPROOF * scale + bought else np.inf
    gap = abs(bound - chosen.worth)
    is_optimal = chosen.reaches_optimum and gap <= LEEWAY * search.tolerance * scale

    certificate = chosen.certificate
    if optimum.status == "optimal" and optimum.prices is not None:
        # A budget of zero that ruled out pairs has no price.
        prices = np.where(found.is_restricted & (found.goal.limits == 0), np.nan, optimum.prices)
        priced = zip(certificate.constraints, map(finite, prices), strict=True)
        reports = [report.model_copy(update={"shadow_price": price}) for report, price in priced]
        certificate = certificate.model_copy(update={"constraints": reports})
    notes = [chosen.values.caveat, *notes] if chosen.values.caveat else notes
    # The search may have finished, but on a mixture whose flows fall into parts that do not meet.
    is_doubtful = search.pricer.is_multichain or found.may_be_disconnected(optimum.columns)
    is_out_of_reach = is_doubtful and optimum.status == "optimal" and not chosen.reaches_optimum
    return Result(
        outcome="optimal" if is_optimal else "limit_reached",
        objective=objective_of(spec, chosen.values),
        certificate=certificate,
        plan=PlanReport(
            method=search.method,
            iterations=search.rounds,
            dual_bound=finite(spec.objective_sign * bound),
            gap=finite(gap),
            stopped_early=None if is_optimal else not is_out_of_reach,
        ),
        notes=notes if is_optimal else [_why_not_optimal(found, chosen, gap, is_out_of_reach), *notes],
    )


def _without_dice(
    instance: Instance, found: Plan, options: PlanOptions, reporter: PlanProgress, notes: list[str]
) -> Answer:
    """The answer for the option `deterministic`. Its budgets have no price: its optimum moves in jumps."""
    spec, tree, start = instance.spec, Tree(instance, found), reporter.fraction

    def refusal(nearest: ScoredPolicy | None) -> Answer:
        return Answer(
            no_deterministic_policy(spec, found, nearest.values if nearest else None), None, options
        )

    if found.optimum.status == "infeasible":
        return refusal(tree.cheapest())
    end = min(1.0, 2 * reporter.span)
    searched = tree.search(options.iterations, lambda done: reporter.advance(start + (end - start) * done))
    chosen = searched.best or searched.nearest or tree.cheapest()
    if chosen is None or (searched.is_proved and not searched.best):
        return refusal(chosen)
    bound = max(found.optimum.bound, chosen.worth) if searched.best else found.optimum.bound
    if not searched.is_proved:
        cause = f"The search for a deterministic policy stopped after {searched.nodes:,} branches."
        notes = [f"{cause} {_how_near(chosen, searched.bound - chosen.worth)}", *notes]
    result = Result(
        outcome="optimal" if searched.is_proved else "limit_reached",
        objective=objective_of(spec, chosen.values),
        certificate=chosen.certificate,
        plan=PlanReport(
            method=found.search.method,
            iterations=found.search.rounds + searched.nodes,
            dual_bound=finite(spec.objective_sign * bound),
            gap=finite(abs(bound - chosen.worth)),
            deterministic_bound=finite(spec.objective_sign * min(bound, searched.bound)),
            stopped_early=None if searched.is_proved else True,
        ),
        notes=[*filter(None, [chosen.values.caveat]), *notes],
    )
    return Answer(result, chosen.policy, options)


def _why_not_optimal(found: Plan, chosen: ScoredPolicy, gap: float, is_out_of_reach: bool) -> str:
    search = found.search
    if found.optimum.status == "limit_reached" and search.rounds >= search.most_rounds:
        cause = f"The search stopped at its limit of {search.most_rounds:,} iterations."
    elif is_out_of_reach:
        cause = f"No stationary policy was found that reaches the dual bound, {OUT_OF_REACH}."
    else:
        cause = "The search stopped short of the tolerance, through rounding error or a failure of HiGHS."
    return f"{cause} {_how_near(chosen, gap)}"


def _how_near(chosen: ScoredPolicy, gap: float) -> str:
    if not chosen.keeps_budgets:
        return "No policy was found that is sure to keep the budgets, though there may be one."
    if not np.isfinite(gap):
        return "How far this policy is from the best is not known."
    return f"This policy is within {gap:.3g} of the best."


def _gains_for_ever_in_a_dead_end(instance: Instance, reporter: PlanProgress) -> bool:
    """Try the policy that gains most for each step while it spends nothing in the long run."""
    spec = instance.spec
    rates = [Constraint(**replace(budget, limit=0).as_fields()) for budget in spec.budgets]
    per_step = spec.model_copy(update={"criterion": Average(type="average"), "constraints": rates})
    policy = default_plan(replace(instance, spec=per_step), reporter.tick).policy
    if not isinstance(policy, np.ndarray):
        return False
    values = policy_values(instance, policy, reporter.tick)
    gains = spec.objective_sign * values.value[spec.objective] == np.inf
    return gains and certificate_of(spec, values).verdict == "certified"


ALGORITHM = Algorithm(options=PlanOptions, solve=plan, needs="model", check=check_constraints)
