import pandas as pd
import pytest

import cmdpkit
from cmdpkit.examples.machine import machine
from tests.harness.files import GAMBLE, LOG, PROBLEM


def test_a_dict_with_a_model_is_planned():
    solution = cmdpkit.solve(GAMBLE)
    assert solution.result.objective.value == pytest.approx(3)
    assert solution.policy.probabilities("here") == pytest.approx({"bold": 0.25, "calm": 0.75})


def test_a_data_frame_gives_the_same_result_as_its_file():
    from_file = cmdpkit.solve(PROBLEM, LOG)
    assert cmdpkit.solve(PROBLEM, pd.read_csv(LOG)).result == from_file.result
    assert [point["index"] for point in from_file.curves] == list(range(len(from_file.curves)))
    assert from_file.curves


def test_a_given_policy_is_evaluated():
    always_bold = pd.DataFrame({"state": ["here"], "action": ["bold"], "probability": [1.0]})
    result = cmdpkit.solve(GAMBLE, policy=always_bold).result
    assert (result.outcome, result.certificate.verdict) == ("evaluated", "violated")
    assert result.certificate.constraints[0].value == pytest.approx(2)


def test_a_result_prints_its_verdict_first():
    solution = cmdpkit.solve(GAMBLE)
    assert repr(solution).startswith(solution.result.certificate.reason)
    assert "gain = 3 (exact)" in repr(solution)


def test_a_violated_budget_is_printed_however_many_are_kept():
    kept = [{"signal": "gain", "at_least": -limit} for limit in range(40)]
    always_bold = pd.DataFrame({"state": ["here"], "action": ["bold"], "probability": [1.0]})
    result = cmdpkit.solve(GAMBLE | {"constraints": kept + GAMBLE["constraints"]}, policy=always_bold).result
    assert any(line.startswith("risk at most 0.5") for line in str(result).splitlines())


def test_a_log_and_a_model_become_tables_that_read_back():
    problem = machine()
    log = cmdpkit.sample_log(problem, episodes=40)
    again = cmdpkit.read_log(pd.DataFrame(log.columns()))
    assert again.columns() == log.columns()
    rebuilt = cmdpkit.read_problem(problem.spec.model_dump(), pd.DataFrame(problem.transitions.columns()))
    assert cmdpkit.solve(rebuilt).result == cmdpkit.solve(problem).result


def test_an_unknown_option_is_refused_by_name():
    with pytest.raises(cmdpkit.InputError) as refusal:
        cmdpkit.solve(PROBLEM, LOG, options={"confidense": 0.9})
    assert refusal.value.field == "options.confidense"


def test_every_public_name_resolves_to_itself():
    assert [getattr(cmdpkit, name).__name__ for name in cmdpkit.__all__] == cmdpkit.__all__
