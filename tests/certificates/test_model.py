import math
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from cmdpkit.certificates.model import certificate_of, evaluate_on_model, exact_values
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.markov import chain, elimination
from cmdpkit.markov.policy_values import policy_values
from cmdpkit.policies.table import Policy
from cmdpkit.tasks.instance import build_instance
from tests.planning.models import CRITERIA, END, at_most, awkward, evaluated, respecified, written
from tests.planning.oracle import Tables, values_of


def model_certificate(instance, policy):
    return certificate_of(instance.spec, policy_values(instance, policy))


def uniform_on(problem):
    instance = build_instance(problem)
    return instance, instance.space.uniform_policy()


@pytest.mark.parametrize("kind", CRITERIA)
def test_values_agree_with_dense_algebra(kind):
    for seed in range(25):
        problem = awkward(kind, seed)
        if kind == "total" and not Tables(problem).can_always_end():
            continue
        instance, uniform = uniform_on(problem)
        space, rng = instance.space, np.random.default_rng(seed)
        weights = rng.random(space.pairs) * (kind == "total" or rng.random(space.pairs) < 0.5)
        policy = space.policy_of(weights, uniform)
        expected = values_of(problem, Policy.from_pairs(space, policy))
        assert exact_values(instance, policy) == approx(expected, rel=1e-9, abs=1e-9), seed


@pytest.mark.parametrize(("excess", "verdict"), [(0, "certified"), (5e-8, "certified"), (2e-7, "violated")])
@pytest.mark.parametrize("kind", ["patient", "total", "average", "finite_horizon"])
def test_an_iterative_solve_decides_the_verdict_to_the_stated_tolerance(kind, excess, verdict):
    problem = random_cmdp(200, 2, criterion=CRITERIA[kind])
    instance, policy = uniform_on(problem)
    cost = values_of(problem, Policy.from_pairs(instance.space, policy))["cost_1"]
    tight = respecified(problem, constraints=at_most(float(cost * (1 - excess)), "cost_1"))
    assert model_certificate(build_instance(tight), policy).verdict == verdict


@pytest.mark.parametrize("kind", ["patient", "total", "average"])
def test_a_solve_that_stops_early_never_certifies_an_unsafe_policy(kind, monkeypatch):
    problem = random_cmdp(200, 2, criterion=CRITERIA[kind])
    instance, policy = uniform_on(problem)
    cost = exact_values(instance, policy)["cost_1"]
    occupancy = chain.Chain.occupancy

    def skewed(self, *arguments, **options):
        visits = occupancy(self, *arguments, **options)
        return visits * (1 - 1e-4 * dear)

    mean = instance.space.per_state(policy * problem.model.at(0).mean("cost_1"))
    dear = mean > np.median(mean)
    monkeypatch.setattr(chain.Chain, "occupancy", skewed)
    monkeypatch.setattr(elimination, "MOST_ENTRIES", 0)
    tight = build_instance(respecified(problem, constraints=at_most(cost * (1 - 1e-6), "cost_1")))
    report = model_certificate(tight, policy).constraints[0]
    skewed_sum = policy_values(tight, policy).sums["cost_1"].value
    assert skewed_sum < report.at_most, "the skewed value alone would pass"
    assert report.value is None
    assert report.verdict == "not_certified"
    assert report.bound is None or report.bound >= cost


@pytest.mark.parametrize(
    ("there", "back", "value", "verdict"),
    [
        (0, 0, 0.5, "certified"),
        (1, 0, math.inf, "violated"),
        (2, -1, math.inf, "violated"),
        (1, -2, -math.inf, "certified"),
        (1, -1, math.nan, "not_certified"),
    ],
)
def test_a_rare_endless_loop_decides_a_plain_sum(there, back, value, verdict):
    rows = [
        ("s", "go", END, 1 - 1e-12, 1, 0.5),
        ("s", "go", "a", 1e-12, 1, 0.5),
        ("a", "go", "b", 1, 0, there),
        ("b", "go", "a", 1, 0, back),
    ]
    instance, policy = uniform_on(written(rows, constraints=at_most(1)))
    certificate = model_certificate(instance, policy)
    assert exact_values(instance, policy) == approx({"reward": 1, "cost": value}, nan_ok=True)
    assert certificate.verdict == verdict
    assert ("never ends, with probability 1e-12" in certificate.reason) == bool(there)


def test_a_chain_that_is_singular_to_rounding_has_its_sum():
    rows = [("s", "go", "s", 1, 0, 1e-9), ("s", "go", END, 1e-20, 0, 0)]
    report = model_certificate(*uniform_on(written(rows, constraints=at_most(1)))).constraints[0]
    assert (report.value, report.verdict) == (approx(1e11), "violated")


@pytest.mark.parametrize(("fee", "note"), [(0, None), (-1, "never ends, with probability 0.2.")])
def test_coming_to_rest_counts_as_an_ending(fee, note):
    rows = [("a", "go", END, 0.3, 1, 0), ("a", "go", "sink", 0.5, 0, 0), ("a", "go", "pit", 0.2, 0, 0)]
    result = evaluated(written([*rows, ("sink", "go", "sink", 1, 0, 0), ("pit", "go", "pit", 1, fee, 0)]))
    assert note in result.notes[0] if note else not result.notes


def test_idling_for_nothing_where_one_could_leave_is_no_ending():
    problem = written([("a", "go", END, 1, 5, 0), ("a", "idle", "a", 1, 0, 0)])
    assert "never ends, with probability 1." in evaluated(problem, [0, 1]).notes[0]


@pytest.mark.parametrize(("pay", "words"), [(-1, "falls without limit"), (1, "grows without limit")])
def test_an_endless_objective_is_said_to_be_endless(pay, words):
    result = evaluated(written([("a", "go", END, 1, 5, 0), ("a", "idle", "a", 1, pay, 0)]), [0, 1])
    assert f"Objective: reward {words}" in str(result)
    assert f"in each state, reward {words}" in str(result)
    assert (result.objective.value, float(result.objective.diverges_to)) == (None, pay * math.inf)


def test_a_fair_bet_that_is_made_for_ever_adds_nothing():
    rows = [("a", "bet", "a", 0.1, 3, 0), ("a", "bet", "a", 0.3, -1, 0), ("a", "bet", "a", 0.6, 0, 0)]
    assert evaluated(written(rows)).objective.value == 0


def test_a_policy_that_leaves_the_model_is_not_certified():
    rows = [("s", "rest", "s", 1, 0, 0), ("s", "work", "s", 1, 5, 1), ("s", "rest", "s", 1, 0, 0)]
    problem = written(rows, {"type": "finite_horizon", "horizon": 2}, step=[0, 0, 1], constraints=at_most(9))
    certificate = model_certificate(*uniform_on(problem))
    assert certificate.verdict == "not_certified"
    assert "action 'work' at step 1" in certificate.reason


@pytest.mark.parametrize(("kind", "shape"), [("total", (2,)), ("finite_horizon", (4, 2))])
def test_rounding_a_safe_policy_can_break_its_budget(kind, shape):
    problem = written(
        [("s", "walk", END, 1, 1, 0), ("s", "ride", END, 1, 4, 1)], kind, constraints=at_most(0.6)
    )
    assert problem.space().actions == ("ride", "walk")
    result = evaluate_on_model(replace(build_instance(problem), policy=np.broadcast_to([0.6, 0.4], shape)))
    assert (result.objective.value, result.certificate.verdict) == (approx(2.8), "certified")
    assert (result.rounded.objective.value, result.rounded.certificate.verdict) == (4, "violated")


def test_a_queue_that_is_almost_never_empty_has_its_textbook_mean():
    """Tours from the empty state, the first, would last 9⁴⁰⁰ steps."""
    top = 400
    rows = [
        (length, "serve", min(max(length + change, 0), top), chance, top - length, 0)
        for length in range(top + 1)
        for change, chance in ((1, 0.9), (-1, 0.1))
    ]
    assert exact_values(*uniform_on(written(rows, "average")))["reward"] == approx(1 / 8, rel=1e-10)


def test_a_walk_too_slow_for_iteration_has_its_textbook_length():
    size = 5_000
    walk = chain.Chain(sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(size, size), format="csr"))
    position = np.arange(1, size + 1)
    assert walk.values(np.ones(size)) == approx(position * (size + 1 - position), rel=1e-8)
