"""Live learners, their frozen policies, and the batches that they have counted.

A batch's row and its effect are committed together, so it counts once or not at all. The slow work comes
before the transaction, which commits only if the learner's `version` has not moved since.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, RowMapping, Select, Update, insert, select, update

from cmdpkit.data.problem import Problem, declared_count
from cmdpkit.data.spec import Spec
from cmdpkit.online.batches import check_follows, read_episodes
from cmdpkit.online.live import LiveLearner, live_cells, live_setting
from cmdpkit.online.live_records import (
    Batch,
    FreezeRequest,
    FrozenPolicy,
    LearnerInfo,
    LearnerOptions,
    LearnerRequest,
    Receipt,
    TrialOptions,
)
from cmdpkit.online.trials.evidence import Evidence
from cmdpkit.online.trials.played import Played
from cmdpkit.online.trials.report import Verdicts
from cmdpkit.online.trials.terms import Terms
from cmdpkit.policies.cases import columns_read
from cmdpkit.results.http_records import Curves, Page
from cmdpkit_app.memory import require_memory
from cmdpkit_app.store import resources
from cmdpkit_app.store.curves import BYTES_PER_NUMBER, block_of, extremes_of, thinned
from cmdpkit_app.store.encoding.chunks import Packed, discard_chunks, load_chunks, pack, replace_chunks
from cmdpkit_app.store.encoding.policy_blocks import pack_for_reading
from cmdpkit_app.store.encoding.records import load_policy, load_problem
from cmdpkit_app.store.erasing import delete_in_steps
from cmdpkit_app.store.policy_parts import Matches, matches_in, stored_matches
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import ConflictError, NotFoundError
from cmdpkit_app.store.sql.schema import batches, frozen_policies, learners, problems

Effect = tuple[Update, Packed | None, dict[str, Any]]
"""What a batch does: the change to its recipient's row, the learner's new counts, and its own columns."""

# A learner's working arrays and its labels, beside the counts that are stored.
BYTES_PER_CELL, BYTES_PER_STATE = 40, 100
# A new learner's counts, where it keeps them for each step.
COUNT_BYTES_PER_CELL = 40
POINTS_READ_AT_ONCE = 500


def create_learner(database: Database, request: LearnerRequest) -> LearnerInfo:
    with database.read() as connection:
        resources.lock_shared(connection, problems, request.problem_id, field="problem_id")
        problem = _load_to_learn(connection, request.problem_id)
    require_memory(COUNT_BYTES_PER_CELL * live_cells(problem))
    packed = pack({}, LiveLearner(problem, request.options).state())
    with database.write() as connection:
        resources.lock_shared(connection, problems, request.problem_id, field="problem_id")
        row = resources.add(connection, learners, packed, **request.model_dump())
    return resources.describe(LearnerInfo, row)


def delete_learner(database: Database, learner_id: str) -> list[str]:
    """Returns the owners of the chunks that are left to erase. If it is cut short, it can be repeated."""

    def discard(connection: Connection) -> list[str]:
        _advance(connection, learner_id, "version")  # waits for a freeze that is being committed
        owners = [
            learner_id,
            *connection.scalars(select(frozen_policies.c.id).filter_by(learner_id=learner_id)),
        ]
        for owner_id in owners:
            discard_chunks(connection, owner_id)
        return owners

    def remove(connection: Connection) -> list[str]:
        owners = discard(connection)
        resources.remove(connection, learners, learner_id)
        return owners

    # With its counts gone, it takes no more batches. A million of those would not go in one small write.
    database.write_with_reserve(discard)
    delete_in_steps(database, batches.c.id, batches.c.learner_id == learner_id)
    return database.write_with_reserve(remove)


def current_policy(database: Database, learner_id: str, text: str, step: int | None) -> Matches:
    with database.read() as connection:
        learner = _resume(connection, resources.get(connection, learners, learner_id))
    return matches_in(learner.policy(), text, step)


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


def load_curves(
    database: Database, learner_id: str, after: int, max_points: int | None, extremes: bool = False
) -> Curves:
    with database.read() as connection:
        last = resources.get(connection, learners, learner_id)["points"] - 1
        query = select(batches.c.point_index, batches.c.point).filter_by(learner_id=learner_id)
        if extremes and max_points:
            later = connection.execute(
                query.where(batches.c.point_index > min(after, last)).order_by("point_index")
            )
            parts = later.partitions(POINTS_READ_AT_ONCE)
            blocks = (block_of(rows[0][0], [point for _, point in rows]) for rows in parts)
            return extremes_of(blocks, after, last, max_points)
        require_memory(BYTES_PER_NUMBER * min(max(last - after, 0), max_points or last + 1))
        wanted, kept = thinned(after, last, max_points).tolist(), []
        for start in range(0, len(wanted), POINTS_READ_AT_ONCE):
            some = query.where(batches.c.point_index.in_(wanted[start : start + POINTS_READ_AT_ONCE]))
            kept += [{"index": at, **point} for at, point in connection.execute(some.order_by("point_index"))]
    return Curves(points=kept, total=max(last - after, 0))


def freeze(database: Database, learner_id: str, request: FreezeRequest) -> FrozenPolicy:
    with database.read() as connection:
        row = resources.get(connection, learners, learner_id)
        learner = _resume(connection, row)
    spec, confidence = learner.setting.spec, row["options"]["confidence"]
    # Settling the final policy works on a copy of the learner's.
    require_memory(BYTES_PER_CELL * live_cells(Problem(spec)))
    learner.check_episode_ranges(request.episode_ranges)
    terms = Terms.of(spec, TrialOptions(confidence=confidence, episode_ranges=request.episode_ranges))
    packed = pack_for_reading(learner.final_policy())
    with database.write() as connection:
        trial = Evidence(
            options=terms.options, ordinal=_advance(connection, learner_id, "freezes")
        ).model_dump()
        columns = {"learner_id": learner_id, "learned_from": learner.episodes, "trial": trial}
        frozen = resources.add(connection, frozen_policies, packed, **columns)
    return _describe(frozen, spec)


def get_frozen(database: Database, learner_id: str, frozen_id: str) -> FrozenPolicy:
    with database.read() as connection:
        return _describe(_frozen_row(connection, learner_id, frozen_id), _spec_of(connection, learner_id))


def list_frozen(database: Database, learner_id: str, limit: int, cursor: str | None) -> Page[FrozenPolicy]:
    with database.read() as connection:
        spec = _spec_of(connection, learner_id)
        rows, cursor = resources.page(connection, _frozen_of(learner_id), limit, cursor)
    return Page(items=[_describe(row, spec) for row in rows], next_cursor=cursor)


def frozen_policy(
    database: Database, learner_id: str, frozen_id: str, text: str, step: int | None
) -> Matches:
    with database.read() as connection:
        _frozen_row(connection, learner_id, frozen_id)
    return stored_matches(database, frozen_id, text, step)


def add_evidence(database: Database, learner_id: str, frozen_id: str, batch: Batch) -> Receipt:
    def prepare(connection: Connection, row: RowMapping) -> Effect:
        trial = Evidence.model_validate(_frozen_row(connection, learner_id, frozen_id)["trial"])
        setting = live_setting(
            _load_to_learn(connection, row["problem_id"]), LearnerOptions(**row["options"])
        )
        read_episodes(setting, batch.episodes, as_evidence=True)
        policy = load_policy(connection, frozen_id)
        played = Played.from_json(setting.spec, columns_read(policy), batch.episodes)
        check_follows(conduct := played.conduct(policy, None))
        trial = trial.adding(Terms.of(setting.spec, trial.options), played, conduct)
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
                    replace_chunks(connection, learner_id, packed)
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
    problem = _load_to_learn(connection, row["problem_id"])
    return LiveLearner(problem, LearnerOptions(**row["options"]), load_chunks(connection, row["id"])[1])


def _load_to_learn(connection: Connection, problem_id: str) -> Problem:
    problem = load_problem(connection, problem_id)
    require_memory(
        BYTES_PER_CELL * live_cells(problem) + BYTES_PER_STATE * declared_count(problem.spec.states)
    )
    return problem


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
    trial = Evidence.model_validate(row["trial"])
    verdicts = Verdicts(Terms.of(spec, trial.options), trial, again="freeze again")
    judged = {
        "episodes": trial.episodes,
        "objective": verdicts.objective(),
        "certificate": verdicts.certificate(),
    }
    return resources.describe(FrozenPolicy, {**row, **judged})
