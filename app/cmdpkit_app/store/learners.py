"""Live learners, their frozen policies, and the batches that they have counted.

A batch's row and its effect are committed together, so it counts once or not at all. The slow work comes
before the transaction, which commits only if the learner's `version` has not moved since.
"""

import hashlib
from collections.abc import Callable
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import Connection, RowMapping, Select, Update, insert, select, update

from cmdpkit.data.spec import Spec
from cmdpkit.online.live import LiveLearner, live_setting
from cmdpkit.online.live_records import (
    Batch,
    FreezeRequest,
    FrozenPolicy,
    LearnerInfo,
    LearnerOptions,
    LearnerRequest,
    Receipt,
)
from cmdpkit.online.trial import Trial
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.http_records import Curves, Page
from cmdpkit_app.store import resources
from cmdpkit_app.store.curves import thinned
from cmdpkit_app.store.encoding.chunks import Packed, delete_chunks, load_chunks, pack, save_chunks
from cmdpkit_app.store.encoding.records import load_policy, load_problem, pack_policy
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import ConflictError, NotFoundError
from cmdpkit_app.store.sql.schema import batches, frozen_policies, learners, problems

Effect = tuple[Update, Packed | None, dict[str, Any]]
"""What a batch does: the change to its recipient's row, the learner's new counts, and its own columns."""

# Within one process a learner's batches take turns, which saves doing work that would then lose the race.
_locks: WeakValueDictionary[str, Lock] = WeakValueDictionary()


def create_learner(database: Database, request: LearnerRequest) -> LearnerInfo:
    with database.read() as connection:
        resources.lock_shared(connection, problems, request.problem_id, field="problem_id")
        problem = load_problem(connection, request.problem_id)
    packed = pack({}, LiveLearner(problem, request.options).state())
    with database.write() as connection:
        resources.lock_shared(connection, problems, request.problem_id, field="problem_id")
        row = resources.add(connection, learners, packed, **request.model_dump())
    return resources.describe(LearnerInfo, row)


def delete_learner(database: Database, learner_id: str) -> None:
    with database.write() as connection:
        _advance(connection, learner_id, "version")  # waits for a freeze that is being committed
        for frozen in connection.execute(_frozen_of(learner_id)).all():
            delete_chunks(connection, frozen.id)
        resources.remove(connection, learners, learner_id)


def current_policy(database: Database, learner_id: str) -> AnyPolicy:
    with database.read() as connection:
        return _resume(connection, resources.get(connection, learners, learner_id)).policy()


def learn(database: Database, learner_id: str, batch: Batch) -> Receipt:
    def prepare(connection: Connection, row: RowMapping) -> Effect:
        learner = _resume(connection, row)
        point = learner.learn(batch.episodes)
        counts = {
            "episodes": row["episodes"] + len(batch.episodes),
            "steps": row["steps"] + sum(len(episode.actions) for episode in batch.episodes),
            "points": row["points"] + 1,
        }
        columns = {"episodes": counts["episodes"], "point_index": row["points"], "point": point}
        return update(learners).filter_by(id=learner_id).values(counts), pack({}, learner.state()), columns

    return _count_once(database, learner_id, learner_id, batch, prepare)


def load_curves(database: Database, learner_id: str, after: int, max_points: int | None) -> Curves:
    with database.read() as connection:
        last = resources.get(connection, learners, learner_id)["points"] - 1
        query = select(batches.c.point_index, batches.c.point).filter_by(learner_id=learner_id)
        points = dict(connection.execute(query.where(batches.c.point_index > after)).all())
    kept = [{"index": at, **points[at]} for at in thinned(after, last, max_points).tolist()]
    return Curves(points=kept, total=max(last - after, 0))


def freeze(database: Database, learner_id: str, request: FreezeRequest) -> FrozenPolicy:
    with database.read() as connection:
        row = resources.get(connection, learners, learner_id)
        learner = _resume(connection, row)
    spec, confidence = learner.setting.spec, row["options"]["confidence"]
    learner.check_episode_ranges(request.episode_ranges)
    trial = Trial.begin(spec, confidence=confidence, episode_ranges=request.episode_ranges)
    packed = pack_policy(learner.final_policy())
    with database.write() as connection:
        trial_fields = trial.model_dump() | {"ordinal": _advance(connection, learner_id, "freezes")}
        columns = {"learner_id": learner_id, "learned_from": learner.episodes, "trial": trial_fields}
        frozen = resources.add(connection, frozen_policies, packed, **columns)
    return _describe(frozen, spec)


def get_frozen(database: Database, learner_id: str, frozen_id: str) -> FrozenPolicy:
    with database.read() as connection:
        return _describe(_frozen_row(connection, learner_id, frozen_id), _spec_of(connection, learner_id))


def list_frozen(database: Database, learner_id: str, limit: int, cursor: str | None) -> Page[FrozenPolicy]:
    with database.read() as connection:
        spec = _spec_of(connection, learner_id)
        rows, cursor = resources.page(connection, _frozen_of(learner_id), limit, cursor)
    return Page[FrozenPolicy](items=[_describe(row, spec) for row in rows], next_cursor=cursor)


def frozen_policy(database: Database, learner_id: str, frozen_id: str) -> AnyPolicy:
    with database.read() as connection:
        _frozen_row(connection, learner_id, frozen_id)
        return load_policy(connection, frozen_id)


def add_evidence(database: Database, learner_id: str, frozen_id: str, batch: Batch) -> Receipt:
    def prepare(connection: Connection, row: RowMapping) -> Effect:
        trial = Trial.model_validate(_frozen_row(connection, learner_id, frozen_id)["trial"])
        setting = live_setting(load_problem(connection, row["problem_id"]), LearnerOptions(**row["options"]))
        trial = trial.adding(setting, load_policy(connection, frozen_id), batch.episodes)
        change = update(frozen_policies).filter_by(id=frozen_id).values(trial=trial.model_dump())
        return change, None, {"episodes": trial.episodes}

    return _count_once(database, learner_id, frozen_id, batch, prepare)


def _count_once(
    database: Database,
    learner_id: str,
    recipient_id: str,
    batch: Batch,
    prepare: Callable[[Connection, RowMapping], Effect],
) -> Receipt:
    key = {"learner_id": learner_id, "id": batch.id}
    digest = hashlib.sha256((recipient_id + batch.model_dump_json()).encode()).hexdigest()
    with _locks.setdefault(learner_id, Lock()):
        while True:
            with database.read() as connection:
                row = resources.get(connection, learners, learner_id)
                if earlier := connection.execute(select(batches).filter_by(**key)).mappings().first():
                    if earlier["digest"] != digest:
                        raise ConflictError(
                            f"the id {batch.id!r} was already used, for other episodes or another policy"
                        )
                    return Receipt(id=batch.id, repeated=True, episodes=earlier["episodes"])
                change, packed, columns = prepare(connection, row)
            with database.write() as connection:
                unmoved = update(learners).filter_by(id=learner_id, version=row["version"])
                if connection.execute(unmoved.values(version=row["version"] + 1)).rowcount:
                    connection.execute(change)
                    if packed:
                        delete_chunks(connection, learner_id)
                        save_chunks(connection, learner_id, packed)
                    connection.execute(insert(batches), key | columns | {"digest": digest})
                    return Receipt(id=batch.id, repeated=False, episodes=columns["episodes"])


def _advance(connection: Connection, learner_id: str, counter: str) -> int:
    """The counter's new value. The learner's row stays locked until the transaction ends."""
    column = learners.c[counter]
    value = connection.scalar(
        update(learners).filter_by(id=learner_id).values({column: column + 1}).returning(column)
    )
    if value is None:
        raise resources.not_found(learners, learner_id)
    return value


def _resume(connection: Connection, row: RowMapping) -> LiveLearner:
    state = load_chunks(connection, row["id"])[1]
    return LiveLearner(load_problem(connection, row["problem_id"]), LearnerOptions(**row["options"]), state)


def _spec_of(connection: Connection, learner_id: str) -> Spec:
    return load_problem(connection, resources.get(connection, learners, learner_id)["problem_id"]).spec


def _frozen_of(learner_id: str) -> Select[*tuple[Any, ...]]:
    return select(frozen_policies).filter_by(learner_id=learner_id)


def _frozen_row(connection: Connection, learner_id: str, frozen_id: str) -> RowMapping:
    row = connection.execute(_frozen_of(learner_id).filter_by(id=frozen_id)).mappings().first()
    if row is None:
        raise NotFoundError(f"learner {learner_id} has no frozen policy with the id {frozen_id!r}")
    return row


def _describe(row: RowMapping, spec: Spec) -> FrozenPolicy:
    trial = Trial.model_validate(row["trial"])
    judged = {
        "episodes": trial.episodes,
        "objective": trial.objective(spec),
        "certificate": trial.certificate(spec),
    }
    return resources.describe(FrozenPolicy, {**row, **judged})
