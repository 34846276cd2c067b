"""A budget of zero on a cost is kept by the model's graph alone, with no tolerance however small the risk."""

from dataclasses import dataclass

import numpy as np

from cmdpkit.common.arrays import Flags
from cmdpkit.data.spec import Budget
from cmdpkit.markov.sums import part
from cmdpkit.markov.valuation import layered_mean, model_of
from cmdpkit.tasks.instance import Instance


@dataclass(frozen=True, eq=False)
class ZeroBudgets:
    budgets: list[Budget]
    costly: Flags
    """(layers · K,) The pairs that spend any of them."""


def zero_budgets_of(instance: Instance, but_for: str | None = None) -> ZeroBudgets | None:
    """Those on a signal that no step can earn back, if there are any."""
    model = model_of(instance)
    zeros = [each for each in instance.spec.budgets if each.limit == 0 and each.signal != but_for]
    zeros = [each for each in zeros if not any(part(at, each.signal, -each.sign).any() for at in model.steps)]
    costly = np.any([layered_mean(model, each.signal) != 0 for each in zeros], axis=0)
    return ZeroBudgets(zeros, costly) if zeros else None
