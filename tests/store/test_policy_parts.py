"""Any part of a stored policy is what the whole would give, in whichever form it was stored."""

import json
from collections import OrderedDict
from dataclasses import fields
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import event

from cmdpkit import decide
from cmdpkit.errors import InputError
from cmdpkit.policies.table import Policy
from cmdpkit_app.api import downloads
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.encoding import chunks, policy_blocks
from cmdpkit_app.store.encoding.policy_blocks import pack_for_reading
from cmdpkit_app.store.encoding.records import load_policy, pack_policy
from cmdpkit_app.store.in_use import held_policies
from cmdpkit_app.store.policy_parts import policy_for, stored_matches
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.sql.errors import DiskFullError
from cmdpkit_app.store.sql.migrate import migrate
from tests.api.costly import job_with, large_policy
from tests.api.inputs import from_csv, get


def ragged_policy(seed, steps):
    """Some states have no row, and some have more rows than a block holds."""
    rng = np.random.default_rng(seed)
    states, actions = (
        [f"{rng.choice(['Éa', 'b', 'ß'])}{at}" for at in rng.permutation(40)],
        "abcdefghijklmnopqr",
    )
    is_taken = rng.random((steps or 1, 40, 18)) < rng.choice([0, 0.1, 0.1, 1], (steps or 1, 40, 1))
    step, state, action = (each.astype(np.int32) for each in np.nonzero(is_taken))
    return Policy(
        states=tuple(states),
        actions=tuple(actions),
        state=state,
        action=action,
        probability=1 / is_taken.sum(axis=2)[step, state],
        step=step if steps else None,
        learned_from=("abc",),
    )


def store(database, policy, pack=pack_for_reading):
    migrate(database)
    with database.write() as connection:
        chunks.save_chunks(connection, "owner", pack(policy))


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(policy_blocks, "BLOCK", 7)
    monkeypatch.setattr(policy_blocks, "LABELS_IN_A_BUCKET", 3)
    monkeypatch.setattr(downloads, "_BLOCK_ROWS", 11)


def page(database, **query):
    text, rest = downloads._start_page(database, stored_matches, ("owner",), downloads.PolicyQuery(**query))
    for start in range(rest.start + 11, rest.stop, 11) if rest else ():
        text += downloads._block_text(database, rest, start)
    return json.loads(text)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize(("steps", "pack"), [(0, pack_for_reading), (4, pack_for_reading), (4, pack_policy)])
def test_pages_join_up_to_the_rows_that_match_and_split_no_state_that_fits(database, steps, pack):
    policy = ragged_policy(steps, steps)
    store(database, policy, pack)
    rows = list(policy.rows())

    def situation(row):
        return row.get("step"), row["state"]

    for search, step, limit in [
        ("", None, None),
        ("", None, 25),
        ("", 0, 5),
        ("", 3, 40),
        ("", 4, 40),
        ("éA", None, 19),
        ("SS1", 2, 18),
        ("7", None, None),
        ("nowhere", None, 3),
    ]:
        wanted = [
            row
            for row in rows
            if search.casefold() in row["state"].casefold()
            and (step is None or row.get("step", step) == step)
        ]
        found, cursor = [], "0"
        while cursor:
            reply = page(database, search=search, step=step, limit=limit, cursor=cursor)
            found, cursor = found + reply["rows"], reply["next_cursor"]
            assert reply["total"] == len(wanted)
            if cursor:
                following = [situation(row) for row in wanted[len(found) :]]
                is_split = situation(found[-1]) == following[0]
                assert not is_split or {situation(row) for row in reply["rows"]} == {following[0]}
                assert len(reply["rows"]) <= limit < len(reply["rows"]) + following.count(following[0])
        assert found == wanted
    assert page(database, search="b", cursor="9" * 18)["rows"] == []


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("steps", [0, 4])
def test_a_part_decides_and_refuses_as_the_whole_does(database, steps):
    policy, rng = ragged_policy(1, steps), np.random.default_rng(0)
    store(database, policy)
    known = [{"state": row["state"], "step": row.get("step", 9)} for row in policy.rows()]

    def outcome(decider, cases):
        try:
            return decider(cases).predict_proba(cases).tolist()
        except InputError as error:
            return str(error)

    every = [[{"state": state, "step": step}] for state in (*policy.states, "new") for step in (-1, 0, 3, 4)]
    mixed = list(rng.choice(known, 60))
    for cases in (*every, mixed, pd.DataFrame(mixed), [], [{"state": known[0]["state"]}], [{"step": 0}]):
        assert outcome(partial(policy_for, database, "owner"), cases) == outcome(lambda _: policy, cases)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("steps", [0, 4])
def test_a_table_that_is_held_in_memory_decides_as_the_whole_does(database, steps, monkeypatch):
    monkeypatch.setattr(held_policies, "_held", OrderedDict())
    policy = ragged_policy(1, steps)
    store(database, policy)
    cases = [{"state": state, "step": step} for state in (*policy.states, "new") for step in range(5)]
    held = held_policies.chooser_for(database, "owner", cases)
    assert isinstance(held, held_policies.HashedTable)
    assert held_policies.chooser_for(database, "owner", cases[:1]) is held
    assert decide(held, cases, fallback="x", rng=0) == decide(policy, cases, fallback="x", rng=0)

    monkeypatch.setattr(held_policies, "HELD_BYTES", 100)
    held_policies._held.clear()
    part = held_policies.chooser_for(database, "owner", cases)
    assert not held_policies._held
    assert decide(part, cases, fallback="x", rng=0) == decide(policy, cases, fallback="x", rng=0)


@pytest.mark.usefixtures("tiny_blocks")
def test_a_policy_that_was_stored_whole_is_rewritten_when_there_is_room_and_stays_the_same(
    database, monkeypatch
):
    policy = ragged_policy(2, 3)
    store(database, policy, pack_policy)

    def refuse():
        raise DiskFullError

    for has_room in (False, True):
        with monkeypatch.context() as patch:
            if not has_room:
                patch.setattr(database, "write", refuse)
            assert page(database)["rows"] == list(policy.rows())
        with database.read() as connection:
            assert (chunks.load_header(connection, "owner").format == chunks.IN_BLOCKS) == has_room
            loaded = load_policy(connection, "owner")
        np.testing.assert_equal(
            *([getattr(each, at.name) for at in fields(each)] for each in (loaded, policy))
        )


def test_one_decision_reads_a_few_chunks_of_a_large_policy(tmp_path):
    database, policy, read = Database(Settings(data_dir=tmp_path)), large_policy(200_000, 0), []
    store(database, policy)
    event.listen(database.engine, "before_cursor_execute", lambda *call: read.append(len(call[3]) - 1))
    cases = [{"state": "state 123456"}]

    part = policy_for(database, "owner", cases)

    assert part.act("state 123456") == policy.act("state 123456")
    assert (len(part), len(read)) == (1, 3)
    assert sum(read) <= 6


def test_a_download_of_many_blocks_is_whole(any_service):
    policy = large_policy(5000, 5)
    path, rows = f"jobs/{job_with(any_service, policy)}/policy", list(policy.rows())
    assert get(any_service, path) == {"rows": rows, "total": 25_000, "next_cursor": None}
    table = from_csv(any_service.http.get(f"/v1/{path}?format=csv").text)
    assert table == [{name: str(cell) for name, cell in row.items()} for row in rows]
