"""The tables. Times are seconds since 1970, on the database's clock."""

import secrets
from typing import Any, get_args

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

from cmdpkit.results.http_records import UNFINISHED, JobState
from cmdpkit_app.store.sql.database import Now

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def new_id() -> str:
    return secrets.token_hex(12)


def resource_table(name: str, *items: Any) -> Table:
    """A table of things that users create. `number` gives their order, and pages their list."""
    return Table(
        name,
        metadata,
        Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("id", Text, nullable=False, unique=True, default=new_id),
        Column("created_at", Double, nullable=False, default=Now()),
        *items,
    )


# `summary` is what the API shows of an input. Its content is in `chunks`.
problems = resource_table("problems", Column("name", Text), Column("summary", JSON, nullable=False))

datasets = resource_table(
    "datasets",
    Column("name", Text),
    Column("summary", JSON, nullable=False),
    Column("digest", Text, nullable=False),
)

policies = resource_table("policies", Column("name", Text), Column("summary", JSON, nullable=False))

jobs = resource_table(
    "jobs",
    Column("algorithm", Text, nullable=False),
    # These are not foreign keys, since a finished job outlives its inputs.
    Column("problem_id", Text, nullable=False),
    Column("problem_name", Text),
    Column("dataset_id", Text),
    Column("policy_id", Text),
    Column("seed", BigInteger, nullable=False),
    Column("options", JSON, nullable=False),
    Column("limit_seconds", Double, nullable=False),
    Column("limit_memory_mb", Integer, nullable=False),
    Column("idempotency_key", Text, unique=True),
    Column("request_digest", Text),
    Column("state", Text, nullable=False, default="queued"),
    Column("progress", Double, nullable=False, default=0.0),
    Column("attempt", Integer, nullable=False, default=0),
    Column("lease_expires_at", Double),
    Column("crashes", Integer, nullable=False, default=0),
    Column("tried_seconds", Double, nullable=False, default=0.0),
    # The same for jobs that differ only in their seed.
    Column("kind", Text, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("error", Text),
    Column("verdict", Text),
    Column("outcome", Text),
    Column("objective", JSON(none_as_null=True)),
    Column("policy_rows", BigInteger),
    # Last, so that SQLite reads the other columns without passing over it.
    Column("result", JSON(none_as_null=True)),
    CheckConstraint(f"state IN {get_args(JobState)}", name="state"),
    CheckConstraint(f"(finished_at IS NULL) = (state IN {UNFINISHED})", name="finished"),
    *(Index(None, name, "number") for name in ("state", "algorithm", "verdict", "problem_id", "dataset_id")),
)

chunks = Table(
    "chunks",
    metadata,
    Column("owner_id", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

curve_chunks = Table(
    "curve_chunks",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("first_index", BigInteger, primary_key=True),
    Column("points", Integer, nullable=False),
    Column("names", JSON, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# What a job's policy needs of its problem once that has been deleted. The spec lacks its long lists.
job_specs = Table(
    "job_specs",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("fallback", Text),
    Column("horizon", Integer),
    Column("features", JSON, nullable=False),
    Column("spec", JSON, nullable=False),
)

# `which` is empty for the job's own policy.
trials = Table(
    "trials",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("which", Text, primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("evidence", JSON, nullable=False),
)

trial_batches = Table(
    "trial_batches",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False),
    Column("which", Text, nullable=False),
    Column("ordinal", Integer, nullable=False),
    Column("id", Text, nullable=False),
    Column("position", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False, default=Now()),
    Column("digest", Text, nullable=False),
    Column("point", JSON, nullable=False),
    UniqueConstraint("job_id", "which", "ordinal", "id"),
    Index(None, "job_id", "which", "ordinal", "position"),
)

# Which data each policy was learned from. It outlives the job, as a downloaded policy does.
lineage = Table(
    "lineage",
    metadata,
    Column("policy_digest", Text, primary_key=True),
    Column("job_id", Text, primary_key=True),
    Column("dataset_digest", Text, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("slots", Integer, nullable=False),
    Column("warm", Boolean, nullable=False),
    Column("expires_at", Double, nullable=False),
)

keys = resource_table(
    "keys",
    Column("name", Text, nullable=False),
    Column("digest", Text, nullable=False, unique=True),
    Column("from_settings", Boolean, nullable=False, default=False),
    Column("revoked_at", Double),
    Column("role", Text, nullable=False, server_default="write"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("key_id", ForeignKey("keys.id"), nullable=False),
    Column("expires_at", Double, nullable=False),
)

# A learner's counts and each frozen policy are in `chunks`.
learners = resource_table(
    "learners",
    Column("problem_id", ForeignKey("problems.id"), nullable=False, index=True),
    Column("options", JSON, nullable=False),
    *(
        Column(counter, BigInteger, nullable=False, default=0)
        for counter in ("episodes", "steps", "points", "freezes", "version")
    ),
)

frozen_policies = resource_table(
    "frozen_policies",
    Column("learner_id", ForeignKey("learners.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("learned_from", BigInteger, nullable=False),
    Column("trial", JSON, nullable=False),
)

# A learner and its frozen policies share one set of ids, so a batch that trained a policy cannot certify it.
batches = Table(
    "batches",
    metadata,
    Column("learner_id", ForeignKey("learners.id", ondelete="CASCADE"), primary_key=True),
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("episodes", BigInteger, nullable=False),
    # A batch that was learned from adds a point to the curves.
    Column("point_index", BigInteger),
    Column("point", JSON),
    UniqueConstraint("learner_id", "point_index"),
)
