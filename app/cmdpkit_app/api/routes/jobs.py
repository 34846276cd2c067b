"""Submitting, watching, cancelling and deleting jobs."""

import hashlib
import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Header, Query, Request, Response

from cmdpkit.data.spec import Name
from cmdpkit.results.certificate import Verdict
from cmdpkit.results.http_records import Id, Job, JobRequest, JobState, JobSummary, Page
from cmdpkit_app.api.bodies import Body, JsonBody
from cmdpkit_app.api.dependencies import PageQuery, PathId, ServiceDep
from cmdpkit_app.api.service import Service
from cmdpkit_app.store import jobs
from cmdpkit_app.store.in_use import trials

router = APIRouter(prefix="/jobs", tags=["jobs"])

MAX_WAIT_SECONDS = 300
_NOT_MODIFIED: dict[int | str, dict[str, Any]] = {
    304: {"description": "The ETag in `If-None-Match` is still current."}
}


class JobQuery(PageQuery):
    state: JobState | None = None
    algorithm: Id | None = None
    verdict: Verdict | None = None
    finding: Literal[Verdict, "infeasible", "unbounded"] | None = None
    """The verdict, except that a job which found no policy to judge goes by its outcome."""
    search: Name | None = None
    """A part of the problem's name, or the end of the job's id."""
    problem_id: Id | None = None
    dataset_id: Id | None = None


async def _seconds_to_wait(
    prefer: Annotated[
        str,
        Header(description=f"`wait=SECONDS` waits for the job to finish, for up to {MAX_WAIT_SECONDS} s."),
    ] = "",
) -> float:
    asked = re.search(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', prefer, re.IGNORECASE)
    return min(float(asked[1]), MAX_WAIT_SECONDS) if asked else 0


Wait = Annotated[float, Depends(_seconds_to_wait)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1, max_length=255, description="Sending a request again with its key gives the same job."
    ),
]


@router.post("", status_code=202)
async def submit_job(
    body: Annotated[Body, Depends(JsonBody(JobRequest))],
    wait: Wait,
    request: Request,
    response: Response,
    service: ServiceDep,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Queue a job. A request that cannot work is refused here, with the cause, and stores nothing."""
    own_key = idempotency_key and f"{request.state.key_id}:{idempotency_key}"
    job = await service.run(jobs.submit, service.settings, body, own_key)
    service.wake()
    request.state.job_id = job.id
    response.headers["Location"] = f"{service.settings.root_path}/v1/jobs/{job.id}"
    return await _once_finished(service, job, wait)


@router.get("", response_model=Page[JobSummary], responses=_NOT_MODIFIED)
async def list_jobs(query: Annotated[JobQuery, Query()], request: Request, service: ServiceDep) -> Response:
    filters = query.model_dump(exclude={"limit", "cursor"}, exclude_none=True)
    return _unless_unchanged(request, await service.reply(jobs.list_jobs, filters, query.limit, query.cursor))


@router.get("/{job_id}", response_model=Job, responses=_NOT_MODIFIED)
async def read_job(job_id: PathId, wait: Wait, request: Request, service: ServiceDep) -> Response:
    job = await _once_finished(service, await service.run(jobs.get_job, job_id), wait)
    return _unless_unchanged(request, Response(job.model_dump_json()))


@router.post("/{job_id}/cancel")
def cancel_job(job_id: PathId, service: ServiceDep) -> Job:
    """Stop a job. One that has already finished is left as it is."""
    job = service.database.with_reserve(jobs.cancel_job, service.database, job_id)
    service.wake()
    return job


@router.delete("/{job_id}", status_code=204)
async def delete_job(job_id: PathId, service: ServiceDep) -> None:
    """Delete a job that has finished, with its result, policy, curves and trials."""
    await service.run(trials.forget_batches, job_id)
    await service.delete(jobs.delete_job, job_id)


async def _once_finished(service: Service, job: Job, seconds: float) -> Job:
    if job.finished or not seconds:
        return job
    await service.waiter.wait(job.id, seconds)
    return await service.run(jobs.get_job, job.id)


def _unless_unchanged(request: Request, reply: Response) -> Response:
    body = reply.body
    headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()[:32]}"'}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(None, 304, headers)
    return Response(body, 200, headers, "application/json")
