"""The system's Chromium, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.harness.processes import require_program


@contextmanager
def chromium():
    program = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


def plotted(chart):
    """The traces of a chart, once it has been drawn."""
    chart.locator(".main-svg").first.wait_for()
    return chart.evaluate("chart => chart.data")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)
