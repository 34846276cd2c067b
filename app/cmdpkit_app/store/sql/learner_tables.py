"""The tables of live learners. A learner's counts and each frozen policy are in `chunks`."""

from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Table, Text, UniqueConstraint

from cmdpkit_app.store.sql.schema import metadata, resource_table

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
