"""What a user can ask of a log beyond one budget, judged on the true model."""

import numpy as np
import pytest

import cmdpkit
from cmdpkit.errors import InputError
from cmdpkit.examples.machine import machine
from tests.offline.logs import bound, with_spec
from tests.problems import worlds
from tests.problems.families import FAMILIES
from tests.problems.small_models import is_unsafe


def true_result(problem, policy):
    return cmdpkit.solve(problem, policy=policy).result


def scores(name, rows, seeds=5):
    family = FAMILIES[name]()
    solutions = [cmdpkit.solve(family.problem, family.log(rows, seed)) for seed in range(seeds)]
    return solutions, [family.judge(each.policy)[0] for each in solutions]


@pytest.mark.parametrize(
    ("name", "rows", "least"), [("rare prize", 10_000, 0.7), ("ramp", 3_000, 0.4), ("stock", 100_000, 0.7)]
)
def test_the_policy_is_far_better_than_the_logged_behaviour(name, rows, least):
    assert np.median(scores(name, rows)[1]) > least


def test_where_a_certificate_costs_much_the_best_guess_shows_it():
    family, (solutions, found) = FAMILIES["river"](), scores("river", 3_000)
    costly = [each for each, score in zip(solutions, found, strict=True) if score < 0.5]
    assert costly
    for solution in costly:
        assert family.judge(solution.best_guess)[0] > 0.7
        assert solution.result.best_guess.objective.value > solution.result.objective.value
        assert solution.result.best_guess.estimated_rows_needed > 3_000


def test_the_first_sentence_says_when_the_policy_is_no_better_than_the_log():
    results = [each.result for each in scores("river", 3_000)[0]]
    for result in results:
        says_so = "than the logged behaviour's" in result.certificate.reason.split(". ")[0]
        assert says_so == (result.behaviour.objective != "better")
    assert any(each.behaviour.objective != "better" for each in results)


def test_a_frontier_gives_a_policy_within_its_bound_at_each_corner():
    solution = cmdpkit.solve(machine(), cmdpkit.sample_log(machine(), episodes=1_000), algorithm="frontier")
    corners = solution.result.frontier.corners
    truths = [true_result(machine(), each) for each in solution.corners]
    assert len(corners) == len(truths) >= 3
    assert (np.diff([[each.bound, each.objective] for each in corners], axis=0) > 0).all()
    for corner, truth in zip(corners, truths, strict=True):
        assert truth.certificate.constraints[0].value < corner.bound
        assert truth.objective.value == pytest.approx(corner.objective, rel=0.05)


def test_a_frontier_of_rules_spans_the_budgets():
    world = worlds.Offer()
    solution = cmdpkit.solve(
        world.spec(), worlds.log_of(world, 20_000), algorithm="frontier", options={"max_corners": 4}
    )
    costs = [worlds.true_values(world, each, 50_000)[0][1] for each in solution.corners]
    assert np.less(costs, [each.bound for each in solution.result.frontier.corners]).all()
    assert costs[0] < 0.02 and costs[-1] > 0.15


@pytest.mark.parametrize(("budget", "share"), [("logged", 1), ({"logged": 0.5}, 0.5)])
def test_a_budget_against_today_is_kept_and_an_improvement_certified(budget, share):
    family = FAMILIES["machine"]()
    budgets = [{"signal": "downtime", "at_most": budget}, {"signal": "profit", "at_least": "logged"}]
    spec = machine().spec.model_dump() | {"constraints": budgets}
    solution = cmdpkit.solve(spec, family.log(50_000, 0))
    today, new = (true_result(machine(), each) for each in (family.behaviour, solution.policy))
    assert solution.result.certificate.verdict == "certified"
    assert new.certificate.constraints[0].value < share * today.certificate.constraints[0].value
    assert new.objective.value > today.objective.value


def test_the_bound_is_on_the_difference_so_a_behaviour_is_not_certified_against_itself():
    family = FAMILIES["machine"]()
    spec = machine().spec.model_dump() | {
        "constraints": [{"signal": "downtime", "at_most": {"logged": 0.999}}]
    }
    results = [
        cmdpkit.solve(spec, family.log(5_000, seed), policy=family.behaviour).result for seed in range(40)
    ]
    assert sum(each.certificate.verdict == "certified" for each in results) <= 2


def test_a_model_has_no_logged_behaviour_to_budget_against():
    with pytest.raises(InputError, match="logged"):
        cmdpkit.solve(with_spec(machine(), constraints=[{"signal": "downtime", "at_most": "logged"}]))


def test_a_policy_without_dice_is_certified():
    log = cmdpkit.sample_log(machine(), episodes=1_000)
    solution = cmdpkit.solve(machine(), log, options={"deterministic": True})
    assert set(solution.policy.probability) == {1}
    assert solution.result.certificate.verdict == "certified"
    assert not is_unsafe(solution.result)


def test_a_finite_horizon_is_learned_step_by_step():
    budget = [{"signal": "downtime", "at_most": 0.1}]
    problem = with_spec(machine(), criterion={"type": "finite_horizon", "horizon": 6}, constraints=budget)
    result = cmdpkit.solve(problem, cmdpkit.sample_log(problem, episodes=30_000)).result
    assert result.certificate.verdict == "certified"
    assert not is_unsafe(result)
    assert result.objective.true_value > 0.97 * cmdpkit.solve(problem).result.objective.value


def test_prices_tighten_the_bound_and_a_log_that_disagrees_is_refused():
    family = FAMILIES["river"]()
    log, prices = family.log(2_000, 0), {"cost": {"0": 0, "1": 1}}
    plain, priced = (
        bound(cmdpkit.solve(each, log, policy=family.behaviour).result)
        for each in (
            with_spec(family.problem, ranges={"cost": (0, 5)}),
            with_spec(family.problem, prices=prices),
        )
    )
    assert family.problem.spec.constraints[0].at_most * 0.95 < priced < plain
    with pytest.raises(InputError, match=r"price is 0\.9"):
        cmdpkit.solve(with_spec(family.problem, prices={"cost": {"0": 0, "1": 0.9}}), log)
