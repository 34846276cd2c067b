"""The pages on a policy in use and on live learners run as they are written."""

import json
import subprocess

import pandas as pd

import cmdpkit
from cmdpkit.examples.machine import machine
from tests.manual.test_pages import blocks, reader  # noqa: F401

PAGE = "docs/in-use.md"


def test_the_loop_runs_in_python_over_http_and_in_a_shell(reader, service, monkeypatch, capsys):  # noqa: F811
    monkeypatch.setenv("CMDPKIT_URL", service.url)
    monkeypatch.setenv("CMDPKIT_API_KEY", service.key)
    policy = cmdpkit.solve("problem.json", "log.csv").policy
    policy.to_frame().to_csv("policy.csv", index=False)
    for week in (1, 2):
        played = cmdpkit.sample_log(machine(), policy, episodes=50, seed=week)
        pd.DataFrame(played.columns()).to_csv(f"week-{week}.csv", index=False)

    exec("".join(blocks(PAGE, "python")), names := {})
    names["client"].close()
    printed = capsys.readouterr().out
    assert (printed.count("On 50 episodes"), "differs from the other policy" in printed) == (2, True)

    rows, _, batch = map(json.loads, blocks(PAGE, "json"))
    job = f"/v1/jobs/{names['job'].id}"
    assert "state 'flooded'" in service.http.post(f"{job}/decisions", json=rows).json()["detail"]
    assert service.http.post(f"{job}/trial/episodes", json=batch).json()["episodes"] == 51

    printed = subprocess.check_output(["sh", "-ec", "".join(blocks(PAGE, "sh"))], text=True)
    assert ("On 100 episodes" in printed, "differs from the logged behaviour" in printed) == (True, True)


def test_the_live_learner_is_certified(capsys):
    exec(blocks("docs/online.md", "python")[1], {})
    assert capsys.readouterr().out == "certified\n"
