"""Keys, and the dashboard's session."""

from fastapi import APIRouter, Request, Response

from cmdpkit.results.http_records import KeyInfo, KeyRequest, NewKey, Page
from cmdpkit_app.api.access import COOKIE, bearer_key, unauthorised
from cmdpkit_app.api.dependencies import Paging, PathId, ServiceDep
from cmdpkit_app.store import keys, resources

router = APIRouter(tags=["access"])


@router.post("/keys", status_code=201)
def create_key(request: KeyRequest, service: ServiceDep) -> NewKey:
    """Make a key. Only its digest is stored, so this reply is the one chance to read it."""
    with service.database.write() as connection:
        row, key = keys.create_key(connection, request.name)
    return resources.describe(NewKey, {**row, "key": key})


@router.get("/keys")
def list_keys(paging: Paging, service: ServiceDep) -> Page[KeyInfo]:
    return resources.list_infos(service.database, KeyInfo, paging.limit, paging.cursor)


@router.delete("/keys/{key_id}", status_code=204)
def revoke_key(key_id: PathId, service: ServiceDep) -> None:
    """Revoke a key at once, with its sessions. It stays in the list."""
    with service.database.write() as connection:
        keys.revoke_key(connection, key_id)


@router.post("/session", status_code=204)
def open_session(request: Request, response: Response, service: ServiceDep) -> None:
    """Trade a key for an HttpOnly cookie."""
    if bearer_key(request) is None:
        raise unauthorised("a session is opened with a key, and not with another session")
    with service.database.write() as connection:
        token = keys.open_session(connection, request.state.key_id)
    # Behind a proxy that ends TLS, only the page's origin tells that the connection is secure.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    response.set_cookie(COOKIE, token, keys.SESSION_SECONDS, secure=secure, httponly=True, samesite="strict")


@router.delete("/session", status_code=204)
def close_session(request: Request, response: Response, service: ServiceDep) -> None:
    with service.database.write() as connection:
        keys.close_session(connection, request.cookies.get(COOKIE, ""))
    response.delete_cookie(COOKIE)
