from typing import get_args

from cmdpkit.data.criteria import Criterion
from cmdpkit.markov.policy_values import VALUATIONS
from cmdpkit.planning.optimisation import PRICERS
from tests.planning.models import END, run, written


def test_every_criterion_can_be_valued_and_priced():
    kinds = get_args(get_args(Criterion)[0])
    assert (
        {get_args(each.model_fields["type"].annotation)[0] for each in kinds} == {*VALUATIONS} == {*PRICERS}
    )


def test_a_plan_with_no_policy_is_not_certified_even_with_no_budget():
    result = run(written([("a", "idle", "a", 1, 1, 0), ("a", "go", END, 1, 0, 0)])).result
    assert (result.outcome, result.certificate.verdict) == ("unbounded", "not_certified")
    assert "There is no best policy" in result.certificate.reason
