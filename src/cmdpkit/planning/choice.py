"""From an optimal mixture to the one policy that is returned.

The policy that takes each action in proportion to the mixture's flow has the mixture's values, unless the
flow falls into parts that do not meet. Under `total` and `average` it can, so each candidate is evaluated.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from cmdpkit.certificates.model import certificate_of
from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.markov.chain import Tick
from cmdpkit.markov.policy_values import PolicyValues, policy_values
from cmdpkit.planning.branch_and_bound import stationary_flows
from cmdpkit.planning.criteria.average import AveragePricer
from cmdpkit.planning.criteria.pricer import Pricer
from cmdpkit.planning.mixture.goal import Goal, Optimum
from cmdpkit.planning.mixture.search import LEEWAY, MixtureSearch
from cmdpkit.planning.mixture.vertex import sparse_policy
from cmdpkit.results.certificate import Certificate
from cmdpkit.tasks.instance import Instance

# Ties are broken only for a saving of at least this, in the budgets' scales.
WORTHWHILE = 1e-9
# Breaking ties may take this many rounds more than the optimum did.
TIE_ROUNDS = 200
# In the budgets' scales: an excess that may be due to rounding, and the least room that the LP notices.
ROUNDING_EXCESS, LEAST_ROOM = 1e-3, 5e-10
# The share of flow that joins separate parts: along tied actions, which costs nothing, and along any.
FREE_SHARE, COSTLY_SHARES = 1e-2, (1e-6, 1e-3)


@dataclass(frozen=True, eq=False)
class ScoredPolicy:
    policy: Floats
    values: PolicyValues
    certificate: Certificate
    worth: float
    """The objective, as a reward; minus infinity if it is not finite."""
    reaches_optimum: bool

    @property
    def keeps_budgets(self) -> bool:
        return self.certificate.verdict == "certified"


def score(instance: Instance, policy: Floats, least: float, tick: Tick) -> ScoredPolicy:
    """A policy reaches the optimum if it keeps the budgets and is worth `least`."""
    spec, values = instance.spec, policy_values(instance, policy, tick)
    certificate = certificate_of(spec, values)
    worth = spec.objective_sign * values.value[spec.objective]
    worth = worth if np.isfinite(worth) else -np.inf
    return ScoredPolicy(
        policy, values, certificate, worth, certificate.verdict == "certified" and worth >= least
    )


def choose_policy(instance: Instance, search: MixtureSearch, goal: Goal, optimum: Optimum) -> ScoredPolicy:
    """The first candidate that reaches the optimum or, failing that, the best that keeps the budgets."""
    pricer, allowed = search.pricer, search.tolerance * goal.scale_of(optimum.values)
    level = float(goal.objective @ optimum.values)
    # The search may have used a tenth of the gap that is allowed.
    least = level - (LEEWAY - 1) * allowed

    def judge(policy: Floats) -> ScoredPolicy:
        return score(instance, policy, least, search.tick)

    def policies_of(mixture: Optimum) -> Iterator[Floats]:
        if sparse := sparse_policy(pricer, goal, mixture, level - allowed, search.tick):
            yield sparse.on_problem(pricer)
        yield pricer.policy(mixture.flows())

    def precisely() -> Iterator[Floats]:
        if isinstance(pricer, AveragePricer) and len(optimum.mixture) > 1:
            pricer.wants_precise_flows = True
            policies, pricer.wants_precise_flows = list(policies_of(optimum)), False
            yield from policies

    fallbacks = map(pricer.policy, _fallbacks(search, goal, optimum))
    if optimum.status == "optimal":
        # With no budget there is no tie to break, and nothing to mix.
        tied = pricer.tied() if len(goal.limits) else pricer.usable
        safest = _safest_of_ties(search, goal, optimum, tied)
        best = judge(next(candidates := policies_of(safest)))
        original = () if safest is optimum else policies_of(optimum)
        repairs = map(pricer.policy, _repairs(search, goal, optimum, tied, best))
        others = chain(precisely(), candidates, original, repairs, fallbacks)
    else:
        best = judge(pricer.policy(optimum.flows()))
        if best.keeps_budgets or search.rounds >= search.most_rounds:
            return best
        others = chain(precisely(), fallbacks)
    while not best.reaches_optimum and (other := next(others, None)) is not None:
        best = max(best, judge(other), key=lambda each: (each.keeps_budgets, each.worth))
    return best


def _safest_of_ties(search: MixtureSearch, goal: Goal, optimum: Optimum, tied: Flags) -> Optimum:
    """The optimal mixture that spends least. All spend the whole of a budget that has a price."""
    assert optimum.prices is not None
    priced = optimum.prices * goal.scales > search.tolerance * goal.scale_of(optimum.values)
    # Neither direction is the safer one for a signal that is limited from both sides.
    two_sided = (goal.rows > 0).any(axis=0) & (goal.rows < 0).any(axis=0)
    saving = -(~priced / goal.scales) @ goal.rows * ~two_sided
    if not saving.any():
        return optimum
    with _restricted(search.pricer, tied | (optimum.flows() > 0)):
        # Each priced budget takes one tie to meet. With no more than those, the optimum is unique.
        if search.pricer.spare_choices() <= priced.sum():
            return optimum
        optimal = goal.with_row(-goal.objective, -float(goal.objective @ optimum.values))
        brief = replace(search, most_rounds=TIE_ROUNDS + search.rounds)
        safest = brief.optimise(replace(optimal, objective=saving), optimum.columns)
    keeps_all = safest.status != "infeasible" and optimal.excess(safest.values).max() <= search.tolerance
    return safest if keeps_all and saving @ (safest.values - optimum.values) > WORTHWHILE else optimum


def _repairs(
    search: MixtureSearch, goal: Goal, optimum: Optimum, tied: Flags, first: ScoredPolicy
) -> Iterator[Floats]:
    """Flows that give up a little of the optimum, for a policy that has their values."""
    pricer = search.pricer

    def within(limits: Floats) -> Iterator[Floats]:
        inner = search.optimise(replace(goal, limits=limits), optimum.columns)
        if inner.status == "optimal":
            yield inner.flows()

    # Leave room for the numerical error, in case that is what stood in the way.
    ends = np.array([(each.least, each.greatest) for each in first.values.sums.values()])
    if not first.keeps_budgets and np.isfinite(ends).all():
        over = ((goal.rows @ ends).max(axis=1) - goal.limits) / goal.scales
        if 0 < over.max() < ROUNDING_EXCESS:
            yield from within(goal.limits - np.where(over > 0, 2 * over + LEAST_ROOM, 0) * goal.scales)

    with _restricted(pricer, tied | (optimum.flows() > 0)):
        among_ties = pricer.uniform_column()
    anywhere = pricer.uniform_column()
    for uniform, share in [(among_ties, FREE_SHARE), *((anywhere, share) for share in COSTLY_SHARES)]:
        if uniform and np.isfinite(uniform.values).all():
            for flows in within((goal.limits - share * goal.rows @ uniform.values) / (1 - share)):
                yield (1 - share) * flows + share * uniform.flows()

    if isinstance(pricer, AveragePricer):
        yield from stationary_flows(pricer, goal, optimum, search.tick)


def _fallbacks(search: MixtureSearch, goal: Goal, optimum: Optimum) -> Iterator[Floats]:
    """Policies with no randomness, which may be safe where no mixture is."""
    cheapest = search.price(-(1 / goal.scales) @ goal.rows, search.tolerance)
    tried = *optimum.tried, cheapest
    if safe := [each for each in tried if not each.is_loop and not goal.excess(each.values).any()]:
        yield max(safe, key=lambda column: goal.objective @ column.values).flows()
    if cheapest in safe:
        yield cheapest.flows()  # in case that one settles too slowly to be certified


@contextmanager
def _restricted(pricer: Pricer, usable: Flags) -> Iterator[None]:
    before, pricer.usable = pricer.usable, usable
    yield
    pricer.usable = before
