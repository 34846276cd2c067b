"""The exact totals of many policies at once, on a model with a finite horizon and no discount."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from cmdpkit.certificates.model import finding_of
from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.model import Dynamics
from cmdpkit.data.spec import Budget
from cmdpkit.markov.chain import ROUNDING
from cmdpkit.markov.policy_values import policy_values
from cmdpkit.markov.sums import BUDGET_TOLERANCE, MOST_FORGIVEN, NOTHING, part
from cmdpkit.markov.valuation import model_of
from cmdpkit.tasks.instance import Instance

# A matrix with this share of its entries filled is quicker to multiply as a dense one.
DENSE = 0.2


class Scores(NamedTuple):
    """Each array has an entry for each policy."""

    value: dict[str, Floats]
    cancelled: dict[str, Floats]
    """The lesser of a signal's gains and its losses."""
    breaks: dict[Budget, Flags]
    """Where a certificate would say `violated`."""


class Scorer:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._steps = [self._outcomes(dynamics) for dynamics in model_of(instance).steps]

    def score(self, policies: Floats) -> Scores:
        """`policies` is (n, H, K)."""
        spec, (gains, losses) = self._instance.spec, self._gains_and_losses(policies)
        value, cancelled, turnover = (
            dict(zip(spec.signals, each, strict=True))
            for each in (gains - losses, np.minimum(gains, losses), gains + losses)
        )
        doubt = MOST_FORGIVEN + 2 * ROUNDING * policies.shape[1]
        breaks, is_close = {}, np.zeros(len(policies), np.bool_)
        for budget in spec.budgets:
            past = budget.sign * (value[budget.signal] - budget.limit) - BUDGET_TOLERANCE * abs(budget.limit)
            breaks[budget] = past > 0
            is_close |= np.abs(past) <= doubt * turnover[budget.signal] + NOTHING
        # Where rounding or underflow could decide a verdict, the certificate's own rules do.
        for at in np.flatnonzero(is_close):
            values = policy_values(self._instance, policies[at])
            for budget in spec.budgets:
                value[budget.signal][at] = values.value[budget.signal]
                breaks[budget][at] = finding_of(budget, values).verdict == "violated"
        return Scores(value, cancelled, breaks)

    def _outcomes(self, dynamics: Dynamics) -> csr_array | Floats:
        """(K, S + 2 · signals) Where each pair leads, then each signal's gains, then its losses."""
        parts = [part(dynamics, signal, sign) for sign in (1, -1) for signal in self._instance.spec.signals]
        matrix = hstack([dynamics.successors, csr_array(np.column_stack(parts))], format="csr")
        return matrix.toarray() if matrix.nnz >= DENSE * matrix.shape[0] * matrix.shape[1] else matrix

    def _gains_and_losses(self, policies: Floats) -> Floats:
        """(2, signals, n)"""
        instance, (count, horizon, _) = self._instance, policies.shape
        states = len(instance.initial)
        present = np.broadcast_to(instance.initial, (count, states))
        totals = np.zeros((count, 2 * len(instance.spec.signals)))
        for step in range(horizon):
            taken = present.take(instance.space.pair_state, axis=1)
            taken *= policies[:, step]
            outcomes = taken @ self._steps[step % len(self._steps)]
            present = outcomes[:, :states]
            totals += outcomes[:, states:]
        return totals.T.reshape(2, -1, count)
