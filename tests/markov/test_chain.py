"""Each way to solve a chain, against a dense solve."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from cmdpkit.markov import chain
from cmdpkit.markov.chain import Chain

SIDE = 30
SIZE, DISCOUNT = SIDE**2, 0.999


def transitions(shape):
    rng, state = np.random.default_rng(0), np.arange(SIZE)[:, None]
    after = {
        "acyclic": state + rng.integers(1, 9, (SIZE, 3)),
        "small loops": state + np.where(state % 5 == 4, [-4, 1, 2], [0, 1, 1]),
        "queue": state + np.array([-1, 0, 1]),
        "grid": state + np.array([-SIDE, -1, 1, SIDE]),
        "well mixed": rng.integers(SIZE, size=(SIZE, 4)),
    }[shape].clip(0, SIZE - 1)
    dense = np.zeros((SIZE, SIZE))
    np.add.at(dense, (state, after), rng.dirichlet(np.full(after.shape[1], 5), SIZE))
    shuffled = rng.permutation(SIZE)
    return dense[shuffled][:, shuffled]


def assert_solves(dense):
    system, right = np.eye(SIZE) - DISCOUNT * dense, np.random.default_rng(1).random(SIZE)
    solver = Chain(csr_array(dense), DISCOUNT)
    assert solver.values(right) == pytest.approx(np.linalg.solve(system, right), rel=1e-9)
    assert solver.occupancy(right) == pytest.approx(np.linalg.solve(system.T, right), rel=1e-9)
    return solver


@pytest.mark.parametrize("shape", ["acyclic", "small loops", "queue", "grid", "well mixed"])
def test_a_chain_is_solved_directly_where_its_shape_allows(shape):
    assert assert_solves(transitions(shape)).is_exact == (shape not in ("grid", "well mixed"))


@pytest.mark.parametrize("shape", ["grid", "well mixed"])
@pytest.mark.parametrize("factors_fit", [True, False])
def test_a_method_that_fails_hands_over_to_another(shape, factors_fit, monkeypatch):
    monkeypatch.setattr(chain, "STEPS", 1)
    monkeypatch.setattr(chain, "WIDEST_BAND", SIZE * factors_fit)
    assert assert_solves(transitions(shape)).is_exact == factors_fit
