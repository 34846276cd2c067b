"""The system's Chromium, driven by Playwright, and the steps that many tests take in it."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.harness.processes import require_program


@contextmanager
def chromium():
    program = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program,
            args=["--disable-gpu", "--disable-quic"],
            # Users have this cache, which Playwright turns off.
            ignore_default_args=["--disable-back-forward-cache"],
        )


def plotted(chart):
    """The series of a chart, once it has been drawn."""
    chart.locator(".plot").wait_for()
    return chart.evaluate("chart => chart.figure.series")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def verdict(page):
    return region(page, "Verdict").get_by_role("heading")


def field(page, label):
    return page.get_by_label(label, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def drop(page, files):
    expect(page.locator("#file")).to_be_enabled()
    page.locator("#file").set_input_files(files)


def choose(page, files):
    page.goto("/new")
    drop(page, files)


def ask_about_downtime(page, at_most, *, ranged=False):
    field(page, "Objective").select_option("profit")
    field(page, "Signal to limit").select_option("downtime")
    field(page, "Budget").fill(at_most)
    if ranged:
        field(page, "Least possible downtime").fill("0")
        field(page, "Most possible downtime").fill("1")


def finished_job(page, service, other_than="?"):
    """The job whose page has been opened."""
    page.wait_for_url(lambda url: "/jobs/" in url and other_than not in url)
    return service.wait(page.url.rpartition("/")[2])


def ask_again(page, job):
    page.goto(f"/jobs/{job['id']}")
    page.get_by_role("link", name="Change the question").click()
