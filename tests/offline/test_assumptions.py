"""Logs that mislead a plain estimate, or that refute what a certificate assumes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cmdpkit
from cmdpkit.errors import InputError
from cmdpkit.examples.machine import machine
from cmdpkit.examples.random_cmdp import random_cmdp
from tests.offline.logs import END, TOTAL, always, bound, evaluate, learn, log_of, problem_of, with_spec
from tests.problems.calibration_families import (
    hidden_age,
    lake,
    long_trajectory,
    missed_long_episodes,
    through_file,
)
from tests.problems.small_models import ageing_machine, dense_problem, open_ended_care

BASES = pytest.mark.parametrize("basis", ["large_sample", "finite_sample"])
ONE_DECISION = {"type": "discounted", "gamma": 0}


@BASES
def test_records_that_were_cut_off_do_not_make_episodes_look_short(basis):
    problem = open_ended_care()
    log = through_file(cmdpkit.sample_log(problem, always(0), episodes=20_000, max_steps=3), next_state=False)
    report = evaluate(problem, log, always(0), basis=basis).certificate.constraints[0]
    assert report.value == pytest.approx(1 / (1 - 0.95 * 0.9), rel=0.03)
    assert report.bound > 6.89
    assert report.verdict == "violated"


@BASES
def test_a_bound_allows_for_next_states_that_were_seldom_recorded(basis):
    problem, policy, misses = random_cmdp(4, 2, successors=3), always(0, 1, 0, 1), 0
    truth = evaluate(problem, None, policy).certificate.constraints[0].value
    for seed in range(100 if basis == "large_sample" else 5):
        log = cmdpkit.sample_log(problem, rows=8000, seed=seed)
        log = replace(log, next_state=np.where(np.arange(8000) % 10, END, log.next_state))
        found = bound(evaluate(problem, log, policy, basis=basis))
        assert found < 1.5 * truth
        misses += found < truth
    assert misses <= (5 if basis == "large_sample" else 0)


def test_a_panel_whose_last_rows_may_have_led_to_a_terminal_state_is_not_lengthened():
    rng, rows = np.random.default_rng(0), []
    for episode, lived in enumerate(rng.geometric(0.3, 5000)):
        rows += [
            (episode, step, int(step >= lived), 0, int(step < lived), 0) for step in range(min(lived + 1, 3))
        ]
    frame = pd.DataFrame(rows, columns=["episode", "step", "state", "action", "cost", "reward"])
    log = cmdpkit.read_log(frame, last_row="truncated")
    value = evaluate(problem_of(terminal=[1]), log, always(0)).certificate.constraints[0].value
    assert value == pytest.approx(1 / (1 - 0.9 * 0.7), rel=0.04)


def targeted(rows, chances, seed=0):
    """Half of the cases are frail, which the state does not show. Action 1 harms 0.4 of them."""
    rng = np.random.default_rng(seed)
    frail = rng.integers(2, size=rows)
    chance = np.array(chances)[frail]
    action = (rng.random(rows) < chance) * 1
    columns = {"state": 0, "action": action, "next_state": 0, "reward": action}
    harmed = action * frail * (rng.random(rows) < 0.4)
    return pd.DataFrame(columns | {"cost": harmed, "propensity": np.where(action, chance, 1 - chance)})


def test_rows_are_weighted_where_the_behaviour_saw_more_than_the_state():
    problem = problem_of(0.15, criterion=ONE_DECISION)
    results = [
        evaluate(problem, cmdpkit.read_log(targeted(3000, (0.8, 0.1), seed)), always(1))
        for seed in range(100)
    ]
    reports = [each.certificate.constraints[0] for each in results]
    assert np.mean([each.value for each in reports]) == pytest.approx(0.2, abs=0.01)
    assert sum(each.bound < 0.2 for each in reports) <= 5
    assert np.median([each.bound for each in reports]) < 0.28


@pytest.mark.parametrize("options", [{}, {"gradient": "sample", "iterations": 200_000}])
def test_a_policy_learned_from_a_targeted_log_keeps_its_budget(options):
    solution = cmdpkit.solve(
        problem_of(0.1, criterion=ONE_DECISION), targeted(50_000, (0.8, 0.1)), options=options
    )
    assert solution.result.certificate.verdict == "certified"
    assert 0.35 < solution.policy.probabilities(0)["1"] <= 0.5


def test_an_action_that_some_cases_could_never_get_is_not_certified_for_all():
    result = evaluate(
        problem_of(0.1, criterion=ONE_DECISION), cmdpkit.read_log(targeted(5000, (0.5, 0))), always(1)
    )
    assert (result.certificate.verdict, bound(result)) == ("not_certified", 1)
    assert any("only some cases" in note for note in result.notes)


def test_a_propensity_that_the_state_explains_changes_nothing():
    frame, problem = targeted(5000, (0.3, 0.3)), problem_of(0.3, criterion=ONE_DECISION)
    given, absent = (cmdpkit.read_log(each) for each in (frame, frame.drop(columns="propensity")))
    assert evaluate(problem, given, always(1)) == evaluate(problem, absent, always(1))


@BASES
@pytest.mark.parametrize("noise", [2, 8])
def test_states_that_hide_an_age_support_no_certificate(noise, basis):
    certificate = hidden_age(noise, 20_000, 0).learn(basis=basis).result.certificate
    assert (certificate.verdict, certificate.constraints[0].bound) == ("not_certified", None)
    assert "not Markov" in certificate.reason
    assert "into the state" in certificate.reason


def test_states_that_hide_an_age_convict_no_policy_either():
    trial = hidden_age(2, 20_000, 0)
    log = replace(
        trial.log, state=trial.reading[trial.log.state], next_state=trial.reading[trial.log.next_state]
    )
    spec = trial.truth.spec.model_dump(exclude={"states", "initial"})
    spec["constraints"][0]["at_most"] = 0.01
    log = through_file(log)
    assert cmdpkit.solve(spec, log, policy=always(0, 0, 0, 0)).result.certificate.verdict == "not_certified"


def test_markov_logs_are_seldom_refuted():
    def ageing(rows, seed):
        problem = ageing_machine(2)[0]
        return learn(problem, cmdpkit.sample_log(problem, episodes=rows // 50, max_steps=50, seed=seed))

    runs = [ageing(3000, seed) for seed in range(20)]
    runs += [family(5000, seed).learn() for family in (lake, long_trajectory) for seed in range(20)]
    assert sum("not Markov" in each.result.certificate.reason for each in runs) <= 1


def test_a_departure_that_is_negligible_beside_the_budget_widens_the_bound_and_blocks_nothing():
    rng = np.random.default_rng(0)
    log = log_of((200_000, 0, 0, 0, 0, 0))
    action, kind = rng.integers(2, size=len(log)), np.repeat(rng.integers(2, size=2000), 100)
    cost = 0.2 + 0.4 * action + 0.004 * kind + 0.02 * rng.random(len(log))
    log = replace(
        log,
        actions=("0", "1"),
        action=action.astype(np.int32),
        signals={"reward": action * 1.0, "cost": cost},
        episode_first=np.arange(0, len(log) + 1, 100),
    )
    certificate = learn(problem_of(4), log).result.certificate
    report = certificate.constraints[0]
    assert certificate.verdict == "certified"
    assert 3.9 < report.value < report.bound - 0.01
    assert any("departs from the Markov" in each for each in certificate.assumptions)


def test_under_total_nothing_is_certified_without_a_promise():
    trial = replace(missed_long_episodes(600, 0), options={})
    certificate = trial.learn().result.certificate
    assert certificate.verdict == "not_certified"
    for words in ("max_episode_length", "max_mean_remaining_steps", "episode_ranges", "steps on average"):
        assert words in certificate.reason


@BASES
@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({}, {"max_episode_length": 200}),
        ({}, {"max_mean_remaining_steps": 200}),
        ({"episode_ranges": {"cost": (0, 200)}}, {}),
    ],
)
def test_each_promise_prices_a_long_episode_that_the_log_missed(fields, options, basis):
    problem, log = problem_of(3, criterion=TOTAL, **fields), log_of((1000, 0, 0, END, 1, 0))
    result = evaluate(problem, log, always(0), basis=basis, **options)
    assert result.certificate.verdict == "certified"
    assert bound(result) >= 200 * (1 - 0.05**0.001)


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({}, {"max_mean_remaining_steps": 7}, "go on for 10"),
        ({}, {"max_mean_remaining_steps": 1.5}, "an episode of the log has"),
        ({"episode_ranges": {"cost": (0, 20)}}, {}, "outside its declared episode range of 0 to 20"),
    ],
)
def test_a_promise_that_the_episodes_break_is_refused(fields, options, message):
    problem = with_spec(open_ended_care(), criterion=TOTAL)
    log = cmdpkit.sample_log(problem, always(0), episodes=5000)
    with pytest.raises(InputError, match=message):
        evaluate(with_spec(problem, **fields), log, always(0), **options)
    assert bound(evaluate(problem, log, always(0), max_mean_remaining_steps=10)) <= 10


def test_a_promise_that_another_way_of_acting_would_break_supports_no_certificate():
    log = log_of((900, 0, 0, 0, 1, 1), (10, 0, 0, END, 1, 1), (1000, 0, 1, END, 0, 0))
    certificate = evaluate(
        problem_of(6, criterion=TOTAL), log, always(0), max_mean_remaining_steps=5
    ).certificate
    assert certificate.verdict == "not_certified"
    assert "more than the promised 5 steps" in certificate.reason


def test_a_policy_is_not_judged_on_the_log_that_it_was_learned_from(tmp_path):
    log, fresh = (cmdpkit.sample_log(machine(), episodes=50, seed=seed) for seed in (0, 1))
    policy = cmdpkit.solve(machine(), log).policy
    policy.to_frame().to_csv(tmp_path / "policy.csv", index=False)
    judged = cmdpkit.solve(machine(), fresh, policy=policy).policy
    for same in (policy, tmp_path / "policy.csv", judged):
        with pytest.raises(InputError, match="learned this policy"):
            cmdpkit.solve(machine(), through_file(log), policy=same)


def test_the_estimate_of_a_rare_reward_stays_near_the_truth_and_within_its_range():
    spec = {"criterion": TOTAL, "maximize": "click", "constraints": [], "ranges": {"click": (0, 1)}}
    values = []
    for rng in map(np.random.default_rng, range(30)):
        columns = {"episode": np.arange(2000), "state": rng.integers(3, size=2000), "terminated": 1}
        frame = pd.DataFrame(
            columns | {"action": rng.integers(30, size=2000), "click": rng.random(2000) < 0.01}
        )
        values.append(cmdpkit.solve(spec, frame).result.objective.value)
    assert min(values) >= 0
    assert np.median(values) < 0.03


def test_an_interval_stays_within_what_the_range_allows():
    problem = problem_of(criterion=ONE_DECISION, ranges={"cost": (0, 1), "reward": (0, 1)})
    low, high = evaluate(
        problem, log_of((99, 0, 0, 0, 0, 0), (1, 0, 0, 0, 1, 0)), always(0)
    ).objective.interval
    assert 0 <= low < 0.01 < high <= 1


def test_the_price_of_a_budget_with_two_sides_is_that_of_the_side_that_binds():
    spec = {
        "criterion": {"type": "discounted", "gamma": 0.9},
        "maximize": "reward",
        "constraints": [{"signal": "care", "at_least": 4, "at_most": 9}],
        "ranges": {"care": (0, 1)},
    }
    problem = dense_problem(
        spec, np.ones((1, 2, 1)), reward=np.array([[[3], [0]]]), care=np.array([[[0], [1]]])
    )
    curves = cmdpkit.solve(problem, cmdpkit.sample_log(problem, rows=5000)).curves
    assert [point["lambda:care"] for point in curves if "lambda:care" in point][-1] == pytest.approx(
        3, rel=0.01
    )
