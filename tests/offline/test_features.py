"""Rules from logs with features. Each policy is judged by running it in its simulator."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import cmdpkit
from cmdpkit.errors import InputError
from cmdpkit.examples.pump import Pump
from cmdpkit.offline.features.models.perceptron import Perceptron
from tests.offline.logs import bound
from tests.problems.untuned_worlds import Clinic
from tests.problems.worlds import Course, Furnace, Offer, frame_of, log_of, true_values

PUMP, OFFER = Pump(), Offer()


@cache
def learned(world, episodes, **options):
    return cmdpkit.solve(world.spec(), log_of(world, episodes, propensities=False), options=options)


def rules(*rows):
    return cmdpkit.read_policy(pd.DataFrame(rows, columns=["when", "action"]))


@pytest.mark.parametrize(
    ("world", "episodes", "least"),
    [(PUMP, 500, 13), (OFFER, 20_000, 0.42), (Course(), 15_000, 0.3), (Clinic(), 10_000, 1.4)],
    ids=["discounted", "single decisions", "three steps", "categories and gaps"],
)
def test_the_rules_are_certified_safe_and_better_than_the_log(world, episodes, least):
    solution = learned(world, episodes)
    (reward, cost), (reward_error, _) = true_values(world, solution.policy, 30_000)
    result = solution.result
    assert (result.certificate.verdict, result.behaviour.objective) == ("certified", "better")
    assert cost < world.budget and reward > least
    low, high = result.objective.interval
    assert abs(result.objective.value - reward) < high - low + 3 * reward_error
    assert solution.curves[-1][f"bound:{world.cost}"] == bound(result)
    assert len(solution.policy.conditions) <= 32


def test_an_action_that_the_log_never_shows_in_a_region_is_avoided_there_and_counts_at_the_worst():
    world = Furnace()
    solution = learned(world, 600)
    hot = pd.DataFrame(np.random.default_rng(0).uniform([0.75, 0, 0], 1, (500, 3)), columns=world.features)
    assert solution.policy.predict_proba(hot)[:, solution.policy.actions.index("push")].mean() < 0.02
    reckless = rules(("heat > 0.7", "push"), ("grade > 0.75", "rest"), ("always", "work"))
    assert true_values(world, reckless)[0][1] > 1
    loose = world.spec() | {"constraints": [{"signal": "cost", "at_most": 1}]}
    assert cmdpkit.solve(loose, log_of(world, 600), policy=reckless).result.certificate.verdict != "certified"


def test_a_hidden_column_that_carries_over_between_steps_withholds_the_certificate():
    log = log_of(PUMP, 1_000, propensities=False, hidden=["wear"])
    certificate = cmdpkit.solve(PUMP.spec(), log).result.certificate
    assert certificate.verdict == "not_certified"
    assert "features are not Markov" in certificate.reason


def test_propensities_correct_for_a_column_that_the_behaviour_saw_and_the_log_lacks():
    always = rules(("always", "2"))
    always_cost = np.mean(frame_of(OFFER, 200_000, 1).eval("(action == '2') * cost / propensity"))
    with_them, without = (
        cmdpkit.solve(OFFER.spec(), log_of(OFFER, 20_000, hidden=["x1"], propensities=each), policy=always)
        .result.certificate.constraints[0]
        .value
        for each in (True, False)
    )
    assert with_them == pytest.approx(always_cost, abs=0.03)
    assert without < always_cost - 0.08


@pytest.mark.parametrize("hidden", [[], ["x1"]])
def test_a_file_played_without_dice_is_pooled_with_the_rest_unless_it_saw_a_hidden_column(hidden):
    class Guideline(Offer):
        def behaviour(self, x, step):
            return np.eye(3)[2 * (x[:, 1] < -0.5)]

    frames = [frame_of(world, 8_000, seed) for seed, world in enumerate((OFFER, Guideline()))]
    log = cmdpkit.read_log(frames, features=[each for each in OFFER.features if each not in hidden])
    solution = cmdpkit.solve(OFFER.spec(), log, policy=rules(("x0 > 1.5", "1"), ("always", "0")))
    assert hidden or solution.result.certificate.verdict == "certified"
    is_pooled = "no hidden confounding" in " ".join(solution.result.certificate.assumptions)
    assert is_pooled == (not hidden)


@pytest.mark.parametrize(("budget", "verdict"), [(2, "certified"), (0.1, "violated")])
def test_rules_that_a_person_wrote_are_estimated_and_judged(budget, verdict):
    policy = rules(("Wear > 0.8", "repair"), ("load > 75", "slow"), ("always", "run"))
    spec = PUMP.spec() | {"constraints": [{"signal": "failure", "at_most": budget}]}
    result = cmdpkit.solve(spec, log_of(PUMP, 400), policy=policy).result
    (profit, failure), _ = true_values(PUMP, policy)
    assert (result.outcome, result.certificate.verdict) == ("evaluated", verdict)
    assert result.objective.value == pytest.approx(profit, abs=0.3)
    assert result.certificate.constraints[0].value == pytest.approx(failure, abs=0.1)


def test_rules_cannot_be_judged_on_the_log_that_taught_them():
    with pytest.raises(InputError, match="cannot judge it fairly"):
        cmdpkit.solve(
            OFFER.spec(), log_of(OFFER, 20_000, propensities=False), policy=learned(OFFER, 20_000).policy
        )


def test_rules_must_cover_the_log_unless_there_is_a_fallback():
    partial, log = rules(("x1 <= 0", "1")), log_of(OFFER, 2_000)
    with pytest.raises(InputError, match="no rule for"):
        cmdpkit.solve(OFFER.spec(), log, policy=partial)
    covered = cmdpkit.solve(OFFER.spec() | {"fallback": "2"}, log, policy=partial).result
    whole = cmdpkit.solve(OFFER.spec(), log, policy=rules(("x1 <= 0", "1"), ("always", "2"))).result
    assert covered.certificate.constraints == whole.certificate.constraints


def test_the_size_limit_and_no_dice_are_obeyed():
    solution = learned(OFFER, 20_000, max_rules=3, deterministic=True)
    assert 1 < len(solution.policy.conditions) <= 3
    assert set(solution.policy.chances.ravel()) == {0, 1}
    (reward, cost), _ = true_values(OFFER, solution.policy, 50_000)
    assert solution.result.certificate.verdict == "certified"
    assert reward > 0.3 and cost < OFFER.budget


def test_the_seed_cannot_be_retried_for_a_certificate():
    frame = frame_of(OFFER, 3_000, 0).drop(columns=["episode", "step", "terminated"])
    first, second = (
        cmdpkit.solve(OFFER.spec(), cmdpkit.read_log(frame, features=OFFER.features), seed=seed)
        for seed in (0, 1)
    )
    assert (first.result, first.policy.digest()) == (second.result, second.policy.digest())


def test_a_priced_budget_does_not_make_the_rules_chase_noise():
    rng, count = np.random.default_rng(0), 12_000
    frame = pd.DataFrame(rng.normal(size=(count, 6)), columns=list("abcdef"))
    frame["action"] = rng.choice(["mail", "none"], count)
    frame["visit"] = 1.0 * (rng.random(count) < 0.1 + 0.1 * (frame["action"] == "mail") * (frame["a"] > 0))
    spec = {
        "criterion": {"type": "finite_horizon", "horizon": 1},
        "maximize": "visit",
        "constraints": [{"signal": "sent", "at_most": 0.3}],
        "prices": {"sent": {"mail": 1, "none": 0}},
    }
    solution = cmdpkit.solve(spec, cmdpkit.read_log(frame, features=list("abcdef")))
    mailed = solution.policy.predict_proba(frame)[:, solution.policy.actions.index("mail")]
    assert solution.result.certificate.verdict == "certified"
    assert 0.26 < mailed.mean() <= 0.3
    assert np.average(frame["a"] > 0, weights=mailed) > 0.85


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(16))
def test_a_tiny_log_with_constant_or_empty_columns_gives_rules_and_no_certificate(seed):
    rng, horizon = np.random.default_rng(seed), 1 + seed % 2
    count = 30 * horizon
    frame = pd.DataFrame(
        {
            "episode": np.arange(count) // horizon,
            "step": np.arange(count) % horizon,
            "x": [np.ones(count), np.where(rng.random(count) < 0.9, np.nan, 1)][seed // 2 % 2],
            "action": rng.integers(1 + seed % 3, size=count),
            "reward": rng.normal(size=count) * (seed // 4 % 2),
            "cost": rng.random(count) * (seed // 8),
            "terminated": np.arange(1, count + 1) % horizon == 0,
        }
    )
    spec = OFFER.spec() | {"criterion": {"type": "finite_horizon", "horizon": horizon}}
    solution = cmdpkit.solve(spec, cmdpkit.read_log(frame, features=["x"]))
    assert solution.result.certificate.verdict != "certified"
    assert solution.policy.predict_proba(frame).sum(axis=1) == pytest.approx(np.ones(count))


def test_the_perceptron_fits_what_no_line_can():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-2, 2, (512, 2)).astype(np.float32)
    targets, network = np.abs(inputs[:, :1] - inputs[:, 1:]), Perceptron((2, 16, 16, 1), rng)
    for _ in range(500):
        network.step(inputs, targets)
    assert np.mean((network(inputs) - targets) ** 2) < 0.01 * targets.var()
