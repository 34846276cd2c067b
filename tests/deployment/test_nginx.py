"""The service behind a real nginx, set up as the manual says: TLS, a port of its own and a path prefix."""

import re
import ssl

import httpx
import pytest
from playwright.sync_api import expect

from tests.api.inputs import problem, refusal
from tests.dashboard.browser import chromium, plotted
from tests.harness.files import ROOT
from tests.harness.processes import PATIENCE, free_port
from tests.harness.servers import Nginx, running, self_signed
from tests.harness.services import Embedded, run_smoke_test


@pytest.fixture(scope="module")
def behind(tmp_path_factory):
    with Embedded(tmp_path_factory.mktemp("behind"), root_path="/cmdpkit", workers=1) as service:
        yield service


@pytest.fixture(scope="module", params=["keeps the prefix", "strips the prefix"])
def proxy(request, behind, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    certificate = self_signed(folder, "localhost")
    [block] = re.findall(r"^```nginx\n(.*?)^```", (ROOT / "docs/deployment.md").read_text(), re.M | re.S)
    for manuals, ours in {
        "listen 8443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/tools.pem": certificate,
        "/etc/ssl/tools.key": certificate.with_suffix(".key"),
        "http://127.0.0.1:8000": behind.url + ("/" if request.param == "strips the prefix" else ""),
    }.items():
        assert manuals in block
        block = block.replace(manuals, str(ours))
    with running(Nginx(folder, port, block)) as nginx:
        nginx.origin, nginx.certificate = f"https://localhost:{port}", certificate
        nginx.url = f"{nginx.origin}/cmdpkit"
        yield nginx


@pytest.fixture
def stranger(proxy):
    trusting = ssl.create_default_context(cafile=proxy.certificate)
    with httpx.Client(base_url=proxy.url, verify=trusting, trust_env=False, timeout=PATIENCE) as client:
        yield client


def test_a_browser_signs_in_runs_an_example_and_deletes_it_without_leaving_the_prefix(proxy, behind):
    faults = []

    def on_request(request):
        if not f"{request.url}/".startswith((f"{proxy.url}/", "data:", "blob:")):
            faults.append(request.url)

    with chromium() as browser, browser.new_context(ignore_https_errors=True) as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.on("request", on_request)
        context.on("response", lambda reply: reply.status < 400 or faults.append((reply.url, reply.status)))
        context.on("weberror", lambda error: faults.append(error.error.stack))
        page = context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())

        page.goto(proxy.url)
        page.get_by_label("Key").fill(behind.key)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="Sign out").wait_for()
        page.get_by_role("navigation").get_by_role("link", name="New job").click()
        page.locator("#examples").get_by_role("button").first.click()
        page.get_by_role("link", name="Download the policy").wait_for()
        assert plotted(page.locator(".chart").first)
        links = page.eval_on_selector_all("a[href]", "links => links.map(link => link.href)")
        assert [link for link in links if not link.startswith(f"{proxy.url}/")] == []
        [cookie] = context.cookies()
        assert (cookie["path"], cookie["secure"]) == ("/cmdpkit", True)

        job_id = page.url.rpartition("/")[2]
        page.get_by_role("button", name="Delete").click()
        page.wait_for_url(f"{proxy.url}/")
        assert behind.http.get(f"/v1/jobs/{job_id}").status_code == 404
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Key")).to_be_visible(timeout=PATIENCE * 1000)
    assert faults == []


def test_a_cookie_writes_only_from_the_origin_that_signed_in(proxy, behind, stranger):
    own = {"Origin": proxy.origin}
    stranger.post("/v1/session", headers=own | {"Authorization": f"Bearer {behind.key}"}).raise_for_status()
    for origin in (
        "https://localhost:1",
        proxy.origin.replace("https", "http"),
        "https://other.test",
        "null",
    ):
        refusal(stranger.post("/v1/problems", json=problem(), headers={"Origin": origin}), 403)
    refusal(stranger.post("/v1/problems", json=problem()), 403)
    assert stranger.post("/v1/problems", json=problem(), headers=own).status_code == 201


def test_keys_limits_and_every_address_that_it_gives_out_allow_for_the_prefix(proxy, behind, stranger):
    for path in ("/v1/jobs", "/metrics", "/cmdpkit/v1/jobs"):
        assert stranger.get(path).status_code in (401, 404)
        assert httpx.get(f"{behind.url}{path}", trust_env=False).status_code == 401
    addresses = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", stranger.get("/docs").text)
    assert len(addresses) >= 4
    assert {stranger.get(proxy.origin + address).status_code for address in addresses} == {200}
    assert stranger.get("/openapi.json").json()["servers"] == [{"url": "/cmdpkit"}]

    stranger.headers["Authorization"] = f"Bearer {behind.key}"
    long_spec = httpx.Request("POST", "/", json=problem()).read() + b" " * 9_000_000
    problem_id = stranger.post("/v1/problems", content=long_spec).raise_for_status().json()["id"]
    submitted = stranger.post("/v1/jobs", json={"algorithm": "plan", "problem_id": problem_id})
    job = stranger.get(proxy.origin + submitted.headers["Location"] + "/", follow_redirects=True)
    assert (job.json()["id"], job.url.port) == (submitted.json()["id"], proxy.port)
    assert submitted.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("proxy", ["keeps the prefix"], indirect=True)
def test_the_smoke_test_passes(proxy, behind):
    run_smoke_test(proxy.url, behind.key, SSL_CERT_FILE=str(proxy.certificate))
