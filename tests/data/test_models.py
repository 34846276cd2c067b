"""From a spec and a table of transitions to a checked model."""

import json

import numpy as np
import pytest

from cmdpkit.errors import InputError
from cmdpkit.tables.problems import read_problem
from tests.tables.helpers import SPEC, saved

HEADER = "state,action,next_state,probability,reward\n"
LOOP = HEADER + "a,x,a,1,0\n"
INLINE = [{"state": 3.0, "action": "x", "next_state": "3", "probability": 1, "reward": 0.1 + 0.2}]


def pairs(problem):
    space = problem.space()
    return [
        (space.states[state], space.actions[action])
        for state, action in zip(space.pair_state, space.pair_action, strict=True)
    ]


def test_rounded_probabilities_are_renormalised_with_a_note(problem_from):
    problem = problem_from(HEADER + "".join(f"a,x,{to},0.3333,3\n" for to in "abc"), terminal=["b", "c"])
    assert problem.model.at(0).probability == pytest.approx([1 / 3] * 3, abs=1e-15)
    assert problem.model.at(0).ending == pytest.approx([2 / 3])
    assert "renormalised" in problem.notes[0]


def test_a_pair_with_no_probability_is_unavailable(problem_from):
    assert pairs(problem_from(LOOP + "a,y,a,0,100\na,y,b,0,100\n")) == [("a", "x")]


def test_a_repeated_successor_adds_up_and_weights_its_signals(problem_from):
    dynamics = problem_from(HEADER + "a,x,a,0.75,-1\na,x,a,0.25,-100\n").model.at(0)
    assert dynamics.successors.toarray().tolist() == [[1]]
    assert dynamics.mean("reward").tolist() == [-25.75]


def test_gaps_in_ids_create_nothing(problem_from):
    problem = problem_from(HEADER + "".join(f"9,{action},9,1,0\n" for action in (20, 0, 5)))
    assert pairs(problem) == [("9", "0"), ("9", "5"), ("9", "20")]


def test_probabilities_may_be_in_per_cent(problem_from):
    problem = problem_from("state;action;next_state;probability;reward\na;x;a;12,5 %;8\na;x;a;87,5%;0\n")
    assert problem.model.at(0).mean("reward").tolist() == [1]


@pytest.mark.parametrize("name", ["terminated", "done"])
def test_an_ending_needs_no_next_state(problem_from, name):
    dynamics = problem_from(f"{HEADER[:-1]},{name}\na,x,a,0.75,1,no\na,x,,0.25,1,yes\n").model.at(0)
    assert (dynamics.ending.tolist(), dynamics.successors.sum()) == ([0.25], 0.75)


def test_a_model_may_change_with_time(problem_from):
    text = "step," + HEADER + "1,a,x,a,1,7\n0,a,x,a,1,5\n"
    model = problem_from(text, criterion={"type": "finite_horizon", "horizon": 2}).model
    assert [model.at(step).mean("reward")[0] for step in (0, 1)] == [5, 7]
    with pytest.raises(InputError, match="no rows for step 2"):
        problem_from(text, criterion={"type": "finite_horizon", "horizon": 3})
    with pytest.raises(InputError, match="needs the finite_horizon criterion"):
        problem_from(text)
    with pytest.raises(InputError, match="row 2, column 'step': a step must be a whole number"):
        problem_from(text.replace("1,a", "0.5,a"))


def test_allowed_narrows_the_model(problem_from):
    assert pairs(problem_from(LOOP + "a,y,a,1,0\n", allowed={"a": ["y"]})) == [("a", "y")]


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        (HEADER + "worn,run,worn,0.9,0\n", {}, "state 'worn', action 'run': probabilities sum to 0.9,"),
        (HEADER + "a,x,a,1.5,0\na,x,a,-0.5,0\n", {}, "row 3, column 'probability': .* negative"),
        (HEADER + "a,x,a,,0\n", {}, "row 2, column 'probability'"),
        (HEADER + "a,x,a,1,\n", {}, "row 2, column 'reward'"),
        (HEADER + "a,x,,1,0\n", {}, "row 2, column 'next_state'"),
        (HEADER + "a,x,b,1,0\n", {}, "state 'b' can be reached but has no action"),
        ("state,action,next_state,reward\na,x,a,0\n", {}, "no probability column"),
        (LOOP, {"states": ["b"]}, "the state 'a', which is not one of"),
        (LOOP, {"actions": ["x", "y"], "allowed": {"a": ["y"]}}, "no state|no probability"),
        (LOOP, {"initial": {"b": 1}}, "the state 'b'"),
        (LOOP, {"initial": {"a": 0.5}}, "sum to 0.5"),
        (LOOP, {"maximize": "profit"}, "unknown signal 'profit'"),
        (LOOP, {"ranges": {"reward": [1, 2]}}, "outside its declared range"),
        (LOOP, {"transitions": INLINE}, "takes no table as well"),
    ],
)
def test_a_wrong_model_is_refused_with_the_cause(problem_from, text, fields, message):
    with pytest.raises(InputError, match=message):
        problem_from(text, **fields)


def test_a_spec_may_be_fields_bytes_or_a_file(tmp_path):
    fields = SPEC | {"transitions": INLINE}
    content = b"\xef\xbb\xbf" + json.dumps(fields).encode()
    for spec in (fields, content, saved(tmp_path, content), str(tmp_path / "table")):
        problem = read_problem(spec)
        assert pairs(problem) == [("3", "x")]
        assert problem.model.at(0).mean("reward")[0] == 0.1 + 0.2
    assert "transitions" in fields


def test_the_columns_of_a_model_can_be_mapped():
    rows = [{"von": 0, "action": 0, "nach": 0, "probability": 1, "Gewinn": 4}]
    problem = read_problem(SPEC, rows, columns={"state": "von", "next_state": "nach", "reward": "Gewinn"})
    assert np.array_equal(problem.model.at(0).mean("reward"), [4])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no rows"),
        ([[0, 0, 0, 1]], "row 1 must be an object"),
        ([*INLINE, {"state": 3, "action": "y", "next_state": 3, "probability": 1}], "row 2, column 'reward'"),
        ([INLINE[0] | {"reward": float("nan")}], "row 1, column 'reward'"),
        ([INLINE[0] | {"reward": "1,000"}], "not a number"),
        ([INLINE[0] | {"state": "\ud800"}], "not valid Unicode"),
    ],
)
def test_wrong_inline_rows_are_refused(rows, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_problem(SPEC | {"transitions": rows})
    assert refusal.value.field == "transitions"
