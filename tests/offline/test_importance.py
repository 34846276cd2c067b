"""The basis that weighs whole episodes by their propensities."""

import numpy as np
import pandas as pd
import pytest

import cmdpkit
from cmdpkit.errors import InputError
from cmdpkit.offline.judging.importance import least_mean
from tests.offline.logs import bound
from tests.problems.worlds import Course, Offer, log_of, true_values

IMPORTANCE = {"basis": "importance"}
TREAT = pd.DataFrame({"state": ["patient"], "action": ["treat"]})
# Half of the patients are frail, and each of three treatments harms them with a chance of 0.4.
HARM_IF_ALL_ARE_TREATED = 0.6


def frail_patients(count, seed):
    """Doctors spare the frail, and the log does not say who they are."""
    rng = np.random.default_rng(seed)
    frail = np.repeat(rng.random(count) < 0.5, 3)
    chance = np.where(frail, 0.4, 0.8)
    treated = rng.random(3 * count) < chance
    columns = {
        "episode": np.arange(3 * count) // 3,
        "step": np.arange(3 * count) % 3,
        "state": "patient",
        "action": np.where(treated, "treat", "wait"),
        "propensity": np.where(treated, chance, 1 - chance),
        "benefit": 1.0 * treated,
        "harm": 1.0 * (treated & frail & (rng.random(3 * count) < 0.4)),
    }
    return cmdpkit.read_log(pd.DataFrame(columns), last_row="terminated")


def harm_at_most(limit):
    return {
        "criterion": {"type": "finite_horizon", "horizon": 3},
        "maximize": "benefit",
        "constraints": [{"signal": "harm", "at_most": limit}],
        "ranges": {"harm": [0, 1]},
    }


@pytest.mark.parametrize("draw", ["lognormal", "rare"])
def test_the_bound_on_a_mean_fails_no_more_often_than_it_may_even_on_heavy_tails(draw):
    rng = np.random.default_rng(0)
    samples = (
        rng.lognormal(-2, 2, (300, 50)) if draw == "lognormal" else 50.0 * (rng.random((300, 50)) < 0.02)
    )
    assert np.mean([least_mean(each, 0.1) > 1 for each in samples]) <= 0.1


def test_the_bound_on_a_mean_is_within_twice_the_normal_one_on_a_large_sample():
    values = np.random.default_rng(0).exponential(size=10_000)
    assert 1.64 < (values.mean() - least_mean(values, 0.05)) * 100 < 3.3


def test_the_bound_holds_where_the_state_hides_what_matters():
    results = [
        cmdpkit.solve(harm_at_most(2), frail_patients(2_000, seed), policy=TREAT, options=IMPORTANCE).result
        for seed in range(20)
    ]
    assert {each.certificate.basis for each in results} == {"importance"}
    assert HARM_IF_ALL_ARE_TREATED < min(map(bound, results)) <= max(map(bound, results)) < 1.6
    estimates = [each.certificate.constraints[0].value for each in results]
    assert np.mean(estimates) == pytest.approx(HARM_IF_ALL_ARE_TREATED, abs=0.03)


def test_a_log_that_refutes_its_states_is_judged_by_its_propensities():
    result = cmdpkit.solve(harm_at_most(0.9), frail_patients(30_000, 0), policy=TREAT).result
    assert (result.certificate.verdict, result.certificate.basis) == ("certified", "importance")
    assert "not Markov" in result.notes[0]


def test_rules_are_learned_for_this_basis():
    world = Offer()
    solution = cmdpkit.solve(world.spec(), log_of(world, 40_000), options=IMPORTANCE)
    (reward, cost), _ = true_values(world, solution.policy, 100_000)
    assert solution.result.certificate.verdict == "certified"
    assert cost < world.budget and reward > 0.25


def test_a_budget_against_the_logged_behaviour_can_use_this_basis():
    world = Course()
    spec = world.spec() | {"constraints": [{"signal": "cost", "at_most": "logged"}]}
    certificate = cmdpkit.solve(spec, log_of(world, 100), options=IMPORTANCE).result.certificate
    assert (certificate.verdict, certificate.basis) == ("not_certified", "importance")


def test_it_is_refused_without_propensities():
    with pytest.raises(InputError, match="needs a log with a propensity column"):
        cmdpkit.solve(Offer().spec(), log_of(Offer(), 100, propensities=False), options=IMPORTANCE)
