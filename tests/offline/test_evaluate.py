from dataclasses import replace

import numpy as np
import pytest

from cmdpkit.errors import InputError
from cmdpkit.examples.machine import machine
from cmdpkit.markov.sampling import sample_log
from cmdpkit.policies.table import Policy
from tests.offline.logs import END, TOTAL, always, bound, evaluate, log_of, problem_of, with_spec

BASES = pytest.mark.parametrize("basis", ["large_sample", "finite_sample"])
COIN = log_of((9000, 0, 0, 0, 1, 0), (1000, 0, 0, 0, 1, 1))
REPAIR_WHEN_WORN = replace(always(0, 1, 1, 1), states=machine().space().states, actions=("run", "repair"))


@BASES
@pytest.mark.parametrize(
    ("constraint", "verdict"),
    [
        ({"at_most": 1.3}, "certified"),
        ({"at_most": 1.01}, "not_certified"),
        ({"at_most": 0.7}, "violated"),
        ({"at_least": 0.7}, "certified"),
        ({"at_least": 0.99}, "not_certified"),
        ({"at_least": 1.3}, "violated"),
        ({"at_least": 0.7, "at_most": 1.3}, "certified"),
        ({"at_least": 0.99, "at_most": 1.3}, "not_certified"),
    ],
)
def test_the_verdict_follows_the_evidence_on_either_side(constraint, verdict, basis):
    problem = problem_of(constraints=[{"signal": "cost"} | constraint])
    result = evaluate(problem, COIN, always(0), basis=basis)
    assert (result.outcome, result.certificate.verdict, result.certificate.basis) == (
        "evaluated",
        verdict,
        basis,
    )
    assert result.certificate.constraints[0].value == pytest.approx(1)
    assert any("Markov" in each for each in result.certificate.assumptions)


def test_estimates_and_the_comparison_match_the_model():
    problem = machine()
    result = evaluate(problem, sample_log(problem, episodes=2000), REPAIR_WHEN_WORN)
    uniform = Policy.from_pairs(problem.space(), problem.space().uniform_policy())
    logged = evaluate(problem, None, uniform).objective.value
    low, high = result.objective.interval
    assert low < result.objective.true_value < high < low + 4
    low, high = result.behaviour.signals[0].difference_interval
    assert low < result.objective.true_value - logged < high
    assert result.behaviour.objective == "better"
    as_a_loss = with_spec(problem, maximize=None, minimize="profit")
    assert (
        evaluate(as_a_loss, sample_log(problem, episodes=200), REPAIR_WHEN_WORN).behaviour.objective
        == "worse"
    )


def test_without_a_log_the_model_decides():
    assert evaluate(machine(), None, REPAIR_WHEN_WORN).certificate.basis == "model"


@BASES
def test_without_a_range_there_is_no_verdict_and_the_reason_asks_for_it(basis):
    for budget in (0.1, 100):
        result = evaluate(problem_of(budget, ranges=None), COIN, always(0), basis=basis)
        assert (result.certificate.verdict, bound(result)) == ("not_certified", None)
        assert "ranges" in result.certificate.reason


@BASES
def test_a_signal_that_never_varied_does_not_certify_a_budget_of_zero(basis):
    result = evaluate(problem_of(0, states=1), log_of((100_000, 0, 0, 0, 1, 0)), always(0), basis=basis)
    assert result.certificate.verdict == "not_certified"
    assert 0 < bound(result) < 0.01
    assert "no room" in result.certificate.reason
    assert result.advice.estimated_rows_needed is None


@BASES
def test_an_action_that_was_never_logged_costs_the_worst_for_ever(basis):
    result = evaluate(problem_of(9, actions=2), log_of((10_000, 0, 0, 0, 1, 0)), always(1), basis=basis)
    assert (result.certificate.verdict, bound(result)) == ("not_certified", pytest.approx(10))
    assert result.objective.value is None
    thinnest = result.advice.thin_pairs[0]
    assert (thinnest.state, thinnest.action, thinnest.rows) == ("0", "1", 0)


def test_with_no_discount_an_action_that_was_never_logged_has_no_bound():
    problem = problem_of(1e6, criterion=TOTAL, actions=2)
    assert bound(evaluate(problem, log_of((10_000, 0, 0, END, 1, 0)), always(1))) is None


@BASES
def test_a_state_seen_only_as_a_successor_is_not_taken_to_be_terminal(basis):
    log = log_of((9000, 0, 0, END, 1, 0), (1000, 0, 0, 1, 1, 0))
    result = evaluate(problem_of(), log, always(0, 0), basis=basis)
    assert bound(result) > 0.9
    assert "no allowed action in them: '1'" in result.notes[0]
    assert bound(evaluate(problem_of(terminal=[1]), log, always(0, 0), basis=basis)) < 0.05


def test_an_episode_that_was_cut_off_is_not_taken_to_have_ended():
    log = replace(log_of((10_000, 0, 0, 0, 0, 1)), episode_first=np.arange(0, 10_001, 2))
    assert evaluate(problem_of(5), log, always(0)).certificate.verdict == "violated"


@pytest.mark.parametrize("cost", [0, 1])
def test_a_loop_that_never_ends_has_no_bound_however_seldom_it_is_entered(cost):
    log = log_of((100_000, 0, 0, END, 1, 0), (1, 0, 0, 1, 1, 0), (50, 1, 0, 1, 0, cost))
    result = evaluate(problem_of(criterion=TOTAL), log, always(0, 0), max_mean_remaining_steps=2)
    assert (result.certificate.verdict, bound(result)) == ("not_certified", None)
    assert "terminal" in result.certificate.reason


def test_a_loop_of_a_few_rows_is_priced_at_the_promised_length():
    log = log_of((300, 0, 0, END, 1, 0), (300, 0, 0, 0, 1, 0), (1, 0, 0, 1, 1, 0), (4, 1, 0, 1, 0, 1))
    assert bound(evaluate(problem_of(criterion=TOTAL), log, always(0, 0), max_episode_length=900)) > 900 / 301


def test_many_loops_of_one_row_each_are_put_down_to_chance():
    loops = [row for state in range(1, 21) for row in ((1, 0, 0, state, 1, 0), (1, state, 0, state, 1, 0))]
    log = log_of((10_000, 0, 0, END, 1, 0), (10_000, 0, 0, 0, 1, 0), *loops)
    assert bound(evaluate(problem_of(criterion=TOTAL), log, always(*[0] * 21), max_episode_length=3)) < 0.01


def test_an_unseen_outcome_may_lead_to_an_endless_loop_that_another_action_showed():
    log = log_of((1000, 0, 0, END, 1, 0), (990, 0, 1, END, 1, 0), (10, 0, 1, 1, 1, 0), (500, 1, 0, 1, 0, 1))
    assert bound(evaluate(problem_of(criterion=TOTAL), log, always(0, 0))) is None
    assert bound(evaluate(problem_of(criterion=TOTAL), log, always(0, 0), max_episode_length=100)) < 0.5


def test_an_unseen_outcome_may_lead_to_a_loop_that_the_policy_would_not_leave():
    log = log_of((1000, 0, 0, END, 1, 0), (500, 1, 0, 1, 0, 1), (500, 1, 1, END, 0, 0))
    # One episode in 1,000 may enter a loop that was seen to last 500 steps.
    assert (
        bound(evaluate(problem_of(criterion=TOTAL, states=2), log, always(0, 0), max_episode_length=500))
        > 0.5
    )


def test_a_declared_length_of_episodes_prices_what_the_log_never_showed():
    problem, log = problem_of(criterion=TOTAL), log_of((1000, 0, 0, END, 1, 0))
    assert evaluate(problem, log, always(0), max_episode_length=20).certificate.verdict == "certified"
    result = evaluate(problem, log, always(0), max_episode_length=2000)
    assert result.certificate.verdict == "not_certified"
    assert bound(result) == pytest.approx(2000 * np.log(20) / 1000, rel=0.01)


def test_a_loop_that_was_left_only_once_is_bounded_by_the_promise_alone():
    log = log_of((99, 0, 0, 0, 1, 1), (1, 0, 0, END, 1, 1))
    assert (
        bound(evaluate(problem_of(1e4, criterion=TOTAL), log, always(0), max_episode_length=10**6)) == 10**6
    )


def test_a_bound_too_large_to_be_a_budget_is_not_advised_as_one():
    problem = problem_of(criterion={"type": "discounted", "gamma": 0.9999}, ranges={"cost": (0, 1e13)})
    result = evaluate(problem, log_of((10, 0, 0, 0, 1, 0)), always(0))
    assert bound(result) > 1e15
    assert result.advice.estimated_certifiable_budgets is None


def test_a_policy_that_almost_never_leaves_a_loop_is_not_certified():
    log = log_of((1000, 0, 0, 0, 1, 0), (1000, 0, 1, END, 0, 0))
    policy = replace(
        always(0, 1), states=("0",), state=np.zeros(2, np.int32), probability=np.array([1, 1e-300])
    )
    result = evaluate(problem_of(criterion=TOTAL, states=1), log, policy, max_episode_length=10**9)
    assert result.certificate.verdict == "not_certified"


def test_rows_whose_action_is_not_allowed_count_only_for_the_logged_behaviour():
    log = log_of((5000, 0, 0, 0, 1, 0), (5000, 0, 1, 0, 3, 1))
    result = evaluate(problem_of(allowed={0: [0]}), log, always(0))
    assert result.certificate.verdict == "certified"
    reward = result.behaviour.signals[0]
    assert (reward.logged, reward.policy) == pytest.approx((20, 10))
    assert "5,000 of the log's 10,000 rows" in result.notes[0]


def test_with_no_discount_the_finite_sample_basis_needs_the_length_of_an_episode():
    problem, log = problem_of(0.2, criterion=TOTAL), log_of((9000, 0, 0, END, 1, 0), (1000, 0, 0, END, 1, 1))
    assert "max_episode_length" in evaluate(problem, log, always(0), basis="finite_sample").certificate.reason
    result = evaluate(problem, log, always(0), basis="finite_sample", max_episode_length=5)
    assert result.certificate.verdict == "certified"


def test_more_confidence_widens_the_bound():
    bounds = [bound(evaluate(problem_of(), COIN, always(0), confidence=each)) for each in (0.8, 0.95, 0.999)]
    assert 1 < bounds[0] < bounds[1] < bounds[2]


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"criterion": {"type": "average"}}, {}, "a log needs the criterion"),
        ({"criterion": TOTAL}, {}, "none in the log does"),
        ({"actions": 2, "allowed": {0: [1]}}, {}, "no row of the log"),
        ({}, {"confidence": 1}, "confidence"),
        ({}, {"max_episode_length": 9}, "an episode of the log has 10,000 steps"),
    ],
)
def test_a_request_that_cannot_work_is_refused_with_the_cause(fields, options, message):
    log = replace(COIN, episode_first=np.array([0, len(COIN)]))
    with pytest.raises(InputError, match=message):
        evaluate(problem_of(**fields), log, always(1 if "allowed" in fields else 0), **options)
