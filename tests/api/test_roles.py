"""Every route, with every role."""

import re

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from cmdpkit import Client
from cmdpkit_app.server.app import create_app
from cmdpkit_app.settings import Settings
from tests.api.inputs import get, refusal

# By the routes' names, so that this shares nothing with the service's own rule. A new route must be listed.
KEYS = {"create_key", "list_keys", "revoke_key"}
DECIDING = {"decide", "post_trial_episodes"}
WRITING = {
    *("submit_job", "cancel_job", "delete_job", "start_trial", "create_example", "preview_dataset"),
    *(
        f"{verb}_{noun}"
        for verb in ("create", "delete")
        for noun in ("problem", "dataset", "policy", "learner")
    ),
    *("post_learner_episodes", "freeze_policy", "post_frozen_episodes"),
}
SESSION = {"open_session", "close_session"}


def may(role, name):
    if name in KEYS | DECIDING | WRITING:
        return (
            role == "admin"
            or (role == "write" and name not in KEYS)
            or (role == "decide" and name in DECIDING)
        )
    assert name in SESSION or name.startswith(("read_", "list_", "compare_")), name
    return role != "decide"


@pytest.mark.parametrize("role", ["admin", "write", "read", "decide"])
def test_each_route_answers_403_outside_the_role_of_a_key_or_of_its_session(role, service, tmp_path):
    routes = [
        (route.name, method, re.sub(r"{\w+}", "x", route.path))
        for route in iter_route_contexts(create_app(Settings(data_dir=tmp_path), print).routes)
        if route.path.startswith(("/v1", "/metrics"))
        for method in route.methods
    ]
    routes.sort(key=lambda route: route[0] == "close_session")
    assert {name for name, _, _ in routes} > KEYS | DECIDING | WRITING | SESSION
    made = service.http.post("/v1/keys", json={"name": role, "role": role}).json()
    ways = [{"Authorization": f"Bearer {made['key']}"}]
    with httpx.Client(base_url=service.url, trust_env=False, timeout=60) as http:
        if role != "decide":
            cookie = http.post("/v1/session", headers=ways[0]).headers["Set-Cookie"].split(";")[0]
            ways.append({"Cookie": cookie, "Origin": service.url})
            assert http.get("/v1/session", headers=ways[1]).json()["role"] == role
        for headers in ways:
            for name, method, path in routes:
                http.cookies.clear()
                reply = http.request(method, path, headers=headers)
                if may(role, name):
                    assert reply.status_code in (200, 204, 404, 422) or name == "open_session", name
                else:
                    assert f"role is {role}" in refusal(reply, 403)["detail"], name


def test_the_first_key_is_an_admin_and_a_new_one_writes(service):
    with Client(service.url, service.key) as client:
        made = service.http.post("/v1/keys", json={"name": "analyst"}).json()
        assert (get(service, "session")["role"], made["role"], next(client.keys()).role) == (
            "admin",
            "write",
            "write",
        )
    assert refusal(service.http.post("/v1/keys", json={"name": "x", "role": "root"}), 422)["field"] == "role"
