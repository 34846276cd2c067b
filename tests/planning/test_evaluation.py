import math
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.instance import build_instance
from cmdpkit.planning import chain
from cmdpkit.planning.evaluation import evaluate_on_model, exact_values, model_certificate
from cmdpkit.policy import Policy
from tests.planning.models import CRITERIA, END, at_most, awkward, respecified, written
from tests.planning.oracle import Tables, values_of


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
    tight = respecified(problem, constraints=at_most(float(cost - excess * max(1, cost)), "cost_1"))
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
    tight = build_instance(respecified(problem, constraints=at_most(cost * (1 - 1e-6), "cost_1")))
    report = model_certificate(tight, policy).constraints[0]
    assert report.value < report.at_most, "the skewed value alone would pass"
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
    assert "never ends, with probability 1e-12" in certificate.reason


def test_a_chain_that_is_singular_to_rounding_is_not_certified():
    rows = [("s", "go", "s", 1, 0, 1e-9), ("s", "go", END, 1e-20, 0, 0)]
    assert model_certificate(*uniform_on(written(rows, constraints=at_most(1)))).verdict == "not_certified"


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
