"""Decisions and fallbacks, without the service."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import cmdpkit
from cmdpkit import InputError, decide
from cmdpkit.examples.machine import machine
from tests.in_use.shop import CHANCES, POLICY

RULES = cmdpkit.read_policy([{"when": "load > 1", "action": "calm"}, {"when": "load <= 1", "action": "bold"}])
BY_STEP = cmdpkit.read_policy([{"state": 7, "step": at, "action": each} for at, each in enumerate("ab")])


def test_each_action_is_drawn_as_often_as_its_propensity_says():
    decisions = decide(POLICY, [{"state": "open"}] * 20_000, rng=0)
    assert {each.action: each.propensity for each in decisions} == CHANCES
    assert Counter(each.action for each in decisions)["bold"] == pytest.approx(5000, abs=250)
    assert decide(POLICY, []) == []


@pytest.mark.parametrize(
    ("policy", "rows", "cause"),
    [
        (POLICY, [{"state": "open"}, {"state": "new"}], "state 'new'"),
        (RULES, pd.DataFrame({"load": [2, None]}), "'load' is missing"),
    ],
)
def test_an_unknown_state_takes_the_fallback_and_says_so_or_is_named(policy, rows, cause):
    known, unknown = decide(policy, rows, fallback="wait")
    assert known.model_dump().keys() == {"action", "propensity"}
    assert unknown.model_dump() == {"action": "wait", "propensity": 1, "fallback": True}
    with pytest.raises(InputError, match=f"{cause}.*no fallback") as refusal:
        decide(policy, rows)
    assert refusal.value.row == 2


@pytest.mark.parametrize("row", [{}, {"step": 2}, {"step": -1}, {"step": 0.5}, {"step": "x"}, {"step": None}])
def test_a_bad_step_never_takes_the_fallback(row):
    assert decide(BY_STEP, [{"state": 7.0, "step": "1"}], fallback="a", horizon=2)[0].action == "b"
    with pytest.raises(InputError, match="step"):
        decide(BY_STEP, [{"state": 7} | row], fallback="a", horizon=2)


def test_a_single_decision_needs_no_step():
    for rows in ([{"state": 7}], pd.DataFrame({"state": [7]})):
        assert decide(BY_STEP, rows, horizon=1)[0].action == "a"


def test_evaluating_a_partial_policy_judges_it_with_its_fallback():
    problem, rows = machine(), [{"state": "good", "action": "run"}]
    whole = rows + [{"state": state, "action": "repair"} for state in ("worn", "failing", "broken")]

    def evaluated(rows, fallback):
        asked = cmdpkit.Problem(problem.spec.model_copy(update={"fallback": fallback}), problem.transitions)
        return cmdpkit.solve(asked, policy=cmdpkit.read_policy(rows)).result

    assert evaluated(rows, "repair") == evaluated(whole, None) != evaluated(rows, "run")
    with pytest.raises(InputError, match="no action for state 'worn'"):
        evaluated(rows, None)
    with pytest.raises(InputError, match="the fallback 'repiar' is not one of"):
        evaluated(rows, "repiar")


def rare_trap(rng, chance, rows):
    """`bold` may lead to a state that is never left. There the fallback has the greatest cost, for ever."""
    is_bold = rng.random(rows) < 0.5
    trapped = is_bold & (rng.random(rows) < chance)
    columns = {
        "state": "open",
        "action": np.where(is_bold, "bold", "calm"),
        "gain": 1.0 * is_bold,
        "cost": 0.0,
    }
    return pd.DataFrame(columns).assign(next_state=np.where(trapped, "trap", "open"))


@pytest.mark.parametrize(
    "prices", [None, {"cost": {"calm": 0, "bold": 0, "alarm": 1}}], ids=["ranges", "prices"]
)
def test_a_bound_from_a_log_covers_the_fallback_in_a_state_that_the_log_never_shows(prices):
    chance, gamma, asked = 0.002, 0.9, {"maximize": "gain", "initial": {"open": 1}, "fallback": "alarm"}
    asked |= {"criterion": {"type": "discounted", "gamma": gamma}, "actions": ["calm", "bold", "alarm"]}
    asked |= {"constraints": [{"signal": "cost", "at_most": 5}], "ranges": {"cost": [0, 1]}, "prices": prices}
    frames = [rare_trap(np.random.default_rng(seed), chance, 1000) for seed in range(20)]
    unseen = [frame for frame in frames if "trap" not in frame.next_state.values]
    assert len(unseen) >= 4
    for frame in unseen:
        solution = cmdpkit.solve(asked, frame)
        assert solution.decide([{"state": "trap"}])[0].action == "alarm"
        chances = solution.policy.probabilities("open")
        falls = chance * chances.get("bold", 0)
        cost = (chances.get("alarm", 0) + gamma * falls / (1 - gamma)) / (1 - gamma * (1 - falls))
        [report] = solution.result.certificate.constraints
        assert report.verdict == "certified"
        assert 0.1 < cost <= report.bound


def test_a_bound_on_rules_covers_the_fallback_where_no_rule_holds():
    rng = np.random.default_rng(0)
    load, is_bold = rng.random(4000), rng.random(4000) < 0.5
    frame = pd.DataFrame({"load": load, "action": np.where(is_bold, "bold", "calm"), "cost": 1.0 * is_bold})
    asked = {"criterion": {"type": "finite_horizon", "horizon": 1}, "maximize": "cost", "fallback": "bold"}
    asked |= {"constraints": [{"signal": "cost", "at_most": 0.1}], "ranges": {"cost": [0, 1]}}
    rules = cmdpkit.read_policy([{"when": "load <= 0.7", "action": "calm"}])
    solution = cmdpkit.solve(asked, cmdpkit.read_log(frame, features=["load"]), policy=rules)
    [report] = solution.result.certificate.constraints
    assert (report.verdict, report.value) == ("violated", pytest.approx(0.3, abs=0.03))
    assert solution.decide([{"load": 0.9}])[0].action == "bold"
