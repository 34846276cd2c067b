"""Every failure becomes an RFC 9457 reply that gives its cause and never echoes the request."""

import json
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from cmdpkit.errors import InputError, LimitError
from cmdpkit.results.http_records import ErrorDetails
from cmdpkit_app.api.disks import lack_of_space
from cmdpkit_app.store.sql.database import UNAVAILABLE
from cmdpkit_app.store.sql.errors import ConflictError, DiskFullError, NotFoundError, QueueFullError

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
RETRY_SOON = {"Retry-After": "2"}
_LONGEST_DETAIL = 2000


def error_reply(status: int, detail: str, headers: Mapping[str, str] | None = None, **where: Any) -> Response:
    details = ErrorDetails(
        title=HTTPStatus(status).phrase, status=status, detail=detail[:_LONGEST_DETAIL], **where
    )
    # A message may quote text that is not valid Unicode, which only the standard library will escape.
    return Response(json.dumps(details.model_dump()), status, headers, MEDIA_TYPE)


async def reply_to(request: Request, error: Exception) -> Response:
    if cause := lack_of_space(error):
        logger.warning("a disk is full", extra={"cause": cause})
        if isinstance(error, DiskFullError):
            request.app.state.service.disks.note_refusal()
        return error_reply(507, cause)
    match error:
        case InputError():
            status = 413 if isinstance(error, LimitError) else 422
            return error_reply(status, str(error), field=error.field, row=error.row, column=error.column)
        case MemoryError():
            return error_reply(413, "the request needs more memory than the service's machine could give")
        case RequestValidationError():
            return _reply_to_invalid(error.errors()[0])
        case HTTPException():
            return error_reply(error.status_code, error.detail, error.headers)
        case ClientDisconnect():
            return error_reply(400, "the request was cut off")
        case NotFoundError():
            return error_reply(404, str(error))
        case ConflictError():
            return error_reply(409, str(error))
        case QueueFullError():
            return error_reply(429, str(error), RETRY_SOON)
        case _ if isinstance(error, (*UNAVAILABLE, TimeoutError)):
            logger.warning("the database is unavailable", extra={"cause": repr(error)})
            return error_reply(503, "the database is unavailable; try again shortly", RETRY_SOON)
        case _:
            logger.error("a request failed", exc_info=error)
            return error_reply(500, "the service failed; its log has the cause")


def _reply_to_invalid(fault: Mapping[str, Any]) -> Response:
    part, *path = fault["loc"]
    field = ".".join(map(str, path))
    return error_reply(
        422, f"{field or part}: {fault['msg'].removeprefix('Value error, ')}", field=field or None
    )
