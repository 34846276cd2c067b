"""Chains that take too long to cross for floats, against the closed forms of a birth-and-death chain."""

from fractions import Fraction
from itertools import accumulate, product
from operator import mul

import numpy as np
import pytest
from pytest import approx

from cmdpkit.examples.grid import grid
from cmdpkit.markov import elimination
from tests.planning.models import END, at_most, evaluated, run, written
from tests.planning.oracle import Tables

ARRIVAL = 0.35
TWO_SPEEDS = {"slow": (0.6, 0.2, 0), "fast": (0.62, 0.22, 1)}


def queue(size, speeds, criterion="average", **spec):
    """A speed is the chance of service in the lower half, that in the upper half, and its cost."""
    rows = []
    for length, (speed, (low, high, cost)) in product(range(size), speeds.items()):
        up, down = ARRIVAL * (length < size - 1), (low if length <= size // 2 + 1 else high) * (length > 0)
        moves = (length + 1, up), (length - 1, down), (length, 1 - up - down)
        rows += [(length, speed, after, chance, length, cost) for after, chance in moves if chance]
    return written(rows, criterion, minimize="reward", **spec)


def shares(size, speeds, policy=None):
    """By detailed balance, in exact fractions. The default policy takes the first speed."""

    def service(length):
        chances = policy.probabilities(length) if policy else {next(iter(speeds)): 1}
        return sum(
            Fraction(p) * Fraction(speeds[name][length > size // 2 + 1]) for name, p in chances.items()
        )

    weights = [1, *accumulate((Fraction(ARRIVAL) / service(length) for length in range(1, size)), mul)]
    total = sum(weights)
    return np.array([float(each / total) for each in weights])


@pytest.mark.parametrize("size", [60, 140, 200, 400])
def test_a_queue_that_settles_at_both_ends_has_its_mean(size):
    speeds = {"slow": TWO_SPEEDS["slow"]}
    truth = shares(size, speeds) @ np.arange(size)
    assert size != 200 or truth == approx(117.75, abs=0.005)
    for result in evaluated(queue(size, speeds)), run(queue(size, speeds)).result:
        assert result.outcome != "limit_reached"
        assert result.objective.value == approx(truth, rel=1e-9)
        assert abs(result.objective.value - truth) <= result.objective.error < 1e-7 * truth


def test_a_queue_whose_odds_are_past_the_range_of_a_float_has_its_mean():
    """It is its own mirror image, and its middle is 4¹⁰⁰⁰ times as rare as its ends."""
    rows = [
        (
            length,
            "go",
            min(max(length + change, 0), 1999),
            0.8 if (change > 0) == (length > 999) else 0.2,
            length,
            0,
        )
        for length, change in product(range(2000), (1, -1))
    ]
    assert evaluated(written(rows, "average")).objective.value == approx(999.5)


def test_no_figure_is_given_for_a_slow_chain_that_is_too_large_to_eliminate(monkeypatch):
    monkeypatch.setattr(elimination, "MOST_ENTRIES", 0)
    problem = queue(200, {"slow": TWO_SPEEDS["slow"]}, constraints=at_most(5, "reward"))
    result = evaluated(problem)
    assert (result.objective.value, result.certificate.verdict) == (None, "not_certified")
    assert "No figure is given for reward" in result.notes[0]
    planned = run(problem).result
    assert (planned.outcome, planned.objective.value, planned.plan.dual_bound) == (
        "limit_reached",
        None,
        None,
    )


@pytest.mark.parametrize("speeds", [TWO_SPEEDS, {"slow": (0.2, 0.2, 0), "fast": (0.6, 0.6, 1)}])
def test_a_plan_for_a_slow_queue_is_optimal_and_has_its_true_values(speeds):
    output = run(queue(200, speeds, constraints=at_most(0.3)))
    truth = shares(200, speeds, output.policy)
    assert (output.result.outcome, output.result.certificate.verdict) == ("optimal", "certified")
    assert output.result.objective.value == approx(truth @ np.arange(200))
    assert truth @ [output.policy.probabilities(at).get("fast", 0) for at in range(200)] == approx(0.3)


def test_each_corner_of_a_slow_queues_frontier_is_what_a_plan_gives():
    """Serving fast where the queue almost never is costs almost nothing, and shortens it greatly."""
    corners = run(queue(120, TWO_SPEEDS, constraints=at_most(0.3)), "frontier").result.frontier.corners
    for corner in corners[0], corners[len(corners) // 2], corners[-1]:
        policy = run(queue(120, TWO_SPEEDS, constraints=at_most(corner.budget))).policy
        assert corner.objective == approx(shares(120, TWO_SPEEDS, policy) @ np.arange(120))


@pytest.mark.parametrize("size", [100, 200])
def test_the_time_until_a_queue_overflows_is_found_and_put_off(size):
    def until_overflow(*services):
        rows = [
            (length, service, after, chance, 1, 0)
            for length, service in product(range(size), services)
            for after, chance in (
                (length + 1 if length < size - 1 else END, ARRIVAL),
                (max(length - 1, 0), service),
                (length, 1 - ARRIVAL - service),
            )
        ]
        return written(rows)

    def truth(service):
        return sum(accumulate((service / ARRIVAL) ** np.arange(size))) / ARRIVAL

    assert evaluated(until_overflow(0.6)).objective.value == approx(truth(0.6))
    result = run(until_overflow(0.6, 0.62)).result
    assert (result.outcome, result.objective.value) == ("optimal", approx(truth(0.62)))


def test_a_far_off_prize_needs_no_elimination(monkeypatch):
    """Value iteration only adds and multiplies positive numbers, so it is accurate in every state."""
    monkeypatch.setattr(elimination, "MOST_ENTRIES", 0)
    problem = grid(30, gamma=0.2)
    tables, values = Tables(problem), np.zeros(900)
    for _ in range(300):
        values = (
            (tables.means[0]["reward"] + 0.2 * (tables.moves[0] @ values)).reshape(tables.shape).mean(axis=1)
        )
    assert 0 < evaluated(problem).objective.value == approx(values[0], rel=1e-9, abs=0)
    assert values[0] < 1e-50


def test_a_discount_next_to_one_gives_the_sum_as_typed():
    rows = [("s", "go", "t", 1, 3, 0), ("t", "go", "s", 1, 1, 0)]
    result = run(written(rows, {"type": "discounted", "gamma": 0.99999999999999})).result
    assert (result.outcome, result.objective.value) == ("optimal", approx(2e14))


@pytest.mark.parametrize("kind", ["total", "average"])
def test_a_long_shot_that_can_be_tried_for_ever_is_taken(kind):
    """The prize takes 70 heads in a row."""
    rows = [(0, "settle", END if kind == "total" else 0, 1, 1, 0)]
    rows += [(heads, "toss", after, 0.5, 0, 0) for heads in range(70) for after in (0, heads + 1)]
    result = run(written([*rows, (70, "settle", END if kind == "total" else 70, 1, 5, 0)], kind)).result
    assert (result.outcome, result.objective.value) == ("optimal", approx(5))


def test_elimination_agrees_with_dense_algebra_on_chains_with_several_classes():
    for seed in range(40):
        rng, size = np.random.default_rng(seed), 9
        matrix = np.zeros((size + 1, size + 1))
        for state in range(size):
            np.add.at(matrix[state], rng.integers(size + 1, size=rng.integers(1, 3)), 1)
        matrix[size, size] = 1
        matrix /= matrix.sum(axis=1, keepdims=True)
        limit = np.linalg.matrix_power((matrix + np.eye(size + 1)) / 2, 2**14)
        reward, initial = np.append(rng.normal(size=size), 0), rng.dirichlet(np.ones(size))
        with elimination.precision():
            rows = [
                dict(zip(row.nonzero()[0], elimination.decimals(row[row > 0]), strict=True)) for row in matrix
            ]
            solved = elimination.Elimination(rows[:-1], lambda: None)
            gain, bias = np.array(solved.gain_and_bias(elimination.decimals(reward[:-1])), np.float64)
            assert solved.long_run(initial) == approx(initial @ limit[:-1, :-1], abs=1e-9)
        assert gain == approx(limit @ reward, abs=1e-9)
        assert gain + bias == approx(reward + matrix @ bias, abs=1e-9)
