"""The built-in examples."""

from typing import Any

from fastapi import APIRouter

from cmdpkit.common.record import Record
from cmdpkit.examples.catalog import EXAMPLES
from cmdpkit.results.http_records import Page
from cmdpkit_app.api.dependencies import PathId, ServiceDep
from cmdpkit_app.memory import require_memory
from cmdpkit_app.settings import MB
from cmdpkit_app.store import inputs
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import NotFoundError

router = APIRouter(prefix="/examples", tags=["examples"])

EXAMPLE_BYTES = 64 * MB


class ExampleInfo(Record):
    name: str
    title: str
    description: str
    algorithm: str


class ExampleJob(Record):
    """Send it to `POST /v1/jobs` as it is."""

    algorithm: str
    problem_id: str
    dataset_id: str | None
    options: dict[str, Any]


@router.get("")
def list_examples() -> Page[ExampleInfo]:
    items = [
        ExampleInfo(name=name, title=each.title, description=each.description, algorithm=each.algorithm)
        for name, each in EXAMPLES.items()
    ]
    return Page(items=items, next_cursor=None)


@router.post("/{name}", status_code=201)
async def create_example(name: PathId, service: ServiceDep) -> ExampleJob:
    """Store an example's problem, and its log if it has one."""
    if name not in EXAMPLES:
        raise NotFoundError(f"there is no example {name!r}: expected {', '.join(EXAMPLES)}")
    return await service.run(_add_example, name)


def _add_example(database: Database, name: str) -> ExampleJob:
    require_memory(EXAMPLE_BYTES)
    example = EXAMPLES[name]
    problem, log = example.build()
    return ExampleJob(
        algorithm=example.algorithm,
        problem_id=inputs.add_problem(database, problem).id,
        dataset_id=None if log is None else inputs.add_dataset(database, log, "simulated log").id,
        options=example.options,
    )
