"""Problems: a spec and, if it is known, a model."""

from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response, UploadFile

from cmdpkit.common.record import Record
from cmdpkit.data.spec import Spec
from cmdpkit.errors import InputError
from cmdpkit.results.http_records import Id, ProblemInfo
from cmdpkit.tables.common.roles import ColumnMapping
from cmdpkit.tables.formats.json_text import parse_json
from cmdpkit.tables.problems import read_problem
from cmdpkit_app.api.bodies import Body, check_size, is_multipart, received, spec_limit
from cmdpkit_app.api.dependencies import PathId, ServiceDep
from cmdpkit_app.api.routes.stored import add_input_deletion, add_list_and_read
from cmdpkit_app.api.uploads import (
    ColumnsField,
    TableFile,
    on_disk,
    read_within_limits,
    refuse_repeated_parts,
)
from cmdpkit_app.settings import MB, Settings
from cmdpkit_app.store import inputs
from cmdpkit_app.store.sql.database import Database

router = APIRouter(prefix="/problems", tags=["problems"])
add_list_and_read(router, ProblemInfo, "problem", "read_problem_info")
add_input_deletion(router, ProblemInfo, "problem", ", or a learner,")


class InlineProblem(Spec):
    """A spec, with the rows of its model if that is known."""

    transitions: list[dict[str, Any]] | None = None
    """Each row has `state`, `action`, `next_state`, `probability` and a number for each signal."""


class ProblemForm(Record):
    spec: UploadFile | str
    """The spec, as JSON."""
    transitions: TableFile | None = None
    """The model, as a table."""
    columns: ColumnsField = None
    model_of: Id | None = None
    """A stored problem, whose model this one takes. Only the name, objective and budgets may differ."""


# FastAPI cannot declare two kinds of body for one route, so this one reads its own.
@router.post("", status_code=201)
async def create_problem(request: Request, service: ServiceDep) -> ProblemInfo:
    """Send a JSON spec, or multipart with the files `spec` and `transitions`."""
    settings = service.settings
    if not is_multipart(request):
        async with received(request) as spec:
            return await service.run(_add_problem, spec, None, None, settings)
    async with request.form(max_files=4, max_fields=4, max_part_size=settings.max_json_mb * MB) as fields:
        await refuse_repeated_parts(request)
        form = ProblemForm.parse({name: value for name, value in fields.items() if value != ""})
        file = UploadFile(BytesIO(form.spec.encode())) if isinstance(form.spec, str) else form.spec
        check_size(file.size or 0, *spec_limit(settings))
        async with on_disk([file, form.transitions] if form.transitions else [file]) as (spec_file, *tables):
            table = tables[0] if tables else None
            if form.model_of:
                if table or form.columns:
                    raise InputError("model_of takes the place of transitions and columns", field="model_of")
                return await service.run(_add_with_model, Body(spec_file), form.model_of)
            return await service.run(_add_problem, Body(spec_file), table, form.columns, settings)


@router.get("/{problem_id}/spec", response_model=Spec)
async def read_spec(problem_id: PathId, service: ServiceDep) -> Response:
    """The whole spec, without the model."""
    return await service.reply(inputs.get_spec, problem_id)


def _add_with_model(database: Database, spec: bytes, model_of: str) -> ProblemInfo:
    return inputs.add_with_model(database, Spec.parse(parse_json(spec, field="spec")), model_of)


def _add_problem(
    database: Database, spec: bytes, table: Path | None, columns: ColumnMapping | None, settings: Settings
) -> ProblemInfo:
    read = partial(read_problem, spec, columns=columns)
    return inputs.add_problem(database, read_within_limits(read, table, settings) if table else read())
