"""The order of a log's rows, and the difference between an ending and a record that stops."""

import numpy as np
import pytest

from cmdpkit.errors import InputError
from cmdpkit.tables.logs.reading import read_log
from tests.tables.helpers import CLEAN_LOG, CLEAN_ROWS, instance_of, rows_of

PANEL = "episode,state,action,reward\n1,a,x,1\n1,b,x,2\n2,c,x,3\n2,a,x,4\n"
FIRST, THIRD = ("a", "x", "b", False, 1), ("c", "x", "a", False, 3)
SECOND_ENDS, FOURTH_ENDS = ("b", "x", None, True, 2), ("a", "x", None, True, 4)
SECOND_CUT, FOURTH_CUT = ("b", "x", None, False, 2), ("a", "x", None, False, 4)
BOTH_CUT = [FIRST, SECOND_CUT, THIRD, FOURTH_CUT]


def with_columns(text, **columns):
    lines = [[name, *cells] for name, cells in columns.items()]
    return "\n".join(",".join(row) for row in zip(text.split(), *lines, strict=True))


def test_a_log_that_does_not_say_how_episodes_stop_must_give_last_row(log_from):
    with pytest.raises(InputError, match="last_row") as refusal:
        log_from(PANEL)
    assert refusal.value.field == "last_row"
    with pytest.raises(InputError, match="last_row must be"):
        log_from(PANEL, last_row="done")


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({}, {"last_row": "truncated"}, BOTH_CUT),
        ({}, {"last_row": "terminated"}, [FIRST, SECOND_ENDS, THIRD, FOURTH_ENDS]),
        ({"terminated": "0100"}, {}, [FIRST, SECOND_ENDS, THIRD, FOURTH_CUT]),
        ({"terminated": "0100"}, {"last_row": "terminated"}, [FIRST, SECOND_ENDS, THIRD, FOURTH_CUT]),
        ({"truncated": "0100"}, {}, [FIRST, SECOND_CUT, THIRD, FOURTH_ENDS]),
        ({"truncated": "0100"}, {"last_row": "truncated"}, BOTH_CUT),
        ({"terminated": "0101", "truncated": "0001"}, {}, [FIRST, SECOND_ENDS, THIRD, FOURTH_ENDS]),
        ({"done": "0101", "timeout": "0001"}, {}, [FIRST, SECOND_ENDS, THIRD, FOURTH_CUT]),
        ({"done": "0100"}, {"columns": {"terminated": "done"}}, [FIRST, SECOND_ENDS, THIRD, FOURTH_CUT]),
        ({"done": "0100"}, {"last_row": "terminated"}, [FIRST, SECOND_ENDS, THIRD, FOURTH_CUT]),
        ({"done": "0101"}, {"last_row": "truncated"}, BOTH_CUT),
    ],
)
def test_an_episode_that_was_cut_off_is_not_an_ending(log_from, columns, options, expected):
    log = log_from(with_columns(PANEL, **columns), **options)
    assert rows_of(log) == expected
    assert [log.states[state] for state in log.first_states] == ["a", "c"]


def test_a_cut_off_row_with_a_next_state_is_kept(log_from):
    log = log_from(with_columns(PANEL, next_state="bzaz", truncated="0101"))
    assert rows_of(log) == [FIRST, ("b", "x", "z", False, 2), THIRD, ("a", "x", "z", False, 4)]


def test_an_empty_next_state_needs_a_reason(log_from):
    shifted = with_columns(PANEL, next_state=["b", "", "a", ""])
    with pytest.raises(InputError, match="row 3, column 'next_state'"):
        log_from(shifted)
    assert rows_of(log_from(shifted, last_row="truncated")) == BOTH_CUT
    assert rows_of(log_from(shifted, last_row="terminated")) == [FIRST, SECOND_ENDS, THIRD, FOURTH_ENDS]


def test_done_alone_is_ambiguous(log_from):
    with pytest.raises(InputError, match="'done' could mark endings or time-outs"):
        log_from(CLEAN_LOG.replace("terminated", "done"))


@pytest.mark.parametrize("flags", [["1", "", "0", ""], "0100", "1100"])
def test_one_more_observation_than_actions_keeps_the_last_transition(log_from, flags):
    text = with_columns("episode,state,action,reward\n1,a,x,1\n1,b,,\n2,c,x,3\n2,a,,0\n", terminated=flags)
    assert rows_of(log_from(text)) == [("a", "x", "b", True, 1), THIRD]


def test_a_signal_on_a_closing_observation_is_not_lost_in_silence(log_from):
    log = log_from("episode,state,action,reward\n1,a,x,0\n1,dead,,-100\n", last_row="terminated")
    with pytest.raises(InputError, match="row 3, column 'reward': the row has no action"):
        instance_of(log)


@pytest.mark.parametrize("stride", [1, 0.5, 10**13])
def test_shuffled_and_interleaved_episodes_read_as_in_order(stride):
    rng = np.random.default_rng(0)
    rows = [
        {
            "episode": f"p{episode}",
            "step": stride * (step - 3),
            "state": rng.integers(12),
            "action": rng.integers(3),
        }
        | {"reward": rng.random(), "terminated": step == length - 1 and episode % 2}
        for episode, length in enumerate(rng.integers(1, 14, size=30))
        for step in range(length)
    ]
    ordered = read_log(rows)
    for other in (sorted(rows, key=lambda row: row["step"]), rows[::-1], list(rng.permutation(rows))):
        log = read_log(other)
        assert (rows_of(log), log.states) == (rows_of(ordered), ordered.states)
        assert log.episode_first.tolist() == ordered.episode_first.tolist()


@pytest.mark.parametrize(
    ("columns", "message", "row"),
    [
        ({"step": "0001"}, "same episode and step", 3),
        ({"step": "0103"}, "rises by more than the usual 1", 5),
        ({"step": ["0", "", "0", "1"]}, "empty", 3),
        ({"terminated": "1000"}, "terminated, but its episode goes on", 2),
        ({"truncated": "0010"}, "truncated, but its episode goes on", 4),
        ({"terminated": ["0", "", "0", "1"]}, "empty", 3),
    ],
)
def test_an_episode_that_does_not_hang_together_is_refused(log_from, columns, message, row):
    with pytest.raises(InputError, match=message) as refusal:
        log_from(with_columns(PANEL, **columns), last_row="truncated")
    assert (refusal.value.row, refusal.value.column) == (row, next(iter(columns)))


@pytest.mark.parametrize(
    "column", ["episode", "step", "state", "action", "next_state", "reward", "terminated"]
)
@pytest.mark.parametrize("row", [2, 5])
def test_an_empty_cell_is_refused_by_row_and_column(log_from, column, row):
    lines = [line.split(",") for line in CLEAN_LOG.splitlines()]
    lines[row - 1][lines[0].index(column)] = ""
    with pytest.raises(InputError, match=f"row {row}, column '{column}'"):
        instance_of(log_from("\n".join(map(",".join, lines))))


@pytest.mark.parametrize("steps", ["0404", ["0.1", "0.2", "0.2", "0.3"], ["2024", "2025", "1999", "2000"]])
def test_steps_may_have_any_even_stride(log_from, steps):
    assert rows_of(log_from(with_columns(PANEL, step=steps), last_row="truncated")) == BOTH_CUT


def test_a_gap_is_only_noted_when_each_row_has_its_next_state(log_from):
    log = log_from(CLEAN_LOG.replace("1,2,", "1,5,"))
    assert rows_of(log) == CLEAN_ROWS
    assert "Steps are missing" in " ".join(log.notes)


def test_steps_alone_tell_episodes_apart(log_from):
    def read(steps):
        return log_from(with_columns(PANEL, step=steps), columns={"episode": None}, last_row="truncated")

    assert rows_of(read("0101")) == BOTH_CUT
    assert [row[:3:2] for row in rows_of(read("2103"))] == [("c", "b"), ("b", "a"), ("a", "a"), ("a", None)]
    with pytest.raises(InputError, match="Add an episode column"):
        read("0011")


def test_rows_with_no_order_and_no_marked_ending_need_a_next_state(log_from):
    with pytest.raises(InputError, match="needs episode, step or next_state"):
        log_from("state,action,terminated\na,x,0\nb,x,0\n")


def test_the_order_of_the_file_counts_only_when_the_states_confirm_it(log_from):
    header, lines = "state,action,next_state,terminated\n", ["a,x,b,0\n", "b,x,c,1\n", "d,x,a,0\n"]
    assert log_from(header + "".join(lines)).episode_first.tolist() == [0, 2, 3]
    assert log_from(header + lines[0] + lines[2] + lines[1]).episode_first is None
    assert log_from("episode,state,action,next_state\n1,b,x,c\n1,a,x,b\n").episode_first is None


@pytest.mark.parametrize(("column", "cells"), [("probability", ["0.99", "0.01"]), ("count", ["99", "1"])])
def test_a_model_or_counts_are_not_taken_for_observations(log_from, column, cells):
    text = with_columns("state,action,next_state\na,x,a\na,x,b", **{column: cells})
    with pytest.raises(InputError, match="one row for each observed step"):
        log_from(text)
    assert list(log_from(text, columns={column: column}).signals) == [column]
