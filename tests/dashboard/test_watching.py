"""Policies on trial, and live learners."""

import re

import pytest
from playwright.sync_api import expect

from tests.api.inputs import add_learner, batch, post
from tests.dashboard.browser import (
    drop,
    field,
    plotted,
    press,
    region,
    verdict,
)
from tests.dashboard.inputs import (
    LOG_COLUMNS,
    add_file,
    csv_file,
    plan,
)


def episodes(name, count, downtime):
    rows = [
        (f"{name}{unit}", "good", "run", 10 - unit / count, downtime)
        for unit in range(count)
        for _ in range(2)
    ]
    return csv_file(f"{name}.csv", LOG_COLUMNS, rows)


def test_a_trial_shows_its_spend_over_time_and_a_broken_budget_reaches_the_jobs_page(page, service):
    question = {"criterion": {"type": "finite_horizon", "horizon": 2}, "name": "Watched"}
    job = plan(service, **question)
    page.goto(f"/jobs/{job['id']}")
    box = region(page, "Try a case")
    field(box, "state").fill("good")
    press(box, "Decide")
    expect(box.get_by_role("status")).to_have_text("Choose run.")

    page.get_by_role("link", name="Watch it in use").click()
    expect(verdict(page)).to_have_text("No episodes yet")
    drop(page, episodes("calm", 10, 0.1))
    page.get_by_label("The episode ended there").check()
    press(page, "Add the episodes")
    expect(verdict(page)).to_have_text("Not certified")
    add_file(
        service, f"/v1/jobs/{job['id']}/trial/episodes", episodes("rough", 90, 0.9), last_row="terminated"
    )
    expect(verdict(page)).to_have_text("Violated")
    each, so_far, _ = plotted(region(page, "Spend over time").get_by_role("group"))
    assert (each["x"], each["y"], so_far["y"]) == (
        [10, 100],
        pytest.approx([0.2, 1.8]),
        pytest.approx([0.2, 1.64]),
    )

    page.get_by_role("link", name="Watching").click()
    expect(region(page, "Policies on trial").get_by_role("row", name=job["id"][-6:])).to_contain_text(
        "Violated"
    )
    page.goto(f"/jobs/{job['id']}")
    expect(page.locator("#in-use .bad")).to_contain_text("Its trial in use: violated.")
    page.get_by_role("link", name="Report").click()
    expect(page.locator("#report")).to_contain_text("Its trial in use: violated.")


def test_a_live_learners_curves_grow_and_its_frozen_policies_are_listed(page, service):
    learner_id = add_learner(service)["learner_id"]
    post(service, f"learners/{learner_id}/episodes", batch("second"))
    page.goto("/watch")
    region(page, "Live learners").get_by_role("row", name=learner_id[-6:]).get_by_role("link").click()
    expect(region(page, "Frozen policies").locator("tbody tr")).to_have_text([re.compile("Not certified")])
    chart = page.get_by_role("group", name="pay (objective), by episode")
    assert [each["y"] for each in plotted(chart) if each["name"] == "observed"] == [[6, 6]]
    post(service, f"learners/{learner_id}/episodes", batch("third"))
    expect(region(page, "Learning curves")).to_contain_text("3 points")
