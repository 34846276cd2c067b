"""Reading a policy, acting by it, and writing it as CSV."""

import csv
import io

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cmdpkit.common.labels import to_label
from cmdpkit.errors import InputError
from cmdpkit.tables.policies import read_policy
from cmdpkit.tables.problems import read_problem
from cmdpkit.tables.writing import csv_chunks
from cmdpkit.tasks.instance import build_instance
from tests.tables.helpers import SPEC, saved

POLICY = "state,action,probability\nworn,run,0.25\ngood,run,1\nworn,repair,0.75\ngood,repair,0\n"
FIELDS = SPEC | {"states": ["good", "worn"], "actions": ["run", "repair"], "initial": {"good": 1}}


def test_a_policy_acts_by_its_probabilities(tmp_path):
    policy = read_policy(saved(tmp_path, POLICY))
    rng = np.random.default_rng(0)
    assert policy.probabilities("good") == {"run": 1}
    assert np.mean([policy.act("worn", rng=rng) == "run" for _ in range(1000)]) == pytest.approx(
        0.25, abs=0.05
    )
    assert build_instance(read_problem(FIELDS), policy=policy).policy.tolist() == [1, 0, 0.25, 0.75]
    assert list(read_policy(policy.to_frame()).rows()) == list(policy.rows())
    with pytest.raises(InputError, match="no action for state 'new'"):
        policy.act("new")


def test_a_policy_may_be_certain_and_change_with_time(tmp_path):
    policy = read_policy(saved(tmp_path, "Step;State;Action\n1;3,0;repair\n0;3,0;run\n"))
    assert [policy.act(3, step) for step in (0, 1)] == ["run", "repair"]
    with pytest.raises(InputError, match="needs the step"):
        policy.act(3)


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        (POLICY.replace("0.75", "0.65"), {}, "state 'worn': probabilities sum to 0.9"),
        (POLICY.replace("probability", "share"), {}, "no probability column was recognised"),
        (POLICY.replace("0.75", ""), {}, "row 4, column 'probability'"),
        ("state,action\ngood,run\n", {}, "no action for state 'worn'"),
        ("step,state,action\n0,good,run\n0,worn,run\n", {}, "needs the finite_horizon criterion"),
        (POLICY.replace("worn", "Worn"), {}, "the state 'Worn'"),
        (POLICY, {"allowed": {"worn": ["repair"]}}, "'run' in state 'worn', where it is not allowed"),
    ],
)
def test_a_wrong_policy_is_refused_with_the_cause(tmp_path, text, fields, message):
    with pytest.raises(InputError, match=message):
        build_instance(read_problem(FIELDS | fields), policy=read_policy(saved(tmp_path, text)))


def test_no_written_cell_is_a_formula():
    labels = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "-1+A1", "-1", "it's"]
    text = "".join(csv_chunks({"=name": labels, "value": [-0.1, None, 1e-300, 2, 3, 4, 5, 6]}))
    first, second = zip(*csv.reader(io.StringIO(text)), strict=True)
    assert first == ("'=name", "'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "'\t=1", "'-1+A1", "-1", "it's")
    assert second[:4] == ("value", "-0.1", "", "1e-300")


LABELS = st.text("=+-@'\",;|\t\r\n .01e#é", min_size=1, max_size=6).map(to_label).filter(bool)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(LABELS, min_size=1, max_size=5, unique=True), LABELS, st.floats(1e-300, 0.5))
@example(["1e+05", "'1e+05", "'=1", "=1", "-0"], "1e+05", 1 / 3)
@example(["state", "total"], "action", 0.1)
@example(["-0", "0"], "1,0", 0.1)
@example(["a,1\nb,2"], "go", 0.1)
def test_a_download_reads_back_unchanged(tmp_path_factory, states, action, chance):
    rows = [(state, *choice) for state in states for choice in ((action, chance), ("other", 1 - chance))]
    columns = dict(zip(("state", "action", "probability"), zip(*rows, strict=True), strict=True))
    path = saved(tmp_path_factory.getbasetemp(), "".join(csv_chunks(columns)).encode())
    assert sorted(tuple(row.values()) for row in read_policy(path).rows()) == sorted(rows)
