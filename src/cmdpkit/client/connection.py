"""Requests to a service, repeated only when that cannot do anything twice."""

import time
from typing import Any

import httpx

from cmdpkit.errors import ServiceError

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0
# Above the longest wait that a request asks for, and enough to read a large upload.
TIMEOUT = httpx.Timeout(600, connect=10)

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_TURNED_AWAY = (429, 503)
_LOST_AT_A_PROXY = (502, 504)


class Connection:
    def __init__(self, url: str, key: str, retry_for: float) -> None:
        if not url.startswith(("http://", "https://")):
            raise ServiceError(f"the service's URL must start with http:// or https://, not {url!r}")
        self._http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=TIMEOUT)
        self._retry_for = retry_for

    def close(self) -> None:
        self._http.close()

    def send(self, method: str, path: str, *, repeatable: bool = True, **request: Any) -> httpx.Response:
        """A request that is not `repeatable` is sent again only if the service never took it."""
        pause, first_failure = FIRST_PAUSE, None
        while True:
            try:
                reply = self._http.request(method, path, **request)
            except httpx.TransportError as error:
                failure = ServiceError(
                    f"no answer from {self._http.base_url}: {error or type(error).__name__}"
                )
                may_retry, asked = repeatable or isinstance(error, _NEVER_SENT), ""
            else:
                if reply.is_success:
                    return reply
                failure, status = _refusal(reply), reply.status_code
                may_retry = status in _TURNED_AWAY or (repeatable and status in _LOST_AT_A_PROXY)
                asked = reply.headers.get("Retry-After", "")
            wait = float(asked) if asked.isdecimal() else pause
            first_failure = first_failure or time.monotonic()
            if not may_retry or time.monotonic() + wait > first_failure + self._retry_for:
                raise failure
            time.sleep(wait)
            pause = min(2 * pause, LONGEST_PAUSE)


def _refusal(reply: httpx.Response) -> ServiceError:
    if reply.headers.get("Content-Type", "").startswith("application/problem+json"):
        details = reply.json()
        return ServiceError(details["detail"], status=reply.status_code, field=details.get("field"))
    return ServiceError(
        f"the service answered {reply.status_code} {reply.reason_phrase}", status=reply.status_code
    )
