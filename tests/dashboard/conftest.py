"""Every test here fails on a console error, an uncaught exception or a request to another host."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import chromium
from tests.harness.processes import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


# Playwright holds an event loop while it runs, which must not outlast these tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def refusals():
    """Chromium logs each refused call as an error. A test adds the words of those that it provokes."""
    return set()


@pytest.fixture
def visitor(browser, service, refusals):
    """A page that has not signed in."""
    faults = []

    def on_console(message):
        provoked = message.text.startswith("Failed to load") and any(map(message.text.count, refusals))
        if message.type == "error" and not provoked:
            faults.append(message.text)

    def on_request(request):
        if not request.url.removeprefix("blob:").startswith((f"{service.url}/", "data:")):
            faults.append(f"asked for {request.url}")

    with browser.new_context(base_url=service.url, viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.on("console", on_console)
        context.on("request", on_request)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        yield context.new_page()
    assert faults == []


@pytest.fixture
def page(visitor, service):
    assert visitor.request.post("/v1/session", headers={"Authorization": f"Bearer {service.key}"}).ok
    return visitor
