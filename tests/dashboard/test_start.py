"""From a file to a verdict, with no code."""

import csv
import json
import re

import pytest
from playwright.sync_api import expect

from cmdpkit.examples.machine import OUTCOMES, STATES
from tests.dashboard.browser import (
    ask_about_downtime,
    choose,
    field,
    finished_job,
    press,
    region,
    verdict,
)
from tests.dashboard.inputs import (
    MODEL_COLUMNS,
    csv_file,
    example_job,
    log_rows,
    machine_spec,
    never_repair,
    newest,
    plan,
    spec_of,
)
from tests.harness.processes import wait_until

OWN_NAMES = ("unit", "condition", "decision", "profit", "downtime")


def test_a_spreadsheet_becomes_a_certified_policy(signed_in, any_service):
    page, service = signed_in(any_service), any_service
    choose(page, csv_file("plant.csv", OWN_NAMES, log_rows(600)))
    expect(page.get_by_role("columnheader", name="condition")).to_be_visible()
    press(page, "Continue")
    expect(field(page, "State")).to_have_accessible_description("Choose a column, or mark features below.")
    for role, column in (("State", "condition"), ("Action", "decision"), ("Episode", "unit")):
        field(page, role).select_option(column)

    press(page, "Continue")
    expect(page.locator("#last-row")).to_contain_text("It cannot be told from the file")
    expect(page.locator("#last-row :checked")).to_have_count(0)
    page.get_by_label("Only the record stops there").check()
    press(page, "Continue")
    expect(page.get_by_text("Read 30,000 transitions, 600 episodes, 4 states, 2 actions.")).to_be_visible()

    ask_about_downtime(page, "0.9")
    expect(page.get_by_text("The log happens to show 0 to 1")).to_be_visible()
    for end, value in (("Least", "0"), ("Most", "1")):
        expect(field(page, f"{end} possible downtime")).to_have_value("")
        field(page, f"{end} possible downtime").fill(value)
    press(page, "Start from the log's states")
    press(page, "Run the job")

    job = finished_job(page, service)
    assert set(spec_of(service, job)["states"]) == set(STATES)
    assert spec_of(service, job)["constraints"] == [{"signal": "downtime", "at_most": 0.9}]
    assert spec_of(service, job)["ranges"] == {"downtime": [0, 1]}
    expect(region(page, "Verdict").get_by_role("heading")).to_have_text("Certified")
    expect(region(page, "Verdict")).to_contain_text(job["result"]["certificate"]["reason"])

    with page.expect_download() as download:
        page.get_by_role("link", name="Download the policy").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    saved = [row | {"probability": float(row["probability"])} for row in rows]
    assert len({row.pop("learned_from") for row in saved}) == 1
    assert saved == service.http.get(f"/v1/jobs/{job['id']}/policy").json()["rows"]
    assert {row["state"] for row in saved} == set(STATES)


def test_errors_stand_beside_their_fields_and_a_refused_job_stores_nothing(page, service, refusals):
    refusals.add("422")
    newest_problem = service.http.get("/v1/problems?limit=1").json()["items"]
    choose(page, csv_file("short.csv", ("episode", "state", "action", "profit", "downtime"), log_rows(5)))
    page.get_by_label("Only the record stops there").check()
    press(page, "Continue")
    expect(page.get_by_text("this log has 5 episodes")).to_be_visible()
    ask_about_downtime(page, "")

    def refused(label, words, *, then):
        press(page, "Run the job")
        expect(field(page, label)).to_have_accessible_description(re.compile(words))
        expect(field(page, label)).to_be_focused()
        field(page, label).fill(then)

    field(page, "Discount").fill("1.5")
    field(page, "Least possible downtime").fill("0.5")
    refused("Budget", "Enter a number", then="0.6")
    refused("Most possible downtime", "Enter a number", then="1")
    refused("Starting state", "Enter a state", then="good")
    refused("Discount", "less than 1", then="0.95")
    refused("Least possible downtime", "outside its declared range", then="0")
    page.get_by_text("Options", exact=True).click()
    field(page, "confidence").fill("2")
    refused("confidence", "less than or equal to", then="0.9")
    expect(page.locator("#question .error")).to_have_count(1)
    assert service.http.get("/v1/problems?limit=1").json()["items"] == newest_problem

    press(page, "Run the job")
    job = finished_job(page, service)
    assert job["options"]["confidence"] == 0.9
    assert spec_of(service, job)["initial"] == {"good": 1}


def test_a_log_that_no_job_used_is_not_left_behind(page, service):
    def is_stored():
        return "unused.csv" in [each["name"] for each in service.http.get("/v1/datasets").json()["items"]]

    choose(page, csv_file("unused.csv", ("state", "action", "next_state", "pay"), [("a", "go", "a", 1)]))
    page.get_by_label("Only the record stops there").check()
    press(page, "Continue")
    expect(page.get_by_text("Read 1 transition,")).to_be_visible()
    assert is_stored()
    page.get_by_role("link", name="Jobs").click()
    wait_until(lambda: not is_stored(), "the log to be deleted")


def test_a_lone_done_column_is_asked_about(page):
    rows = [("a", "go", "b", 0, 1), ("b", "go", "a", 1, 2)]
    choose(page, csv_file("done.csv", ("state", "action", "then", "done", "reward"), rows))
    expect(page.locator("#last-row")).to_be_visible()


def test_an_unreadable_file_is_refused_where_it_was_dropped(page, refusals):
    refusals.add("422")
    choose(page, {"name": "empty.csv", "mimeType": "text/csv", "buffer": b""})
    expect(page.locator("#file")).to_have_accessible_description(re.compile("empty"))


def test_a_dropped_model_is_planned(page, service):
    model = csv_file("model.csv", ("state", "action", "then", "probability", "profit", "downtime"), OUTCOMES)
    page.goto("/new")
    expect(page.get_by_role("button", name="Run: Learn from a log")).to_be_visible()
    carried = page.evaluate_handle(
        "text => { const all = new DataTransfer(); all.items.add(new File([text], 'm.csv')); return all }",
        model["buffer"].decode(),
    )
    page.locator("#drop").dispatch_event("drop", {"dataTransfer": carried})
    expect(page.get_by_label("A model of what can happen")).to_be_checked()
    field(page, "Next state").select_option("then")
    press(page, "Continue")
    ask_about_downtime(page, "0.6")
    field(page, "Starting state").fill("good")
    press(page, "Run the job")

    job = finished_job(page, service)
    assert job["objective"]["value"] == pytest.approx(plan(service)["objective"]["value"])


@pytest.mark.parametrize("inline", [True, False], ids=["with its model inside", "beside its table"])
def test_a_problem_file_is_sent_as_it_stands(page, service, inline):
    spec = machine_spec(allowed={"good": ["run"]})
    question = {name: value for name, value in spec.items() if name != "transitions"}
    text = json.dumps(spec if inline else question)
    files = [{"name": "problem.json", "mimeType": "application/json", "buffer": text.encode()}]
    choose(page, files if inline else [*files, csv_file("model.csv", MODEL_COLUMNS, OUTCOMES)])
    if not inline:
        press(page, "Continue")
    press(page, "Run the job")

    job = finished_job(page, service)
    assert spec_of(service, job) == question
    assert job["outcome"] == "optimal"


def test_a_policy_of_ones_own_is_judged(page, service):
    text = json.dumps(machine_spec())
    choose(page, {"name": "problem.json", "mimeType": "application/json", "buffer": text.encode()})
    field(page, "Algorithm").select_option("evaluate")
    field(page, "Policy file").set_input_files(never_repair())
    press(page, "Run the job")
    expect(region(page, "Verdict").get_by_role("heading")).to_have_text("Violated")
    press(page, "Plan the best policy")
    expect(verdict(page)).to_have_text("Certified")


def test_an_example_runs_with_one_click(page):
    page.goto("/new")
    press(page, "Run: Plan on a model")
    expect(region(page, "Verdict").get_by_role("heading")).to_have_text("Certified")


@pytest.mark.parametrize("locale", ["en-US", "de-DE"])
def test_a_typed_number_is_taken_as_it_was_meant_or_refused(signed_in, service, locale):
    page = signed_in(service, locale=locale)
    page.goto(f"/new?job={example_job(service, 'thin-data')['id']}")

    def type_into(label, text):
        field(page, label).clear()
        field(page, label).press_sequentially(text)

    for text in ("5%", "10k", "1,500", "1 500", "0x10", "1.2.3", *["1.500"] * (locale == "de-DE")):
        type_into("Budget", text)
        press(page, "Run the job")
        expect(field(page, "Budget")).to_have_accessible_description(re.compile(re.escape(text)))
    for label, text in (
        ("Budget", "0,6"),
        ("Most possible downtime", "1,5"),
        ("Most possible profit", "1,234.5"),
        ("Discount", "0.925"),
    ):
        type_into(label, text)
    press(page, "Run the job")
    spec = spec_of(service, finished_job(page, service))
    assert spec["constraints"] == [{"signal": "downtime", "at_most": 0.6}]
    assert spec["ranges"] == {"downtime": [0, 1.5], "profit": [-14, 1234.5]}
    assert spec["criterion"]["gamma"] == 0.925


def test_a_log_with_next_states_is_asked_about_its_last_rows_and_a_total_about_its_promise(page, service):
    steps = [("new", "old", 0), ("old", "done", 1)]
    rows = [(unit, state, "go", after, 1, down) for unit in range(400) for state, after, down in steps]
    choose(
        page, csv_file("ends.csv", ("episode", "state", "action", "next_state", "profit", "downtime"), rows)
    )
    press(page, "Continue")
    expect(page.locator("#last-row")).to_contain_text("It cannot be told from the file")
    page.get_by_label("The episode ended there").check()
    press(page, "Continue")
    ask_about_downtime(page, "1.5")
    field(page, "Signals are added up").select_option("total")

    before = newest(service, "jobs")
    press(page, "Run the job")
    expect(field(page, "Least possible downtime")).to_have_accessible_description(re.compile("no range"))
    ask_about_downtime(page, "1.5", ranged=True)
    press(page, "Run the job")
    longest = page.get_by_label("No episode lasts more than")
    expect(longest).to_have_accessible_description(re.compile("one of these promises"))
    assert newest(service, "jobs") == before
    longest.fill("2")
    press(page, "Run the job")
    job = finished_job(page, service)
    assert (job["verdict"], job["options"]["max_episode_length"]) == ("certified", 2)
