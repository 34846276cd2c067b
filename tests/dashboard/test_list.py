"""The list of jobs, and the comparison that starts from it."""

from playwright.sync_api import expect

from tests.dashboard.browser import (
    plotted,
    region,
)
from tests.dashboard.inputs import (
    add_file,
    example,
    example_job,
    machine_spec,
    never_repair,
    on_machine_log,
    plan,
    submit_long_job,
)

SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def row_of(page, job_id):
    return page.get_by_role("row").filter(has=page.locator(f"[href='/jobs/{job_id}']"))


def test_a_new_job_appears_by_itself_and_can_be_cancelled_by_keyboard(page, service):
    page.goto("/")
    expect(page.get_by_text("Loading…")).to_be_hidden()
    job_id = submit_long_job(service)
    try:
        row = row_of(page, job_id)
        expect(row).to_contain_text("Running")
        row.get_by_role("button", name="Cancel").focus()
        expect(row_of(page, plan(service)["id"])).to_contain_text("Certified")
        page.keyboard.press("Enter")
        expect(row).to_contain_text("Cancelled")
        assert service.job(job_id)["state"] == "cancelled"
    finally:
        service.http.post(f"/v1/jobs/{job_id}/cancel")


def test_filters_and_pages(page, service):
    problem_id = service.add_problem(machine_spec())
    ids = [service.submit(algorithm="plan", problem_id=problem_id, seed=seed) for seed in range(27)]
    page.goto(f"/?problem_id={problem_id}")
    expect(page.get_by_role("rowheader")).to_have_text([f"machine {each[-6:]}" for each in ids[:1:-1]])
    page.get_by_role("button", name="Older").click()
    expect(page.get_by_role("rowheader")).to_have_text([f"machine {each[-6:]}" for each in ids[1::-1]])

    page.reload()
    expect(page.get_by_role("rowheader")).to_have_count(2)
    page.go_back(wait_until="commit")
    expect(page.get_by_role("rowheader")).to_have_count(25)

    page.get_by_label("Verdict").select_option("Violated")
    expect(page.get_by_text("No job matches")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Verdict")).to_have_value("violated")
    page.get_by_label("Verdict").select_option("Certified")
    expect(page.get_by_role("rowheader")).to_have_count(25)


def test_two_jobs_are_compared(page, service):
    request = example(service, "learn")
    jobs = [service.run(**request | {"options": {"confidence": level}}) for level in (0.8, 0.99)]
    page.goto("/")
    for job in jobs:
        row_of(page, job["id"]).get_by_role("checkbox").check()
    page.get_by_role("button", name="Compare").click()

    differing = region(page, "Results").get_by_role("row", name="confidence")
    expect(differing.get_by_role("cell")).to_have_text(["0.8", "0.99"])
    traces = plotted(region(page, "Objective against budget").get_by_role("group").first)
    for job, point, whisker in zip(jobs, traces[::3], traces[1::3], strict=True):
        [report] = job["result"]["certificate"]["constraints"]
        assert (point["x"], point["y"]) == ([report["value"]], [job["objective"]["value"]])
        assert whisker["x"] == [report["value"], report["bound"]]

    page.get_by_label("Curve", exact=True).select_option("value:downtime")
    lines = plotted(region(page, "Learning curves").get_by_role("group").first)
    for job, line in zip(jobs, lines, strict=True):
        stored = service.http.get(f"/v1/jobs/{job['id']}/curves").json()["points"]
        assert line["y"] == [point["value:downtime"] for point in stored if "value:downtime" in point]


def test_a_job_with_no_bound_is_not_drawn_as_safe(page, service):
    job = example_job(service, "thin-data")
    [report] = job["result"]["certificate"]["constraints"]
    assert report["bound"] is None
    page.goto(f"/compare?jobs={job['id']}")
    _, whisker, _ = plotted(region(page, "Objective against budget").get_by_role("group").first)
    assert whisker["x"][-1] > report["at_most"]


def test_polling_rests_while_the_tab_is_hidden(page, service):
    page.clock.install()
    page.goto(f"/?problem_id={plan(service)['problem_id']}")
    expect(page.get_by_role("rowheader")).to_have_count(1)
    page.evaluate("() => { const real = fetch; calls = 0; fetch = (...all) => (calls++, real(...all)) }")
    page.evaluate(SET_HIDDEN, True)
    calls = page.evaluate("calls")
    for _ in range(3):
        page.clock.run_for(60_000)
    assert page.evaluate("calls") == calls
    with page.expect_request("**/v1/jobs?*"):
        page.evaluate(SET_HIDDEN, False)


def test_a_lost_connection_is_shown_and_mends_itself(page, service, refusals):
    refusals.add("ERR_INTERNET_DISCONNECTED")
    first = plan(service)
    page.goto("/")
    expect(row_of(page, first["id"])).to_be_visible()
    page.context.set_offline(True)
    expect(page.get_by_text("Disconnected.")).to_be_visible()
    second = plan(service)
    page.context.set_offline(False)
    expect(row_of(page, second["id"])).to_be_visible()
    expect(page.get_by_text("Disconnected.")).to_be_hidden()


def test_jobs_are_found_by_name_and_infeasible_ones_are_not_listed_as_violated(page, service):
    infeasible = plan(service, name="Kiln 50%", constraints=[{"signal": "downtime", "at_most": 0.01}])
    policy_id = add_file(service, "/v1/policies", never_repair())["id"]
    problem_id = service.add_problem(machine_spec(name="Kiln 500"))
    violated = service.run(algorithm="evaluate", problem_id=problem_id, policy_id=policy_id)
    page.goto("/?utm_source=mail&state=lost")
    names = page.get_by_role("rowheader")
    page.get_by_label("Search by name").fill("kiln 50%")
    expect(names).to_have_text([f"Kiln 50% {infeasible['id'][-6:]}"])
    page.get_by_label("Search by name").fill("KILN")
    expect(names).to_have_count(2)
    for label, job in (("Violated", violated), ("Infeasible", infeasible)):
        page.get_by_label("Verdict").select_option(label)
        expect(names).to_have_text([f"{job['problem_name']} {job['id'][-6:]}"])


def test_a_double_click_on_cancel_cancels_one_job(signed_in, idle_service):
    problem_id = idle_service.add_problem(machine_spec())
    ids = [idle_service.submit(algorithm="plan", problem_id=problem_id) for _ in range(3)]
    page = signed_in(idle_service)
    page.goto("/?state=queued")
    row_of(page, ids[2]).get_by_role("button", name="Cancel").hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(row_of(page, ids[2])).to_contain_text("Cancelled")
    assert [idle_service.job(each)["state"] for each in ids] == ["queued", "queued", "cancelled"]


def test_a_page_outlasts_one_failure_and_reports_a_service_that_hangs(page, service, refusals):
    refusals.add("500")
    job, held = plan(service), []
    page.clock.install()
    page.route("**/v1/jobs?*", lambda route: route.fulfill(status=500), times=1)
    page.goto("/")
    expect(page.get_by_text("Disconnected.")).to_be_visible()
    page.clock.run_for(2000)
    expect(row_of(page, job["id"])).to_be_visible()
    expect(page.get_by_text("Disconnected.")).to_be_hidden()

    page.route("**/v1/jobs?*", lambda route: held.append(route))
    page.clock.run_for(10_000)
    expect(page.get_by_text("No answer yet.")).to_be_visible()
    held[0].continue_()
    expect(page.get_by_text("No answer yet.")).to_be_hidden()


def test_a_comparison_says_what_sets_jobs_apart_and_outlasts_a_deleted_one(page, service, refusals):
    refusals.add("404")
    policy_id = add_file(service, "/v1/policies", never_repair())["id"]
    judged = service.run(algorithm="evaluate", policy_id=policy_id, **on_machine_log(service, 40))
    infeasible = plan(service, constraints=[{"signal": "downtime", "at_most": 0.01}])
    stopped = service.run(**example(service, "plan") | {"options": {"iterations": 2}})
    assert stopped["outcome"] == "limit_reached"
    page.goto(f"/compare?jobs={judged['id']},deleted,{infeasible['id']},{stopped['id']}")
    expect(page.get_by_text("1 job in this link cannot be found")).to_be_visible()
    for title, at, text in (
        ("Log", 0, "log.csv"),
        ("Policy evaluated", 0, "mine.csv"),
        ("Budgets asked", 1, "downtime at most 0.01"),
        ("Verdict", 2, "Stopped early"),
    ):
        row = page.get_by_role("row").filter(has=page.get_by_role("rowheader", name=title, exact=True))
        expect(row.get_by_role("cell").nth(at)).to_contain_text(text)
