"""Reading never chooses rows by what came of them."""

import numpy as np
import pandas as pd
import pytest

from cmdpkit.errors import InputError
from cmdpkit.tables.logs.reading import read_log
from tests.tables.helpers import instance_of, rows_of


def records(limit=3, episodes=3_000):
    """One state, and a 10% chance of ending at each step. `limit` may differ from one episode to the next."""
    ends_after = np.random.default_rng(0).geometric(0.1, episodes)
    limit = np.broadcast_to(limit, episodes)
    episode = np.repeat(np.arange(episodes), np.minimum(ends_after, limit))
    frame = pd.DataFrame({"episode": episode, "state": "on", "action": "go", "reward": 1})
    step = frame.groupby("episode").cumcount()
    return frame.assign(
        step=step, terminated=step + 1 == ends_after[episode], truncated=step + 1 == limit[episode]
    )


@pytest.mark.parametrize("form", ["episodes", "steps alone", "empty next_state", "no order"])
@pytest.mark.parametrize("limit", [1, 3, np.arange(3_000) % 4 + 1], ids=["one", "three", "mixed"])
def test_every_step_is_kept_whether_or_not_it_ends_its_episode(form, limit):
    frame = records(limit)
    stops = frame.terminated | frame.truncated
    source = {
        "episodes": frame,
        "steps alone": frame.drop(columns="episode"),
        "empty next_state": frame.assign(next_state=frame.state.mask(stops)),
        "no order": frame.assign(next_state=np.where(stops, None, "other")).drop(columns=["episode", "step"]),
    }[form]
    log = read_log(source)
    assert log.terminated.tolist() == frame.terminated.tolist()
    assert log.censored.tolist() == (frame.truncated & ~frame.terminated).tolist()
    assert log.episodes == (0 if form == "no order" and not stops.all() else 3_000)


def test_cut_off_rows_come_back_from_their_columns():
    log = read_log(records(np.arange(3_000) % 4 + 1))
    again = read_log(pd.DataFrame(log.columns()))
    assert log.censored.any()
    assert rows_of(again) == rows_of(log)
    assert again.episode_first.tolist() == log.episode_first.tolist()


def test_a_signal_called_step_does_not_replace_the_step():
    log = read_log(records().assign(turn=lambda frame: frame.step, step=7), columns={"step": "turn"})
    again = read_log(pd.DataFrame(log.columns()), columns=log.mapping(["step"]))
    assert rows_of(again, "step") == rows_of(log, "step")


def test_an_empty_signal_on_cut_off_rows_does_not_drop_them():
    frame = records()
    with pytest.raises(InputError, match="column 'reward': the cell is empty"):
        instance_of(read_log(frame.assign(reward=frame.reward.mask(frame.truncated & ~frame.terminated))))


def test_an_episode_that_ends_before_any_action_is_not_left_out_in_silence(log_from):
    text = "episode,state,action,reward,terminated\n1,ill,treat,1,0\n1,well,,,1\n2,dead,,,1\n"
    with pytest.raises(InputError, match=r"row 4.*ends before any action"):
        log_from(text)
    assert len(log_from(text.removesuffix("1\n") + "0\n")) == 1


def test_a_last_row_whose_action_r_wrote_as_missing_is_no_step(log_from):
    log = log_from("episode,state,action,reward\n1,a,x,1\n1,b,NA,NA\n", last_row="terminated")
    assert rows_of(log) == [("a", "x", "b", True, 1)]


@pytest.mark.parametrize("has_next_state", [False, True])
@pytest.mark.parametrize("hides", [False, True])
def test_a_time_out_that_hides_an_ending_does_not_lower_the_chance_of_ending(hides, has_next_state):
    frame = records(limit=2, episodes=10_000)
    frame = frame.assign(
        done=frame.terminated | frame.truncated, truncated=frame.truncated & (hides | ~frame.terminated)
    ).drop(columns="terminated")
    log = read_log(frame.assign(next_state="on") if has_next_state else frame)
    assert len(log) == (10_000 if hides else len(frame))
    assert log.terminated.mean() == pytest.approx(0.1, abs=0.01)


def with_final_states(frame, action=None):
    """Endings are shown only by one more row, in the state `off`."""
    final = frame[frame.terminated].assign(state="off", action=action, reward=0 if action else np.nan)
    final["step"] += 1
    return pd.concat([frame, final]).drop(columns=["terminated", "truncated"])


@pytest.mark.parametrize(("rows_seen", "action"), [(3, None), (3, "go"), (4, None)])
def test_a_cut_off_row_counts_only_if_entering_a_terminal_state_would_have_shown(rows_seen, action):
    frame = with_final_states(records(episodes=10_000), action).query(f"step < {rows_seen}")
    log = instance_of(read_log(frame, last_row="truncated"), terminal=["off"], initial={"on": 1}).log
    assert log.terminated[log.state == log.states.index("on")].mean() == pytest.approx(0.1, abs=0.01)


def test_cut_off_rows_that_may_have_entered_a_terminal_state_are_refused():
    log = read_log(with_final_states(records(np.arange(3_000) % 4 + 1)), last_row="truncated")
    with pytest.raises(InputError, match="may or may not have entered a terminal state"):
        instance_of(log, terminal=["off"], initial={"on": 1})
