"""The two bounds against exact calculations, and against simulations of logs that mislead."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import beta, norm, poisson

from cmdpkit.certificates.large_sample import margin
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.markov.sampling import sample_log
from cmdpkit.offline.tabular.bounds.finite_sample import worst_mean
from tests.offline.logs import END, TOTAL, always, bound, evaluate, log_of, problem_of, with_spec
from tests.problems.small_models import DISCOUNTED, dense_problem, rare_catastrophe


@pytest.mark.parametrize("delta", [0.5, 0.2, 0.05, 0.01, 0.001, 1e-4, 1e-6])
def test_the_large_sample_margin_covers_a_normal_error_plus_a_rare_outcome_of_any_rate(delta):
    events, rate, spread = np.ix_(np.arange(400), np.geomspace(0.05, 200, 150), np.geomspace(0.01, 10, 25))
    variance = spread**2 + events
    allowed = margin(np.sqrt(variance), np.ones(1), events / variance, 0 * variance, delta)
    missed = (poisson.pmf(events, rate) * norm.cdf((rate - events - allowed) / spread)).sum(axis=0)
    assert 0.5 * delta < missed.max() <= delta


@pytest.mark.parametrize("events", [0, 1, 5, 50, 500])
def test_on_one_coin_the_large_sample_bound_is_near_the_exact_binomial_one(events):
    log = log_of((2000 - events, 0, 0, END, 0, 0), (events, 0, 0, END, 0, 1))
    found = bound(evaluate(problem_of(criterion={"type": "discounted", "gamma": 0}), log, always(0)))
    assert beta.ppf(0.95, events + 1, 2000 - events) <= found <= beta.ppf(0.99, events + 1, 2000 - events)


@pytest.mark.parametrize("exits", [4, 10, 100])
def test_a_costly_state_with_few_observed_exits_gets_no_less_than_the_exact_bound(exits):
    log = log_of((50 * exits, 0, 0, 0, 0, 1), (exits, 0, 0, END, 0, 1))
    found = bound(evaluate(problem_of(criterion=TOTAL, states=1), log, always(0), max_episode_length=10**4))
    assert found >= 1 / beta.ppf(0.05, exits, 50 * exits + 1)


def test_no_distribution_within_the_radius_has_a_mean_above_the_finite_sample_bound():
    rng = np.random.default_rng(0)
    for _ in range(300):
        rows, radius = (
            rng.beta(*rng.uniform(0.05, 3, 2), size=rng.integers(1, 30)),
            10 ** rng.uniform(-4, 0.5),
        )
        most = worst_mean(rows.mean(), rows.var(), np.array(1.0), np.array(radius))
        if most < 1 - 1e-9:
            # By duality, the least divergence that reaches a mean is the best fixed bet against that mean.
            bet = minimize_scalar(
                lambda stake, rows=rows, most=most: -np.log1p(stake * (most - rows)).mean(),
                bounds=(0, (1 - 1e-12) / (1 - most)),
                options={"xatol": 1e-12},
            )
            assert -bet.fun >= radius * (1 - 1e-6)


def misses(problem, policy, draw, runs, told=None, **options):
    """How often the bound is below the true cost, and its median ratio to that cost."""
    truth = evaluate(problem, None, policy).certificate.constraints[0].value
    bounds = [bound(evaluate(told or problem, draw(seed), policy, **options)) for seed in range(runs)]
    bounds = np.array([np.inf if each is None else each for each in bounds])
    return (bounds < truth).mean(), np.median(bounds) / truth


def test_the_large_sample_bound_is_neither_wrong_nor_wasteful_on_a_large_log():
    problem = random_cmdp(4, 2, successors=3)
    missed, ratio = misses(
        problem, always(0, 1, 0, 1), lambda seed: sample_log(problem, rows=8000, seed=seed), 400
    )
    assert 0.005 <= missed <= 0.05
    assert ratio < 1.05


def test_the_finite_sample_bound_holds_and_is_within_reach_on_trajectories():
    problem = random_cmdp(4, 2, successors=3)
    missed, ratio = misses(
        problem,
        always(0, 1, 0, 1),
        lambda seed: sample_log(problem, episodes=300, seed=seed),
        20,
        basis="finite_sample",
    )
    assert missed == 0
    assert ratio < 1.3


@pytest.mark.parametrize("states", [2, None])
@pytest.mark.parametrize("episodes", [20, 100, 300])
def test_a_catastrophe_that_the_log_may_never_show_is_allowed_for(episodes, states):
    problem = rare_catastrophe()

    def draw(seed):
        return sample_log(problem, episodes=episodes, max_steps=20, seed=seed)

    assert misses(problem, always(1, 0), draw, 100, with_spec(problem, states=states))[0] <= 0.05


def test_a_rare_large_signal_is_allowed_for():
    problem = problem_of(states=1, ranges={"cost": (0, 1000)})

    def found(seed):
        rng, log = np.random.default_rng(seed), log_of((2000, 0, 0, 0, 0, 0))
        cost = rng.random(2000) + 999 * (rng.random(2000) < 0.001)
        return bound(evaluate(problem, replace(log, signals=log.signals | {"cost": cost}), always(0)))

    assert np.mean([found(seed) < 10 * (0.5 + 0.999) for seed in range(100)]) <= 0.05


@pytest.mark.parametrize("basis", ["large_sample", "finite_sample"])
def test_an_estimated_start_is_allowed_for(basis):
    spec = {
        "criterion": DISCOUNTED | {"gamma": 0.5},
        "initial": {0: 0.9, 1: 0.1},
        "maximize": "cost",
        "constraints": [{"signal": "cost", "at_most": 1}],
        "ranges": {"cost": (0, 1)},
    }
    problem = dense_problem(spec, np.eye(2)[:, None], cost=np.array([0, 1]))

    def draw(seed):
        return sample_log(problem, episodes=40, max_steps=200, seed=seed)

    assert misses(problem, always(0, 0), draw, 100, with_spec(problem, initial=None), basis=basis)[0] <= 0.05


def test_many_pairs_that_were_each_seen_once_are_allowed_for():
    states = 400
    problem = problem_of(criterion=TOTAL, states=states, initial=dict.fromkeys(range(states), 1 / states))
    log = log_of(*((1, state, 0, END, 0, state % 2) for state in range(states)))
    assert bound(evaluate(problem, log, always(*[0] * states), max_episode_length=1)) >= beta.ppf(
        0.95, 201, 200
    )
