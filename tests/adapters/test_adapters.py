"""Problems from arrays and from Gymnasium."""

import gymnasium
import numpy as np
import pytest
from scipy import sparse

from cmdpkit.adapters.arrays import from_arrays
from cmdpkit.adapters.gymnasium import from_gymnasium
from cmdpkit.errors import InputError
from tests.tables.helpers import SPEC

# As many actions as states, so that a wrong order of axes would still fit.
RNG = np.random.default_rng(0)
Q = RNG.dirichlet(np.ones(3), (3, 3))
Q[0, 1] = [0, 1, 0]
BY_OUTCOME = RNG.normal(size=(3, 3, 3))
R = (Q * BY_OUTCOME).sum(axis=2)
P, BY_ACTION = Q.swapaxes(0, 1), BY_OUTCOME.swapaxes(0, 1)
ORDER = RNG.permutation(9)
PAIRS = {"layout": "quantecon", "s_indices": ORDER // 3, "a_indices": ORDER % 3}
TOOLBOX, IN_R = {"layout": "pymdptoolbox"}, {"layout": "mdptoolbox"}


def as_matrix(array):
    return np.atleast_2d(array).view(np.matrix)


@pytest.mark.parametrize(
    ("transitions", "reward", "options"),
    [
        (P, R, TOOLBOX),
        (P.tolist(), R.tolist(), TOOLBOX),
        (P, BY_ACTION, TOOLBOX),
        (list(map(sparse.csr_matrix, P)), sparse.csr_matrix(R), TOOLBOX),
        (np.array(list(map(sparse.csr_matrix, P))), tuple(map(sparse.coo_array, BY_ACTION)), TOOLBOX),
        (list(map(as_matrix, P)), as_matrix(R), TOOLBOX),
        (P.transpose(1, 2, 0), R, IN_R),
        (P.transpose(1, 2, 0).tolist(), BY_ACTION.transpose(1, 2, 0), IN_R),
        (list(map(sparse.csr_matrix, P)), list(BY_ACTION), IN_R),
        (as_matrix(Q.reshape(9, 3)[ORDER]), as_matrix(R.ravel()[ORDER]), PAIRS),
        (Q, R, {"layout": "quantecon"}),
        (Q.reshape(9, 3)[ORDER], R.ravel()[ORDER], PAIRS),
        (sparse.csr_matrix(Q.reshape(9, 3)[ORDER]), R.ravel()[ORDER], PAIRS),
    ],
)
def test_each_layout_gives_the_same_model(transitions, reward, options):
    model = from_arrays(transitions, {"reward": reward}, SPEC | {"states": ["z", "y", "x"]}, **options).model
    assert model.space.states == ("z", "y", "x")
    assert model.at(0).successors.toarray() == pytest.approx(Q.reshape(9, 3))
    assert model.at(0).mean("reward") == pytest.approx(R.ravel())


def test_a_signal_may_depend_on_the_state_alone():
    model = from_arrays(P, {"reward": [1, 2, 3]}, SPEC, **TOOLBOX).model
    assert model.at(0).mean("reward") == pytest.approx(np.repeat([1, 2, 3], 3))


def test_minus_infinity_marks_an_action_as_unavailable():
    reward = np.where(np.eye(3), -np.inf, R)
    space = from_arrays(Q, {"reward": reward}, SPEC, layout="quantecon").space()
    assert space.pair_action.tolist() == [1, 2, 0, 2, 0, 1]


@pytest.mark.parametrize(
    ("transitions", "reward", "fields", "options", "message"),
    [
        (P, R, {}, {"layout": "auto"}, "layout must be"),
        (Q[:, :2], R[:, :2], {}, TOOLBOX, r"shape \(A, S, S\)"),
        (P[:2], R[:, :2], {}, IN_R, r"shape \(S, S, A\)"),
        (P[:2], R[:, :2], {}, {"layout": "quantecon"}, r"shape \(S, A, S\)"),
        (P[:2], R[:, :2].T, {}, TOOLBOX, "reward must have the shape"),
        (P, R * np.nan, {}, TOOLBOX, "reward cannot be nan"),
        (-P, R, {}, TOOLBOX, "probability cannot be -"),
        (P * 0.9, R, {}, TOOLBOX, "sum to 0.9"),
        (P, R, {"actions": ["run", "repair"]}, TOOLBOX, "the spec has 2 actions, but the model has 3"),
        (Q.reshape(9, 3), R.ravel(), {}, PAIRS | {"s_indices": ORDER}, "s_indices must be"),
    ],
)
def test_wrong_arrays_are_refused(transitions, reward, fields, options, message):
    with pytest.raises(InputError, match=message):
        from_arrays(transitions, {"reward": reward}, SPEC | fields, **options)


def test_the_model_of_an_environment_agrees_with_its_steps():
    env = gymnasium.make("FrozenLake-v1")
    spec = SPEC | {"constraints": [{"signal": "hole", "at_most": 0.1}]}
    problem = from_gymnasium(env, spec, {"hole": lambda outcome: outcome.terminated and not outcome.reward})
    assert problem.spec.initial == {"0": 1}
    assert "limit of 100 steps" in problem.notes[0]
    dynamics, lake = problem.model.at(0), env.unwrapped
    lake.reset(seed=0)
    for state, action in [(6, 1), (14, 2)]:
        steps = []
        for _ in range(2000):
            lake.s = state
            steps.append(lake.step(action)[:3])
        arrival, reward, ended = np.array(steps, int).T
        pair = 4 * state + action
        going_on = np.bincount(arrival[ended == 0], minlength=16) / 2000
        assert dynamics.successors.toarray()[pair] == pytest.approx(going_on, abs=0.05)
        assert dynamics.mean("reward")[pair] == pytest.approx(reward.mean(), abs=0.05)
        assert dynamics.mean("hole")[pair] == pytest.approx((ended - reward).mean(), abs=0.05)


@pytest.mark.parametrize(("name", "starts"), [("Taxi-v4", 300), ("CliffWalkingSlippery-v1", 1)])
def test_initial_comes_from_the_environment(name, starts):
    assert len(from_gymnasium(gymnasium.make(name), SPEC).spec.initial) == starts


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gymnasium.make("Blackjack-v1"), "no table P"),
        (lambda: gymnasium.wrappers.ClipReward(gymnasium.make("FrozenLake-v1"), 0, 0.5), "ClipReward"),
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle"),
    ],
)
def test_an_environment_that_its_table_does_not_describe_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        from_gymnasium(make(), SPEC)
