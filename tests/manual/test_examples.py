import pytest

import cmdpkit
from cmdpkit.examples.machine import machine
from examples import frozen_lake, icu_sepsis_dose
from examples.maintenance import maintenance
from examples.pump import pump
from tests.problems.worlds import Pump, true_values


def test_the_maintenance_policy_keeps_its_budget_on_the_machine_behind_the_log():
    solution = maintenance.main()
    assert solution.result.certificate.verdict == "certified"
    truth = cmdpkit.solve(machine(), policy=solution.policy).result
    assert truth.certificate.verdict == "certified"
    assert truth.objective.value > solution.result.behaviour.signals[0].logged


def test_the_pumps_rules_keep_their_budget_on_the_simulator_behind_the_log():
    solution = pump.main()
    (profit, failure), _ = true_values(Pump(), solution.policy)
    assert solution.result.certificate.verdict == "certified"
    assert failure < 0.25 and profit > solution.result.behaviour.signals[0].logged + 1


def test_the_sepsis_policy_is_certified_and_beats_the_clinicians():
    result = icu_sepsis_dose.main().result
    assert result.certificate.verdict == "certified"
    assert result.certificate.constraints[0].true_value <= 1
    assert result.objective.true_value >= 0.855


def test_the_lake_is_crossed_in_gymnasium_as_often_as_planned():
    solution, crossed = frozen_lake.main()
    assert solution.result.objective.value == pytest.approx(0.62087342, rel=1e-6)
    assert crossed == pytest.approx(0.62, abs=0.085)  # three standard errors
