"""Who may ask: the Host check, keys, roles and the session cookie. All are settled before a body is read."""

import hashlib
import ipaddress
import re
from collections.abc import Collection
from urllib.parse import urlsplit

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from cmdpkit_app.api.bodies import route_path
from cmdpkit_app.api.roles import roles_for
from cmdpkit_app.api.service import Service
from cmdpkit_app.store.keys import Caller, find_key, find_session

COOKIE = "cmdpkit_session"


def needs_key(path: str) -> bool:
    return path.startswith(("/v1", "/metrics"))


def bearer_key(request: Request) -> str | None:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else None


def session_cookie(token: str, request: Request) -> str:
    """The token, sealed with the origin of the page that sent the key.

    A proxy may rewrite the Host header or drop its port, which leaves nothing else to compare an origin with.
    No other page can make a seal, since none can read the token.
    """
    origin = request.headers.get("origin", "null")
    if origin == "null":
        return token
    return f"{token}.{hashlib.sha256(f'{token} {origin}'.encode()).hexdigest()[:32]}"


def cookie_name(request: Request) -> str:
    """A browser shares a host's cookies among its ports and paths, so each service there needs its own."""
    place = "".join(re.findall(r":[0-9]+$", request.headers["host"])) + request.scope.get("root_path", "")
    return COOKIE + re.sub(r"[^A-Za-z0-9]", "_", place)


def session_token(request: Request) -> str:
    return request.cookies.get(cookie_name(request), "").partition(".")[0]


def unauthorised(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


class AccessMiddleware:
    """Leaves the id of the caller's key in `request.state.key_id`."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app = app
        self.service = service
        settings = service.settings
        self.hosts = {name.lower() for name in ("localhost", settings.host, *settings.allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            request = Request(scope)
            if not _is_known_host(request.headers.get("host", ""), self.hosts):
                raise HTTPException(400, "the Host header names another service; see CMDPKIT_ALLOWED_HOSTS")
            if needs_key(path := route_path(scope)):
                request.state.key_id, role = await self._identify(request)
                if role not in (roles := roles_for(request.method, path)):
                    raise HTTPException(
                        403, f"this key's role is {role}, and the call needs {' or '.join(roles)}"
                    )
        await self.app(scope, receive, send)

    async def _identify(self, request: Request) -> Caller:
        if (key := bearer_key(request)) is not None:
            if caller := await self.service.look_up(lambda connection: find_key(connection, key)):
                return caller
            raise unauthorised("the key is wrong or has been revoked")
        token = session_token(request)
        if not token:
            raise unauthorised("expected the header Authorization: Bearer KEY")
        caller = await self.service.look_up(lambda connection: find_session(connection, token))
        if caller is None:
            raise unauthorised("the session has ended; sign in again")
        if request.method not in ("GET", "HEAD") and not _is_from_own_pages(request):
            raise HTTPException(
                403, "a write that a cookie authorises must come from the service's own pages; sign in again"
            )
        return caller


def _is_known_host(header: str, names: Collection[str]) -> bool:
    """A page elsewhere can point its own name at this machine. It cannot do that with an address."""
    try:
        name = urlsplit(f"//{header}").hostname or ""
        return name in names or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


def _is_from_own_pages(request: Request) -> bool:
    host, token = request.headers["host"], session_token(request)
    if request.headers.get("origin") in (f"http://{host}", f"https://{host}"):
        return True
    return token != session_cookie(token, request) == request.cookies[cookie_name(request)]
