"""A job's page."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import plotted, region
from tests.dashboard.inputs import example, machine_spec, plan, submit_long_job


def verdict(page):
    return region(page, "Verdict").get_by_role("heading")


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2


def test_curves_grow_from_new_points_alone_until_the_job_is_cancelled(page, service):
    asked = []
    page.on("request", lambda request: "/curves" in request.url and asked.append(urlsplit(request.url).query))
    job_id = submit_long_job(service)
    try:
        page.goto(f"/jobs/{job_id}")
        chart = page.get_by_role("group", name="reward (objective), by iteration")
        reached = plotted(chart)[0]["x"][-1]
        expect(verdict(page)).to_have_text("Running")
        page.wait_for_function(
            "([chart, x]) => chart.data[0].x.at(-1) > x", arg=[chart.element_handle(), reached]
        )
        iterations = plotted(chart)[0]["x"]
        assert iterations == sorted(set(iterations))
        assert "after" in parse_qs(asked[-1])

        page.get_by_role("button", name="Cancel the job").click()
        expect(verdict(page)).to_have_text("Cancelled")
        assert service.job(job_id)["state"] == "cancelled"
    finally:
        service.http.post(f"/v1/jobs/{job_id}/cancel")


def test_a_certified_job_shows_its_evidence(page, service):
    job = service.run(**example(service, "learn"))
    certificate = job["result"]["certificate"]
    page.goto(f"/jobs/{job['id']}")
    expect(verdict(page)).to_have_text("Certified")

    budgets = region(page, "Budgets")
    shown = dict(re.findall(r"(Estimate|Bound) ([\d.]+)", budgets.locator(".key").text_content()))
    assert float(shown["Estimate"]) == pytest.approx(certificate["constraints"][0]["value"], rel=1e-3)
    assert float(shown["Bound"]) == pytest.approx(certificate["constraints"][0]["bound"], rel=1e-3)
    marks = [centre(budgets.locator(f".gauge .{kind}")) for kind in ("value", "bound", "limit", "logged")]
    assert marks == sorted(marks)

    expect(region(page, "VERIFY's rounds").locator("tbody tr")).to_have_count(len(certificate["verify"]))
    expect(region(page, "Assumptions").get_by_role("listitem")).to_have_text(certificate["assumptions"])
    expect(region(page, "What to do next")).to_have_count(0)

    [heat_map] = plotted(page.get_by_role("group", name="heat map"))
    rows = service.http.get(f"/v1/jobs/{job['id']}/policy").json()["rows"]
    repairs = {row["state"]: row["probability"] for row in rows if row["action"] == "repair"}
    assert heat_map["z"][0] == [repairs.get(state, 0) for state in ("good", "worn", "failing", "broken")]
    expect(page.locator(".modebar-btn[data-title*='loud']")).to_have_count(0)
    with page.expect_download() as picture:
        page.locator(".modebar-btn[data-title*='PNG' i]").first.click()
    assert picture.value.path().read_bytes().startswith(b"\x89PNG")

    page.get_by_label("Search the states").fill("WOR")
    expect(region(page, "Policy").get_by_role("rowheader")).to_have_text(["worn"])


def test_a_job_that_is_not_certified_says_what_to_do_and_fits_a_phone(page, service):
    job = service.run(**example(service, "thin-data"))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"/jobs/{job['id']}")
    expect(verdict(page)).to_have_text("Not certified")
    expect(region(page, "What to do next")).to_contain_text("Do not rely on this policy")
    thin = [pair["state"] for pair in job["result"]["advice"]["thin_pairs"]]
    expect(region(page, "Where the data is thin").get_by_role("rowheader")).to_have_text(thin)
    plotted(page.get_by_role("group", name="heat map"))
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_click_on_the_frontier_gives_that_points_policy(page, service):
    floor = {"signal": "downtime", "at_least": 0.1}
    problem_id = service.add_problem(machine_spec(constraints=[floor | {"at_most": 0.6}]))
    job = service.run(algorithm="frontier", problem_id=problem_id, options={"side": "at_most"})
    corner = job["result"]["frontier"]["corners"][-1]
    page.goto(f"/jobs/{job['id']}")
    region(page, "Frontier").locator(".scatterlayer .point").last.click(force=True)

    page.wait_for_url(lambda url: job["id"] not in url)
    expect(verdict(page)).to_have_text("Certified")
    chosen = service.job(page.url.rpartition("/")[2])
    assert chosen["objective"]["value"] == pytest.approx(corner["objective"])
    assert chosen["options"]["constraints"] == [{"signal": "downtime", "at_most": corner["budget"]}, floor]


def test_an_infeasible_problem_leads_to_the_nearest_budgets_and_on_to_the_frontier(page, service):
    job = plan(service, constraints=[{"signal": "downtime", "at_most": 0.01}])
    page.goto(f"/jobs/{job['id']}")
    expect(verdict(page)).to_have_text("Infeasible")
    page.get_by_role("button", name="Plan with these budgets").click()
    expect(verdict(page)).to_have_text("Certified")
    page.get_by_role("button", name="Trace the frontier").click()
    expect(region(page, "Frontier")).to_be_visible()


def test_a_long_policy_is_paged_and_shown_a_step_at_a_time(page, service):
    moves = [
        {"state": state, "action": action, "next_state": state, "probability": 1, "step": step, "pay": pay}
        for state in range(250)
        for step, best in enumerate(("early", "late"))
        for action in ("early", "late")
        for pay in [int(action == best)]
    ]
    spec = {"criterion": {"type": "finite_horizon", "horizon": 2}, "maximize": "pay", "constraints": []}
    problem_id = service.add_problem(spec | {"initial": {"0": 1}, "transitions": moves})
    page.goto(f"/jobs/{service.run(algorithm='plan', problem_id=problem_id)['id']}")
    policy = region(page, "Policy")
    first_row = policy.locator("tbody tr").first
    expect(first_row).to_have_text("0early100%")
    policy.get_by_role("button", name="Next").click()
    expect(policy.get_by_role("rowheader")).to_have_text([str(state) for state in range(200, 250)])
    policy.get_by_label("Step").fill("1")
    expect(first_row).to_have_text("0late100%")


def test_a_failed_job_gives_its_reason(page, service):
    request = example(service, "online") | {"options": {"episodes": 10**8}, "limits": {"seconds": 0.05}}
    job = service.run(**request)
    page.goto(f"/jobs/{job['id']}")
    expect(verdict(page)).to_have_text("Failed")
    expect(region(page, "Verdict")).to_contain_text(job["error"])


def test_a_job_outlives_its_inputs_until_it_is_deleted_too(page, service, refusals):
    refusals.add("404")
    job = service.run(**example(service, "thin-data"))
    service.http.delete(f"/v1/problems/{job['problem_id']}").raise_for_status()
    service.http.delete(f"/v1/datasets/{job['dataset_id']}").raise_for_status()
    page.goto(f"/jobs/{job['id']}")
    expect(page.get_by_text("The problem has been deleted.")).to_be_visible()
    plotted(page.get_by_role("group", name="downtime, by iteration"))

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    page.wait_for_url(f"{service.url}/")
    page.goto(f"/jobs/{job['id']}")
    expect(page.get_by_role("heading", name="No such job")).to_be_visible()


def test_rounding_never_moves_a_number_across_its_limit(visitor):
    visitor.goto("/")
    for call, text in {
        "against(0.600004, 0.6)": "0.600004",
        "against(0.599996, 0.6)": "0.599996",
        "against(0.6000000000001, 0.6)": "0.6",
        "percent(0.99999)": "99.999%",
        "percent(1e-9)": "<0.01%",
        "loosely({signal: 'x', at_least: 0.12349, at_most: 1.87601})": "x at least 0.1234 and at most 1.877",
    }.items():
        assert visitor.evaluate(f"import('/static/common/format.js').then(all => all.{call})") == text
