"""What a job that succeeded leaves behind: its result, its policy, and the data that the policy saw."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, insert, literal, select, update

from cmdpkit.algorithms import Output, Task
from cmdpkit.online.trials.terms import short_spec
from cmdpkit_app.store.encoding.chunks import Packed, save_chunks
from cmdpkit_app.store.encoding.policy_blocks import pack_for_reading
from cmdpkit_app.store.sql.schema import datasets, job_specs, jobs, lineage


@dataclass(frozen=True)
class PackedOutput:
    columns: dict[str, Any]
    policy: Packed | None
    policy_digest: str | None
    alternatives: dict[str, Packed] = field(default_factory=dict)
    asked: dict[str, Any] = field(default_factory=dict)
    """The columns of `job_specs`."""


def owner_of(job_id: str, which: str | None) -> str:
    """The id under which a job's policy, or one of its alternatives, is stored."""
    return f"{job_id}-{which}" if which else job_id


def pack_output(task: Task, output: Output) -> PackedOutput:
    """This is the slow half of saving, so it is done before the transaction."""
    result, policy = output.result.model_dump(mode="json"), output.policy
    columns = {
        "result": result,
        "options": output.options.model_dump(mode="json"),
        "outcome": result["outcome"],
        "objective": result["objective"],
        "verdict": result["certificate"]["verdict"],
    }
    if policy is None:
        return PackedOutput(columns, None, None)
    others = {name: pack_for_reading(each) for name, each in output.alternatives.items()}
    spec, features = task.instance.spec, task.log.features if task.log is not None else None
    asked = {
        "fallback": spec.fallback,
        "horizon": spec.horizon,
        "features": features.names if features else (),
        "spec": short_spec(spec),
    }
    return PackedOutput(
        columns | {"policy_rows": len(policy)}, pack_for_reading(policy), policy.digest(), others, asked
    )


def save_output(connection: Connection, job_id: str, output: PackedOutput) -> None:
    """Call it in the transaction that marks the job as succeeded, once its fenced write has held."""
    connection.execute(update(jobs).where(jobs.c.id == job_id), output.columns)
    if output.policy is None:
        return
    save_chunks(connection, job_id, output.policy)
    connection.execute(insert(job_specs), output.asked | {"job_id": job_id})
    for which, packed in output.alternatives.items():
        save_chunks(connection, owner_of(job_id, which), packed)
    learned = (
        select(literal(output.policy_digest), jobs.c.id, datasets.c.digest)
        .join_from(jobs, datasets, datasets.c.id == jobs.c.dataset_id)
        .where(jobs.c.id == job_id, jobs.c.policy_id.is_(None))
    )
    connection.execute(insert(lineage).from_select(["policy_digest", "job_id", "dataset_digest"], learned))
