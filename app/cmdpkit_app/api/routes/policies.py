"""Policies that are uploaded to be evaluated."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, File

from cmdpkit.results.http_records import PolicyInfo
from cmdpkit.tables.policies import read_policy
from cmdpkit_app.api.dependencies import ServiceDep
from cmdpkit_app.api.routes.stored import add_input_deletion, add_list_and_read
from cmdpkit_app.api.uploads import ColumnsField, FileForm, refuse_repeated_parts, store_upload
from cmdpkit_app.store import inputs

router = APIRouter(prefix="/policies", tags=["policies"])
add_list_and_read(router, PolicyInfo, "policy", "read_policy_info")
add_input_deletion(router, PolicyInfo, "policy")


class PolicyForm(FileForm):
    columns: ColumnsField = None


@router.post("", status_code=201, dependencies=[Depends(refuse_repeated_parts)])
async def create_policy(form: Annotated[PolicyForm, File()], service: ServiceDep) -> PolicyInfo:
    """Upload a table of `state`, `action`, `probability` and, if the policy changes with time, `step`.

    Rules over features have `when` in place of `state`.
    """
    return await store_upload(
        form.file, partial(read_policy, columns=form.columns), inputs.add_policy, service
    )
