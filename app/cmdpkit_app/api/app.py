"""The HTTP service, put together."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware import Middleware
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from cmdpkit.algorithms import ALGORITHMS, load_algorithm
from cmdpkit_app.api.access import AccessMiddleware
from cmdpkit_app.api.body_limit import BodyLimitMiddleware
from cmdpkit_app.api.errors import ErrorMiddleware, replace_default_handlers
from cmdpkit_app.api.openapi import build_schema
from cmdpkit_app.api.recording import RecordingMiddleware
from cmdpkit_app.api.routes import (
    datasets,
    examples,
    health,
    jobs,
    keys,
    learners,
    outputs,
    policies,
    problems,
)
from cmdpkit_app.api.service import Service
from cmdpkit_app.api.uploads import refuse_repeated_parameters
from cmdpkit_app.dashboard import pages
from cmdpkit_app.settings import Settings

ROUTERS = (
    jobs.router,
    outputs.router,
    problems.router,
    datasets.router,
    policies.router,
    examples.router,
    learners.router,
    keys.router,
)


def create_app(settings: Settings, wake: Callable[[], None]) -> FastAPI:
    """The database must already be migrated. `wake` tells the workers that the queue has changed."""
    service = Service(settings, wake)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Otherwise the first job of each algorithm would wait for its imports.
        for name in ALGORITHMS:
            load_algorithm(name)
        yield
        service.database.close()

    app = FastAPIOffline(
        title="cmdpkit",
        summary="Solve constrained Markov decision processes from a model or a log, with a certificate.",
        version=version("cmdpkit"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        form_limits={"max_files": 4, "max_fields": 8},
        lifespan=lifespan,
        middleware=_middleware(service),
    )
    app.state.service = service
    app.openapi = partial(build_schema, app)  # type: ignore[method-assign]
    replace_default_handlers(app)
    for router in ROUTERS:
        app.include_router(router, prefix="/v1", dependencies=[Depends(refuse_repeated_parameters)])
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
        Middleware(RecordingMiddleware, service.metrics),
        *([cors] if settings.cors_origins else []),
        Middleware(ErrorMiddleware),
        Middleware(AccessMiddleware, service),
        Middleware(BodyLimitMiddleware, settings),
    ]
