"""Live learners, for an environment that only the user can run."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from cmdpkit.online.live_records import (
    Batch,
    FreezeRequest,
    FrozenPolicy,
    LearnerInfo,
    LearnerRequest,
    Receipt,
)
from cmdpkit.results.certificate import Certificate
from cmdpkit.results.http_records import Curves, Page, PolicyPage
from cmdpkit_app.api.bodies import Body, JsonBody
from cmdpkit_app.api.dependencies import Paging, PathId, ServiceDep
from cmdpkit_app.api.downloads import ALSO_CSV, CurvesQuery, PolicyQuery, curves_reply, policy_reply
from cmdpkit_app.api.routes.stored import add_list_and_read
from cmdpkit_app.store import learners

router = APIRouter(prefix="/learners", tags=["learners"])
add_list_and_read(router, LearnerInfo, "learner", "read_learner")

PolicyFilter = Annotated[PolicyQuery, Query()]
BatchBody = Annotated[Body, Depends(JsonBody(Batch))]


@router.post("", status_code=201)
async def create_learner(
    body: Annotated[Body, Depends(JsonBody(LearnerRequest))], service: ServiceDep
) -> LearnerInfo:
    """Start a learner, whose first policy is uniform."""
    return await service.run(learners.create_learner, body)


@router.delete("/{learner_id}", status_code=204)
async def delete_learner(learner_id: PathId, service: ServiceDep) -> None:
    """Delete a learner, with its curves and frozen policies."""
    await service.erase(await service.run(learners.delete_learner, learner_id))


@router.get("/{learner_id}/policy", response_model=PolicyPage, responses=ALSO_CSV)
async def read_learner_policy(learner_id: PathId, query: PolicyFilter, service: ServiceDep) -> Response:
    """The policy to play next. It explores, may break a budget, and changes with each batch."""
    return await policy_reply(service, learners.current_policy, (learner_id,), query)


@router.post("/{learner_id}/episodes")
async def post_learner_episodes(learner_id: PathId, body: BatchBody, service: ServiceDep) -> Receipt:
    """Learn from a batch, all of it or none. After a lost reply, send it again with the same `id`."""
    async with service.turn_of(learner_id):
        return await service.run(learners.learn, learner_id, body)


@router.get("/{learner_id}/curves", response_model=Curves, responses=ALSO_CSV)
async def read_learner_curves(
    learner_id: PathId, query: Annotated[CurvesQuery, Query()], service: ServiceDep
) -> Response:
    """One point for each batch: its mean totals, and the learner's estimates for its next policy."""
    return await curves_reply(service, learners.load_curves, learner_id, query)


@router.post("/{learner_id}/frozen", status_code=201)
async def freeze_policy(
    learner_id: PathId, body: Annotated[Body, Depends(JsonBody(FreezeRequest))], service: ServiceDep
) -> FrozenPolicy:
    """Fix the best policy that the episodes so far support, without exploration. The learner can go on."""
    return await service.run(learners.freeze, learner_id, body)


@router.get("/{learner_id}/frozen", response_model=Page[FrozenPolicy])
async def list_frozen_policies(learner_id: PathId, paging: Paging, service: ServiceDep) -> Response:
    return await service.reply(learners.list_frozen, learner_id, paging.limit, paging.cursor)


@router.get("/{learner_id}/frozen/{frozen_id}")
async def read_frozen(learner_id: PathId, frozen_id: PathId, service: ServiceDep) -> FrozenPolicy:
    return await service.run(learners.get_frozen, learner_id, frozen_id)


@router.get("/{learner_id}/frozen/{frozen_id}/policy", response_model=PolicyPage, responses=ALSO_CSV)
async def read_frozen_policy(
    learner_id: PathId, frozen_id: PathId, query: PolicyFilter, service: ServiceDep
) -> Response:
    """Exactly the policy that the certificate is about, at full precision."""
    return await policy_reply(service, learners.frozen_policy, (learner_id, frozen_id), query)


@router.post("/{learner_id}/frozen/{frozen_id}/episodes")
async def post_frozen_episodes(
    learner_id: PathId, frozen_id: PathId, body: BatchBody, service: ServiceDep
) -> Receipt:
    """Add whole episodes of the frozen policy to its certificate. They are not learned from."""
    async with service.turn_of(learner_id):
        return await service.run(learners.add_evidence, learner_id, frozen_id, body)


@router.get("/{learner_id}/frozen/{frozen_id}/certificate")
async def read_frozen_certificate(learner_id: PathId, frozen_id: PathId, service: ServiceDep) -> Certificate:
    """Valid however often it is read, so you may stop as soon as it says `certified`."""
    return (await service.run(learners.get_frozen, learner_id, frozen_id)).certificate
