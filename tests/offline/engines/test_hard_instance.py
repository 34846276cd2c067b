import numpy as np
import pytest

from cmdpkit.errors import InputError
from cmdpkit.examples.hard_instance import hard_instance
from cmdpkit.offline.engines.deviation import Flow, Payoffs
from tests.offline.engines.problems import linear_programme


@pytest.mark.parametrize(
    ("sizes", "gamma", "states", "constraints"),
    [((4, 5, 16), 0.9, 17, 16), ((8, 3, 4), 0.5, 33, 4), ((5, 7, 13), 0.99, 9, 12)],
)
def test_the_optimum_is_the_closed_form_and_the_reference_covers_it(sizes, gamma, states, constraints):
    instance = hard_instance(*sizes, concentrability=3, gamma=gamma, seed=1)
    problem, space = instance.problem, instance.problem.space()
    assert (len(space.states), len(problem.spec.constraints)) == (states, constraints)
    assert instance.reference.sum() == pytest.approx(1) and instance.reference.min() > 0
    flow = Flow(
        pair_state=space.pair_state,
        successors=problem.model.steps[0].successors,
        discount=gamma,
        initial=problem.initial(space),
        reference=instance.reference,
        horizon=1 / (1 - gamma),
    )
    mean, budgets = problem.model.steps[0].mean, problem.spec.constraints
    costs = [-mean(each.signal) if each.at_most is None else mean(each.signal) for each in budgets]
    limits = [-each.at_least if each.at_most is None else each.at_most for each in budgets]
    goal = Payoffs.on(flow, mean("reward"), np.array(costs), np.array(limits))
    for psi in (3.001, 1e6):
        assert -linear_programme(flow, goal, psi).fun == pytest.approx(instance.optimal_value)
    assert not linear_programme(flow, goal, 2.9).success


def test_its_log_is_independent_rows_from_the_reference():
    instance = hard_instance()
    log = instance.sample_log(200_000)
    seen = np.bincount(instance.problem.space().find(log.state, log.action))
    expected = 200_000 * instance.reference
    assert log.episode_first is None
    assert np.abs((seen - expected) / np.sqrt(expected)).max() < 4.5


@pytest.mark.parametrize("wrong", [{"actions": 2}, {"gamma": 0.3}, {"concentrability": 1}, {"lean": 0.7}])
def test_parameters_outside_the_construction_are_refused(wrong):
    with pytest.raises(InputError, match="hard instance needs"):
        hard_instance(**wrong)
