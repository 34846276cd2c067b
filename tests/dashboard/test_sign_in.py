from playwright.sync_api import expect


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

    visitor.get_by_role("button", name="Sign out").click()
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
    for path in ("/", "/new", "/compare", "/jobs/any"):
        policy = service.http.get(path).raise_for_status().headers["Content-Security-Policy"]
        sources = {name: allowed for name, *allowed in map(str.split, policy.split(";"))}
        assert sources["default-src"] == sources["frame-ancestors"] == ["'none'"]
        assert sources["script-src"] == sources["connect-src"] == ["'self'"]


def test_the_api_reference_needs_no_internet(visitor):
    visitor.goto("/docs")
    expect(visitor.get_by_text("/v1/examples", exact=True)).to_be_visible()
