"""A log that is extended by the rows of a policy in use."""

import numpy as np
import pandas as pd
import pytest

import cmdpkit
from cmdpkit import InputError, read_log
from cmdpkit.examples.machine import machine
from cmdpkit.examples.pump import Pump
from cmdpkit.offline.study.split import split_log
from cmdpkit.tasks.instance import build_instance


def played(repair, seed, episodes=300):
    """With the propensities of operators who repair so often in each state."""
    problem, repair = machine(), np.array(repair)
    policy = cmdpkit.Policy.from_pairs(problem.space(), np.column_stack([1 - repair, repair]).ravel())
    frame = pd.DataFrame(cmdpkit.sample_log(problem, policy, episodes=episodes, seed=seed).columns())
    chance = frame.state.map(dict(zip(problem.space().states, repair, strict=True)))
    return frame.assign(propensity=chance.where(frame.action == "repair", 1 - chance))


FIRST, SECOND = played([0.05, 0.2, 0.4, 0.7], 0), played([0, 1, 1, 1], 1)


def test_a_log_without_propensities_takes_rows_that_have_them():
    log = read_log([read_log(FIRST.drop(columns="propensity")), SECOND])
    assert (len(log), log.propensity, set(log.signals)) == (
        len(FIRST) + len(SECOND),
        None,
        {"profit", "downtime"},
    )
    assert "Propensities were not used, since log 1 has none." in log.notes


def test_propensities_that_show_hidden_causes_are_not_dropped():
    varied = SECOND.assign(propensity=np.random.default_rng(0).choice([0.5, 1], len(SECOND)))
    with pytest.raises(InputError, match="saw more than the state"):
        read_log([FIRST.drop(columns="propensity"), varied])


def test_a_new_policys_propensities_discredit_none_of_the_earlier_rows():
    kept, dropped = (
        cmdpkit.solve(machine(), read_log([FIRST, SECOND], columns=columns)).result
        for columns in ({}, {"propensity": None})
    )
    assert kept.certificate.verdict == "certified"
    assert kept.certificate.constraints == dropped.certificate.constraints


@pytest.mark.parametrize("kind", ["episodes", "rows", "features"])
def test_rows_keep_their_side_of_the_split_as_the_log_grows(kind):
    problem, features = cmdpkit.Problem(machine().spec), None
    frames = [played([0, 0.5, 1, 1], 2).drop(columns="propensity"), FIRST, SECOND]
    if kind == "rows":
        frames = [each.drop(columns=["episode", "step"]).sample(frac=1, random_state=0) for each in frames]
    if kind == "features":
        problem, features = cmdpkit.read_problem(Pump().spec()), Pump.features
        frames = [pd.DataFrame(Pump().log(40, np.random.default_rng(seed))) for seed in range(3)]
    log, sides = [], []
    for frame in frames:
        log = [read_log([*log, frame], features=features)]
        sides.append(split_log(build_instance(problem, log[0]).log).held_out)
    for earlier in sides[:-1]:
        assert (sides[-1][: len(earlier)] == earlier).all()
        assert 0.4 < earlier.mean() < 0.6
