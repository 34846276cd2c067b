import json

import pytest

import cmdpkit
from tests.harness.files import GAMBLE, LOG, PROBLEM

SPEC = json.loads(PROBLEM.read_text())
STATES = ["good", "worn", "failing", "broken"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"initial": {"Good": 1}}, "'Good'.*'good'"),
        ({"terminal": ["BROKEN"]}, "'BROKEN'.*'broken'"),
        ({"allowed": {"Worn": ["repair"]}}, "'Worn'.*'worn'"),
        ({"allowed": {"wron": ["repair"]}}, "'wron'.*leaves out"),
        ({"allowed": {"worn": ["Repair"]}}, "'Repair'.*'repair'"),
    ],
)
def test_a_mistyped_label_in_the_spec_is_refused(fields, named):
    with pytest.raises(cmdpkit.InputError, match=named) as refusal:
        cmdpkit.solve(SPEC | fields, LOG)
    assert refusal.value.field in fields


def test_a_mistyped_terminal_state_of_a_model_is_refused():
    with pytest.raises(cmdpkit.InputError, match=r"'Here'.*'here'"):
        cmdpkit.read_problem(GAMBLE | {"terminal": ["Here"]})


@pytest.mark.parametrize(
    "fields",
    [
        {"terminal": ["exploded"]},
        {"allowed": {state: ["run", "repair"] for state in [*STATES, "flooded"]}},
        {"states": [*STATES, "Worn"], "allowed": {"Worn": ["repair"]}},
    ],
)
def test_a_real_state_that_the_log_never_shows_is_accepted(fields):
    assert cmdpkit.solve(SPEC | fields, LOG).result.certificate.verdict == "certified"
