"""Trials, without the service."""

import numpy as np
import pandas as pd
import pytest

import cmdpkit
from benchmarks.online.trials import looks
from cmdpkit import InputError, Trial
from cmdpkit.examples.machine import machine
from tests.in_use.shop import POLICY, as_episodes, spec, table

DISCOUNTED, TOTAL = {"type": "discounted", "gamma": 0.8}, {"type": "total"}
# With a cost of 0.2 a step: the criterion, how the episodes are played, the options and the true cost.
CRITERIA = {
    "discounted": (DISCOUNTED, {"stops": 0, "recorded": 30}, {}, 1.0),
    "horizon": ({"type": "finite_horizon", "horizon": 4}, {"stops": 0, "recorded": 6}, {}, 0.8),
    "both": ({"type": "finite_horizon", "horizon": 2, "gamma": 0.5}, {"stops": 0, "recorded": 2}, {}, 0.3),
    "length": (TOTAL, {"stops": 0.5}, {"max_episode_length": 20}, 0.4),
    "mean length": (TOTAL, {"stops": 0.5}, {"max_mean_remaining_steps": 2}, 0.4),
    "episode range": (TOTAL, {"stops": 0.5}, {"episode_ranges": {"cost": [0, 10]}}, 0.4),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("criterion", "play", "options", "cost"), CRITERIA.values(), ids=CRITERIA)
def test_each_criterion_is_bounded_on_both_sides(criterion, play, options, cost, rng):
    log = cmdpkit.read_log(table(rng, 4000, 0.2, **play))

    def judged(**limit):
        asked = spec(0, criterion, constraints=[{"signal": "cost", **limit}])
        return Trial(asked, POLICY, options).add(log).certificate.constraints[0]

    above, below = judged(at_most=1.3 * cost), judged(at_least=0.7 * cost)
    assert below.bound < cost < above.bound
    assert above.value == pytest.approx(cost, rel=0.08)
    assert (above.verdict, below.verdict) == ("certified", "certified")
    assert (judged(at_most=0.7 * cost).verdict, judged(at_least=1.4 * cost).verdict) == ("violated",) * 2


def test_episodes_and_a_table_give_the_same_report(rng):
    frame, asked = table(rng, 200, 0.2, stops=0.2, recorded=8), spec(1.5, DISCOUNTED)
    one, other = (Trial(asked, POLICY).add(each) for each in (frame, as_episodes(frame)))
    assert one == other
    assert (one.episodes, one.steps) == (200, len(frame))
    assert one.cut_off == 200 - frame.terminated.sum() > 0
    assert one.objective.value == pytest.approx((frame.gain * 0.8**frame.step).sum() / 200)


def test_records_that_stop_just_before_the_cost_certify_nothing(rng):
    report = Trial(spec(1, DISCOUNTED), POLICY).add(table(rng, 3000, 0, stops=0, recorded=3))
    assert report.verdict == "not_certified"
    assert report.certificate.constraints[0].bound > 0.8**3 * 5
    assert "were cut off, the average is 2.56" in report.certificate.reason


def test_an_unlimited_total_can_be_violated_but_never_certified(rng):
    frame = table(rng, 500, 0.2, stops=0.5)
    assert "a limit on an episode's length" in Trial(spec(9, TOTAL), POLICY).add(frame).certificate.reason
    assert Trial(spec(0.1, TOTAL), POLICY).add(frame).verdict == "violated"
    too_long = Trial(spec(9, TOTAL), POLICY, {"max_episode_length": 2}).add(frame)
    assert (too_long.verdict, "longer than promised" in too_long.certificate.reason) == (
        "not_certified",
        True,
    )


def test_a_terminal_state_ends_an_episode_and_what_follows_is_left_out():
    rows = {"state": ["open", "shut", "shut"], "action": "calm", "gain": 1, "cost": [0.5, 1, 1]}
    frame = pd.DataFrame(rows).assign(episode=0, step=range(3), terminated=False)
    for episodes in (frame, as_episodes(frame)):
        report = Trial(spec(1, DISCOUNTED, terminal=["shut"]), POLICY).add(episodes)
        assert (report.steps, report.cut_off, report.certificate.constraints[0].value) == (1, 0, 0.5)


@pytest.mark.parametrize("lost", [0, 2], ids=["its start", "its middle"])
def test_an_episode_that_lacks_rows_is_refused(lost, rng):
    frame = table(rng, 20, 0.2, stops=0, recorded=5).assign(next_state="open")
    with pytest.raises(InputError, match="Post each episode whole"):
        Trial(spec(1, DISCOUNTED), POLICY).add(frame.drop(index=lost))


def test_an_override_counts_as_the_worst_and_a_few_leave_the_certificate(rng):
    frame = table(rng, 2000, 0.1)

    def with_overrides(share):
        spared = (frame.cost > 0) & (rng.random(len(frame)) < share)
        return frame.assign(action=frame.action.mask(spared, "stop"), cost=frame.cost.mask(spared, 0))

    hidden = Trial(spec(0.05), POLICY).add(with_overrides(1))
    assert (hidden.verdict, hidden.certificate.constraints[0].value) == ("not_certified", 0)
    assert hidden.adherence.departures == frame.cost.sum()
    assert hidden.adherence.share == pytest.approx(1 - frame.cost.mean())
    assert Trial(spec(0.2), POLICY).add(with_overrides(0.02)).verdict == "certified"


def test_other_probabilities_withhold_the_certificate_but_not_the_alarm(rng):
    report = Trial(spec(0.5), POLICY).add(table(rng, 2000, 0.1, bold=0))
    assert (report.verdict, report.adherence.follows) == ("not_certified", False)
    assert {each.action: (each.taken, each.expected) for each in report.adherence.actions} == {
        "calm": (1, 0.75),
        "bold": (0, 0.25),
    }
    assert Trial(spec(0.5), POLICY).add(table(rng, 2000, 0.9, bold=0)).verdict == "violated"


def test_an_unknown_state_follows_the_policy_only_with_a_fallback(rng):
    frame = table(rng, 1000, 0.1)
    frame.loc[:499, ["state", "action"]] = "new", "calm"
    without, covered = (Trial(spec(0.3, fallback=each), POLICY).add(frame) for each in (None, "calm"))
    assert (without.verdict, without.adherence.departures) == ("not_certified", 500)
    assert (covered.verdict, covered.adherence.departures) == ("certified", 0)
    assert without.adherence.unknown_states == covered.adherence.unknown_states == 500


@pytest.mark.parametrize("size", [1, 3], ids=["within the range", "past it"])
def test_a_late_drift_is_a_violation_while_the_mean_still_keeps_the_budget_and_it_stays_one(size, rng):
    trial = Trial(spec(0.2), POLICY)
    assert trial.add(table(rng, 20_000, 0.1)).verdict == "certified"
    report = trial.add(table(rng, 300, 0.5).assign(cost=lambda frame: size * frame.cost))
    assert (report.verdict, report.certificate.constraints[0].value < 0.2) == ("violated", True)
    assert report.history[-1].spend[0].latest == pytest.approx(0.5 * size, rel=0.2)
    assert trial.add(table(rng, 20_000, 0.1)).verdict == "violated"


def test_one_cost_breaks_a_budget_of_zero(rng):
    trial = Trial(spec(0), POLICY)
    assert trial.add(table(rng, 500, 0)).verdict == "not_certified"
    assert trial.add(table(rng, 1, 1)).verdict == "violated"


def test_a_policy_at_its_budget_is_seldom_given_either_verdict():
    runs = [set(looks(seed, rate=0.2, limit=0.2, count=40)) for seed in range(25)]
    assert sum(each != {"not_certified"} for each in runs) <= 1


def test_a_priced_signal_needs_no_readings_and_no_range(rng):
    asked = spec(0.4, ranges=None, prices={"cost": {"calm": 0, "bold": 1}})
    frame = table(rng, 1000, 0).drop(columns="cost")
    report = Trial(asked, POLICY).add(frame)
    assert (report.verdict, report.certificate.constraints[0].value) == ("certified", frame.gain.mean())


def test_rules_are_tried_on_features_as_json_or_as_a_table(rng):
    rules = cmdpkit.read_policy(
        [{"when": "load > 1", "action": "calm"}, {"when": "always", "action": "bold"}]
    )
    frame = table(rng, 300, 0.1).assign(load=rng.normal(size=300)).drop(columns="state")
    frame["action"] = np.where(frame.load > 1, "calm", "bold")
    episodes = as_episodes(frame.assign(state=[{"load": each} for each in frame.load]))
    one, other = (Trial(spec(0.3), rules).add(each) for each in (frame, episodes))
    assert one == other
    assert (one.verdict, one.adherence.share) == ("certified", 1)


def test_a_solution_lends_its_numeric_budgets_and_refuses_its_own_log():
    problem = machine()
    log = cmdpkit.sample_log(problem, episodes=300)
    asked = problem.spec.model_dump() | {"constraints": [{"signal": "downtime", "at_most": {"logged": 0.8}}]}
    solution = cmdpkit.solve(asked, log, options={"confidence": 0.9})
    trial = solution.trial()
    report = trial.add(cmdpkit.sample_log(problem, solution.policy, episodes=500, seed=1))
    [own], [fresh] = solution.result.certificate.constraints, report.certificate.constraints
    assert (fresh.at_most, report.certificate.confidence) == (own.at_most, 0.9)
    assert (report.adherence.follows, report.episodes) == (True, 500)
    with pytest.raises(InputError, match="learned from these rows"):
        trial.add(log)
    with pytest.raises(InputError, match="each budget as a number"):
        Trial(asked, solution.policy)


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([], "at least one episode"),
        ([{"states": ["open"], "actions": ["calm"], "signals": {"gain": [0]}}], "lacks the signal 'cost'"),
        (
            [{"states": [{"load": 1}], "actions": ["calm"], "signals": {"gain": [0], "cost": [0]}}],
            "reads 'state'",
        ),
        ([{"state": "open", "action": "calm", "next_state": "shut", "gain": 0, "cost": 0}] * 9, "no order"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(episodes, message):
    trial = Trial(spec(1, DISCOUNTED), POLICY)
    with pytest.raises(InputError, match=message):
        trial.add(episodes)
    assert trial.report().episodes == 0
