"""The HTTP service, put together."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.middleware import Middleware
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartParser
from starlette.middleware.exceptions import ExceptionMiddleware

from cmdpkit import limits
from cmdpkit.algorithms import ALGORITHMS, variants
from cmdpkit_app.api.access import AccessMiddleware
from cmdpkit_app.api.bodies import BodyLimitMiddleware
from cmdpkit_app.api.errors import reply_to
from cmdpkit_app.api.routes import (
    datasets,
    examples,
    health,
    in_use,
    jobs,
    keys,
    learners,
    outputs,
    policies,
    problems,
)
from cmdpkit_app.api.service import Service
from cmdpkit_app.api.uploads import MAX_FIELD_BYTES, refuse_repeated_parameters
from cmdpkit_app.dashboard import pages
from cmdpkit_app.server.openapi import build_schema
from cmdpkit_app.server.proxy import ProxyMiddleware
from cmdpkit_app.server.recording import RecordingMiddleware
from cmdpkit_app.settings import Settings

RESOURCES = (jobs, outputs, in_use, problems, datasets, policies, examples, learners, keys)
# An uploaded file that is larger waits on disk. One upload may have a thousand.
HELD_FILE_BYTES = 2**15
# FastAPI would answer these two by itself. Any other error rises to the middleware.
_ERROR_HANDLERS: dict[Any, Any] = {HTTPException: reply_to, RequestValidationError: reply_to}


def create_app(settings: Settings, wake: Callable[[], None]) -> FastAPI:
    """The database must already be migrated. `wake` tells the workers that the queue has changed."""
    service = Service(settings, wake)
    MultiPartParser.spool_max_size = HELD_FILE_BYTES

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Otherwise the first job of each algorithm would wait for its imports.
        for name in ALGORITHMS:
            variants(name)
        erasing = asyncio.create_task(service.keep_erasing())
        yield
        erasing.cancel()
        await service.close()

    app = FastAPIOffline(
        title="cmdpkit",
        summary="Solve constrained Markov decision processes from a model or a log, with a certificate.",
        version=version("cmdpkit"),
        root_path=settings.root_path,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        form_limits={"max_files": limits.MAX_FILES, "max_fields": 8, "max_part_size": MAX_FIELD_BYTES},
        lifespan=lifespan,
        exception_handlers=_ERROR_HANDLERS,
        middleware=_middleware(service),
    )
    app.state.service = service
    app.openapi = partial(build_schema, app)  # type: ignore[method-assign]
    for resource in RESOURCES:
        app.include_router(resource.router, prefix="/v1", dependencies=[Depends(refuse_repeated_parameters)])
    app.include_router(health.router)
    pages.mount(app)
    return app


def _middleware(service: Service) -> list[Middleware]:
    """Outermost first."""
    settings = service.settings
    cors = Middleware(
        CORSMiddleware,
        allow_origins=settings.cors_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["Location", "Retry-After", "ETag", "Content-Disposition"],
    )
    return [
        Middleware(ProxyMiddleware),
        Middleware(RecordingMiddleware, service),
        *([cors] if settings.cors_origins else []),
        Middleware(ExceptionMiddleware, _ERROR_HANDLERS | {Exception: reply_to}),
        Middleware(AccessMiddleware, service),
        Middleware(BodyLimitMiddleware, settings),
    ]
