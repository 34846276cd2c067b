"""Give keys a role and jobs a copy of their spec, add trials, and bring frozen policies to the same form."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op
from zstandard import ZstdDecompressor

revision = "0003"
down_revision = "0002"

MAX_TESTED_STARTS = 10_000

jobs = sa.table("jobs", sa.column("id"), sa.column("problem_id"), sa.column("policy_rows"))
chunks = sa.table("chunks", sa.column("owner_id"), sa.column("position"), sa.column("data", sa.LargeBinary))
learners = sa.table("learners", sa.column("id"), sa.column("problem_id"))
frozen = sa.table("frozen_policies", sa.column("id"), sa.column("learner_id"), sa.column("trial", sa.JSON))


def upgrade() -> None:
    op.add_column("keys", sa.Column("role", sa.Text, nullable=False, server_default="write"))
    # Until now, every key could do everything.
    op.execute(sa.table("keys", sa.column("role")).update().values(role="admin"))
    job_specs = op.create_table(
        "job_specs",
        _job_id("job_specs"),
        sa.Column("fallback", sa.Text),
        sa.Column("horizon", sa.Integer),
        sa.Column("features", sa.JSON, nullable=False),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("job_id", name="pk_job_specs"),
    )
    op.create_table(
        "trials",
        _job_id("trials"),
        sa.Column("which", sa.Text),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("evidence", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "which", name="pk_trials"),
    )
    op.create_table(
        "trial_batches",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        _job_id("trial_batches"),
        sa.Column("which", sa.Text, nullable=False),
        sa.Column("ordinal", sa.Integer, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("point", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_trial_batches"),
        sa.UniqueConstraint("job_id", "which", "ordinal", "id", name="uq_trial_batches_job_id"),
    )
    place = ["job_id", "which", "ordinal", "position"]
    op.create_index(f"ix_trial_batches_{'_'.join(place)}", "trial_batches", place)
    _copy_specs(op.get_bind(), job_specs)
    _convert_frozen(op.get_bind())


def _job_id(table: str) -> sa.Column[str]:
    parent = sa.ForeignKey("jobs.id", name=f"fk_{table}_job_id", ondelete="CASCADE")
    return sa.Column("job_id", sa.Text, parent, nullable=False)


def _spec_of(connection: sa.Connection, problem_id: str) -> dict[str, Any] | None:
    header = connection.scalar(sa.select(chunks.c.data).filter_by(owner_id=problem_id, position=0))
    return header and json.loads(ZstdDecompressor().decompress(header))["fields"]["spec"]


def _copy_specs(connection: sa.Connection, job_specs: sa.Table) -> None:
    """A job whose problem has been deleted gets none."""
    with_policy = jobs.c.policy_rows.is_not(None)
    for problem_id in connection.scalars(sa.select(jobs.c.problem_id).where(with_policy).distinct()).all():
        if (spec := _spec_of(connection, problem_id)) is None:
            continue
        is_long = len(spec.get("initial", ())) > MAX_TESTED_STARTS
        for name in ("states", "actions", "allowed", *["initial"] * is_long):
            spec.pop(name, None)
        shared = {"horizon": spec["criterion"].get("horizon"), "fallback": spec.get("fallback")}
        own = sa.select(jobs.c.id).where(with_policy, jobs.c.problem_id == problem_id)
        rows: list[dict[str, Any]] = [
            shared | {"job_id": each, "features": [], "spec": spec} for each in connection.scalars(own)
        ]
        connection.execute(job_specs.insert(), rows)


def _convert_frozen(connection: sa.Connection) -> None:
    query = sa.select(frozen.c.id, frozen.c.trial, learners.c.problem_id).where(
        frozen.c.learner_id == learners.c.id
    )
    for frozen_id, trial, problem_id in connection.execute(query).all():
        evidence = _as_evidence(trial, _spec_of(connection, problem_id) or {})
        connection.execute(frozen.update().where(frozen.c.id == frozen_id).values(trial=evidence))


def _as_evidence(trial: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
    horizon, episode_ranges, tallies = spec["criterion"]["horizon"], {}, {}
    for signal, tally in trial.pop("tallies").items():
        step = spec.get("ranges", {}).get(signal)
        if tally["declared"] != (step and [horizon * min(step[0], 0), horizon * max(step[1], 0)]):
            episode_ranges[signal] = tally["declared"]
        high = {name: tally[name] for name in ("mean", "scatter", "exceeded")}
        tallies[signal] = {"mean": tally["mean"], "high": high, "low": high | {"mean": -tally["mean"]}}
    options = {"confidence": trial.pop("confidence"), "episode_ranges": episode_ranges}
    watches = [{"lately": each} for each in trial.pop("against_budgets", [])]
    return trial | {"options": options, "tallies": tallies, "watches": watches}
