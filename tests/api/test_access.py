"""Closed by default."""

import re

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from cmdpkit_app.server.app import create_app
from cmdpkit_app.settings import Settings
from cmdpkit_app.store import keys
from cmdpkit_app.store.sql.migrate import migrate
from tests.api.inputs import get, problem, refusal
from tests.harness.api_only import ApiOnly


@pytest.fixture
def stranger(any_service):
    with httpx.Client(base_url=any_service.url, trust_env=False, verify=False, timeout=60) as client:
        yield client


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def new_key(service):
    return service.http.post("/v1/keys", json={"name": "visitor"}).raise_for_status().json()


def test_every_route_refuses_a_missing_wrong_or_revoked_key(any_service, stranger, tmp_path):
    revoked = new_key(any_service)
    opened = stranger.post("/v1/session", headers=bearer(revoked["key"]))
    session = {"Cookie": opened.headers["Set-Cookie"].split(";")[0], "Origin": any_service.url}
    stranger.cookies.clear()
    assert stranger.get("/v1/jobs", headers=session).status_code == 200
    assert any_service.http.delete(f"/v1/keys/{revoked['id']}").status_code == 204
    routes = [
        (method, re.sub(r"{\w+}", "x", route.path))
        for route in iter_route_contexts(create_app(Settings(data_dir=tmp_path), print).routes)
        if route.path.startswith(("/v1", "/metrics"))
        for method in route.methods
    ]

    assert len(routes) > 25
    for headers in ({}, bearer("wrong"), bearer(revoked["key"]), {"Authorization": any_service.key}, session):
        for method, path in routes:
            reply = stranger.request(method, path, headers=headers, content=b"{")
            assert (reply.status_code, reply.headers.get("WWW-Authenticate")) == (401, "Bearer"), (
                method,
                path,
            )


def test_health_and_documentation_need_no_key_and_no_internet(stranger):
    page = stranger.get("/docs").text
    addresses = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert addresses
    assert "://" not in page
    for path in ("/healthz", "/readyz", "/openapi.json", *addresses):
        assert stranger.get(path).status_code == 200


def test_a_key_is_shown_once_and_is_in_no_log_and_no_database(service):
    made = new_key(service)
    assert service.http.get("/v1/jobs", headers=bearer(made["key"])).status_code == 200
    for path in (f"/v1/jobs/{made['key']}", f"/v1/jobs?key={made['key']}", f"/{made['key']}"):
        assert service.http.get(path).is_client_error

    assert get(service, "keys")["items"][0] == {name: made[name] for name in made.keys() - {"key"}}
    assert "create_key" in service.api.output()
    for path in (service.api.log, *service.data_dir.glob("*.sqlite*")):
        assert made["key"].encode() not in path.read_bytes()


def test_a_cookie_reads_from_anywhere_but_writes_only_from_the_services_own_pages(any_service, stranger):
    cookie = stranger.post("/v1/session", headers=bearer(any_service.key)).headers["Set-Cookie"]
    own = {"Origin": any_service.url}

    assert "HttpOnly" in cookie
    assert "SameSite=strict" in cookie
    assert any_service.key not in cookie
    assert stranger.get("/v1/jobs").status_code == 200
    for foreign in (
        {},
        {"Origin": "null"},
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:1"},
    ):
        refusal(stranger.post("/v1/problems", json=problem(), headers=foreign), 403)
    assert stranger.post("/v1/problems", json=problem(), headers=own).status_code == 201
    refusal(stranger.post("/v1/session", headers=own), 401)
    assert stranger.delete("/v1/session", headers=own).status_code == 204
    refusal(stranger.get("/v1/jobs", headers={"Cookie": cookie.split(";")[0]}), 401)


def test_other_hosts_and_origins_are_shut_out_unless_they_are_listed(service, tmp_path):
    def host_status(api, name):
        return api.http.get("/v1/jobs", headers={"Host": name}).status_code

    def allowed_origin(api, origin):
        asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        return api.http.options("/v1/jobs", headers=asking).headers.get("Access-Control-Allow-Origin")

    assert {host_status(service, name) for name in ("localhost:1", "[::1]:8000", "127.0.0.1")} == {200}
    assert {host_status(service, name) for name in ("team.test", "localhost.team.test", "[", "")} == {400}
    assert allowed_origin(service, "https://app.test") is None
    with ApiOnly(tmp_path, allowed_hosts="a.test, Team.test", cors_origins="https://app.test") as opened:
        assert (host_status(opened, "team.test:443"), host_status(opened, "other.test")) == (200, 400)
        assert allowed_origin(opened, "https://app.test") == "https://app.test"
        assert allowed_origin(opened, "https://other.test") is None


def test_the_first_key_is_kept_privately_and_never_comes_back_once_revoked(database, tmp_path):
    migrate(database)
    settings = Settings(data_dir=tmp_path / "data", api_key=None)
    first = keys.first_key(database, settings)
    assert keys.first_key(database, settings) == first
    assert (settings.data_dir / keys.KEY_FILE).stat().st_mode & 0o077 == 0

    with database.write() as connection:
        other, _ = keys.create_key(connection, "other", "write")
        keys.revoke_key(connection, keys.find_key(connection, first).key_id)
    assert keys.first_key(database, settings) is None

    with database.write() as connection:
        keys.revoke_key(connection, other["id"])
    assert keys.first_key(database, settings) not in (None, first)


def test_changing_the_configured_key_revokes_the_one_before(database):
    migrate(database)
    for key in ("old", "new"):
        assert keys.first_key(database, Settings(api_key=key)) == key
    with database.read() as connection:
        assert keys.find_key(connection, "old") is None
