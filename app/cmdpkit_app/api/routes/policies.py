"""Policies that are uploaded to be evaluated."""

from typing import Annotated

from fastapi import APIRouter, Depends, File

from cmdpkit.results.http_records import Page, PolicyInfo
from cmdpkit.tables.policies import read_policy
from cmdpkit_app.api.dependencies import Paging, PathId, ServiceDep
from cmdpkit_app.api.uploads import FileForm, name_of, on_disk, refuse_repeated_parts
from cmdpkit_app.store import inputs

router = APIRouter(prefix="/policies", tags=["policies"])


@router.post("", status_code=201, dependencies=[Depends(refuse_repeated_parts)])
async def create_policy(form: Annotated[FileForm, File()], service: ServiceDep) -> PolicyInfo:
    """Upload a table of `state`, `action`, `probability` and, if the policy changes with time, `step`."""

    def read_and_store() -> PolicyInfo:
        with on_disk(form.file) as path:
            policy = read_policy(path, max_bytes=service.settings.max_table_bytes)
        return inputs.add_policy(service.database, policy, name_of(form.file))

    return await service.read_table(read_and_store)


@router.get("")
def list_policies(paging: Paging, service: ServiceDep) -> Page[PolicyInfo]:
    return inputs.list_inputs(service.database, PolicyInfo, paging.limit, paging.cursor)


@router.get("/{policy_id}")
def read_policy_info(policy_id: PathId, service: ServiceDep) -> PolicyInfo:
    return inputs.get_input(service.database, PolicyInfo, policy_id)


@router.delete("/{policy_id}", status_code=204)
def delete_policy(policy_id: PathId, service: ServiceDep) -> None:
    """Refused while a job that has not finished needs it."""
    inputs.delete_input(service.database, PolicyInfo, policy_id)
