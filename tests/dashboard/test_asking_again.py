"""A second question, a second file and a second try: nothing that was said is lost or changed."""

import json
import os
import re

import pytest
from playwright.sync_api import expect

from cmdpkit.examples.machine import OUTCOMES
from tests.dashboard.browser import (
    ask_about_downtime,
    ask_again,
    choose,
    drop,
    field,
    finished_job,
    press,
)
from tests.dashboard.inputs import (
    LOG_COLUMNS,
    MODEL_COLUMNS,
    add_file,
    csv_file,
    example,
    log_rows,
    machine_spec,
    never_repair,
    newest,
    on_machine_log,
    plan,
    spec_of,
)

STANDARD = {"confidence": 0.999, "basis": "finite_sample"}
OWN_NAMES = ("unit", "condition", "decision", "profit", "downtime")


def run_with_budget(page, service, first, budget):
    ask_again(page, first)
    field(page, "Budget").first.fill(budget)
    press(page, "Run the job")
    return finished_job(page, service, first["id"])


@pytest.mark.parametrize("algorithm", ["evaluate", "dpdl", "frontier", "plan", "uopt-rpgpd"])
def test_changing_a_budget_changes_nothing_else(page, service, algorithm):
    request = {
        "evaluate": lambda: (
            on_machine_log(service, 40)
            | {"options": STANDARD, "policy_id": add_file(service, "/v1/policies", never_repair())["id"]}
        ),
        "dpdl": lambda: (
            on_machine_log(service, 40, fallback="repair", allowed={"broken": ["repair"]})
            | {"options": STANDARD | {"psi": 3, "deterministic": True, "max_episode_length": 1234}}
        ),
        "frontier": lambda: example(service, "thin-data") | {"options": STANDARD | {"max_corners": 3}},
        "plan": lambda: example(service, "plan") | {"options": {"tolerance": 1e-5, "deterministic": False}},
        "uopt-rpgpd": lambda: example(service, "online") | {"options": {"episodes": 50, "preset": "paper"}},
    }[algorithm]()
    first = service.run(**request | {"algorithm": algorithm, "seed": 7})
    second = run_with_budget(page, service, first, "2.5")

    for name in ("algorithm", "options", "seed", "policy_id", "dataset_id"):
        assert second[name] == first[name]
    spec = spec_of(service, first)
    spec["constraints"][0] = {
        name: value if name == "signal" else 2.5 for name, value in spec["constraints"][0].items()
    }
    assert spec_of(service, second) == spec
    sizes = [
        service.http.get(f"/v1/problems/{job['problem_id']}").json()["transitions"] for job in (first, second)
    ]
    assert sizes[0] == sizes[1]


def test_a_jobs_own_budgets_come_back_and_a_deleted_log_is_asked_for(page, service, refusals):
    refusals.add("404")
    options = {"constraints": [{"signal": "downtime", "at_most": 0.77}]}
    ask_again(
        page, service.run(algorithm="plan", problem_id=service.add_problem(machine_spec()), options=options)
    )
    expect(field(page, "Budget")).to_have_value("0.77")

    inputs = on_machine_log(service, 40) | {"problem_id": service.add_problem(machine_spec())}
    job = service.run(algorithm="dpdl", **inputs)
    service.http.delete(f"/v1/datasets/{job['dataset_id']}").raise_for_status()
    ask_again(page, job)
    expect(page.get_by_text("This question needs data.")).to_be_visible()
    expect(page.get_by_role("button", name="Run the job")).to_be_hidden()


def test_a_stored_log_and_problem_are_picked_and_a_stored_log_is_extended(page, service):
    inputs = on_machine_log(service, 40)
    page.goto("/new")
    field(page, "Start from a stored problem").select_option(inputs["problem_id"])
    field(page, "Or use a stored log").select_option(inputs["dataset_id"])
    expect(field(page, "Budget")).to_have_value("0.6")
    press(page, "Run the job")
    job = finished_job(page, service)
    assert {name: job[name] for name in inputs} == inputs

    ask_again(page, job)
    expect(field(page, "Budget")).to_have_value("0.6")
    drop(
        page,
        csv_file("june.csv", LOG_COLUMNS, [(1, "broken", "repair", -12, 1), (1, "good", "repair", -12, 0.1)]),
    )
    page.get_by_label("Only the record stops there").check()
    field(page, "Add these rows to a stored log").select_option(inputs["dataset_id"])
    press(page, "Continue")
    expect(page.get_by_text("Read 2,002 transitions, 41 episodes")).to_be_visible()
    expect(field(page, "Budget")).to_have_value("0.6")


def test_answers_outlast_a_bad_cell_a_wrong_file_and_a_new_session(page, service, refusals):
    refusals |= {"401", "422"}
    rows = [list(row) for row in log_rows(40)]
    mended = csv_file("plant.csv", OWN_NAMES, rows)
    rows[7][1] = ""
    choose(page, csv_file("plant.csv", OWN_NAMES, rows))
    for role, column in (("State", "condition"), ("Action", "decision"), ("Episode", "unit")):
        field(page, role).select_option(column)
    page.get_by_label("Only the record stops there").check()
    press(page, "Continue")
    expect(field(page, "State")).to_have_accessible_description(re.compile("row 9.*condition"))

    def drop_mended():
        with page.expect_response("**/preview"):
            drop(page, mended)
        expect(page.locator("#file-name")).to_have_text("plant.csv · choose another")
        press(page, "Continue")
        expect(page.get_by_text("Read 2,000 transitions, 40 episodes")).to_be_visible()

    drop_mended()
    ask_about_downtime(page, "0.8", ranged=True)
    drop(page, {"name": "empty.csv", "mimeType": "text/csv", "buffer": b""})
    expect(page.locator("#file")).to_have_accessible_description(re.compile("empty"))
    expect(field(page, "Budget")).to_be_visible()
    drop(page, csv_file("other.csv", ("name", "phone"), [("a", 1)]))
    expect(page.get_by_role("columnheader", name="phone")).to_be_visible()
    drop_mended()

    page.context.clear_cookies()
    press(page, "Run the job")
    field(page, "Key").fill(service.key)
    press(page, "Sign in")
    spec = spec_of(service, finished_job(page, service))
    assert spec["constraints"] == [{"signal": "downtime", "at_most": 0.8}]
    assert spec["ranges"] == {"downtime": [0, 1]}


def test_a_file_that_was_mended_on_disk_is_asked_for_again(page, service, refusals, tmp_path):
    refusals.add("422")
    path, whole = tmp_path / "model.csv", csv_file("", MODEL_COLUMNS, OUTCOMES)["buffer"]
    path.write_bytes(whole.replace(b"0.05", b"rare"))
    choose(page, path)
    press(page, "Continue")
    ask_about_downtime(page, "0.6")
    field(page, "Starting state").fill("good")
    press(page, "Run the job")
    expect(field(page, "Probability").first).to_have_accessible_description(re.compile("rare"))

    path.write_bytes(whole)
    os.utime(path, (0, path.stat().st_mtime + 60))
    press(page, "Run the job")
    expect(page.locator("#file")).to_have_accessible_description(re.compile("has changed since you chose it"))
    drop(page, path)
    expect(field(page, "Budget")).to_be_hidden()
    press(page, "Continue")
    press(page, "Run the job")
    assert finished_job(page, service)["objective"]["value"] == pytest.approx(
        plan(service)["objective"]["value"]
    )


def test_running_again_after_a_lost_reply_makes_one_job(page, service, refusals):
    refusals.add("ERR_FAILED")
    before = {kind: newest(service, kind)[:1] for kind in ("jobs", "problems")}
    choose(
        page,
        {"name": "p.json", "mimeType": "application/json", "buffer": json.dumps(machine_spec()).encode()},
    )
    page.route("**/v1/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Run the job")
    expect(page.locator("#question .error")).to_contain_text("not answering")
    press(page, "Run the job")
    job = finished_job(page, service)
    assert newest(service, "jobs")[:2] == [job["id"], *before["jobs"]]
    assert newest(service, "problems")[:2] == [job["problem_id"], *before["problems"]]
