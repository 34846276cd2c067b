"""Every test here fails on a console error, an uncaught exception or a request to another host."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import chromium
from tests.harness.api_only import ApiOnly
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
def visit(browser, refusals):
    """Opens a page in a browser of its own, which may talk to the given services and is signed in to none."""
    faults = []

    def on_console(message):
        provoked = message.text.startswith("Failed to load") and any(map(message.text.count, refusals))
        if message.type == "error" and not provoked:
            faults.append(message.text)

    def open_page(*services, **options):
        def on_request(request):
            own = tuple(f"{service.url}/" for service in services)
            if not request.url.removeprefix("blob:").startswith((*own, "data:", "file:")):
                faults.append(f"asked for {request.url}")

        size = {"width": 1280, "height": 900}
        context = contexts.enter_context(
            browser.new_context(base_url=services[0].url, viewport=size, **options)
        )
        context.set_default_timeout(PATIENCE * 1000)
        context.on("console", on_console)
        context.on("request", on_request)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        return context.new_page()

    with ExitStack() as contexts:
        yield open_page
    assert faults == []


@pytest.fixture
def signed_in(visit):
    def open_page(service, **options):
        page = visit(service, **options)
        assert page.request.post("/v1/session", headers={"Authorization": f"Bearer {service.key}"}).ok
        return page

    return open_page


@pytest.fixture
def visitor(visit, service):
    return visit(service)


@pytest.fixture
def page(signed_in, service):
    return signed_in(service)


@pytest.fixture(scope="module")
def idle_service(tmp_path_factory):
    """A second service. It has no worker, so its jobs stay queued."""
    with ApiOnly(tmp_path_factory.mktemp("idle")) as started:
        yield started
