"""The compiled loop against the paper's equations, on the same episodes."""

import math
from dataclasses import replace

import numpy as np
import pytest

from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.examples.uopt_benchmark import uopt_benchmark
from cmdpkit.markov.sampling import Simulator
from cmdpkit.online import opt_primal_dual, uopt_rpgpd
from cmdpkit.online.job import setting_of
from cmdpkit.online.learners.experience import ENDED
from cmdpkit.online.learners.kernels import draw_chances
from cmdpkit.tasks.instance import build_instance
from tests.online.reference import PaperLoop, decaying_rates, dense_model, naive_bonus, uniform_pac_bonus

X, A, H, K = 5, 3, 4, 600
UPAC, NAIVE = uniform_pac_bonus(X, A, H, 0.1), naive_bonus(K, 0.1)
PAPER = {"rates": decaying_rates(0.53, 0.4), "bonus": UPAC, "scale": 1e-3, "cap": 1e4}
VARIANTS = {
    "experiment": ({}, {}),
    "theory": (
        {"preset": "theory", "bonus_scale": 0.002},
        {"rates": decaying_rates(11 / 14, 1 / 7), "scale": 0.002},
    ),
    "capped multipliers": ({"b_gap": 400, "bonus_scale": 1e-5}, {"cap": H / 400, "scale": 1e-5}),
    "no regularisation": ({"regularize": False}, {"rates": decaying_rates(0.53, 0.4, regularize=False)}),
    "naive bonus": ({"bonus": "naive"}, {"bonus": NAIVE}),
    "no adjustment": ({"adjust_rates": False}, {"rates": lambda k: (0.1, 0.1, 0.1)}),
}


def start(problem, module=uopt_rpgpd, **options):
    instance = build_instance(problem)
    options = module.ALGORITHM.options(episodes=K, changes_with_step=True, **options)
    setting = setting_of(instance, options)
    simulator = Simulator.of(instance.model, instance.initial, setting.signals, setting.signs)
    return module.build_learner(setting, options), simulator


def on_papers_scale(problem):
    """The utilities in [0, 1], their thresholds, and what each pays once an episode has ended."""
    spec, means = problem.spec, dense_model(problem)[1]
    signs = [spec.objective_sign, *(-budget.sign for budget in spec.budgets)]
    names = [spec.objective, *(budget.signal for budget in spec.budgets)]
    ranges = [
        sorted(sign * end for end in spec.ranges[name]) for sign, name in zip(signs, names, strict=True)
    ]
    low, high = np.transpose(ranges)
    r = np.array([sign * means[name] for sign, name in zip(signs, names, strict=True)])
    r = ((r.T - low) / (high - low)).T
    b = (np.array([-budget.sign * budget.limit for budget in spec.budgets]) - H * low[1:]) / (high - low)[1:]
    return {"r": r, "b": b, "x1": int(next(iter(spec.initial))), "after_end": -low / (high - low)}


def assert_same_iterates(problem, learner, simulator, constants):
    paper, rng, greatest = PaperLoop(**on_papers_scale(problem), **constants), np.random.default_rng(0), 0
    for _ in range(K):
        paper.update()
        episode = learner.play(simulator, draw_chances(rng, 1, H))
        assert np.abs(learner.iterate.policy - paper.pi.reshape(H, -1)).max() < 1e-9
        assert np.abs(learner.iterate.multipliers - paper.lam).max(initial=0) < 1e-9
        steps = episode.first[1]
        following = episode.next_state[:steps]
        paper.observe(*np.divmod(episode.pair[:steps], A), np.where(following == ENDED, X, following))
        greatest = max(greatest, paper.lam.max(initial=0))
    assert np.ptp(paper.pi) > 0.1
    assert greatest > 0 or not len(paper.lam)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_matches_the_paper_iterate_by_iterate(variant):
    options, constants = VARIANTS[variant]
    problem = uopt_benchmark(X, A, H, independent=2, seed=1)
    assert_same_iterates(problem, *start(problem, **{"preset": "paper"} | options), PAPER | constants)


@pytest.mark.parametrize("constraints", [0, 1, 3])
def test_any_number_of_constraints_matches_the_paper(constraints):
    problem = uopt_benchmark(X, A, H, independent=constraints, seed=2)
    assert_same_iterates(problem, *start(problem, preset="paper", bonus_scale=1e-4), PAPER | {"scale": 1e-4})


def test_the_baseline_matches_its_paper():
    problem, rho = uopt_benchmark(X, A, H, independent=2, seed=1), H / 2
    rates = math.sqrt(2 * math.log(A) / (H**2 * (1 + 2 * rho) ** 2 * K)), rho / math.sqrt(H**2 * 2 * K), 0
    constants = {"rates": lambda k: rates, "bonus": NAIVE, "scale": 1e-3, "cap": rho}
    assert_same_iterates(problem, *start(problem, opt_primal_dual, b_gap=2), constants)


def test_shifted_signals_keep_paying_their_shift_after_an_early_ending():
    original = uopt_benchmark(X, A, H, independent=1, seed=3)
    table = original.transitions
    signals = {"loss": 2 - 7 * table.signals["reward"], "cost": 30 - 40 * table.signals["utility_1"]}
    changes = {
        "maximize": None,
        "minimize": "loss",
        "constraints": [{"signal": "cost", "at_most": 30}],
        "ranges": {"loss": (-5, 2), "cost": (-10, 30)},
    }
    spec = Spec.parse(original.spec.model_dump() | changes)
    problem = Problem(spec, replace(table, signals=signals, terminated=table.next_state == 0))
    assert_same_iterates(problem, *start(problem, preset="paper", bonus_scale=1e-4), PAPER | {"scale": 1e-4})


def test_one_long_run_equals_many_short_ones():
    problem, chances = uopt_benchmark(X, A, H), draw_chances(np.random.default_rng(0), K, H)
    (whole, simulator), (parts, _) = start(problem, preset="paper"), start(problem, preset="paper")
    whole.play(simulator, chances)
    for part in np.split(chances, [1, 2, 50, 300]):
        parts.play(simulator, part)
    assert np.array_equal(whole.iterate.policy, parts.iterate.policy)


def test_episodes_follow_the_model_and_are_counted_exactly():
    problem = uopt_benchmark(X, A, H, seed=4)
    learner, simulator = start(problem)
    episodes = learner.play(simulator, draw_chances(np.random.default_rng(0), 100_000, H))
    counts = np.zeros((H, X * A, X))
    np.add.at(counts, (np.arange(len(episodes.pair)) % H, episodes.pair, episodes.next_state), 1)

    data, stored = learner.data, np.zeros_like(counts)
    for at in np.ndindex(H, X * A):
        place = slice(data.place[at], data.place[at] + data.successors[at])
        stored[at][data.successor[place]] = data.times[place]
    assert np.array_equal(stored, counts)

    by_state = counts.reshape(H, X, A, X).sum(axis=(2, 3), keepdims=True)
    expected = by_state / A * dense_model(problem)[0][..., :X]
    assert (np.abs(counts.reshape(expected.shape) - expected) <= 5 * np.sqrt(expected) + 3).all()
