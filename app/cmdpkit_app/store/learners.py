"""Live learners, their frozen policies, and the batches that they have counted.

A batch's row and its effect are committed together, so it counts once or not at all. The slow work comes
before the transaction, which commits only if the learner's `version` has not moved since. Compiled code is
imported on first use, to keep the service's start quick.
"""

import hashlib
from collections.abc import Callable
from threading import Lock
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from sqlalchemy import Connection, RowMapping, Select, insert, select, update

from cmdpkit.data.spec import Spec
from cmdpkit.online.live_records import (
    Batch,
    FreezeRequest,
    FrozenPolicy,
    LearnerInfo,
    LearnerOptions,
    LearnerRequest,
    Receipt,
)
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.http_records import Curves, Page
from cmdpkit_app.store.curves import thinned
from cmdpkit_app.store.encoding import stored_rows
from cmdpkit_app.store.encoding.chunks import delete_chunks, load_chunks, pack, save_chunks
from cmdpkit_app.store.encoding.records import load_policy, load_problem, pack_policy
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import ConflictError, NotFoundError
from cmdpkit_app.store.sql.learner_tables import batches, frozen_policies, learners
from cmdpkit_app.store.sql.schema import problems

if TYPE_CHECKING:
    from cmdpkit.online.live import LiveLearner

Commit = Callable[[Connection], dict[str, Any]]
"""Writes a batch's effect, and gives the columns of its row."""

# Within one process a learner's batches take turns, which saves doing work that would then lose the race.
_turns: WeakValueDictionary[str, Lock] = WeakValueDictionary()


def create_learner(database: Database, request: LearnerRequest) -> LearnerInfo:
    from cmdpkit.online.live import LiveLearner

    with database.read() as connection:
        stored_rows.hold(connection, problems, request.problem_id, field="problem_id")
        problem = load_problem(connection, request.problem_id)
    packed = pack({}, LiveLearner(problem, request.options).state())
    with database.write() as connection:
        stored_rows.hold(connection, problems, request.problem_id, field="problem_id")
        row = stored_rows.add(connection, learners, packed, **request.model_dump())
    return LearnerInfo.model_validate(row, extra="ignore")


def get_learner(database: Database, learner_id: str) -> LearnerInfo:
    with database.read() as connection:
        return LearnerInfo.model_validate(stored_rows.get(connection, learners, learner_id), extra="ignore")


def list_learners(database: Database, limit: int, cursor: str | None) -> Page[LearnerInfo]:
    with database.read() as connection:
        rows, cursor = stored_rows.page(connection, select(learners), limit, cursor)
    return Page[LearnerInfo].model_validate({"items": rows, "next_cursor": cursor}, extra="ignore")


def delete_learner(database: Database, learner_id: str) -> None:
    with database.write() as connection:
        _advance(connection, learner_id, "version")  # waits for a freeze that is being committed
        for frozen_id in connection.scalars(
            _frozen_of(learner_id).with_only_columns(frozen_policies.c.id)
        ).all():
            delete_chunks(connection, frozen_id)
        stored_rows.remove(connection, learners, learner_id)


def current_policy(database: Database, learner_id: str) -> AnyPolicy:
    with database.read() as connection:
        return _resume(connection, stored_rows.get(connection, learners, learner_id)).policy()


def learn(database: Database, learner_id: str, batch: Batch) -> Receipt:
    def prepare(connection: Connection, row: RowMapping) -> Commit:
        learner = _resume(connection, row)
        point = learner.learn(batch.episodes)
        packed = pack({}, learner.state())
        counts = {
            "episodes": row["episodes"] + len(batch.episodes),
            "steps": row["steps"] + sum(len(episode.actions) for episode in batch.episodes),
            "points": row["points"] + 1,
        }

        def commit(connection: Connection) -> dict[str, Any]:
            connection.execute(update(learners).where(learners.c.id == learner_id), counts)
            delete_chunks(connection, learner_id)
            save_chunks(connection, learner_id, packed)
            return {"episodes": counts["episodes"], "point_index": row["points"], "point": point}

        return commit

    return _count_once(database, learner_id, learner_id, batch, prepare)


def load_curves(database: Database, learner_id: str, after: int, max_points: int | None) -> Curves:
    with database.read() as connection:
        last = stored_rows.get(connection, learners, learner_id)["points"] - 1
        query = select(batches.c.point_index, batches.c.point).filter_by(learner_id=learner_id)
        points = dict(connection.execute(query.where(batches.c.point_index > after)).all())
    kept = [{"index": at, **points[at]} for at in thinned(after, last, max_points).tolist()]
    return Curves(points=kept, total=max(last - after, 0))


def freeze(database: Database, learner_id: str, request: FreezeRequest) -> FrozenPolicy:
    from cmdpkit.online.trial import Trial

    with database.read() as connection:
        row = stored_rows.get(connection, learners, learner_id)
        learner = _resume(connection, row)
    spec, confidence = learner.setting.spec, row["options"]["confidence"]
    learner.check_episode_ranges(request.episode_ranges)
    trial = Trial.begin(spec, confidence=confidence, episode_ranges=request.episode_ranges)
    packed = pack_policy(learner.final_policy())
    with database.write() as connection:
        trial_fields = trial.model_dump() | {"ordinal": _advance(connection, learner_id, "freezes")}
        columns = {"learner_id": learner_id, "learned_from": learner.episodes, "trial": trial_fields}
        frozen = stored_rows.add(connection, frozen_policies, packed, **columns)
    return _describe(frozen, spec)


def get_frozen(database: Database, learner_id: str, frozen_id: str) -> FrozenPolicy:
    with database.read() as connection:
        return _describe(_frozen_row(connection, learner_id, frozen_id), _spec_of(connection, learner_id))


def list_frozen(database: Database, learner_id: str, limit: int, cursor: str | None) -> Page[FrozenPolicy]:
    with database.read() as connection:
        spec = _spec_of(connection, learner_id)
        rows, cursor = stored_rows.page(connection, _frozen_of(learner_id), limit, cursor)
    return Page[FrozenPolicy](items=[_describe(row, spec) for row in rows], next_cursor=cursor)


def frozen_policy(database: Database, learner_id: str, frozen_id: str) -> AnyPolicy:
    with database.read() as connection:
        _frozen_row(connection, learner_id, frozen_id)
        return load_policy(connection, frozen_id)


def add_evidence(database: Database, learner_id: str, frozen_id: str, batch: Batch) -> Receipt:
    from cmdpkit.online.live import live_setting
    from cmdpkit.online.trial import Trial

    def prepare(connection: Connection, row: RowMapping) -> Commit:
        trial = Trial.model_validate(_frozen_row(connection, learner_id, frozen_id)["trial"])
        setting = live_setting(load_problem(connection, row["problem_id"]), LearnerOptions(**row["options"]))
        trial = trial.adding(setting, load_policy(connection, frozen_id), batch.episodes)

        def commit(connection: Connection) -> dict[str, Any]:
            this_policy = update(frozen_policies).where(frozen_policies.c.id == frozen_id)
            connection.execute(this_policy, {"trial": trial.model_dump()})
            return {"episodes": trial.episodes}

        return commit

    return _count_once(database, learner_id, frozen_id, batch, prepare)


def _count_once(
    database: Database,
    learner_id: str,
    recipient_id: str,
    batch: Batch,
    prepare: Callable[[Connection, RowMapping], Commit],
) -> Receipt:
    key = {"learner_id": learner_id, "id": batch.id}
    digest = hashlib.sha256((recipient_id + batch.model_dump_json()).encode()).hexdigest()
    with _turns.setdefault(learner_id, Lock()):
        while True:
            with database.read() as connection:
                row = stored_rows.get(connection, learners, learner_id)
                if earlier := connection.execute(select(batches).filter_by(**key)).mappings().first():
                    if earlier["digest"] != digest:
                        raise ConflictError(
                            f"the id {batch.id!r} was already used, for other episodes or another policy"
                        )
                    return Receipt(id=batch.id, repeated=True, episodes=earlier["episodes"])
                commit = prepare(connection, row)
            with database.write() as connection:
                unmoved = update(learners).filter_by(id=learner_id, version=row["version"])
                if connection.execute(unmoved.values(version=row["version"] + 1)).rowcount:
                    columns = commit(connection)
                    connection.execute(insert(batches), key | columns | {"digest": digest})
                    return Receipt(id=batch.id, repeated=False, episodes=columns["episodes"])


def _advance(connection: Connection, learner_id: str, counter: str) -> int:
    """The counter's new value. The learner's row stays locked until the transaction ends."""
    column = learners.c[counter]
    value = connection.scalar(
        update(learners).filter_by(id=learner_id).values({column: column + 1}).returning(column)
    )
    if value is None:
        raise stored_rows.not_found(learners, learner_id)
    return value


def _resume(connection: Connection, row: RowMapping) -> "LiveLearner":
    from cmdpkit.online.live import LiveLearner

    state = load_chunks(connection, row["id"])[1]
    return LiveLearner(load_problem(connection, row["problem_id"]), LearnerOptions(**row["options"]), state)


def _spec_of(connection: Connection, learner_id: str) -> Spec:
    return load_problem(connection, stored_rows.get(connection, learners, learner_id)["problem_id"]).spec


def _frozen_of(learner_id: str) -> Select[*tuple[Any, ...]]:
    return select(frozen_policies).filter_by(learner_id=learner_id)


def _frozen_row(connection: Connection, learner_id: str, frozen_id: str) -> RowMapping:
    row = connection.execute(_frozen_of(learner_id).filter_by(id=frozen_id)).mappings().first()
    if row is None:
        raise NotFoundError(f"learner {learner_id} has no frozen policy with the id {frozen_id!r}")
    return row


def _describe(row: RowMapping, spec: Spec) -> FrozenPolicy:
    from cmdpkit.online.trial import Trial

    trial = Trial.model_validate(row["trial"])
    judged = {
        "episodes": trial.episodes,
        "objective": trial.objective(spec),
        "certificate": trial.certificate(spec),
    }
    return FrozenPolicy.model_validate({**row, **judged}, extra="ignore")
