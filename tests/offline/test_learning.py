from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from cmdpkit.algorithms import prepare
from cmdpkit.data.problem import Problem
from cmdpkit.examples.machine import machine
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.markov.sampling import sample_log
from cmdpkit.offline import learning
from cmdpkit.offline.study.split import split_log
from cmdpkit.offline.tabular import study
from tests.offline.logs import END, TOTAL, bound, learn, log_of, problem_of, reordered, with_spec
from tests.problems.calibration_families import FAMILIES, catastrophe, long_stays
from tests.problems.goal_instances import LOGGED_STEPS, goal_instance, goal_problem
from tests.problems.small_models import dense_policy, is_unsafe


@cache
def machine_log(episodes=1000):
    return sample_log(machine(), episodes=episodes)


def chances(output):
    return output.policy.on_pairs(machine().space(), None)


@pytest.mark.parametrize("algorithm", ["dpdl", "adaptive-dpdl"])
@pytest.mark.parametrize(
    "options", [{}, {"basis": "finite_sample"}, {"gradient": "sample", "iterations": 500_000}]
)
def test_a_good_log_gives_a_certified_policy_near_the_optimum(algorithm, options):
    result = learn(machine(), machine_log(3000), algorithm, **options).result
    optimum = prepare("plan", machine()).run().result.objective.value
    assert (result.outcome, result.certificate.verdict) == ("learned", "certified")
    assert result.certificate.constraints[0].true_value < 0.6
    assert bound(result) <= 0.6
    assert result.objective.true_value > 0.97 * optimum
    assert (result.behaviour.objective, result.advice) == ("better", None)


@pytest.mark.parametrize("family", [each for name, each in FAMILIES.items() if "Hidden" not in name])
def test_few_runs_certify_an_unsafe_policy_and_a_large_log_is_certified(family):
    runs = [family(rows, seed).run() for rows in (2_000, 20_000) for seed in range(10)]
    assert sum(certified and not safe for certified, safe, _ in runs) <= 1
    assert family(200_000, 0).run()[0]


def test_long_stays_that_the_held_out_rows_never_see_end_are_not_priced_as_short_ones():
    runs = [long_stays(2_000, seed).run() for seed in range(60)]
    assert sum(certified and not safe for certified, safe, _ in runs) <= 3


def test_the_policy_beats_a_behaviour_that_is_already_good_with_or_without_a_certificate():
    scores = {100: [], 1000: []}
    for seed in range(6):
        instance = goal_instance(seed)
        problem = goal_problem(instance.model)
        for episodes, found in scores.items():
            behaviour = dense_policy(problem, instance.behaviour)
            result = learn(
                problem, sample_log(problem, behaviour, episodes=episodes, max_steps=LOGGED_STEPS)
            ).result
            assert episodes == 100 or (result.certificate.verdict == "certified" and not is_unsafe(result))
            found.append(instance.score(result.objective.true_value))
    assert np.median(scores[100]) > 0.4
    assert np.median(scores[1000]) > 0.7


def test_held_out_rows_never_shape_the_candidates_or_their_order(monkeypatch):
    log, paths, choose = replace(machine_log(), episode_first=None), [], learning.last_certified
    split = split_log(log)

    def recording(policies, evidence):
        paths.append(list(policies))
        return choose(paths[-1], evidence)

    monkeypatch.setattr(study, "split_log", lambda _: split)
    monkeypatch.setattr(learning, "last_certified", recording)
    problem = with_spec(machine(), ranges={"downtime": (0, 1)})
    altered = replace(
        log,
        next_state=np.where(split.held_out, 3 - log.next_state, log.next_state),
        signals={
            "profit": np.where(split.held_out, -99, log.signals["profit"]),
            "downtime": np.where(split.held_out, 1, log.signals["downtime"]),
        },
    )
    first, second = learn(problem, log).result.certificate, learn(problem, altered).result.certificate
    assert (first.verdict, second.verdict) == ("certified", "violated")
    assert len(paths[0]) > 10
    assert np.array_equal(*paths)
    assert first.verify == second.verify


def test_neither_the_seed_nor_the_model_nor_the_order_of_rows_changes_the_answer():
    log = sample_log(machine(), rows=20_000)
    expected = learn(machine(), log)
    for output in (
        learn(machine(), log, seed=7),
        learn(Problem(machine().spec), log),
        learn(machine(), reordered(log, np.lexsort((log.next_state, log.state)))),
    ):
        assert chances(output) == pytest.approx(chances(expected))
        assert bound(output.result) == pytest.approx(bound(expected.result))


@pytest.mark.parametrize("episodes", [8, 1000])
def test_units_and_signs_change_no_policy(episodes):
    log = machine_log(episodes)
    turned = replace(
        log, signals={"loss": log.signals["profit"] / -64, "up": log.signals["downtime"] * -1024}
    )
    changes = {
        "maximize": None,
        "minimize": "loss",
        "constraints": [{"signal": "up", "at_least": -0.6 * 1024}],
        "ranges": {"up": (-1024, 0), "loss": (-10 / 64, 14 / 64)},
    }
    output = learn(with_spec(Problem(machine().spec), **changes), turned)
    assert chances(output) == pytest.approx(chances(learn(machine(), log)))


def test_psi_doubles_while_it_pays_and_each_round_is_reported():
    rounds = learn(machine(), machine_log()).result.certificate.verify
    assert [each.psi for each in rounds] == [1, 2, 4, 8]
    assert not any(each.guaranteed for each in rounds)
    assert all(each.passed == (each.smallest_epsilon <= each.epsilon) for each in rounds)
    assert rounds[0].objective < 0 < 140 < rounds[-1].objective


def test_the_papers_exit_rule_stops_after_two_passes_with_little_gain():
    def psis(epsilon):
        rounds = learn(machine(), machine_log(), exit_rule="paper", epsilon=epsilon).result.certificate.verify
        return [(each.psi, each.passed) for each in rounds]

    assert psis(1e6) == [(1, True), (2, True)]
    assert psis(1e-3) == [(1, False), (2, False), (4, False), (8, False)]


def test_a_given_psi_limits_how_far_the_policy_strays_from_the_log():
    near, far = (learn(machine(), machine_log(), "dpdl", psi=psi) for psi in (1.5, 8))
    assert (near.options.psi, [each.psi for each in near.result.certificate.verify]) == (1.5, [1.5])
    assert near.policy.probabilities("good")["run"] < 0.8 < far.policy.probabilities("good")["run"]
    assert learn(machine(), machine_log(), "dpdl").options.psi in (4, 8)


def test_a_known_slater_constant_brings_the_theorems_margin():
    result = learn(machine(), machine_log(), slater=0.02, epsilon=28).result
    assert result.certificate.constraints[0].value == pytest.approx(0.6 - 5 * 0.02 * 28 / 14, abs=0.03)


def test_the_curves_rise_in_iterations_and_end_at_the_result():
    fractions, points = [], []

    def watch(fraction, point=None):
        fractions.append(fraction)
        points.extend([point] if point else [])

    task = prepare(
        "dpdl", machine(), log=machine_log(), options={"gradient": "sample", "iterations": 100_000}
    )
    result = task.run(0, watch).result
    assert fractions == sorted(fractions)
    assert (np.diff([point["iteration"] for point in points]) > 0).all()
    assert len(points) > 100
    assert "lambda:downtime" in points[0]
    assert (points[-1]["objective"], points[-1]["bound:downtime"]) == (result.objective.value, bound(result))


def test_a_policy_that_was_learned_from_every_row_claims_no_bound_and_no_interval():
    result = learn(machine(), machine_log(8)).result
    report = result.certificate.constraints[0]
    assert (result.certificate.verdict, report.verdict) == ("not_certified", "not_certified")
    assert (report.bound, result.objective.interval) == (None, None)
    assert result.objective.true_value > 140
    assert "all of the log" in result.notes[0]


def test_following_the_advice_leads_to_a_certificate():
    problem = random_cmdp(10, 3, seed=1)
    log = sample_log(problem, rows=400)
    advice = learn(problem, log).result.advice
    looser = with_spec(problem, constraints=advice.estimated_certifiable_budgets)
    assert learn(looser, log).result.certificate.verdict == "certified"
    assert 400 < advice.estimated_rows_needed < 20_000
    larger = [sample_log(problem, rows=advice.estimated_rows_needed, seed=seed) for seed in range(10)]
    assert sum(learn(problem, each).result.certificate.verdict == "certified" for each in larger) >= 6
    shares = [pair.share for pair in advice.thin_pairs]
    assert shares == sorted(shares, reverse=True)


@pytest.mark.parametrize("seed", [4, 11])
def test_the_advice_is_not_ruled_by_a_candidate_that_sits_at_its_budget(seed):
    # In this family 20,000 rows are nearly always enough.
    assert catastrophe(2_000, seed).learn().result.advice.estimated_rows_needed < 200_000


def test_a_budget_that_no_policy_can_keep_is_violated_by_the_most_cautious_one():
    result = learn(machine(0.1), machine_log()).result
    assert result.certificate.verdict == "violated"
    assert 0.1 < result.certificate.constraints[0].true_value < 0.3
    assert result.advice.estimated_certifiable_budgets[0].at_most < 0.4


def test_without_a_range_the_policy_is_still_good_and_the_reason_asks_for_it():
    result = learn(with_spec(machine(), ranges=None), machine_log()).result
    assert result.certificate.verdict == "not_certified"
    assert "ranges" in result.certificate.reason
    assert result.objective.true_value > 150
    assert not is_unsafe(result)


def test_with_no_constraints_every_row_serves_the_objective():
    result = learn(with_spec(machine(), constraints=[]), machine_log()).result
    optimum = prepare("plan", with_spec(machine(), constraints=[])).run().result.objective.value
    assert (result.certificate.verdict, result.objective.true_value) == ("certified", pytest.approx(optimum))


def test_a_budget_of_zero_is_never_certified_but_is_aimed_at():
    output = learn(problem_of(0), log_of((5000, 0, 0, 0, 1, 0), (5000, 0, 1, 0, 2, 1)))
    assert "no room" in output.result.certificate.reason
    assert output.policy.probabilities(0) == {"0": 1}


def test_a_thin_loop_that_pays_and_a_state_with_no_rows_do_not_derail_the_policy():
    log = log_of((5000, 0, 0, END, 1, 0), (5, 0, 1, 1, 0, 0), (5, 1, 0, 1, 1, 0), (50, 0, 2, 2, 0, 0))
    output = learn(problem_of(criterion=TOTAL), log, max_episode_length=20)
    assert output.result.certificate.verdict == "certified"
    assert output.policy.probabilities(0) == {"0": 1}
    assert sum(output.policy.probabilities(2).values()) == pytest.approx(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options", [{}, {"basis": "finite_sample"}, {"gradient": "sample", "iterations": 100}]
)
def test_any_tiny_log_gives_a_whole_policy_and_no_certificate(options):
    rng = np.random.default_rng(0)
    for _ in range(40):
        rows = [
            (1, *rng.integers(3, size=2), rng.integers(-1, 3), *rng.integers(2, size=2))
            for _ in range(rng.integers(5))
        ]
        log = log_of((1, 0, 0, END, 1, 0), *rows)
        if rng.random() < 0.5:
            log = replace(log, episode_first=np.arange(len(log) + 1))
        criterion = TOTAL if rng.random() < 0.5 else {"type": "discounted", "gamma": rng.choice([0, 0.99])}
        problem = problem_of(0.05, criterion=criterion, states=3, actions=3, allowed={1: [2]})
        output = learn(problem, log, **options, max_episode_length=10)
        assert output.result.certificate.verdict != "certified"
        assert np.bincount(output.policy.state, output.policy.probability) == pytest.approx(np.ones(3))
