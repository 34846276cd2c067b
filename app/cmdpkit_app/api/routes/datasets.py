"""Logs of transitions."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, File

from cmdpkit.results.http_records import DatasetInfo, Page
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.preview import TablePreview, preview_table
from cmdpkit_app.api.dependencies import Paging, PathId, ServiceDep
from cmdpkit_app.api.uploads import (
    Columns,
    FileForm,
    name_of,
    on_disk,
    refuse_repeated_parts,
)
from cmdpkit_app.store import inputs

router = APIRouter(prefix="/datasets", tags=["datasets"])


class DatasetForm(FileForm):
    columns: Columns = None
    last_row: Literal["terminated", "truncated"] | None = None
    """What an episode's last row means, for a log that does not say."""


@router.post("", status_code=201, dependencies=[Depends(refuse_repeated_parts)])
async def create_dataset(form: Annotated[DatasetForm, File()], service: ServiceDep) -> DatasetInfo:
    """Upload a log. `notes` lists each thing that was inferred or repaired."""

    def read_and_store() -> DatasetInfo:
        with on_disk(form.file) as path:
            log = read_log(
                path, columns=form.columns, last_row=form.last_row, max_bytes=service.settings.max_table_bytes
            )
        return inputs.add_dataset(service.database, log, name_of(form.file))

    return await service.read_table(read_and_store)


@router.post("/preview", dependencies=[Depends(refuse_repeated_parts)])
async def preview_dataset(form: Annotated[FileForm, File()], service: ServiceDep) -> TablePreview:
    """Show the start of a table, and the columns that would be inferred. Nothing is stored."""

    def preview() -> TablePreview:
        with on_disk(form.file) as path:
            return preview_table(path, max_bytes=service.settings.max_table_bytes)

    return await service.read_table(preview)


@router.get("")
def list_datasets(paging: Paging, service: ServiceDep) -> Page[DatasetInfo]:
    return inputs.list_inputs(service.database, DatasetInfo, paging.limit, paging.cursor)


@router.get("/{dataset_id}")
def read_dataset(dataset_id: PathId, service: ServiceDep) -> DatasetInfo:
    return inputs.get_input(service.database, DatasetInfo, dataset_id)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: PathId, service: ServiceDep) -> None:
    """Refused while a job that has not finished needs it."""
    inputs.delete_input(service.database, DatasetInfo, dataset_id)
