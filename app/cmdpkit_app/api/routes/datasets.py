"""Logs of transitions."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, File

from cmdpkit.results.http_records import DatasetInfo
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.preview import TablePreview, preview_table
from cmdpkit_app.api.dependencies import ServiceDep
from cmdpkit_app.api.routes.stored import add_input_deletion, add_list_and_read
from cmdpkit_app.api.uploads import ColumnsField, FileForm, read_upload, refuse_repeated_parts, store_upload
from cmdpkit_app.store import inputs

router = APIRouter(prefix="/datasets", tags=["datasets"])
add_list_and_read(router, DatasetInfo, "dataset", "read_dataset")
add_input_deletion(router, DatasetInfo, "dataset")


class DatasetForm(FileForm):
    columns: ColumnsField = None
    last_row: Literal["terminated", "truncated"] | None = None
    """What an episode's last row means, for a log that does not say."""


@router.post("", status_code=201, dependencies=[Depends(refuse_repeated_parts)])
async def create_dataset(form: Annotated[DatasetForm, File()], service: ServiceDep) -> DatasetInfo:
    """Upload a log. `notes` lists each thing that was inferred or repaired."""
    read = partial(read_log, columns=form.columns, last_row=form.last_row)
    return await store_upload(form.file, read, inputs.add_dataset, service)


@router.post("/preview", dependencies=[Depends(refuse_repeated_parts)])
async def preview_dataset(form: Annotated[FileForm, File()], service: ServiceDep) -> TablePreview:
    """Show the start of a table, and the columns that would be inferred. Nothing is stored."""
    return await service.read_table(lambda: read_upload(form.file, preview_table, service))
