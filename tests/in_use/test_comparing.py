"""Comparisons, against shares that can be counted by hand."""

import pandas as pd
import pytest

from cmdpkit import InputError, compare, read_log, read_policy
from tests.api.inputs import ALWAYS_SLOW, problem

COUNTS = {("dry", "slow"): 60, ("dry", "fast"): 20, ("wet", "slow"): 2, ("wet", "fast"): 18}
LOG = pd.DataFrame(
    [{"state": s, "action": a, "pay": 1} for (s, a), count in COUNTS.items() for _ in range(count)]
)
SLOW = read_policy(ALWAYS_SLOW)


def rules(*pairs):
    return read_policy([{"when": when, "action": action} for when, action in pairs])


def test_states_are_ranked_by_their_share_times_their_difference():
    found = compare(SLOW, data=LOG)
    assert [(each.state, each.rows) for each in found.situations] == [("dry", 80), ("wet", 20)]
    assert [each.difference for each in found.situations] == pytest.approx([0.25, 0.9])
    assert found.situations[1].other == pytest.approx({"fast": 0.9, "slow": 0.1})
    assert found.difference == pytest.approx(0.38)
    assert {each.action: each.other for each in found.actions} == pytest.approx({"fast": 0.38, "slow": 0.62})
    assert "38.0%" in str(found)
    assert (len(compare(SLOW, data=LOG, limit=1).situations), compare(SLOW, SLOW, data=LOG).total) == (1, 0)


def test_a_state_that_one_policy_lacks_takes_the_fallback_or_differs_wholly():
    partial = read_policy(ALWAYS_SLOW[:1])
    [wet] = compare(partial, SLOW, data=LOG).situations
    assert (wet.state, wet.policy, wet.difference) == ("wet", {}, 1)
    assert compare(partial, SLOW, data=LOG, problem=problem(fallback="slow")).total == 0


def test_with_no_log_the_model_gives_the_discounted_visits():
    other = read_policy([{"state": "dry", "action": "slow"}, {"state": "wet", "action": "fast"}])
    found = compare(SLOW, other, problem=problem(initial={"dry": 1}))
    # Half of the steps after the first are wet.
    assert (found.weighted_by, found.difference) == ("model", pytest.approx(0.9 / 2))
    with pytest.raises(InputError, match="needs a log or a model"):
        compare(SLOW, other)


def test_a_policy_that_changes_with_time_is_compared_step_by_step():
    rows = [
        {"state": state, "step": step, "action": "fast" if (state, step) == ("wet", 1) else "slow"}
        for state in ("dry", "wet")
        for step in (0, 1)
    ]
    asked = problem(criterion={"type": "finite_horizon", "horizon": 2})
    [found] = compare(read_policy(rows), SLOW, problem=asked).situations
    assert (found.state, found.step, found.share) == ("wet", 1, pytest.approx(0.25))


def test_two_sets_of_rules_differ_where_their_rules_overlap():
    frame = pd.DataFrame({"load": range(100), "action": "run", "pay": 1})
    one, other = (rules((f"load > {edge}", "slow"), (f"load <= {edge}", "run")) for edge in (59, 79))
    [found] = compare(one, other, data=frame).situations
    assert (found.when, found.other_when, found.share) == ("load > 59", "load <= 79", pytest.approx(0.2))
    assert compare(one, data=frame).difference == pytest.approx(0.4)
    with pytest.raises(InputError, match="reads 'load', but the log has states"):
        compare(one, data=read_log(LOG))
