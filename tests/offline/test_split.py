from dataclasses import replace

import numpy as np
import pytest

from cmdpkit.examples.machine import machine
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.markov.sampling import sample_log
from cmdpkit.offline.study.split import split_log
from tests.offline.logs import log_of, reordered


def contents(log, rows):
    columns = (log.state, log.action, log.next_state, *log.signals.values())
    return sorted(zip(*(column[rows].tolist() for column in columns), strict=True))


def noisy(log):
    noise = np.random.default_rng(0).random(len(log))
    return replace(log, signals={name: values * noise for name, values in log.signals.items()})


def test_the_folds_divide_the_training_rows_evenly_and_hold_none_that_certify():
    split = split_log(sample_log(machine(), episodes=100))
    folds = np.array(split.folds(split.training))
    assert (folds.sum(axis=0) + split.held_out == 1).all()
    assert folds.mean(axis=1) == pytest.approx(0.1, abs=0.011)


def test_episodes_stay_whole_and_their_order_changes_nothing():
    log = noisy(sample_log(random_cmdp(6, 2, criterion={"type": "total"}), episodes=300))
    held_out, first = split_log(log).held_out, log.episode_first
    assert (held_out == np.repeat(held_out[first[:-1]], np.diff(first))).all()
    order = np.random.default_rng(0).permutation(log.episodes)
    rows = np.concatenate([np.arange(first[each], first[each + 1]) for each in order])
    shuffled = reordered(log, rows, np.append(0, np.diff(first)[order].cumsum()))
    assert contents(shuffled, split_log(shuffled).held_out) == contents(log, held_out)


def test_independent_rows_are_halved_within_each_pair_in_any_order():
    log = noisy(sample_log(random_cmdp(6, 2), rows=3000))
    held_out, pair = split_log(log).held_out, 2 * log.state + log.action
    assert np.abs(np.bincount(pair, held_out) - np.bincount(pair) / 2).max() <= 3
    by_outcome = reordered(log, np.lexsort((log.signals["cost_1"], log.next_state)))
    assert contents(by_outcome, split_log(by_outcome).held_out) == contents(log, held_out)


def test_a_log_sorted_by_outcome_is_divided_as_if_at_random():
    # An even division of each outcome would make the held-out rows a copy of the training rows.
    errors = []
    for bad in range(400, 600):
        log = log_of((1000 - bad, 0, 0, 0, 0, 0), (bad, 0, 0, 0, 0, 1))
        held_out = split_log(log).held_out
        errors.append(log.signals["cost"][held_out].mean() - bad / 1000)
    assert abs(np.mean(errors)) < 0.004
    assert np.std(errors) == pytest.approx((0.25 / 1000) ** 0.5, rel=0.2)


def test_one_long_trajectory_is_divided_into_earlier_and_later():
    held_out = split_log(sample_log(machine(), episodes=1, max_steps=1000)).held_out
    assert held_out.tolist() == [False] * 500 + [True] * 500


def test_the_names_of_states_do_not_change_the_split():
    log = sample_log(random_cmdp(6, 2), episodes=50)
    renamed = replace(log, state=5 - log.state, next_state=5 - log.next_state, action=1 - log.action)
    assert (split_log(renamed).held_out == split_log(log).held_out).all()
