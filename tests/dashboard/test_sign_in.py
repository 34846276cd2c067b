from playwright.sync_api import expect

from tests.dashboard.browser import (
    press,
    verdict,
)
from tests.dashboard.inputs import (
    plan,
)


def test_the_printed_link_signs_in_and_leaves_the_key_nowhere(visitor, service):
    visitor.goto(f"/#key={service.key}")
    expect(visitor.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()

    assert visitor.url == f"{service.url}/"
    [cookie] = visitor.context.cookies()
    assert cookie["httpOnly"]
    assert service.key not in cookie["value"]
    assert visitor.evaluate("[document.cookie, localStorage.length, sessionStorage.length]") == ["", 0, 0]


def test_a_key_signs_in_by_keyboard_on_the_page_that_was_asked_for(visitor, service, refusals):
    refusals.add("401")
    visitor.goto("/new")
    key = visitor.get_by_label("Key")
    expect(key).to_be_focused()
    visitor.keyboard.type("wrong\n")
    expect(key).to_have_accessible_description("That key is wrong, or it has been revoked.")

    key.fill(service.key)
    visitor.keyboard.press("Enter")
    expect(visitor.get_by_role("heading", name="New job")).to_be_visible()

    with visitor.expect_response("**/v1/session"):
        press(visitor, "Sign out")
    expect(key).to_be_visible()
    assert visitor.request.get("/v1/jobs").status == 401


def test_an_open_page_asks_again_once_its_key_is_revoked(visitor, service, refusals):
    refusals.add("401")
    key = service.http.post("/v1/keys", json={"name": "visitor"}).json()
    visitor.goto(f"/#key={key['key']}")
    expect(visitor.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()

    service.http.delete(f"/v1/keys/{key['id']}").raise_for_status()
    expect(visitor.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(visitor.get_by_role("heading", name="Jobs", exact=True)).to_be_hidden()


def test_pages_allow_no_inline_script_and_no_other_origin(service):
    for path in ("/", "/new", "/compare", "/watch", "/jobs/any", "/jobs/any/report", "/jobs/any/trial"):
        policy = service.http.get(path).raise_for_status().headers["Content-Security-Policy"]
        sources = {name: allowed for name, *allowed in map(str.split, policy.split(";"))}
        assert sources["default-src"] == sources["frame-ancestors"] == ["'none'"]
        assert sources["script-src"] == sources["connect-src"] == ["'self'"]


def test_the_api_reference_needs_no_internet(visitor):
    visitor.goto("/docs")
    expect(visitor.get_by_text("/v1/examples", exact=True)).to_be_visible()


def assert_signed_out(page, secret):
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert secret not in page.content()


def test_signing_out_leaves_nothing_behind_the_back_button_or_in_another_tab(page, service, refusals):
    refusals.add("401")
    path, other = f"/jobs/{plan(service, name='Secret plant')['id']}", page.context.new_page()
    for tab in (other, page):
        tab.goto(path)
        expect(verdict(tab)).to_have_text("Certified")
    page.get_by_role("link", name="Jobs").click()
    page.get_by_role("link", name="Secret plant").first.wait_for()
    with page.expect_response("**/v1/session"):
        press(page, "Sign out")
    assert_signed_out(page, "Secret plant")
    assert_signed_out(other, "Secret plant")
    page.go_back(wait_until="commit")
    page.wait_for_url(f"**{path}")
    assert_signed_out(page, "Secret plant")


def test_signing_out_while_the_service_is_away_says_so_and_is_finished_later(page, service, refusals):
    refusals.add("ERR_FAILED")
    page.goto(f"/jobs/{plan(service, name='Secret plant')['id']}")
    expect(verdict(page)).to_have_text("Certified")
    page.route("**/v1/session", lambda route: route.abort())
    press(page, "Sign out")
    warning = page.get_by_text("has not confirmed that you are signed out")
    expect(warning).to_be_visible()
    page.reload()
    expect(warning).to_be_visible()
    assert_signed_out(page, "Secret plant")
    assert page.request.get("/v1/jobs").ok
    page.unroute("**/v1/session")
    expect(warning).to_be_hidden()
    assert page.request.get("/v1/jobs").status == 401


def test_two_services_on_one_host_keep_their_own_sessions(visit, service, idle_service):
    page = visit(service, idle_service)
    for each in (service, idle_service):
        page.goto(f"{each.url}/#key={each.key}")
        expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    with page.expect_response("**/v1/session"):
        press(page, "Sign out")
    assert [page.request.get(f"{each.url}/v1/jobs").status for each in (service, idle_service)] == [200, 401]
