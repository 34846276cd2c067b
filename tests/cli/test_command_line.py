import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from gymnasium.spaces import Discrete

from cmdpkit import read_policy, sample_log
from cmdpkit.cli import app, main
from cmdpkit.examples.machine import machine
from tests.harness.files import GAMBLE, LOG, PROBLEM
from tests.tables.helpers import SPEC, ward
from tests.tables.writers import save_with_minari


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command in a folder that holds gamble.json. Gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gamble.json").write_text(json.dumps(GAMBLE))

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["cmdpkit", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return command


@pytest.fixture(params=["solve", "remote solve"])
def solve(request, run, monkeypatch):
    if request.param != "solve":
        connect(request.getfixturevalue("service"), monkeypatch)
    return lambda *arguments: run(*request.param.split(), *arguments)


def connect(service, monkeypatch):
    monkeypatch.setenv("CMDPKIT_URL", service.url)
    monkeypatch.setenv("CMDPKIT_API_KEY", service.key)


def test_a_trial_and_a_comparison_run_here_and_on_a_service(run, service, monkeypatch):
    connect(service, monkeypatch)
    job_id = run("remote", "solve", PROBLEM, "--data", LOG, "--detach")[1].strip()
    Path("result.json").write_text(run("remote", "result", job_id, "--policy", "policy.csv", "--json")[1])
    asked = json.loads(PROBLEM.read_text()) | {"constraints": [{"signal": "downtime", "at_most": "logged"}]}
    Path("logged.json").write_text(json.dumps(asked))
    for seed in (1, 2):
        played = sample_log(machine(), read_policy("policy.csv"), episodes=40, seed=seed)
        pd.DataFrame(played.columns()).to_csv(f"week-{seed}.csv", index=False)
    weeks = "--data", "week-1.csv", "--data", "week-2.csv"

    here = run("trial", "logged.json", "policy.csv", *weeks, "--result", "result.json", "--require-certified")
    assert here[:2] == run("remote", "trial", job_id, *weeks, "--require-certified")[:2]
    assert (here[0], here[1].startswith("On 80 episodes")) == (3, True)
    _, again, notes = run("remote", "trial", job_id, *weeks, "--json")
    assert (json.loads(again)["episodes"], "week-1.csv had been counted already" in notes) == (80, True)
    afresh = run("remote", "trial", job_id, "--afresh", "-o", "confidence=0.9", "--json")[1]
    assert json.loads(afresh)["certificate"]["confidence"] == 0.9
    assert run("trial", "logged.json", "policy.csv", *weeks)[0] == 2

    compared = run("compare", "policy.csv", "--data", LOG)[:2]
    assert compared == run("remote", "compare", job_id)[:2]
    assert "differs from the logged behaviour" in compared[1]


def test_json_is_all_that_is_printed_and_the_policy_is_saved(solve):
    code, output, _ = solve("gamble.json", "--json", "--policy", "out.csv")
    assert code == 0
    assert json.loads(output)["objective"]["value"] == pytest.approx(3)
    saved = pd.read_csv("out.csv").set_index("action")["probability"].to_dict()
    assert saved == pytest.approx({"bold": 0.25, "calm": 0.75})


def test_a_log_is_learned_from_with_its_own_column_names_and_options(solve):
    pd.read_csv(LOG).rename(columns={"action": "choice"}).to_csv("own.csv", index=False)
    code, output, _ = solve(PROBLEM, "--data", "own.csv", "--column", "action=choice", "-o", "confidence=0.9")
    assert code == 0
    assert output.splitlines()[0].endswith("with 90% confidence.")


def test_a_repair_to_an_input_is_shown(solve, tmp_path):
    (tmp_path / "rounded.json").write_text(json.dumps(GAMBLE | {"initial": {"here": 0.9999}}))
    assert "renormalised" in solve("rounded.json", "--json")[2]


def test_a_script_can_insist_on_a_certificate(solve, tmp_path):
    (tmp_path / "bold.csv").write_text("state,action,probability\nhere,bold,1\n")
    assert solve("gamble.json", "--require-certified")[0] == 0
    assert solve("gamble.json", "--evaluate", "bold.csv")[0] == 0
    assert solve("gamble.json", "--evaluate", "bold.csv", "--require-certified")[0] == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gamble.json", "--algorithm", "dpdl"], "needs a dataset"),
        (["gamble.json", "-o", "psi"], "NAME=VALUE"),
        (["gamble.json", "--policy", "gamble.json"], "overwrite"),
        (["gamble.json", "--policy", "absent/out.csv"], "does not exist"),
        (["absent.json"], "does not exist"),
        ([PROBLEM, "--data", LOG, "--data", LOG], "holds the same rows as file 1"),
        ([PROBLEM, "--data", LOG, "--column", "state=x", "--column", "state=state"], "gives state twice"),
        ([PROBLEM, "--data", LOG, "-o", "confidence=0.99", "--option=confidence=0.9"], "confidence twice"),
        (["gamble.json", "-o", 'any={"a": 1, "a": 2}'], "gives a twice"),
        (["gamble.json", "--last-row", "terminated"], "applies only to a log"),
        (["gamble.json", "--column", "state=x"], "applies only to a table"),
    ],
)
def test_bad_input_is_named_and_exits_with_2(solve, arguments, cause):
    code, output, errors = solve(*arguments)
    assert (code, output) == (2, "")
    assert cause in errors


def options_with_one_value(command, path=()):
    for name, each in getattr(command, "commands", {}).items():
        yield from options_with_one_value(each, (*path, name))
    for option in command.params:
        if option.param_type_name == "option" and not option.is_flag and not option.multiple:
            yield *path, option.opts[0]


@pytest.mark.parametrize("words", list(options_with_one_value(typer.main.get_command(app))), ids=" ".join)
def test_a_second_value_for_any_option_is_refused(run, words):
    # With --help, a command that let the repeat by would still start nothing.
    code, _, errors = run(*words, "1", f"{words[-1]}=2", "--help")
    assert (code, errors) == (2, f"Error: {words[-1]} was given 2 times, but takes one value\n")


def test_with_no_log_the_columns_are_the_models(solve, tmp_path):
    spec = dict(GAMBLE)
    pd.DataFrame(spec.pop("transitions")).rename(columns={"action": "bet"}).to_csv("model.csv")
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    output = solve("spec.json", "--transitions", "model.csv", "--column", "action=bet", "--json")[1]
    assert json.loads(output)["objective"]["value"] == pytest.approx(3)


def test_a_column_flag_can_say_that_there_is_no_such_column(run, tmp_path):
    (tmp_path / "own.csv").write_text("state,action,next_state,propensity\na,x,a,0.5\n")
    assert "Propensities run from 0.5" in run("check", "own.csv")[1]
    assert "Signal" in run("check", "own.csv", "--column", "propensity=")[1]


def test_a_detached_job_can_be_listed_and_fetched(run, service, monkeypatch):
    connect(service, monkeypatch)
    job_id = run("remote", "solve", PROBLEM, "--data", LOG, "--detach")[1].strip()
    code, output, _ = run("remote", "result", job_id, "--json", "--curves", "curves.csv")
    assert (code, json.loads(output)["outcome"]) == (0, "learned")
    assert "iteration" in pd.read_csv("curves.csv")
    assert job_id in run("remote", "jobs", "--state", "succeeded")[1]


def test_a_wrong_key_exits_with_1(run, service, monkeypatch):
    monkeypatch.setenv("CMDPKIT_API_KEY", "wrong")
    code, _, errors = run("remote", "cancel", "any", "--url", service.url)
    assert code == 1
    assert "key" in errors


def test_check_shows_what_was_read(run, tmp_path):
    assert "20,000 transitions in 400 episodes" in run("check", LOG)[1]
    assert "a model of 2 rows" in run("check", "gamble.json")[1]
    (tmp_path / "thirds.csv").write_text("state;action;probability\na;x;0,3333\na;y;0,3333\na;z;0,3333\n")
    assert "renormalised" in run("check", "thirds.csv", "--as", "policy")[1]


def test_an_error_about_a_file_names_the_flag_that_mends_it(run, tmp_path):
    (tmp_path / "own.csv").write_text("episode,soil,action\n1,dry,water\n1,wet,wait\n")
    assert "--column" in run("check", "own.csv")[2]
    assert "--last-row" in run("check", "own.csv", "--column", "state=soil")[2]


def test_a_name_cannot_send_control_sequences_to_the_terminal(run, tmp_path):
    (tmp_path / "named.json").write_text(json.dumps(GAMBLE).replace("risk", "\\u001b[2Jrisk"))
    output = run("solve", "named.json")[1]
    assert "\x1b" not in output
    assert "\\x1b[2Jrisk" in output


def test_help_loads_no_heavy_library():
    script = (
        "import sys, cmdpkit.cli; print(*{'numpy', 'pydantic', 'httpx', 'sqlalchemy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_each_tables_columns_can_be_named_and_an_error_gives_its_flag(solve, tmp_path):
    spec = dict(GAMBLE)
    pd.DataFrame(spec.pop("transitions")).rename(columns={"action": "bet"}).to_csv("model.csv")
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    (tmp_path / "judged.csv").write_text("at,action\nhere,calm\n")
    (tmp_path / "log.csv").write_text("state,move,next_state,gain,risk\n" + "here,calm,here,1,0\n" * 40)
    words = ["spec.json", "--transitions", "model.csv", "--evaluate", "judged.csv", "--data", "log.csv"]
    remedies = {
        "--transitions-column": "action=bet",
        "--evaluate-column": "state=at",
        "--column": "action=move",
    }
    for _ in range(3):
        code, _, errors = solve(*words)
        flag = re.search(r"map it with (\S+) '\w+=its name'", errors)[1]
        assert code == 2
        words += [flag, remedies.pop(flag)]
    assert solve(*words)[0] == 0


def test_check_reads_features_from_several_files_and_a_policy_by_its_own_names(run, tmp_path):
    for seed in range(2):
        ward(seed).rename(columns={"unit": "unit, wing"}).to_csv(f"{seed}.csv")
    code, output, _ = run("check", "0.csv", "1.csv", "--features", 'pulse, sedated,"unit, wing"')
    assert (code, "in 24 episodes, from 2 files" in output) == (0, True)
    assert re.search(r"unit, wing +category .*'NA', 'east', 'west'", output)
    (tmp_path / "own.csv").write_text("at,do\na,x\n")
    assert run("check", "own.csv", "--as", "policy", "--column", "state=at", "--column", "action=do")[0] == 0


def test_features_reach_the_reader(solve):
    ward().to_csv("log.csv")
    errors = solve("gamble.json", "--data", "log.csv", "--features", "pulse,pluse")[2]
    assert errors.startswith("Error: --features names 'pluse'")


def test_a_minari_folder_is_a_log(run, solve, tmp_path):
    folder = save_with_minari(tmp_path, "arrow", Discrete(3), np.arange(3), episodes=40)
    assert "80 transitions in 40 episodes" in run("check", folder)[1]
    (tmp_path / "spec.json").write_text(json.dumps(SPEC))
    assert solve("spec.json", "--data", folder)[0] == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("soil,action\ndry,water\n", ["--column 'state=its name'", "list them with --features"]),
        ("episode,state,action\n1,a,x\n", ["set --last-row to"]),
        ("state,action,done\na,x,1\n", ["Map it with --column terminated=done,"]),
        ("state,action,pscore\na,x,7\n", ["say --column propensity="]),
        ("old_state,state,action\na,b,x\n", ["with --column state=old_state --column next_state=state, or"]),
        ("episode,state,action,last_row\n1,a,x,1\n", ["'last_row'", "set --last-row to"]),
    ],
)
def test_messages_name_flags_and_not_the_apis_fields(run, tmp_path, text, words):
    (tmp_path / "own.csv").write_text(text)
    errors = run("check", "own.csv")[2]
    assert [each for each in words if each not in errors] == []
    assert not re.search(r"in columns|in features|[{}]| last_row", errors)


def test_accents_pass_through_an_ascii_locale(tmp_path):
    (tmp_path / "log.csv").write_text("état,action,next_state\nusé,réparer,neuf\n", encoding="utf-8")
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
    command = [
        sys.executable,
        "-m",
        "cmdpkit",
        "check",
        tmp_path / "log.csv",
        "--column",
        "state=état".encode(),
    ]
    assert b"'us\\xe9'" in subprocess.check_output(command, env=os.environ | plain)
