"""Add live learners, their frozen policies and their batches."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    counters = ("episodes", "steps", "points", "freezes", "version")
    _create_child(
        "learners",
        "problem_id",
        sa.ForeignKey("problems.id", name="fk_learners_problem_id"),
        sa.Column("options", sa.JSON, nullable=False),
        *(sa.Column(counter, sa.BigInteger, nullable=False) for counter in counters),
    )
    _create_child(
        "frozen_policies",
        "learner_id",
        sa.ForeignKey("learners.id", name="fk_frozen_policies_learner_id", ondelete="CASCADE"),
        sa.Column("learned_from", sa.BigInteger, nullable=False),
        sa.Column("trial", sa.JSON, nullable=False),
    )
    op.create_table(
        "batches",
        sa.Column(
            "learner_id",
            sa.Text,
            sa.ForeignKey("learners.id", name="fk_batches_learner_id", ondelete="CASCADE"),
        ),
        sa.Column("id", sa.Text),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("episodes", sa.BigInteger, nullable=False),
        sa.Column("point_index", sa.BigInteger),
        sa.Column("point", sa.JSON),
        sa.PrimaryKeyConstraint("learner_id", "id", name="pk_batches"),
        sa.UniqueConstraint("learner_id", "point_index", name="uq_batches_learner_id"),
    )


def _create_child(name: str, link: str, parent: sa.ForeignKey, *items: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column(link, sa.Text, parent, nullable=False),
        *items,
        sa.PrimaryKeyConstraint("number", name=f"pk_{name}"),
        sa.UniqueConstraint("id", name=f"uq_{name}_id"),
    )
    op.create_index(f"ix_{name}_{link}", name, [link])
