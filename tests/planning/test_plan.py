"""Problems small enough to solve by hand: ties, prices, and each way in which a plan can end."""

import highspy
import pytest
from pytest import approx

from cmdpkit.algorithms import prepare
from cmdpkit.errors import InputError
from cmdpkit.examples.random_cmdp import random_cmdp
from tests.planning.models import CRITERIA, END, at_most, run, written
from tests.planning.oracle import solve_lp

METHODS = pytest.mark.parametrize("method", ["column_generation", "linear_program"])
MENU = [("s", "walk", END, 1, 1, 0), ("s", "ride", END, 1, 4, 1), ("s", "fly", END, 1, 5, 2)]
LEAVE = ("s", "leave", END, 1, 0, 0)


@pytest.mark.parametrize(
    ("budget", "value", "slack", "price"),
    [(0, 1, 0, 3), (0.5, 2.5, 0, 3), (1, 4, 0, 1), (2, 5, 0, 0), (3, 5, 1, 0)],
)
def test_even_at_a_corner_the_price_is_that_of_loosening(budget, value, slack, price):
    result = run(written(MENU, constraints=at_most(budget))).result
    report = result.certificate.constraints[0]
    assert (result.objective.value, report.slack, report.shadow_price) == approx((value, slack, price))


@METHODS
def test_a_budget_of_zero_leaves_no_trace_of_the_costly_actions(method):
    assert run(written(MENU, constraints=at_most(0)), method=method).policy.probabilities("s") == {"walk": 1}


@METHODS
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("kind", ["discounted", "finite_horizon", "total", "average"])
def test_of_two_equally_good_actions_the_safer_is_taken(kind, order, method):
    after = END if kind == "total" else "s"
    rows = [("s", "risky", after, 1, 1, 1), ("s", "idle", after, 1, 0, 0), ("s", "safe", after, 1, 1, 0.5)]
    policy = run(written(rows[::order], kind, constraints=at_most(100)), method=method).policy
    assert set(policy.columns()["action"]) == {"safe"}


@METHODS
def test_ties_are_broken_for_a_slack_budget_while_another_binds(method):
    rows = [("s", "loud", END, 1, 4, 1, 1), ("s", "quiet", END, 1, 4, 1, 0), ("s", "walk", END, 1, 1, 0, 0)]
    problem = written(
        rows, signals=("reward", "cost", "noise"), constraints=at_most(0.5) + at_most(9, "noise")
    )
    assert run(problem, method=method).policy.probabilities("s") == approx({"quiet": 0.5, "walk": 0.5})


@METHODS
def test_an_infeasible_problem_moves_only_the_budget_that_cannot_be_met(method):
    floor = {"signal": "reward", "at_least": 0.5}
    problem = written(MENU, constraints=[{"signal": "cost", "at_least": 3, "at_most": 4}, floor])
    output = run(problem, method=method)
    result = output.result
    assert (result.outcome, result.certificate.verdict, output.policy) == ("infeasible", "violated", None)
    nearest = [each.model_dump() for each in result.plan.nearest_budgets]
    assert nearest == [{"signal": "cost", "at_least": approx(2), "at_most": 4}, floor]
    assert run(problem, constraints=nearest).result.objective.value == approx(5)


@METHODS
@pytest.mark.parametrize(
    ("loop_cost", "budget", "outcome", "value"),
    [(0, 1, "unbounded", None), (0, -1, "infeasible", None), (1, 5, "optimal", 10), (1, 0, "optimal", 0)],
)
def test_a_paying_loop_is_unbounded_only_if_it_is_free_and_the_budget_can_be_met(
    loop_cost, budget, outcome, value, method
):
    problem = written([("s", "loop", "s", 1, 2, loop_cost), LEAVE], constraints=at_most(budget))
    result = run(problem, method=method).result
    assert (result.outcome, result.objective.value) == (outcome, approx(value))


@METHODS
def test_a_paying_loop_that_cannot_be_entered_is_not_unbounded(method):
    island = [("island", "loop", "island", 1, 1, 0), ("island", "leave", END, 1, 0, 0)]
    for way_in in ([], [("s", "sail", "island", 1, 0, 1)]):
        result = run(written([LEAVE, *way_in, *island], constraints=at_most(0)), method=method).result
        assert (result.outcome, result.objective.value) == ("optimal", 0)


@METHODS
@pytest.mark.parametrize(("fare", "outcome"), [(0, "optimal"), (1, "limit_reached")])
def test_a_loop_off_the_path_is_joined_to_it(fare, outcome, method):
    """With a fare, ever rarer and longer visits come ever closer to the bound."""
    rows = [LEAVE, ("s", "sail", "i", 1, -fare, 0), ("i", "loop", "i", 1, 2, 1), ("i", "leave", END, 1, 0, 0)]
    result = run(written(rows, constraints=at_most(5)), method=method).result
    assert result.certificate.verdict == "certified"
    assert result.plan.dual_bound == approx(10)
    assert result.objective.value == approx(10, abs=1e-5 if fare else 1e-9)
    assert result.outcome == outcome or result.plan.gap < 1e-6


def test_waiting_for_ever_is_not_a_way_to_finish():
    output = run(written([("s", "wait", "s", 1, 0, 0), ("s", "go", END, 1, -1, 0)]))
    assert (output.result.objective.value, output.policy.probabilities("s")) == (-1, {"go": 1})


def test_an_absorbing_state_that_pays_nothing_serves_as_an_ending():
    result = run(written([("s", "go", "done", 1, 3, 0), LEAVE, ("done", "go", "done", 1, 0, 0)])).result
    assert (result.outcome, result.objective.value) == ("optimal", 3)


@pytest.mark.parametrize(
    ("way_out", "pay", "cost", "outcome"),
    [
        ([LEAVE], -1, 0, "optimal"),
        ([LEAVE], 1, 1, "optimal"),
        ([LEAVE], 1, 0, "unbounded"),
        ([], -1, 0, "infeasible"),
    ],
)
def test_a_trap_is_avoided_unless_it_pays_for_ever_for_nothing(way_out, pay, cost, outcome):
    rows = [("s", "go", END, 0.9, 5, 0), ("s", "go", "trap", 0.1, 5, 0), ("trap", "go", "trap", 1, pay, cost)]
    result = run(written(rows + way_out, constraints=at_most(1))).result
    assert (result.outcome, result.objective.value) == (outcome, 0 if outcome == "optimal" else None)


@METHODS
def test_where_no_stationary_policy_reaches_the_bound_the_gap_is_reported(method):
    """The bound needs one toss of a coin, to stay for ever or to leave."""
    rows = [("s", "stay", "s", 1, 1, 1), ("s", "leave", "out", 1, 0, 0), ("out", "stay", "out", 1, 0, 0)]
    result = run(written(rows, "average", constraints=at_most(0.5)), method=method).result
    assert (result.outcome, result.certificate.verdict) == ("limit_reached", "certified")
    assert (result.objective.value, result.plan.dual_bound, result.plan.gap) == approx((0, 0.5, 0.5))


@METHODS
def test_a_first_step_can_share_episodes_between_closed_classes(method):
    rows = [
        ("s", "a", "x", 1, 0, 0),
        ("s", "b", "y", 1, 0, 0),
        ("x", "a", "x", 1, 1, 1),
        ("y", "a", "y", 1, 0, 0),
    ]
    output = run(written(rows, "average", constraints=at_most(0.25)), method=method)
    assert output.result.outcome == "optimal"
    assert output.policy.probabilities("s") == approx({"a": 0.25, "b": 0.75})


@METHODS
def test_an_action_that_the_model_omits_at_a_step_is_not_taken_then(method):
    rows = [("s", "rest", "s", 1, -1, 0), ("s", "work", "s", 1, 5, 1), ("s", "rest", "s", 1, -2, 0)]
    problem = written(
        rows, {"type": "finite_horizon", "horizon": 2}, step=[0, 0, 1], constraints=at_most(0.5)
    )
    output = run(problem, method=method)
    assert output.result.objective.value == approx(0)
    assert output.policy.probabilities("s", step=1) == {"rest": 1}


def test_a_long_queue_is_served_as_a_short_one_is():
    def queue(top):
        rows = [
            (length, speed, min(max(length + change, 0), top), chance, -length, cost)
            for length in range(top + 1)
            for speed, grows, cost in (("slow", 0.7, 0), ("steady", 0.45, 1), ("fast", 0.2, 3))
            for change, chance in ((1, grows), (-1, 1 - grows))
        ]
        return written(rows, "average", constraints=at_most(1.3))

    result = run(queue(1_000)).result
    assert (result.outcome, result.objective.value) == ("optimal", approx(solve_lp(queue(40)).value))


def test_a_search_that_is_cut_short_says_so_and_brackets_the_optimum():
    problem = random_cmdp(60, 5, constraints=2, seed=1)
    result = run(problem, iterations=6).result
    assert (result.outcome, result.certificate.verdict) == ("limit_reached", "certified")
    assert "limit of 6 iterations" in result.notes[0]
    assert result.objective.value < solve_lp(problem).value < result.plan.dual_bound
    assert result.plan.gap == approx(result.plan.dual_bound - result.objective.value)


def test_a_search_cut_short_before_it_meets_the_budgets_is_neither_certified_nor_infeasible():
    result = run(random_cmdp(60, 5, constraints=2, seed=1), iterations=1).result
    assert (result.outcome, result.certificate.verdict) == ("limit_reached", "violated")


@pytest.mark.parametrize("threads", [1, 2])
def test_an_earlier_use_of_highs_in_the_process_changes_nothing(threads):
    highspy.Highs.resetGlobalScheduler(True)
    earlier = highspy.Highs()
    earlier.silent()
    earlier.setOptionValue("threads", threads)
    earlier.minimize(earlier.addVariable())
    assert run(written(MENU, constraints=at_most(0.5))).result.objective.value == approx(2.5)
    highspy.Highs.resetGlobalScheduler(True)


def test_budgets_on_a_signal_that_the_problem_does_not_name_are_refused():
    with pytest.raises(InputError, match="'noise' is not one of") as refusal:
        prepare("plan", written(MENU), options={"constraints": at_most(1, "noise")})
    assert refusal.value.field == "options.constraints.0.signal"


def test_the_learners_yardstick_is_the_optimum_or_nothing():
    problem = random_cmdp(10, 3, criterion=CRITERIA["finite_horizon"])
    impossible = written(MENU, "finite_horizon", constraints=at_most(-1))
    reports = [run(each, "uopt-rpgpd", episodes=1).result.online for each in (problem, impossible)]
    assert [report.optimum for report in reports] == [approx(solve_lp(problem).value), None]


def test_progress_only_rises_and_its_curve_closes_on_the_bound():
    calls = []
    task = prepare("plan", random_cmdp(60, 5, constraints=2))
    result = task.run(progress=lambda fraction, point=None: calls.append((fraction, point))).result
    fractions, points = [fraction for fraction, _ in calls], [point for _, point in calls if point]
    assert fractions == sorted(fractions)
    assert 0 <= fractions[0] < fractions[-1] <= 1
    assert points[0]["objective"] < points[-1]["objective"] == approx(result.objective.value)
    assert points[0]["dual_bound"] > result.plan.dual_bound


@METHODS
def test_progress_can_stop_the_search_at_any_call(method):
    class StopError(Exception):
        pass

    task = prepare("plan", random_cmdp(6, 3, criterion=CRITERIA["average"]), options={"method": method})
    calls = []
    task.run(progress=lambda *call: calls.append(call))
    for allowed in range(len(calls)):
        remaining = list(range(allowed))

        def progress(*_, remaining=remaining):
            if not remaining:
                raise StopError
            remaining.pop()

        with pytest.raises(StopError):
            task.run(progress=progress)


def test_a_queue_too_slow_to_evaluate_still_gets_a_safe_policy():
    """The bound takes a queue that is nearly empty for ages and then nearly full for ages."""
    top = 1_500
    rows = [
        (length, speed, min(max(length + change, 0), top), chance, -length / 10 - (speed == 2), speed)
        for length in range(top + 1)
        for speed, grows, shrinks in ((0, 0.5, 0.3), (1, 0.5, 0.48), (2, 0.25, 0.5))
        for change, chance in ((1, grows), (-1, shrinks), (0, 1 - grows - shrinks))
    ]
    assert run(written(rows, "average", constraints=at_most(0.5))).result.certificate.verdict == "certified"


@METHODS
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_where_every_pure_policy_breaks_a_budget_a_safe_stationary_one_is_found(unit, method):
    """The bound stays at the start for ever in some episodes, which no stationary policy can do."""
    rows = [("s", "stay", "s", 1, 5, unit), ("s", "x", "x", 1, 0, 0), ("s", "y", "y", 1, 0, 0)]
    rows += [("x", "stay", "x", 1, 1, unit), ("y", "stay", "y", 1, 0, 0)]
    band = [{"signal": "cost", "at_least": 0.4 * unit, "at_most": 0.6 * unit}]
    output = run(written(rows, "average", constraints=band), method=method)
    assert output.result.certificate.verdict == "certified"
    assert output.policy.probabilities("s") == approx({"x": 0.6, "y": 0.4})
    assert (output.result.outcome, output.result.plan.dual_bound) == ("limit_reached", approx(3))
