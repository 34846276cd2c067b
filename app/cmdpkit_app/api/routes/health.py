"""Routes for an operator."""

from anyio import to_thread
from fastapi import APIRouter, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import PlainTextResponse

from cmdpkit.common.record import Record
from cmdpkit_app.api.dependencies import ServiceDep
from cmdpkit_app.api.errors import RETRY_SOON
from cmdpkit_app.store.workers import ready_slots

router = APIRouter(tags=["operation"])


class Health(Record):
    status: str = "ok"


class Readiness(Health):
    worker_slots: int
    """How many jobs can run at once."""


@router.get("/healthz")
async def read_health() -> Health:
    """Whether this process answers."""
    return Health()


@router.get("/readyz")
async def read_readiness(service: ServiceDep) -> Readiness:
    """Whether a job would be accepted and run: the database is up, disks have room, a worker is warm."""
    slots = await service.look_up(ready_slots)
    if fault := await to_thread.run_sync(service.disks.fault):
        raise HTTPException(503, fault, RETRY_SOON)
    if not slots:
        raise HTTPException(503, "no worker is ready; jobs are accepted, and will wait for one", RETRY_SOON)
    return Readiness(worker_slots=slots)


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(service: ServiceDep) -> Response:
    """Metrics for Prometheus."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
