from dataclasses import replace

import numpy as np
import pytest

from cmdpkit.algorithms import prepare
from cmdpkit.data.problem import Problem
from cmdpkit.data.transitions import ModelTable
from cmdpkit.errors import InputError
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.markov.sampling import sample_log
from cmdpkit.policies.table import Policy
from tests.offline.logs import always, problem_of


@pytest.mark.parametrize(
    "criterion",
    [{"type": "total"}, {"type": "finite_horizon", "horizon": 7}, {"type": "discounted", "gamma": 0.8}],
)
def test_the_mean_return_of_sampled_episodes_is_the_policys_value(criterion):
    problem, policy = random_cmdp(4, 3, successors=2, criterion=criterion), always(2, 0, 1, 2)
    log = sample_log(problem, policy, episodes=20_000, max_steps=500 if criterion["type"] == "total" else 50)
    step = np.arange(len(log)) - np.repeat(log.episode_first[:-1], np.diff(log.episode_first))
    returns = np.add.reduceat(problem.spec.discount**step * log.signals["reward"], log.episode_first[:-1])
    exact = prepare("evaluate", problem, policy=policy).run().result.objective.value
    assert abs(returns.mean() - exact) < 4 * returns.std() / len(returns) ** 0.5
    assert (log.action == policy.action[log.state]).all()
    assert (log.state[1:] == log.next_state[:-1])[step[1:] > 0].all()


def test_a_model_and_a_policy_that_change_with_time_are_followed_step_by_step():
    zeros, step = np.zeros(4, np.int32), np.array([0, 0, 1, 1], np.int32)
    table = ModelTable(
        states=("0",),
        actions=("0", "1"),
        state=zeros,
        action=np.array([0, 1, 0, 1], np.int32),
        next_state=zeros,
        terminated=zeros > 0,
        probability=np.ones(4),
        step=step,
        signals={"reward": np.array([1.0, 2, 3, 4]), "cost": np.zeros(4)},
    )
    problem = Problem(problem_of(criterion={"type": "finite_horizon", "horizon": 2}).spec, table)
    policy = Policy(
        states=("0",),
        actions=("0", "1"),
        state=zeros[:2],
        action=step[[2, 0]],
        probability=np.ones(2),
        step=step[1:3],
    )
    assert sample_log(problem, policy, episodes=2).signals["reward"].tolist() == [2, 3, 2, 3]
    kept = np.array([True, False, True, True])
    columns = ("state", "action", "next_state", "terminated", "probability", "step")
    gappy = replace(
        table,
        **{name: getattr(table, name)[kept] for name in columns},
        signals={name: values[kept] for name, values in table.signals.items()},
    )
    with pytest.raises(InputError, match="at step 0, where the model omits it"):
        sample_log(Problem(problem.spec, gappy), policy, episodes=1)


def test_independent_rows_cover_the_pairs_evenly_and_follow_the_seed():
    problem = random_cmdp(5, 2)
    log = sample_log(problem, rows=50_000, seed=1)
    assert log.episode_first is None
    assert np.bincount(2 * log.state + log.action) == pytest.approx(np.full(10, 5000), rel=0.06)
    assert (log.next_state == sample_log(problem, rows=50_000, seed=1).next_state).all()
    assert (log.next_state != sample_log(problem, rows=50_000, seed=2).next_state).any()


@pytest.mark.parametrize(
    "size", [{}, {"rows": 0}, {"rows": 5, "episodes": 5}, {"episodes": 1, "max_steps": 0}]
)
def test_a_size_that_makes_no_sense_is_refused(size):
    with pytest.raises(InputError):
        sample_log(random_cmdp(3, 2), **size)
