"""The residuals of a log with labelled states, for the test of the Markov assumption.

Each half of the log is measured against the other half's estimates, and a row's past against the earlier rows
of its pair. Means that included the row itself would fail a Markov log that has few rows to a pair.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cmdpkit.certificates.markov_test import (
    BLOCK_ROWS,
    MOST_ROWS,
    Departure,
    Residuals,
    commonest_actions,
    find_departure,
)
from cmdpkit.common.arrays import FLOAT_NOISE, Flags, Floats, Offsets, shares_of
from cmdpkit.data.spec import Budget
from cmdpkit.markov.chain import Tick
from cmdpkit.offline.study.sides import Sides
from cmdpkit.offline.tabular.counts.outcomes import OutcomeIndex
from cmdpkit.offline.tabular.counts.plug_in import PlugIn, estimate_policy


class RowResiduals:
    """Of one signal under one plug-in estimate, for any rows."""

    def __init__(self, outcomes: OutcomeIndex, estimate: PlugIn, name: str) -> None:
        self._outcomes, self._name, counts = outcomes, name, estimate.counts
        signal = Sides.of_budgets(outcomes.instance.spec, [Budget(name, 1, 0)], counts.signals)
        to_go = estimate.to_go(signal, estimate.typical(signal))
        returns = np.hstack((signal.of(counts.signals), counts.discount * counts.at_next_state(to_go)))
        means = counts.averaging @ returns
        spread = (returns - means[counts.pair]) ** 2 + counts.noise[:, signal.signal] * [1, 0]
        # The last entry of each serves the rows that have no pair.
        self._means, self.variances = (
            np.vstack((each, [0, 0])) for each in (means, counts.averaging @ spread)
        )
        self._known, self.weight = np.append(counts.rows > 0, False), np.append(estimate.weight, 0)
        self._going_on = np.append(shares_of(means[:, 1], 1 - counts.ending), 0)
        self._stands_for = np.append(counts.stands_for, 1)
        self.to_go, self._discount = np.append(to_go, [0, 0]), counts.discount

    def of(self, rows: Offsets) -> Floats:
        """(n, 2) The residual of the signal itself, and that of γV(s′), each times its row's weight."""
        outcomes = self._outcomes
        outcome = outcomes.outcome_of_row[rows]
        pair, next_state, ended = outcomes.pair[outcome], outcomes.next_state[outcome], len(self.to_go) - 2
        after = self._discount * self.to_go[next_state]
        # A censored row is known only to have gone on, and the followed rows stand for it.
        stretch = np.where(next_state < ended, self._stands_for[pair], next_state == ended)
        after = self._going_on[pair] + stretch * (after - self._going_on[pair])
        parts = np.column_stack((outcomes.log.signals[self._name][rows], after)) - self._means[pair]
        parts *= self._known[pair, None] & (np.abs(parts) > FLOAT_NOISE * np.abs(self._means[pair]))
        if outcomes.weights is not None:
            parts *= (outcomes.weights[rows] / _mean_by(pair, outcomes.weights[rows]))[:, None]
        return parts


def departures(outcomes: OutcomeIndex, half: Flags, policy: Floats, tick: Tick) -> dict[str, Departure]:
    """For each constrained signal whose residuals refute the states. `half` flags half of the log."""
    log, names = outcomes.log, list(dict.fromkeys(each.signal for each in outcomes.instance.spec.budgets))
    if log.episode_first is None or log.episodes == len(log):
        return {}
    most = max(MOST_ROWS // (2 * len(names)), BLOCK_ROWS // 4)
    halves = [
        (np.flatnonzero(part)[:most], estimate_policy(outcomes.count(~part), policy, tick))
        for part in (half, ~half)
    ]
    share = len(log) / sum(len(rows) for rows, _ in halves) / 2

    def blocks(name: str) -> Iterator[Residuals]:
        for part, estimate in halves:
            residuals = RowResiduals(outcomes, estimate, name)
            for start in range(0, len(part), BLOCK_ROWS):
                tick()
                rows = part[start : start + BLOCK_ROWS]
                pair = outcomes.pair[outcomes.outcome_of_row[rows]]
                parts = residuals.of(rows)
                yield Residuals(
                    step=log.steps[rows],
                    parts=parts,
                    whole=parts.sum(axis=1),
                    variances=residuals.variances[pair],
                    weight=share * residuals.weight[pair],
                    series={
                        name: log.signals[name][rows],
                        "the state": residuals.to_go[log.state[rows]],
                        "surprising outcomes": parts.sum(axis=1),
                    },
                    actions={label: (log.action[rows] == at) * 1.0 for label, at in common.items()},
                    centre=partial(_less_earlier_mean, pair),
                )

    common = commonest_actions(log.actions, log.action)
    found = {name: find_departure(blocks(name), len(names)) for name in names}
    return {name: departure for name, departure in found.items() if departure}


def _mean_by(group: Offsets, values: Floats) -> Floats:
    return (np.bincount(group + 1, values) / np.bincount(group + 1).clip(min=1))[group + 1]


def _less_earlier_mean(group: Offsets, values: Floats) -> Floats:
    """(F, n) Each row's values less their mean over the earlier rows of its group, and 0 for the first."""
    order = np.argsort(group, kind="stable")
    first = np.searchsorted(group[order], group[order])
    earlier, ordered = np.arange(len(group)) - first, values[:, order]
    before = np.cumsum(ordered, axis=1) - ordered
    centred = np.empty_like(values)
    centred[:, order] = (ordered * earlier - (before - before[:, first])) / (earlier + 1)
    return centred * (np.abs(centred) > FLOAT_NOISE * np.abs(values).max(axis=1, keepdims=True))
