"""A job's policy at work: its decisions, its trial, and how it differs from another."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from cmdpkit.common.record import Record
from cmdpkit.data.transitions import Log
from cmdpkit.online.live_records import TrialBatch, TrialOptions, TrialReceipt
from cmdpkit.results.http_records import Id, Page
from cmdpkit.results.in_use import (
    ComparisonQuery,
    DecisionRequest,
    Decisions,
    PolicyChoice,
    PolicyComparison,
    TrialInfo,
    TrialReport,
)
from cmdpkit.tables.common.feature_names import checked_features
from cmdpkit.tables.formats.json_text import parse_json
from cmdpkit.tables.logs.reading import read_log
from cmdpkit_app.api.bodies import Body, JsonBody, is_multipart, json_received
from cmdpkit_app.api.dependencies import Paging, PathId, ServiceDep
from cmdpkit_app.api.uploads import (
    MAX_FIELD_BYTES,
    ColumnsField,
    FeaturesField,
    TableFile,
    on_disk,
    read_within_limits,
    refuse_repeated_fields,
)
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.in_use import comparisons, decisions, trials
from cmdpkit_app.store.sql.database import Database

router = APIRouter(tags=["in use"])

Chosen = Annotated[PolicyChoice, Query()]


class TrialQuery(PolicyChoice):
    max_points: Annotated[int, Field(ge=1, le=10_000)] = 200
    """The history is thinned evenly to so many points, and keeps its last."""


class TrialForm(Record):
    file: TableFile
    """A log of whole episodes, in any format that a dataset may have."""
    id: Id | None = None
    """Unique within the trial. By default the file's digest, so that the same file counts once."""
    features: FeaturesField = None
    columns: ColumnsField = None
    last_row: Literal["terminated", "truncated"] | None = None
    """What an episode's last row means, for a log that does not say."""


@router.post("/jobs/{job_id}/decisions", response_model=Decisions)
async def decide(
    job_id: PathId,
    chosen: Chosen,
    body: Annotated[Body, Depends(JsonBody(DecisionRequest))],
    service: ServiceDep,
) -> Response:
    """Draw an action for each row, with its propensity. Nothing is stored."""
    return await service.reply(decisions.decide, job_id, chosen.which, body)


@router.get("/trials", response_model=Page[TrialInfo])
async def list_trials(paging: Paging, service: ServiceDep) -> Response:
    """The trials that have episodes."""
    return await service.reply(trials.list_trials, paging.limit, paging.cursor)


@router.get("/jobs/{job_id}/trial", response_model=TrialReport)
async def read_trial(job_id: PathId, query: Annotated[TrialQuery, Query()], service: ServiceDep) -> Response:
    """The verdict on the episodes that have been posted. It stays valid however often it is read."""
    return await service.reply(trials.read_trial, job_id, query.which, query.max_points)


@router.post("/jobs/{job_id}/trial", status_code=201)
async def start_trial(
    job_id: PathId,
    chosen: Chosen,
    body: Annotated[Body, Depends(JsonBody(TrialOptions))],
    service: ServiceDep,
) -> TrialReport:
    """Start afresh, without the episodes so far. A first trial needs this only to set its options."""
    async with service.turn_of(job_id):
        return await service.run(trials.start_trial, job_id, chosen.which, body)


# FastAPI cannot declare two kinds of body for one route, so this one reads its own.
@router.post("/jobs/{job_id}/trial/episodes")
async def post_trial_episodes(
    job_id: PathId, chosen: Chosen, request: Request, service: ServiceDep
) -> TrialReceipt:
    """Count a batch, all of it or none: JSON, or multipart with a `file`. It is safe to send it again."""
    if not is_multipart(request):
        async with json_received(request, TrialBatch) as body, service.turn_of(job_id):
            return await service.run(trials.add_batch, job_id, chosen.which, body)
    async with request.form(max_files=4, max_fields=8, max_part_size=MAX_FIELD_BYTES) as fields:
        await refuse_repeated_fields(request)
        form = TrialForm.parse({name: value for name, value in fields.items() if value != ""})
        features = checked_features(parse_json(form.features, field="features") if form.features else None)
        reading = {"features": features, "columns": form.columns, "last_row": form.last_row}
        async with on_disk([form.file]) as [path], service.turn_of(job_id):
            add = partial(_add_table, path=path, batch_id=form.id, reading=reading, settings=service.settings)
            return await service.run(add, job_id, chosen.which)


@router.get("/jobs/{job_id}/comparison", response_model=PolicyComparison)
async def compare_policies(
    job_id: PathId, query: Annotated[ComparisonQuery, Query()], service: ServiceDep
) -> Response:
    """Where the policy differs most from another, or from the logged behaviour."""
    return await service.reply(comparisons.compare, job_id, query)


def _add_table(
    database: Database,
    job_id: str,
    which: str | None,
    *,
    path: Path,
    batch_id: str | None,
    reading: dict[str, Any],
    settings: Settings,
) -> TrialReceipt:
    def read(needed: tuple[str, ...]) -> Log:
        options: dict[str, Any] = reading | {"features": reading["features"] or needed}
        return read_within_limits(partial(read_log, **options), path, settings)

    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return trials.add_table(database, job_id, which, batch_id or digest, digest, read)
