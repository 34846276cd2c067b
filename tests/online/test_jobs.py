"""Online jobs from end to end, judged on the true model."""

import tracemalloc

import numpy as np
import pytest

from cmdpkit.algorithms import prepare
from cmdpkit.errors import InputError, LimitError
from cmdpkit.examples.machine import machine
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.examples.uopt_benchmark import uopt_benchmark
from cmdpkit.online import job
from tests.online.problems import at_most, build, frozen_lake, true_totals

# Over 5 steps, each use of `bold` gains 1 more than `calm` and costs 0.5 on average.
CHOICE = [(0, "calm", 0, 1, False, 1, 0), (0, "bold", 0, 0.5, False, 2, 0), (0, "bold", 0, 0.5, False, 2, 1)]


def run(problem, algorithm="uopt-rpgpd", seed=0, **options):
    points = []
    task = prepare(algorithm, problem, options={"episodes": 20_000, "evaluate_every": 5000} | options)
    output = task.run(seed, lambda fraction, point=None: points.extend([point] if point else []))
    return output, points


def assert_safe_and_near(problem, optimum, share=0.03, **options):
    output, _ = run(problem, **options)
    totals, spec = true_totals(problem, output.policy), problem.spec
    assert all(budget.sign * (totals[budget.signal] - budget.limit) <= 1e-9 for budget in spec.budgets)
    assert output.result.certificate.verdict == "certified"
    assert output.result.objective.value == pytest.approx(totals[spec.objective])
    assert output.result.online.optimum == pytest.approx(optimum, rel=1e-5)
    assert totals[spec.objective] == pytest.approx(optimum, rel=share)
    return output


@pytest.mark.parametrize("independent", [None, 1, 3])
def test_defaults_end_safe_and_within_two_percent(independent):
    result = run(uopt_benchmark(independent=independent, seed=7), episodes=100_000)[0].result
    assert result.certificate.verdict == "certified"
    assert 0 < result.online.gap < 0.02 * result.online.optimum


def test_the_printed_constants_end_unsafe_and_the_certificate_says_so():
    problem = uopt_benchmark()
    output, _ = run(problem, preset="paper", episodes=50_000)
    assert true_totals(problem, output.policy)["utility"] < problem.spec.constraints[0].at_least - 0.1
    assert output.result.certificate.verdict == "violated"


def test_a_sparse_reward_is_found_over_a_long_horizon_with_early_endings():
    assert_safe_and_near(frozen_lake("FrozenLake8x8-v1", 100, 0.05), 0.62087342)


def test_a_budget_of_zero_is_kept_without_giving_up_the_objective():
    assert_safe_and_near(build([*CHOICE, (0, "idle", 0, 1, False, 0, 0)], 5, constraints=at_most(0)), 5, 1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_prize_is_not_given_up_after_a_few_unlucky_tries(seed):
    rows = [(0, "sure", 0, 1, False, 1, 0), (0, "bet", 0, 0.9, False, 0, 0), (0, "bet", 0, 0.1, False, 30, 0)]
    assert_safe_and_near(
        build(rows, 1, constraints=[]), 3, seed=seed, episodes=100_000, evaluate_every=100_000
    )


def test_a_distant_reward_is_not_given_up_for_a_near_one():
    rows = []
    for state in range(6):
        rows += [
            (state, "back", max(state - 1, 0), 1, False, 0.005 * (state == 0), 0),
            (state, "on", min(state + 1, 5), 0.4, False, state == 5, 0),
            (state, "on", state, 0.6, False, state == 5, 0),
        ]
    result = run(build(rows, 20, constraints=[]))[0].result
    assert result.online.optimum > 5
    assert result.online.gap < 0.01 * result.online.optimum


@pytest.mark.parametrize(
    ("spec", "optimum"),
    [
        ({"constraints": at_most(1)}, 7),
        ({"constraints": []}, 10),
        ({"constraints": at_most(100)}, 10),
        ({"minimize": "cost", "constraints": [{"signal": "gain", "at_least": 8}]}, 1.5),
        ({"minimize": "gain", "constraints": [{"signal": "cost", "at_least": 1, "at_most": 1.2}]}, 7),
        ({"constraints": [{"signal": "gain", "at_most": 6}]}, 6),
    ],
)
def test_each_kind_of_question_is_answered(spec, optimum):
    assert_safe_and_near(build(CHOICE, 5, **spec), optimum)


def test_a_signals_scale_changes_no_policy():
    scaled = [(*row[:5], row[5] * 2.0**20, row[6] * 2.0**-14) for row in CHOICE]
    first = run(build(CHOICE, 5, constraints=at_most(1)))[0].policy
    second = run(build(scaled, 5, constraints=at_most(2.0**-14)))[0].policy
    assert second.probability == pytest.approx(first.probability, abs=0.02)


def test_a_random_start_may_be_terminal():
    rows = [*CHOICE, (1, "calm", 0, 1, False, 0, 0), (1, "bold", 2, 1, False, 0, 0)]
    initial = {0: 0.5, 1: 0.25, 2: 0.25}
    assert_safe_and_near(build(rows, 5, constraints=at_most(1), initial=initial, terminal=[2]), 2.5 + 1 + 2)


@pytest.mark.parametrize("options", [{}, {"preset": "paper"}])
def test_a_masked_action_is_never_taken(options):
    rows = [*CHOICE, (0, "cheat", 0, 1, False, 9, 0)]
    output, _ = run(build(rows, 5, constraints=at_most(1), allowed={0: ["calm", "bold"]}), **options)
    assert {row["action"] for row in output.policy.rows()} == {"calm", "bold"}


def test_a_model_may_change_its_signals_and_its_actions_with_the_step():
    rows = [
        (0, "a", 0, 1, False, 1, 0),
        (0, "b", 0, 1, False, 0, 0),
        (0, "a", 1, 1, False, 0, 0),
        (0, "b", 1, 1, False, 1, 0),
        (1, "a", 1, 1, False, 1, 0),
        (1, "c", 1, 1, False, 2, 1),
    ]
    problem = build(rows, 3, steps=[0, 0, 1, 1, 2, 2], constraints=at_most(0.5))
    output = assert_safe_and_near(problem, 3.5)
    assert output.options.changes_with_step
    output.policy.on_pairs(problem.space(), 3)


@pytest.mark.parametrize("algorithm", ["uopt-rpgpd", "opt-primal-dual"])
def test_an_infeasible_problem_is_reported_with_a_policy_that_comes_near(algorithm):
    output, points = run(build(CHOICE, 5, constraints=[{"signal": "cost", "at_least": 3}]), algorithm)
    assert (output.result.outcome, output.result.certificate.verdict) == ("infeasible", "violated")
    assert output.result.online.optimum is None
    assert points[-1]["violation:cost"] == pytest.approx(0.5, abs=0.05)
    assert all(np.isfinite(list(point.values())).all() and "gap" not in point for point in points)


@pytest.mark.parametrize("episodes", [1, 2, 7])
def test_a_few_episodes_give_a_whole_policy_and_a_true_verdict(episodes):
    problem = frozen_lake("FrozenLake-v1", 10, 0.01)
    output, _ = run(problem, episodes=episodes)
    output.policy.on_pairs(problem.space(), 10)
    safe = true_totals(problem, output.policy)["cost"] <= 0.01
    assert output.result.certificate.verdict == ("certified" if safe else "violated")


def test_the_models_scores_do_not_steer_the_learner(monkeypatch):
    problem = uopt_benchmark(6, 2, 4)
    honest = run(problem, episodes=2000, evaluate_every=7)[0].policy
    score = job.Scorer.score
    monkeypatch.setattr(job.Scorer, "score", lambda self, policies: score(self, 0 * policies))
    misled = run(problem, episodes=2000, evaluate_every=2000)[0].policy
    assert np.array_equal(honest.probability, misled.probability)


def test_the_options_as_used_repeat_the_result():
    problem = uopt_benchmark(6, 2, 4)
    first, _ = run(problem, episodes=500, seed=3)
    assert run(problem, seed=3, **first.options.model_dump())[0].result == first.result
    assert run(problem, episodes=500, seed=4)[0].result != first.result


def test_regrets_and_counts_are_the_sums_of_the_curves():
    options = {"preset": "paper", "bonus_scale": 1e-5, "episodes": 400, "evaluate_every": 1, "epsilon": 0.05}
    output, points = run(uopt_benchmark(5, 3, 4, independent=1, seed=1), **options)
    curve = {name: np.array([point[name] for point in points]) for name in points[0]}
    gap, violation, report = curve["gap"], curve["violation:utility_1"], output.result.online
    assert curve["iteration"].tolist() == list(range(1, 401))
    assert gap.min() < 0 < gap.max()
    assert gap == pytest.approx(report.optimum - curve["objective"])
    assert curve["weak_regret"] == pytest.approx(gap.cumsum())
    assert curve["strong_regret"] == pytest.approx(gap.clip(min=0).cumsum())
    assert curve["strong_regret:utility_1"] == pytest.approx(violation.clip(min=0).cumsum())
    assert curve["weak_regret:utility_1"] == pytest.approx(violation.cumsum())
    assert report.gap_mistakes == (gap > 0.05).sum()
    assert report.violation_mistakes == (violation > 0.05).sum()
    assert report.unsafe_episodes == (violation > 1e-6).sum() > 0


@pytest.mark.parametrize("preset", ["safe", "paper"])
@pytest.mark.parametrize("every", [1, 3])
def test_policies_that_are_scored_together_count_as_they_do_one_by_one(preset, every, monkeypatch):
    problem = uopt_benchmark(5, 3, 4, independent=2, seed=1)
    options = {"preset": preset, "episodes": 400, "evaluate_every": every}
    alone = run(problem, **options)[1][-1]
    monkeypatch.setattr(job, "MOST_POINTS", 5)
    monkeypatch.setattr(job, "CELLS_PER_RUN", 1000)
    assert run(problem, **options)[1][-1] == pytest.approx(alone)


@pytest.mark.parametrize("states", [4, 60])
def test_the_curves_score_the_policy_as_the_certificate_does(states):
    problem = random_cmdp(states, 2, successors=3, criterion={"type": "finite_horizon", "horizon": 4})
    instance = prepare("uopt-rpgpd", problem).instance
    policies = np.random.default_rng(0).dirichlet([0.3, 0.3], (20, 4, states)).reshape(20, 4, -1)
    scores = job.Scorer(instance).score(policies)
    for at, policy in enumerate(policies):
        exact = job.policy_values(instance, policy)
        assert {name: each[at] for name, each in scores.value.items()} == pytest.approx(exact.value)
        verdict = job.certificate_of(problem.spec, exact).verdict
        assert any(each[at] for each in scores.breaks.values()) == (verdict == "violated")


def test_a_risk_too_small_for_a_float_counts_as_breaking_a_budget_of_zero():
    rows = [(0, "go", 0, 1, False, 1, 0), (0, "go", 1, 1e-200, False, 1, 0), (1, "go", 1, 1, False, 1, 0)]
    rows += [(1, "go", 2, 1e-200, False, 1, 0), (2, "go", 2, 1, False, 1, 1)]
    output, _ = run(build(rows, 3, constraints=at_most(0)), episodes=20, evaluate_every=1)
    assert output.result.online.unsafe_episodes == 20


def test_lambda_is_the_price_of_the_budget_in_the_users_units():
    assert run(build(CHOICE, 5, constraints=at_most(1)))[1][-1]["lambda:cost"] == pytest.approx(2, rel=0.05)


def test_memory_grows_with_the_states_and_not_with_their_square():
    def peak(states):
        problem = random_cmdp(states, 2, criterion={"type": "finite_horizon", "horizon": 4})
        tracemalloc.start()
        run(problem, episodes=30, changes_with_step=True)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(10)
    assert peak(4000) < 5 * peak(1000)


def test_requests_that_cannot_work_are_refused():
    with pytest.raises(InputError, match="needs the criterion finite_horizon"):
        prepare("uopt-rpgpd", machine())
    with pytest.raises(InputError, match="regularize needs the preset paper or theory"):
        prepare("uopt-rpgpd", build(CHOICE, 5, constraints=[]), options={"regularize": False})
    with pytest.raises(LimitError):
        prepare("uopt-rpgpd", build(CHOICE, 100_000, constraints=at_most(1) * 300))


@pytest.mark.parametrize("budget", [0, 1e-9])
def test_a_risk_that_no_episode_shows_still_breaks_a_smaller_budget(budget):
    rows = [("s", "go", "s", 1 - 5e-8, False, 1, 0), ("s", "go", "s", 5e-8, False, 1, 1)]
    result = run(build(rows, 1, constraints=at_most(budget)), episodes=100)[0].result
    assert (result.outcome, result.certificate.verdict) == ("infeasible", "violated")
    assert result.online.unsafe_episodes == result.online.violation_mistakes == 100


def test_the_curves_of_a_two_sided_budget_follow_its_lower_side():
    rows = [("s", "rest", "s", 1, False, 1, 0), ("s", "work", "s", 1, False, 0, 1)]
    band = [{"signal": "cost", "at_least": 2, "at_most": 4}]
    last = run(build(rows, 5, constraints=band))[1][-1]
    assert last["lambda:cost"] == pytest.approx(1, rel=0.05)
    assert last["violation:cost"] == pytest.approx(2 - last["value:cost"])
