"""A user's words stay text on every page, and in every chart."""

from playwright.sync_api import expect

from tests.dashboard.browser import (
    plotted,
    press,
    region,
)
from tests.dashboard.inputs import (
    csv_file,
    log_rows,
    machine_spec,
)

MARKUP = "<b>&amp;</b><a href='/new'>link</a><img src=x onerror='ran=1'><script>ran=1</script>"
STATE, ACTION, SIGNAL, NAME = (f"{letter}{MARKUP}" for letter in "sacn")


def assert_no_markup_took_effect(page):
    assert page.locator("main").locator("b, img, script, svg a").count() == 0
    assert page.evaluate("window.ran") is None


def test_markup_in_a_log_is_shown_as_text(page, service, tmp_path):
    renamed = {"worn": STATE, "repair": ACTION}
    rows = [[renamed.get(cell, cell) for cell in row] for row in log_rows(30)]
    rows[0][1] = STATE
    page.goto("/new")
    expect(page.get_by_role("button", name="Run: Learn from a log")).to_be_visible()
    page.locator("#file").set_input_files(
        csv_file("log.csv", ("episode", "state", "action", "pay", SIGNAL), rows)
    )
    expect(page.get_by_role("cell", name=STATE, exact=True).first).to_be_visible()
    page.get_by_label("Only the record stops there").check()
    page.get_by_role("button", name="Continue").click()
    page.get_by_label("Name", exact=True).fill(NAME)
    page.get_by_label("Objective", exact=True).select_option("pay")
    page.get_by_label("Signal to limit").select_option(SIGNAL)
    page.get_by_label("Budget", exact=True).fill("0.3")
    page.get_by_label("Least possible c").fill("0")
    page.get_by_label("Most possible c").fill("1")
    expect(page.locator("#initial")).to_contain_text(STATE)
    assert_no_markup_took_effect(page)
    page.get_by_role("button", name="Run the job").click()

    expect(page.get_by_role("heading", level=1)).to_have_text(NAME)
    expect(region(page, "Verdict")).to_contain_text(SIGNAL)
    expect(region(page, "Where the data is thin")).to_contain_text(MARKUP)
    expect(region(page, "Policy").get_by_role("rowheader", name=STATE, exact=True)).to_be_visible()
    expect(page.locator(".legend", has_text=SIGNAL[:30]).first).to_be_visible()
    curve = page.get_by_role("group", name=f"{SIGNAL}, by iteration")
    curve.hover()
    expect(curve.locator(".tip")).to_contain_text("value")
    assert_no_markup_took_effect(page)
    heat_map = page.get_by_role("group", name="heat map")
    expect(heat_map.locator(".x-tick", has_text=STATE[:13])).to_be_visible()
    [cells] = plotted(heat_map)
    heat_map.locator(".cell").nth([state for state, _ in cells["text"]].index(STATE)).hover(force=True)
    expect(heat_map.locator(".tip")).to_contain_text(STATE)
    assert_no_markup_took_effect(page)
    job_id = page.url.rpartition("/")[2]

    page.goto(f"/jobs/{job_id}/report")
    with page.expect_download() as download:
        press(page, "Save as one file")
    download.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_role("heading", level=1)).to_have_text(NAME)
    assert_no_markup_took_effect(page)

    page.goto("/")
    expect(page.get_by_role("link", name=NAME, exact=True).first).to_be_visible()
    assert_no_markup_took_effect(page)

    page.goto(f"/compare?jobs={job_id}")
    expect(region(page, "Results")).to_contain_text(NAME)
    expect(region(page, "Objective against budget").locator(".x-title")).to_contain_text(SIGNAL)
    assert_no_markup_took_effect(page)


def test_markup_on_a_frontier_is_shown_as_text(page, service):
    spec = machine_spec(constraints=[{"signal": SIGNAL, "at_most": 1}], ranges={})
    for row in spec["transitions"]:
        row[SIGNAL] = row.pop("downtime")
    page.goto(f"/jobs/{service.run(algorithm='frontier', problem_id=service.add_problem(spec))['id']}")
    expect(region(page, "Frontier").locator(".x-title")).to_have_text(f"{SIGNAL} at most")
    assert_no_markup_took_effect(page)
