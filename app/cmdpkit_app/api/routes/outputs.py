"""What a job gives: its policy, its certificate and its curves."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from cmdpkit.results.certificate import Certificate
from cmdpkit.results.http_records import Curves, Job, PolicyPage
from cmdpkit.results.result import Result
from cmdpkit_app.api.dependencies import PathId, ServiceDep
from cmdpkit_app.api.downloads import ALSO_CSV, CurvesQuery, PolicyQuery, curves_reply, policy_reply
from cmdpkit_app.store.curves import load_curves
from cmdpkit_app.store.encoding.records import load_policy
from cmdpkit_app.store.jobs import get_job
from cmdpkit_app.store.sql.errors import ConflictError, NotFoundError

router = APIRouter(prefix="/jobs/{job_id}", tags=["results"])


@router.get("/policy", response_model=PolicyPage, responses=ALSO_CSV)
def read_job_policy(job_id: PathId, query: Annotated[PolicyQuery, Query()], service: ServiceDep) -> Response:
    """Exactly the policy that the certificate is about, at full precision."""
    job = get_job(service.database, job_id)
    outcome = _result_of(job).outcome
    if job.policy_rows is None:
        raise NotFoundError(f"job {job_id} returned no policy; its outcome is {outcome}")
    with service.database.read() as connection:
        return policy_reply(load_policy(connection, job_id), query, f"policy-{job_id}")


@router.get("/certificate")
def read_certificate(job_id: PathId, service: ServiceDep) -> Certificate:
    return _result_of(get_job(service.database, job_id)).certificate


@router.get("/curves", response_model=Curves, responses=ALSO_CSV)
def read_curves(job_id: PathId, query: Annotated[CurvesQuery, Query()], service: ServiceDep) -> Response:
    """The learning curves so far. They start again from index 0 if the job's `attempt` rises."""
    get_job(service.database, job_id)
    with service.database.read() as connection:
        curves = load_curves(connection, job_id, query.after, query.max_points)
    return curves_reply(curves, query, f"curves-{job_id}")


def _result_of(job: Job) -> Result:
    if job.result is None:
        raise ConflictError(f"job {job.id} has no result; its state is {job.state}")
    return job.result
