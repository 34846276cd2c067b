"""A job's page."""

import re
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect

from cmdpkit_app.settings import Settings
from cmdpkit_app.store.curves import append_points, clear_points
from cmdpkit_app.store.sql.database import Database
from tests.dashboard.browser import (
    field,
    finished_job,
    plotted,
    press,
    region,
    verdict,
)
from tests.dashboard.inputs import (
    example,
    example_job,
    machine_spec,
    newest,
    plan,
    submit_long_job,
)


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
            "([chart, x]) => chart.figure.series[0].x.at(-1) > x", arg=[chart.element_handle(), reached]
        )
        iterations = plotted(chart)[0]["x"]
        assert iterations == sorted(set(iterations))
        assert any("after" in parse_qs(query) for query in asked)

        page.get_by_role("button", name="Cancel the job").click()
        expect(verdict(page)).to_have_text("Cancelled")
        assert service.job(job_id)["state"] == "cancelled"
        with page.expect_download() as download:
            page.get_by_role("link", name="Curves (CSV)").click()
        assert download.value.path().read_text("utf-8-sig").startswith("index,iteration")
        page.get_by_role("link", name="Change the question").click()
        expect(field(page, "episodes")).to_have_value("100000000")
    finally:
        service.http.post(f"/v1/jobs/{job_id}/cancel")


def test_a_certified_job_shows_its_evidence(page, service):
    job = example_job(service, "learn")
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
    assert heat_map["shade"] == [row["probability"] for row in rows]
    chart = page.get_by_role("group", name="downtime, by iteration")
    chart.hover()
    with page.expect_download() as picture:
        chart.get_by_role("button", name="Save as PNG").click()
    assert len(Image.open(picture.value.path()).getcolors(10**6)) > 10

    page.get_by_label("Search the states").fill("WOR")
    expect(region(page, "Policy").get_by_role("rowheader")).to_have_text(["worn"])


def test_a_job_that_is_not_certified_says_what_to_do_and_fits_a_phone(page, service):
    job = example_job(service, "thin-data")
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"/jobs/{job['id']}")
    expect(verdict(page)).to_have_text("Not certified")
    expect(region(page, "What to do next")).to_contain_text("Do not rely on this policy")
    thin = [pair["state"] for pair in job["result"]["advice"]["thin_pairs"]]
    # The candidate that was tested is another policy than the one whose figures the page shows.
    expect(region(page, "Verdict").locator("p")).to_have_text(
        [
            re.compile("safest candidate"),
            re.compile("^That candidate's downtime"),
            re.compile("^The returned policy"),
        ]
    )
    expect(region(page, "Where the data is thin").get_by_role("rowheader")).to_have_text(thin)
    plotted(page.get_by_role("group", name="heat map"))
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_click_on_the_frontier_gives_that_points_policy(page, service):
    floor = {"signal": "downtime", "at_least": 0.1}
    problem_id = service.add_problem(machine_spec(constraints=[floor | {"at_most": 0.6}]))
    job = service.run(algorithm="frontier", problem_id=problem_id, options={"side": "at_most"})
    corner = job["result"]["frontier"]["corners"][-1]
    page.goto(f"/jobs/{job['id']}")
    region(page, "Frontier").locator(".plot .point").last.click(force=True)

    page.wait_for_url(lambda url: job["id"] not in url)
    expect(verdict(page)).to_have_text("Certified")
    chosen = service.job(page.url.rpartition("/")[2])
    assert chosen["objective"]["value"] == pytest.approx(corner["objective"])
    budget = {"signal": "downtime", "at_most": pytest.approx(corner["budget"], rel=1e-5)}
    assert chosen["options"]["constraints"] == [budget, floor]


def test_an_infeasible_problem_leads_to_the_nearest_budgets_and_on_to_the_frontier(page, service):
    job = plan(service, constraints=[{"signal": "downtime", "at_most": 0.01}])
    page.goto(f"/jobs/{job['id']}")
    expect(verdict(page)).to_have_text("Infeasible")
    offered = region(page, "What to do next").get_by_role("listitem").text_content()
    page.get_by_role("button", name="Plan with these budgets").click()
    expect(verdict(page)).to_have_text("Certified")
    [planned] = finished_job(page, service)["options"]["constraints"]
    assert offered == f"downtime at most {planned['at_most']}"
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
    page.go_back(wait_until="commit")
    expect(page.get_by_role("heading", name="No such job")).to_be_visible()


def test_rounding_never_moves_a_number_across_its_limit(visitor):
    visitor.goto("/")
    for call, text in {
        "against(0.600004, 0.6)": "0.600004",
        "against(0.599996, 0.6)": "0.599996",
        "against(0.6000000000001, 0.6)": "0.6000000000001",
        "percent(0.99999)": "99.999%",
        "percent(1e-9)": "<0.01%",
        "looseLimit(0.1234987654321, 'at_least')": 0.1234,
        "looseLimit(1.8760123456789, 'at_most')": 1.877,
        "looseLimit(1.87601, 'at_most')": 1.87601,
    }.items():
        assert visitor.evaluate(f"import('/static/common/format.js').then(all => all.{call})") == text


def test_a_corner_typed_as_it_is_shown_is_met_and_shown_within_its_budget(page, service):
    job = example_job(service, "frontier")
    page.goto(f"/jobs/{job['id']}")
    tightest = region(page, "Frontier").get_by_role("rowheader").first.text_content()
    page.get_by_role("textbox", name="Any other budget").fill(tightest)
    press(page, "Get its policy")
    assert finished_job(page, service, job["id"])["verdict"] == "certified"
    budget = region(page, "Budgets").locator(".budget", has_text=f"hazard at most {tightest}")
    assert float(budget.locator(".key strong").text_content()) <= float(tightest)


def test_a_frontiers_button_makes_one_job_however_often_it_is_pressed(page, service, refusals):
    refusals.add("ERR_FAILED")
    job = service.run(algorithm="frontier", problem_id=service.add_problem(machine_spec()))
    page.goto(f"/jobs/{job['id']}")
    page.route("**/v1/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    button = region(page, "Frontier").get_by_role("button", name="Policy for").first
    button.click()
    expect(page.locator("#failure")).to_contain_text("not answering")
    button.dblclick()
    planned = finished_job(page, service, job["id"])
    assert newest(service, "jobs")[:2] == [planned["id"], job["id"]]


def test_a_chart_shows_a_lone_spike_among_many_points_and_zooms(page, service):
    job = plan(service)
    points = [{"iteration": at, "gap": 9.0 if at == 7777 else 1.0} for at in range(20_000)]
    with (
        closing(Database(Settings(database_url=service.database_url))) as database,
        database.write() as connection,
    ):
        clear_points(connection, job["id"])
        append_points(connection, job["id"], 0, points)
    page.goto(f"/jobs/{job['id']}")
    chart = page.get_by_role("group", name="Gap to the optimum")
    [line] = plotted(chart)
    assert len(line["x"]) < 1000
    assert line["y"][line["x"].index(7777)] == 9

    expect(chart.locator(".x-tick").first).to_have_text("0")
    chart.drag_to(chart, source_position={"x": 600, "y": 80}, target_position={"x": 800, "y": 80})
    expect(chart.locator(".x-tick").first).to_have_text(re.compile(r"^1[\d.]+K$"))
    chart.get_by_role("button", name="Show all").click()
    expect(chart.locator(".x-tick").first).to_have_text("0")


def test_a_link_that_names_no_job_says_so(page, refusals):
    refusals |= {"404", "422"}
    for wrong in ("none", "no%20id%3F"):
        page.goto(f"/jobs/{wrong}")
        expect(page.get_by_role("heading", name="No such job")).to_be_visible()
