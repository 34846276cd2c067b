"""The trials of jobs' policies, and the batches that they have counted.

A batch's row and its effect are committed together, so it counts once or not at all. The slow work comes
before the transaction, which commits only if the trial's `version` has not moved since.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.online.live_records import TrialBatch, TrialOptions, TrialReceipt
from cmdpkit.online.trials.evidence import Evidence
from cmdpkit.online.trials.played import Played, refuse_own_log
from cmdpkit.online.trials.report import Verdicts
from cmdpkit.online.trials.terms import Terms, options_of_job, with_limits_of
from cmdpkit.policies.cases import columns_read, features_read
from cmdpkit.results.http_records import Page
from cmdpkit.results.in_use import TrialInfo, TrialPoint, TrialReport
from cmdpkit.tables.logs.reading import read_log
from cmdpkit_app.memory import require_memory
from cmdpkit_app.store import jobs, resources
from cmdpkit_app.store.curves import thinned
from cmdpkit_app.store.erasing import delete_in_steps
from cmdpkit_app.store.in_use.held_policies import chooser_for
from cmdpkit_app.store.policy_parts import policy_for
from cmdpkit_app.store.sql import schema
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import ConflictError
from cmdpkit_app.store.sql.schema import job_specs, trial_batches, trials

BYTES_PER_STEP, BYTES_PER_CHOICE = 200, 80

ReadLog = Callable[[tuple[str, ...]], Log]
"""Reads a table, given the features that the policy needs."""


@dataclass(frozen=True, eq=False)
class _Stored:
    key: dict[str, str]
    owner_id: str
    spec: Spec
    features: tuple[str, ...]
    job_options: dict[str, Any]
    evidence: Evidence
    version: int | None
    """None until something has been saved."""

    @property
    def terms(self) -> Terms:
        return Terms.of(self.spec, self.evidence.options)

    @property
    def batch_key(self) -> dict[str, Any]:
        return self.key | {"ordinal": self.evidence.ordinal}


def list_trials(database: Database, limit: int, cursor: str | None) -> Page[TrialInfo]:
    key = trial_batches.c["job_id", "which"]
    begun = select(*key, func.min(trial_batches.c.number).label("number")).group_by(*key).subquery()
    query = select(begun, schema.jobs.c.problem_name).join(schema.jobs, schema.jobs.c.id == begun.c.job_id)
    with database.read() as connection:
        rows, cursor = resources.page(connection, query, limit, cursor)
    items = [TrialInfo.model_validate({**row, "which": row["which"] or None}, extra="ignore") for row in rows]
    return Page(items=items, next_cursor=cursor)


def read_trial(database: Database, job_id: str, which: str | None, max_points: int) -> TrialReport:
    trial = _load(database, job_id, which)
    wanted = thinned(-1, trial.evidence.batches - 1, max_points).tolist()
    query = select(trial_batches.c.created_at, trial_batches.c.point).filter_by(**trial.batch_key)
    with database.read() as connection:
        rows = connection.execute(query.where(trial_batches.c.position.in_(wanted)).order_by("position"))
        history = [TrialPoint.model_validate(point | {"time": time}) for time, point in rows]
    return Verdicts(trial.terms, trial.evidence).report(history)


def start_trial(database: Database, job_id: str, which: str | None, request: TrialOptions) -> TrialReport:
    while True:
        trial = _load(database, job_id, which)
        options = TrialOptions.parse(trial.job_options | request.model_dump(exclude_unset=True))
        evidence = Evidence(options=options, ordinal=trial.evidence.ordinal + bool(trial.evidence.episodes))
        report = Verdicts(Terms.of(trial.spec, options), evidence).report([])
        if _save(database, trial, evidence):
            own = (trial_batches.c[name] == value for name, value in trial.key.items())
            _forget(database, and_(*own, trial_batches.c.ordinal < evidence.ordinal))
            return report


def add_batch(database: Database, job_id: str, which: str | None, batch: TrialBatch) -> TrialReceipt:
    digest = hashlib.sha256(json.dumps(batch.model_dump()).encode()).hexdigest()
    rows: Any = batch.rows
    if rows is not None:
        return add_table(
            database, job_id, which, batch.id, digest, lambda names: read_log(rows, features=names)
        )

    def play(trial: _Stored) -> tuple[Played, tuple[str, ...]]:
        columns = columns_read(policy_for(database, trial.owner_id, []))
        return Played.from_json(trial.spec, columns, batch.episodes or ()), ()

    return _count_once(database, job_id, which, batch.id, digest, play)


def add_table(
    database: Database, job_id: str, which: str | None, batch_id: str, digest: str, read: ReadLog
) -> TrialReceipt:
    def play(trial: _Stored) -> tuple[Played, tuple[str, ...]]:
        outline = policy_for(database, trial.owner_id, [])
        log = read(features_read(outline) or trial.features)
        require_memory(BYTES_PER_STEP * len(log))
        refuse_own_log(outline, log)
        return Played.from_log(trial.spec, columns_read(outline), log), log.notes

    return _count_once(database, job_id, which, batch_id, digest, play)


def forget_batches(database: Database, job_id: str) -> None:
    """Before a job is deleted, since a million of them would not go in one small write."""
    _forget(database, trial_batches.c.job_id == job_id)


def _forget(database: Database, owned: ColumnElement[bool]) -> None:
    with database.read() as connection:
        has_any = connection.scalar(select(trial_batches.c.number).where(owned).limit(1)) is not None
    if has_any:
        delete_in_steps(database, trial_batches.c.number, owned)


def _count_once(
    database: Database,
    job_id: str,
    which: str | None,
    batch_id: str,
    digest: str,
    play: Callable[[_Stored], tuple[Played, tuple[str, ...]]],
) -> TrialReceipt:
    played = None
    while True:
        trial = _load(database, job_id, which)
        with database.read() as connection:
            earlier = connection.execute(
                select(trial_batches).filter_by(**trial.batch_key, id=batch_id)
            ).first()
        if earlier and earlier.digest != digest:
            raise ConflictError(f"the id {batch_id!r} was already used, for other episodes")
        if earlier:
            return TrialReceipt(id=batch_id, repeated=True, episodes=earlier.point["episodes"])
        if played is None:
            played, notes = play(trial)
            policy = chooser_for(database, trial.owner_id, played.cases)
            first, stop = policy.locate(played.cases)
            require_memory(BYTES_PER_CHOICE * (stop - first).sum())
            conduct = played.conduct(policy, trial.spec.fallback)
        evidence = trial.evidence.adding(trial.terms, played, conduct)
        point = Verdicts(trial.terms, evidence).point(played).model_dump(mode="json")
        columns = {"id": batch_id, "digest": digest, "position": trial.evidence.batches, "point": point}
        if _save(database, trial, evidence, trial.batch_key | columns):
            return TrialReceipt(id=batch_id, repeated=False, episodes=evidence.episodes, notes=list(notes))


def _save(
    database: Database, trial: _Stored, evidence: Evidence, batch: dict[str, Any] | None = None
) -> bool:
    """False if the trial has changed or gone since it was loaded."""
    columns = {"evidence": evidence.model_dump(mode="json"), "version": (trial.version or 0) + 1}

    def has_saved(connection: Connection) -> bool:
        if trial.version is None:
            connection.execute(insert(trials), trial.key | columns)
            return True
        unmoved = update(trials).filter_by(**trial.key, version=trial.version)
        return connection.execute(unmoved.values(columns)).rowcount > 0

    try:
        with database.write() as connection:
            if (saved := has_saved(connection)) and batch:
                connection.execute(insert(trial_batches), batch)
            return saved
    except IntegrityError:
        return False


def _load(database: Database, job_id: str, which: str | None) -> _Stored:
    owner_id, job = jobs.policy_owner(database, job_id, which), jobs.get_job(database, job_id)
    key = {"job_id": job_id, "which": which or ""}
    with database.read() as connection:
        asked = connection.execute(select(job_specs).filter_by(job_id=job_id)).first()
        row = connection.execute(select(trials).filter_by(**key)).first()
    if asked is None:
        jobs.check_has_policy(database, job_id)  # it may just have been deleted
        raise ConflictError(
            f"job {job_id} has no copy of its problem, which was deleted under release 0.1.0. For a trial, "
            "upload the problem and run evaluate with this job's policy"
        )
    assert job.result is not None
    options = options_of_job(job.options)
    evidence = Evidence.model_validate(row.evidence if row else {"options": options})
    spec = with_limits_of(Spec.model_validate(asked.spec), job.result, which)
    try:
        Terms.of(spec, evidence.options)
    except InputError as error:
        raise ConflictError(str(error)) from None
    return _Stored(
        key, owner_id, spec, tuple(asked.features), options, evidence, row.version if row else None
    )
