"""Specs and labels, and how a problem and a log are checked against each other."""

import json

import pytest

from cmdpkit.common.labels import in_natural_order, to_label
from cmdpkit.data.spec import Budget, Spec
from cmdpkit.errors import InputError, LimitError
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.problems import read_problem
from cmdpkit.tasks.instance import build_instance
from tests.tables.helpers import CLEAN_LOG, SPEC, instance_of


@pytest.mark.parametrize(
    ("value", "label"),
    [(3, "3"), (3.0, "3"), (" 3.0 ", "3"), (-0.0, "0"), ("07", "07"), ("07.0", "07.0"), ("250.10", "250.10")],
)
def test_only_a_whole_number_has_several_spellings(value, label):
    assert to_label(value) == label


def test_natural_order_puts_numbers_first_and_by_value():
    assert in_natural_order(["b", "10", "9", "a", "9"]) == ("9", "10", "a", "b")


def test_a_constraint_with_two_limits_is_two_budgets():
    spec = Spec.parse(SPEC | {"constraints": [{"signal": "cost", "at_most": 2, "at_least": 0}]})
    assert spec.budgets == (Budget("cost", 1, 2), Budget("cost", -1, 0))
    assert spec.signals == ("reward", "cost")
    assert Spec.parse(json.loads(spec.model_dump_json())) == spec


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"constraint": []}, "constraint"),
        ({"constraints": None}, "constraints"),
        ({"constraints": [{"signal": "cost"}]}, "constraints.0"),
        ({"constraints": [{"signal": "cost", "at_most": 1, "at_least": 2}]}, "constraints.0"),
        *(
            ({"constraints": [{"signal": "cost", "at_most": limit}]}, "constraints.0.at_most")
            for limit in (float("nan"), float("inf"), "1,5", True)
        ),
        ({"criterion": {"type": "discounted", "gamma": 1}}, "criterion.discounted.gamma"),
        ({"criterion": {"type": "finite_horizon", "horizon": 10**9}}, "criterion.finite_horizon.horizon"),
        ({"states": [3, "3.0"]}, "states"),
        ({"states": 10**9}, "states.count"),
        ({"initial": {"3": 0.5, "3.0": 0.5}}, "initial"),
        ({"initial": {"a": -1}}, "initial.a"),
        ({"ranges": {"cost": [1, 0]}}, "ranges"),
        ({"minimize": "cost"}, None),
    ],
)
def test_a_wrong_spec_names_its_field(fields, field):
    with pytest.raises(InputError) as refusal:
        read_problem(json.dumps(SPEC | fields).encode())
    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            b'{"constraints": [{"signal": "c", "at_most": 1}], "constraints": []}',
            "'constraints' appears twice",
        ),
        (b'{"name": "a",\n}', "line 2, column 1|line 1, column 13"),
        (b"", "not valid JSON"),
        (b"[]", "must be a JSON object"),
        ('{"name": "é"}'.encode("cp1252"), "UTF-8"),
    ],
)
def test_wrong_json_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        read_problem(content)


def test_too_many_pairs_are_refused_before_they_are_built():
    with pytest.raises(LimitError, match="pairs"):
        read_problem(SPEC | {"states": 10_000, "actions": 10_000})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"states": [3, 7, "NA"]}, "the state '07', which is not one of"),
        ({"actions": ["run"]}, "the action 'repair', which is not one of"),
        ({"ranges": {"reward": [0, 2000]}}, "reward = -0.125 at state 'NA'"),
        ({"constraints": [{"signal": "cost", "at_most": 1}]}, "unknown signal 'cost'"),
        ({"initial": None}, "30 episodes or more, and the log has 2"),
        ({"allowed": {"NA": []}}, "'NA' has no allowed action"),
    ],
)
def test_a_log_that_does_not_fit_its_problem_is_refused(log_from, fields, message):
    with pytest.raises(InputError, match=message):
        instance_of(log_from(CLEAN_LOG), **fields)


def test_a_state_that_is_only_a_successor_is_terminal_only_if_declared():
    log = read_log([{"state": "a", "action": "x", "next_state": "b", "Reward": 1}])
    assert instance_of(log).log.terminated.tolist() == [False]
    assert instance_of(log, terminal=["b"]).log.terminated.tolist() == [True]


def test_initial_is_estimated_from_the_first_states():
    rows = [
        {"episode": episode, "state": "ab"[episode < 10], "action": 0, "next_state": "c", "reward": 0}
        for episode in range(40)
    ]
    assert build_instance(read_problem(SPEC), read_log(rows)).initial.tolist() == [0.75, 0.25, 0]
