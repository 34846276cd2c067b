"""The routes that are alike for every stored resource."""

from typing import Annotated, Any

from fastapi import APIRouter, Path

from cmdpkit.results.http_records import Id, Page, Resource
from cmdpkit_app.api.dependencies import Paging, ServiceDep
from cmdpkit_app.store import inputs, resources


def add_list_and_read(router: APIRouter, info: type[Resource], noun: str, read_name: str) -> None:
    """A route's name is its operation's id in the schema, and its label in the metrics and the log."""

    @router.get("", name=f"list_{router.prefix[1:]}", response_model=Page[info])  # type: ignore[valid-type]
    async def list_all(paging: Paging, service: ServiceDep) -> Any:
        return await service.reply(resources.list_infos, info, paging.limit, paging.cursor)

    @router.get(f"/{{{noun}_id}}", name=read_name, response_model=info)
    async def read_one(resource_id: Annotated[Id, Path(alias=f"{noun}_id")], service: ServiceDep) -> Any:
        return await service.reply(resources.get_info, info, resource_id)


def add_input_deletion(router: APIRouter, info: type[Resource], noun: str, needed_by: str = "") -> None:
    description = f"Refused while a job that has not finished{needed_by} needs it."

    @router.delete(f"/{{{noun}_id}}", status_code=204, name=f"delete_{noun}", description=description)
    async def delete_one(input_id: Annotated[Id, Path(alias=f"{noun}_id")], service: ServiceDep) -> None:
        await service.delete(inputs.delete_input, info, input_id)
