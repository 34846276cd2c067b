"""Live learners, for an environment that only the user can run."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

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
from cmdpkit_app.api.dependencies import Paging, PathId, ServiceDep
from cmdpkit_app.api.downloads import ALSO_CSV, CurvesQuery, PolicyQuery, curves_reply, policy_reply
from cmdpkit_app.api.routes.stored import add_list_and_read
from cmdpkit_app.store import learners

router = APIRouter(prefix="/learners", tags=["learners"])
add_list_and_read(router, LearnerInfo, "learner", "read_learner")

PolicyFilter = Annotated[PolicyQuery, Query()]


@router.post("", status_code=201)
def create_learner(request: LearnerRequest, service: ServiceDep) -> LearnerInfo:
    """Start a learner, whose first policy is uniform."""
    return learners.create_learner(service.database, request)


@router.delete("/{learner_id}", status_code=204)
def delete_learner(learner_id: PathId, service: ServiceDep) -> None:
    """Delete a learner, with its curves and frozen policies."""
    learners.delete_learner(service.database, learner_id)


@router.get("/{learner_id}/policy", response_model=PolicyPage, responses=ALSO_CSV)
def read_learner_policy(learner_id: PathId, query: PolicyFilter, service: ServiceDep) -> Response:
    """The policy to play next. It explores, may break a budget, and changes with each batch."""
    return policy_reply(learners.current_policy(service.database, learner_id), query, f"policy-{learner_id}")


@router.post("/{learner_id}/episodes")
def post_learner_episodes(learner_id: PathId, batch: Batch, service: ServiceDep) -> Receipt:
    """Learn from a batch, all of it or none. After a lost reply, send it again with the same `id`."""
    return learners.learn(service.database, learner_id, batch)


@router.get("/{learner_id}/curves", response_model=Curves, responses=ALSO_CSV)
def read_learner_curves(
    learner_id: PathId, query: Annotated[CurvesQuery, Query()], service: ServiceDep
) -> Response:
    """One point for each batch: its mean totals, and the learner's estimates for its next policy."""
    curves = learners.load_curves(service.database, learner_id, query.after, query.max_points)
    return curves_reply(curves, query, f"curves-{learner_id}")


@router.post("/{learner_id}/frozen", status_code=201)
def freeze_policy(
    learner_id: PathId, service: ServiceDep, request: FreezeRequest | None = None
) -> FrozenPolicy:
    """Fix the best policy that the episodes so far support, without exploration. The learner can go on."""
    return learners.freeze(service.database, learner_id, request or FreezeRequest())


@router.get("/{learner_id}/frozen")
def list_frozen_policies(learner_id: PathId, paging: Paging, service: ServiceDep) -> Page[FrozenPolicy]:
    return learners.list_frozen(service.database, learner_id, paging.limit, paging.cursor)


@router.get("/{learner_id}/frozen/{frozen_id}")
def read_frozen(learner_id: PathId, frozen_id: PathId, service: ServiceDep) -> FrozenPolicy:
    return learners.get_frozen(service.database, learner_id, frozen_id)


@router.get("/{learner_id}/frozen/{frozen_id}/policy", response_model=PolicyPage, responses=ALSO_CSV)
def read_frozen_policy(
    learner_id: PathId, frozen_id: PathId, query: PolicyFilter, service: ServiceDep
) -> Response:
    """Exactly the policy that the certificate is about, at full precision."""
    policy = learners.frozen_policy(service.database, learner_id, frozen_id)
    return policy_reply(policy, query, f"policy-{frozen_id}")


@router.post("/{learner_id}/frozen/{frozen_id}/episodes")
def post_frozen_episodes(learner_id: PathId, frozen_id: PathId, batch: Batch, service: ServiceDep) -> Receipt:
    """Add whole episodes of the frozen policy to its certificate. They are not learned from."""
    return learners.add_evidence(service.database, learner_id, frozen_id, batch)


@router.get("/{learner_id}/frozen/{frozen_id}/certificate")
def read_frozen_certificate(learner_id: PathId, frozen_id: PathId, service: ServiceDep) -> Certificate:
    """Valid however often it is read, so you may stop as soon as it says `certified`."""
    return learners.get_frozen(service.database, learner_id, frozen_id).certificate
