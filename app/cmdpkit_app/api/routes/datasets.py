"""Logs of transitions."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, File, Request

from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.results.http_records import DatasetInfo, Id, Sent
from cmdpkit.tables.common.feature_names import checked_features
from cmdpkit.tables.formats.json_text import parse_json
from cmdpkit.tables.logs.reading import file_title, read_files
from cmdpkit.tables.preview import TablePreview, preview_table
from cmdpkit_app.api.dependencies import ServiceDep
from cmdpkit_app.api.routes.stored import add_input_deletion, add_list_and_read
from cmdpkit_app.api.uploads import (
    ColumnsField,
    FeaturesField,
    FileForm,
    TableFile,
    on_disk,
    read_within_limits,
    refuse_repeated_parts,
    store_upload,
)
from cmdpkit_app.settings import Settings
from cmdpkit_app.store import inputs
from cmdpkit_app.store.sql.database import Database

router = APIRouter(prefix="/datasets", tags=["datasets"])
add_list_and_read(router, DatasetInfo, "dataset", "read_dataset")
add_input_deletion(router, DatasetInfo, "dataset")


class DatasetForm(Sent):
    file: list[TableFile]
    """A table in CSV, TSV, Parquet, JSON Lines, xlsx or HDF5, perhaps gzipped. Repeat it to join several."""
    features: FeaturesField = None
    columns: ColumnsField = None
    last_row: Literal["terminated", "truncated"] | None = None
    """What an episode's last row means, for a log that does not say."""
    extends: Id | None = None
    """A stored dataset, whose rows come first in the new one. It is left as it is."""


async def _refuse_repeated_fields(request: Request) -> None:
    if request.query_params:
        await refuse_repeated_parts(request)
    for name, count in Counter(name for name, _ in (await request.form()).multi_items()).items():
        if count > 1 and name != "file":
            raise InputError(f"{name} was sent more than once, which only file may be", field=name)


@router.post("", status_code=201, dependencies=[Depends(_refuse_repeated_fields)])
async def create_dataset(form: Annotated[DatasetForm, File()], service: ServiceDep) -> DatasetInfo:
    """Upload a log. `notes` lists each thing that was inferred or repaired."""
    features = checked_features(parse_json(form.features, field="features") if form.features else None)
    if form.extends:
        stored = await service.run(inputs.get_feature_names, form.extends)
        features = features or stored
    titles = [file_title(number, each.filename or "") for number, each in enumerate(form.file, 1)]
    read = partial(_read, titles, features=features, columns=form.columns, last_row=form.last_row)
    add = partial(inputs.extend_dataset, extends=form.extends) if form.extends else inputs.add_dataset
    return await store_upload(form.file, read, add, service)


@router.post("/preview", dependencies=[Depends(refuse_repeated_parts)])
async def preview_dataset(form: Annotated[FileForm, File()], service: ServiceDep) -> TablePreview:
    """Show the start of a table, and the columns that would be inferred. Nothing is stored."""
    async with on_disk([form.file]) as [path]:
        return await service.run(_preview, path, service.settings)


def _read(titles: list[str], paths: list[Path], **options: Any) -> Log:
    return read_files(list(zip(titles, paths, strict=True)), **options)


def _preview(_: Database, path: Path, settings: Settings) -> TablePreview:
    return read_within_limits(preview_table, path, settings)
