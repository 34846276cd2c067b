"""Features with no code, the rules that come of them, the choice among policies, and the report."""

import csv
import re
from datetime import date, timedelta

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import (
    ask_about_downtime,
    choose,
    drop,
    field,
    finished_job,
    plotted,
    press,
    region,
    verdict,
)
from tests.dashboard.inputs import (
    csv_file,
    example_job,
    machine_log,
    newest,
    on_machine_log,
    spec_of,
)

HEADER = ("client", "seen", "age", "plan", "noise", "offer", "chance", "profit", "downtime")


def offers(count):
    """A call pays only for those over 40 on the gold plan. Each client's later visit comes first."""
    rng = np.random.default_rng(0)
    for row in range(count):
        age, gold, call = rng.integers(20, 60), rng.random() < 0.5, rng.random() < 0.5
        gain = call * (3 if gold and age > 40 else -3) + rng.normal()
        day = date(2026, 1, 2) - timedelta(row % 2)
        yield (
            row // 2,
            day,
            age,
            "gold" if gold else "basic",
            rng.random(),
            "call" if call else "wait",
            0.5,
            gain,
            int(call),
        )


def policy_rows(service, job, **query):
    return service.http.get(f"/v1/jobs/{job['id']}/policy", params=query).json()["rows"]


def test_marked_features_become_rules_that_can_be_read_tried_and_reported(page, service, refusals, tmp_path):
    refusals.add("422")
    choose(page, csv_file("offers.csv", HEADER, offers(4000)))
    for role, column in {
        "Action": "offer",
        "Episode": "client",
        "Step or date": "seen",
        "Propensity": "chance",
    }.items():
        field(page, role).select_option(column)
    for column, use in {"age": "Feature", "plan": "Feature", "noise": "Neither"}.items():
        field(page, f"Use of {column}").select_option(use)
    plans = page.locator(".column").filter(has=field(page, "Use of plan"))
    expect(plans.locator(".bars rect")).to_have_count(2)
    expect(page.locator(".column").filter(has=field(page, "Use of age"))).to_contain_text("20 to 59")
    page.get_by_label("The episode ended there").check()
    press(page, "Continue")
    expect(field(page, "Objective").get_by_role("option")).to_have_text(
        ["Choose a signal", "profit", "downtime"]
    )
    expect(page.get_by_text("Starting states")).to_be_hidden()
    ask_about_downtime(page, "0.8")
    field(page, "Unit").select_option("logged")
    field(page, "Signals are added up").select_option("finite_horizon")
    field(page, "Steps").fill("2")
    press(page, "Add prices")
    for label, text in {"Priced signal": "downtime", "Price of call": "1", "Price of wait": "0"}.items():
        field(page, label).fill(text)
    press(page, "Run the job")

    job = finished_job(page, service)
    dataset = service.http.get(f"/v1/datasets/{job['dataset_id']}").json()
    assert (job["algorithm"], [*dataset["features"]], dataset["has_propensities"]) == (
        "policy-tree",
        ["age", "plan"],
        True,
    )
    assert spec_of(service, job)["constraints"] == [{"signal": "downtime", "at_most": {"logged": 0.8}}]
    expect(verdict(page)).to_have_text("Certified")
    expect(region(page, "Budgets")).to_contain_text("downtime at most 0.8 × the logged behaviour's")
    rows = policy_rows(service, job)
    expect(page.locator(".tree .leaf")).to_have_count(rows[-1]["rule"])
    for row in rows:
        leaf = page.locator(f".leaf[data-rule='{row['rule']}']")
        expect(leaf).to_contain_text(row["action"])
        assert float(leaf.locator(".share").text_content().strip("<%")) == pytest.approx(
            100 * row["share"], abs=0.06
        )
    expect(page.locator(".tree")).to_contain_text(re.compile(r"age is above 40"))
    expect(region(page, "What changes from today")).to_contain_text(re.compile(r"made (4[89]|5[01])"))

    box = region(page, "Try a case")
    for age, action in (("55", "call"), ("25", "wait")):
        field(box, "age").fill(age)
        field(box, "plan").fill("gold")
        press(box, "Decide")
        expect(box.get_by_role("status")).to_have_text(f"Choose {action}.")

    page.get_by_role("link", name="Report").click()
    with page.expect_download() as download:
        press(page, "Save as one file")
    download.value.save_as(tmp_path / "report.html")
    page.context.set_offline(True)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("script, link, img, use, a, button").count() == 0
    expect(region(page, "Verdict")).to_have_css("display", "flex")
    expect(region(page, "Verdict")).to_contain_text(job["result"]["certificate"]["reason"])
    expect(region(page, "Question and options")).to_contain_text("downtime: call 1, wait 0")
    expect(region(page, "Rules").locator(".tree .leaf")).to_have_count(rows[-1]["rule"])
    expect(region(page, "Assumptions").get_by_role("listitem")).to_have_text(
        job["result"]["certificate"]["assumptions"]
    )
    expect(region(page, "Data")).to_contain_text(dataset["digest"])


def test_single_decisions_need_no_last_row_and_a_bad_feature_is_named_at_its_column(page, refusals):
    refusals.add("422")
    rows = [[age, "call", 1, 0] for age in range(100)]
    rows[50][0] = "old"
    choose(page, csv_file("once.csv", ("age", "action", "profit", "downtime"), rows))
    field(page, "Use of age").select_option("Feature")
    expect(page.locator("#last-row")).to_be_hidden()
    press(page, "Continue")
    expect(field(page, "Use of age")).to_have_accessible_description(re.compile("'old'"))
    drop(page, csv_file("mended.csv", ("age", "action", "profit", "downtime"), rows[:50]))
    expect(page.locator("#file-name")).to_have_text("mended.csv · choose another")
    press(page, "Continue")
    expect(page.get_by_text("Read 50 single decisions, 1 feature")).to_be_visible()
    expect(field(page, "Steps")).to_have_value("1")

    drop(page, machine_log(40))
    page.get_by_label("Only the record stops there").check()
    press(page, "Continue")
    expect(page.get_by_text("Read 2,000 transitions")).to_be_visible()
    expect(field(page, "Signals are added up")).to_have_value("discounted")


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download this policy").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    return [float(row["probability"]) for row in rows]


def test_a_frontier_from_a_log_shows_its_bounds_and_policies_with_no_new_job(page, service):
    first = service.run(
        algorithm="adaptive-dpdl", options={"confidence": 0.99}, **on_machine_log(service, 400)
    )
    page.goto(f"/jobs/{first['id']}")
    press(page, "Trace the frontier")
    job = finished_job(page, service, first["id"])
    assert job["options"]["confidence"] == 0.99
    corners = job["result"]["frontier"]["corners"]

    frontier = region(page, "Frontier")
    expect(frontier.get_by_role("rowheader")).to_have_count(len(corners))
    for text, corner in zip(frontier.get_by_role("rowheader").all_text_contents(), corners, strict=True):
        assert corner["bound"] <= float(text) < corner["bound"] * 1.001
    assert plotted(frontier.get_by_role("group"))[-1]["x"] == [corner["bound"] for corner in corners]
    frontier.get_by_role("button", name="Policy for").last.click()
    expect(region(page, "Policy")).to_contain_text("The verdict above is about the job's own policy")
    assert downloaded(page) == [
        row["probability"] for row in policy_rows(service, job, which=f"corner-{len(corners) - 1}")
    ]
    assert newest(service, "jobs")[0] == job["id"]


def test_the_best_guess_stands_beside_the_certified_policy(page, service):
    job = example_job(service, "rules")
    guess = job["result"]["best_guess"]
    page.goto(f"/jobs/{job['id']}")
    expect(region(page, "Best guess").locator(".badge")).to_have_text(["Certified", "Not certified"])
    beside = region(page, "Best guess").get_by_role("row", name="profit").locator("strong")
    values = [job["objective"]["value"], guess["objective"]["value"]]
    assert list(map(float, beside.all_text_contents())) == pytest.approx(values, rel=1e-3)
    press(page, "Show the best guess")
    expect(region(page, "Policy")).to_contain_text("It is not certified")
    assert downloaded(page) == [row["probability"] for row in policy_rows(service, job, which="best_guess")]
