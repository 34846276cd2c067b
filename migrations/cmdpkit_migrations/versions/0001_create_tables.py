"""Create the tables of inputs, jobs, workers and keys."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _create_resource(name: str, *items: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        *items,
        sa.PrimaryKeyConstraint("number", name=f"pk_{name}"),
        sa.UniqueConstraint("id", name=f"uq_{name}_id"),
    )


def upgrade() -> None:
    _create_inputs()
    _create_jobs()
    _create_keys()


def _create_inputs() -> None:
    for name in ("problems", "datasets", "policies"):
        digest = [sa.Column("digest", sa.Text, nullable=False)] if name == "datasets" else []
        _create_resource(
            name, sa.Column("name", sa.Text), sa.Column("summary", sa.JSON, nullable=False), *digest
        )
    op.create_table(
        "chunks",
        sa.Column("owner_id", sa.Text),
        sa.Column("position", sa.Integer),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("owner_id", "position", name="pk_chunks"),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Chunks are compressed already, and trying again more than doubles the time of saving them.
        op.execute("ALTER TABLE chunks ALTER COLUMN data SET STORAGE EXTERNAL")


def _create_jobs() -> None:
    _create_resource(
        "jobs",
        sa.Column("algorithm", sa.Text, nullable=False),
        sa.Column("problem_id", sa.Text, nullable=False),
        sa.Column("problem_name", sa.Text),
        sa.Column("dataset_id", sa.Text),
        sa.Column("policy_id", sa.Text),
        sa.Column("seed", sa.BigInteger, nullable=False),
        sa.Column("options", sa.JSON, nullable=False),
        sa.Column("limit_seconds", sa.Double, nullable=False),
        sa.Column("limit_memory_mb", sa.Integer, nullable=False),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("request_digest", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("lease_expires_at", sa.Double),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("tried_seconds", sa.Double, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("error", sa.Text),
        sa.Column("verdict", sa.Text),
        sa.Column("outcome", sa.Text),
        sa.Column("objective", sa.JSON),
        sa.Column("policy_rows", sa.BigInteger),
        sa.Column("result", sa.JSON),
        sa.UniqueConstraint("idempotency_key", name="uq_jobs_idempotency_key"),
        sa.CheckConstraint(
            "state IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", name="ck_jobs_state"
        ),
        sa.CheckConstraint(
            "(finished_at IS NULL) = (state IN ('queued', 'running'))", name="ck_jobs_finished"
        ),
    )
    for name in ("state", "algorithm", "verdict", "problem_id", "dataset_id"):
        op.create_index(f"ix_jobs_{name}_number", "jobs", [name, "number"])
    op.create_table(
        "curve_chunks",
        sa.Column("job_id", sa.Text),
        sa.Column("first_index", sa.BigInteger),
        sa.Column("points", sa.Integer, nullable=False),
        sa.Column("names", sa.JSON, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "first_index", name="pk_curve_chunks"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_curve_chunks_job_id", ondelete="CASCADE"),
    )
    op.create_table(
        "lineage",
        sa.Column("policy_digest", sa.Text),
        sa.Column("job_id", sa.Text),
        sa.Column("dataset_digest", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("policy_digest", "job_id", name="pk_lineage"),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text),
        sa.Column("slots", sa.Integer, nullable=False),
        sa.Column("warm", sa.Boolean, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workers"),
    )


def _create_keys() -> None:
    _create_resource(
        "keys",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("from_settings", sa.Boolean, nullable=False),
        sa.Column("revoked_at", sa.Double),
        sa.UniqueConstraint("digest", name="uq_keys_digest"),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_sessions"),
        sa.ForeignKeyConstraint(["key_id"], ["keys.id"], name="fk_sessions_key_id"),
    )
