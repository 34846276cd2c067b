"""What a job gives: its policy, its certificate and its curves."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from cmdpkit.results.certificate import Certificate
from cmdpkit.results.http_records import Curves, PolicyPage
from cmdpkit.results.in_use import PolicyChoice
from cmdpkit_app.api.dependencies import PathId, ServiceDep
from cmdpkit_app.api.downloads import ALSO_CSV, CurvesQuery, PolicyQuery, curves_reply, policy_reply
from cmdpkit_app.store import jobs

router = APIRouter(prefix="/jobs/{job_id}", tags=["results"])


class JobPolicyQuery(PolicyChoice, PolicyQuery):
    pass


@router.get("/policy", response_model=PolicyPage, responses=ALSO_CSV)
async def read_job_policy(
    job_id: PathId, query: Annotated[JobPolicyQuery, Query()], service: ServiceDep
) -> Response:
    """Exactly the policy that the certificate is about, at full precision."""
    return await policy_reply(service, partial(jobs.policy_matches, which=query.which), (job_id,), query)


@router.get("/certificate")
async def read_certificate(job_id: PathId, service: ServiceDep) -> Certificate:
    return (await service.run(jobs.get_result, job_id)).certificate


@router.get("/curves", response_model=Curves, responses=ALSO_CSV)
async def read_curves(
    job_id: PathId, query: Annotated[CurvesQuery, Query()], service: ServiceDep
) -> Response:
    """The learning curves so far. They start again from index 0 if the job's `attempt` rises."""
    return await curves_reply(service, jobs.get_curves, job_id, query)
