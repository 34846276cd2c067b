"""Which roles may make each call. A route that is added later is closed to all but those that may write."""

import re

from cmdpkit.results.http_records import Role

_IN_PRODUCTION = re.compile(r"/v1/jobs/[^/]+/(decisions|trial/episodes)")


def roles_for(method: str, path: str) -> tuple[Role, ...]:
    if path.startswith("/v1/keys"):
        return ("admin",)
    if method in ("GET", "HEAD") or path == "/v1/session":
        return ("admin", "write", "read")
    if method == "POST" and _IN_PRODUCTION.fullmatch(path):
        return ("admin", "write", "decide")
    return ("admin", "write")
