"""Problems: a spec and, if it is known, a model."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response, UploadFile
from pydantic_core import to_json

from cmdpkit.common.record import Record
from cmdpkit.data.spec import Spec
from cmdpkit.results.http_records import ProblemInfo
from cmdpkit.tables.problems import read_problem
from cmdpkit_app.api.body_limit import check_size, is_multipart, spec_limit
from cmdpkit_app.api.dependencies import PathId, ServiceDep
from cmdpkit_app.api.routes.stored import add_input_deletion, add_list_and_read
from cmdpkit_app.api.service import Service
from cmdpkit_app.api.uploads import ColumnsField, TableFile, read_upload, refuse_repeated_parts
from cmdpkit_app.settings import MB
from cmdpkit_app.store import inputs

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


# FastAPI cannot declare two kinds of body for one route, so this one reads its own.
@router.post("", status_code=201)
async def create_problem(request: Request, service: ServiceDep) -> ProblemInfo:
    """Send a JSON spec, or multipart with the files `spec` and `transitions`."""
    if not is_multipart(request):
        spec = await request.body()
        return await service.read_table(lambda: inputs.add_problem(service.database, read_problem(spec)))
    async with request.form(
        max_files=4, max_fields=4, max_part_size=service.settings.max_json_mb * MB
    ) as fields:
        await refuse_repeated_parts(request)
        form = ProblemForm.parse({name: value for name, value in fields.items() if value != ""})
        return await service.read_table(lambda: _add_from_form(form, service))


@router.get("/{problem_id}/spec", response_model=Spec)
def read_spec(problem_id: PathId, service: ServiceDep) -> Response:
    """The whole spec, without the model."""
    return Response(to_json(inputs.get_spec(service.database, problem_id)), media_type="application/json")


def _add_from_form(form: ProblemForm, service: Service) -> ProblemInfo:
    if isinstance(form.spec, str):
        spec = form.spec.encode()
    else:
        check_size(form.spec.size or 0, *spec_limit(service.settings))
        spec = form.spec.file.read()
    read = partial(read_problem, spec, columns=form.columns)
    problem = read_upload(form.transitions, read, service) if form.transitions else read()
    return inputs.add_problem(service.database, problem)
