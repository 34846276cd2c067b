"""Keys, and the dashboard's session."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from cmdpkit.results.http_records import KeyInfo, KeyRequest, NewKey, Page
from cmdpkit_app.api.access import bearer_key, cookie_name, session_cookie, session_token, unauthorised
from cmdpkit_app.api.bodies import Body, JsonBody
from cmdpkit_app.api.dependencies import Paging, PathId, ServiceDep
from cmdpkit_app.store import keys, resources

router = APIRouter(tags=["access"])


@router.post("/keys", status_code=201)
async def create_key(body: Annotated[Body, Depends(JsonBody(KeyRequest))], service: ServiceDep) -> NewKey:
    """Make a key. Only its digest is stored, so this reply is the one chance to read it."""
    return await service.run(keys.add_key, body)


@router.get("/keys")
def list_keys(paging: Paging, service: ServiceDep) -> Page[KeyInfo]:
    return resources.list_infos(service.database, KeyInfo, paging.limit, paging.cursor)


@router.delete("/keys/{key_id}", status_code=204)
def revoke_key(key_id: PathId, service: ServiceDep) -> None:
    """Revoke a key at once, with its sessions. It stays in the list."""
    service.database.write_with_reserve(keys.revoke_key, key_id)


@router.get("/session")
def read_session(request: Request, service: ServiceDep) -> KeyInfo:
    """The caller's own key, with its role."""
    return resources.get_info(service.database, KeyInfo, request.state.key_id)


@router.post("/session", status_code=204)
def open_session(request: Request, response: Response, service: ServiceDep) -> None:
    """Trade a key for an HttpOnly cookie."""
    if bearer_key(request) is None:
        raise unauthorised("a session is opened with a key, and not with another session")
    token = service.database.write_with_reserve(keys.open_session, request.state.key_id)
    # Behind a proxy that ends TLS, only the page's origin tells that the connection is secure.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    cookie, path = session_cookie(token, request), service.settings.root_path or "/"
    response.set_cookie(
        cookie_name(request),
        cookie,
        keys.SESSION_SECONDS,
        path=path,
        secure=secure,
        httponly=True,
        samesite="strict",
    )


@router.delete("/session", status_code=204)
def close_session(request: Request, response: Response, service: ServiceDep) -> None:
    service.database.write_with_reserve(keys.close_session, session_token(request))
    response.delete_cookie(cookie_name(request), service.settings.root_path or "/")
