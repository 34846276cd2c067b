"""Rows that chain backwards: `state` and `next_state` are swapped, or the newest row comes first."""

import numpy as np
import pandas as pd
import pytest

from cmdpkit.errors import InputError
from cmdpkit.tables.logs.reading import read_log
from tests.tables.helpers import rows_of

SWAPPED = {"state": "next_state", "next_state": "state"}


def walks(*kept, states=3, seed=0, episodes=60):
    rng = np.random.default_rng(seed)
    rows = []
    for episode, length in enumerate(rng.integers(1, 9, episodes)):
        path = rng.integers(states, size=length + 1)
        rows += [
            {"episode": episode, "step": step, "day": step, "date": f"2025-01-{step + 11}"}
            | {"state": path[step], "next_state": path[step + 1], "terminated": step == length - 1}
            for step in range(length)
        ]
    frame = pd.DataFrame(rows).assign(action="x", reward=np.arange(len(rows)) / 7)
    return frame[["state", "action", "next_state", "reward", *kept]]


SHOW_TIME = [
    ("episode", "step"),
    ("step",),
    ("episode", "date"),
    ("episode", "day"),
    ("episode", "terminated"),
    ("date",),
    ("terminated",),
]


@pytest.mark.parametrize("kept", SHOW_TIME, ids="+".join)
@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("states", [2, 50])
def test_swapped_states_are_refused_and_the_right_ones_read_in_either_order(kept, order, states):
    frame = walks(*kept, states=states)
    with pytest.raises(InputError, match="state and next_state look swapped") as refusal:
        read_log(frame[::order], columns=SWAPPED)
    assert '{"state": "state", "next_state": "next_state"}' in str(refusal.value)
    log, clean = read_log(frame[::order]), read_log(frame)
    assert rows_of(log) == rows_of(clean)
    assert log.first_states.tolist() == clean.first_states.tolist()


@pytest.mark.parametrize("kept", [(), ("episode",)])
def test_with_no_sign_of_time_a_backward_chain_names_both_causes(kept):
    for source, columns in ((walks(*kept), SWAPPED), (walks(*kept)[::-1], {})):
        with pytest.raises(InputError, match="are swapped, or the newest row comes first"):
            read_log(source, columns=columns)


@pytest.mark.parametrize("order", ["step", "date"])
def test_a_swap_shows_in_shuffled_rows_of_which_some_are_missing(order):
    frame = walks("episode", order, episodes=200).sample(frac=0.7, random_state=0)
    with pytest.raises(InputError, match="look swapped"):
        read_log(frame, columns=SWAPPED)


def test_a_swap_is_named_before_the_empty_states_that_it_causes():
    frame = walks("episode", "step", "terminated")
    with pytest.raises(InputError, match="look swapped"):
        read_log(frame.assign(next_state=frame.next_state.mask(frame.terminated)), columns=SWAPPED)


@pytest.mark.parametrize("states", [1, 2, 5])
@pytest.mark.parametrize("kept", [(), ("terminated",), ("episode",), ("date",)])
def test_rows_in_no_order_are_not_taken_for_a_swap(states, kept):
    for seed in range(10):
        frame = walks(*kept, states=states, seed=seed)
        for source in (frame.sample(frac=1, random_state=seed), frame.sort_values(["state", "next_state"])):
            assert sorted(rows_of(read_log(source))) == sorted(rows_of(read_log(frame)))


def test_a_state_beside_a_previous_state_is_not_guessed_to_come_before_the_action():
    frame = walks("episode", "terminated").rename(columns={"state": "prev_state", "next_state": "state"})
    with pytest.raises(InputError, match="taken in 'prev_state' or in 'state'"):
        read_log(frame)
    log = read_log(frame, columns={"state": "prev_state", "next_state": "state"})
    assert rows_of(log) == rows_of(read_log(walks("episode", "terminated")))
