"""The stored format, the digests and the migrations."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import CheckConstraint, func, inspect, select

from cmdpkit.data.digests import log_digest
from cmdpkit.data.transitions import NO_STATE, Defect
from cmdpkit.errors import ServiceError
from cmdpkit.examples.machine import machine
from cmdpkit.markov.sampling import sample_log
from cmdpkit.policies.table import Policy
from cmdpkit.results.http_records import JobRequest
from cmdpkit.tables.problems import read_problem
from cmdpkit_app.settings import Settings
from cmdpkit_app.store import curves, inputs, jobs
from cmdpkit_app.store.encoding import chunks, records
from cmdpkit_app.store.sql import schema
from cmdpkit_app.store.sql.migrate import migrate
from tests.api.inputs import MODEL
from tests.api.inputs import problem as road


def contents(table):
    return {field.name: getattr(table, field.name) for field in fields(table)}


def random_policy(seed):
    space = machine().model.space
    weights = np.random.default_rng(seed).random((3, space.pairs))
    return Policy.from_pairs(space, np.array([space.policy_of(step, step) for step in weights]))


def test_the_migrations_match_the_models(database):
    migrate(database)
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, schema.metadata) == []
        # Alembic compares neither of these.
        for name, table in schema.metadata.tables.items():
            found = inspect(connection)
            assert found.get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()
            assert {check["name"] for check in found.get_check_constraints(name)} == {
                each.name for each in table.constraints if isinstance(each, CheckConstraint)
            }


def test_processes_that_start_together_migrate_once(database):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(migrate, [database] * 4))
    assert inputs.add_problem(database, machine()).name == "machine"


def test_a_database_from_a_later_version_is_refused(database):
    migrate(database)
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ServiceError, match="later version"):
        migrate(database)


def test_a_transaction_that_fails_leaves_nothing(database):
    migrate(database)
    with pytest.raises(ZeroDivisionError), database.write() as connection:
        chunks.save_chunks(connection, "owner", chunks.pack({}, {}))
        raise ZeroDivisionError
    with database.read() as connection:
        assert connection.scalar(select(func.count()).select_from(schema.chunks)) == 0


def test_logs_and_policies_come_back_as_they_were_saved(database):
    migrate(database)
    problem, policy = machine(), random_policy(0)
    log = sample_log(problem, episodes=6000, max_steps=100)
    log = replace(log, defects={"remark": Defect("is text", 7)}, notes=("é",))
    assert log.signals["profit"].nbytes > chunks.CHUNK_BYTES

    with database.read() as connection:
        pairs = [
            (records.load_log(connection, inputs.add_dataset(database, log).id), log),
            (records.load_policy(connection, inputs.add_policy(database, policy).id), policy),
        ]

    for found, saved in pairs:
        np.testing.assert_equal(contents(found), contents(saved))
        assert found.state.dtype == saved.state.dtype


@pytest.mark.parametrize("steps", [None, 3])
def test_a_problem_comes_back_as_it_was_saved(database, steps):
    migrate(database)
    spec = road(terminal=["off"])
    if steps:
        # The middle step omits an action, so the steps differ in length.
        rows = [row | {"step": step} for step in range(steps) for row in MODEL[2 * (step == 1) :]]
        spec |= {"criterion": {"type": "finite_horizon", "horizon": steps}, "transitions": rows}
    saved = read_problem(spec)

    with database.read() as connection:
        found = records.load_problem(connection, inputs.add_problem(database, saved).id)

    assert (found.spec, found.notes, len(found.model.steps)) == (saved.spec, saved.notes, steps or 1)
    np.testing.assert_equal(
        *([contents(part) for part in (each.model.space, *each.model.steps)] for each in (found, saved))
    )


def test_curves_are_read_after_an_index_and_thinned_evenly(database):
    migrate(database)
    request = JobRequest(algorithm="plan", problem_id=inputs.add_problem(database, machine()).id)
    job_id = jobs.submit(database, Settings(), request).id
    points = [{"iteration": 10 * at} | ({"value:é": at / 7} if at % 3 else {}) for at in range(101)]
    with database.write() as connection:
        for first in range(0, 101, 17):
            curves.append_points(connection, job_id, first, points[first : first + 17])

    with database.read() as connection:
        for after, most, indices in [
            (-1, None, range(101)),
            (16, None, range(17, 101)),
            (-1, 5, [0, 25, 50, 75, 100]),
            (79, 3, [80, 90, 100]),
            (98, 50, [99, 100]),
            (3, 1, [100]),
            (100, None, []),
        ]:
            found = curves.load_curves(connection, job_id, after, most)
            assert found.points == [{"index": at, **points[at]} for at in indices]
            assert found.total == 100 - after


def test_a_logs_digest_follows_its_transitions_and_not_their_form():
    log = sample_log(machine(), rows=70_000)
    order, last = np.random.default_rng(0).permutation(len(log)), len(log.states) - 1
    recoded = replace(
        log,
        states=log.states[::-1],
        state=np.append(last - log.state[order], 0),
        action=np.append(log.action[order], 0),
        next_state=np.append(last - log.next_state[order], NO_STATE),
        signals={},
    )
    changed = replace(log, action=np.append(log.action[:-1], 1 - log.action[-1]))

    assert log_digest(recoded) == log_digest(log) != log_digest(changed)
    assert log_digest(replace(log, state=log.next_state, next_state=log.state)) != log_digest(log)


def test_a_policys_digest_survives_a_spreadsheets_rounding():
    for policy in map(random_policy, range(20)):
        rounded = Policy.from_rows(**contents(policy) | {"probability": policy.probability.round(9)})
        assert rounded.digest() == policy.digest()
    assert len({random_policy(seed).digest() for seed in range(20)}) == 20
