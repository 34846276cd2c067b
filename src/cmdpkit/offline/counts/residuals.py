"""The residuals of a log with labelled states, for the test of the Markov assumption.

Each half of the log is measured against the other half's estimates, and a row's past against the earlier rows
of its pair. Means that included the row itself would fail a Markov log that has few rows to a pair.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cmdpkit.certificates.markov_test import Departure, Residuals, find_departure
from cmdpkit.common.arrays import FLOAT_NOISE, Flags, Floats, Offsets
from cmdpkit.data.spec import Budget
from cmdpkit.markov.chain import Tick
from cmdpkit.offline.counts.outcomes import OutcomeIndex
from cmdpkit.offline.counts.plug_in import estimate_policy
from cmdpkit.offline.counts.sufficient import Counts
from cmdpkit.offline.study.sides import Sides

BLOCK_ROWS = 2**16
# Past this many rows, over all the signals, the test sees departures that are far below any budget.
MOST_ROWS = 2**21
# The past use of this many of the commonest actions is tested.
ACTIONS = 3


def departures(outcomes: OutcomeIndex, half: Flags, policy: Floats, tick: Tick) -> dict[str, Departure]:
    """For each constrained signal whose residuals refute the states. `half` flags half of the log."""
    log, spec = outcomes.log, outcomes.instance.spec
    if log.episode_first is None or log.episodes == len(log) or not spec.budgets:
        return {}
    names = list(dict.fromkeys(budget.signal for budget in spec.budgets))
    step, pair_of_row = log.steps, outcomes.pair_of_row
    halves = [
        (np.flatnonzero(part), estimate_policy(outcomes.count(~part), policy, tick)) for part in (half, ~half)
    ]
    most = max(MOST_ROWS // (2 * len(names)), BLOCK_ROWS // 4)
    share = len(log) / sum(min(len(rows), most) for rows, _ in halves)
    common = np.argsort(-np.bincount(log.action, minlength=len(log.actions)), kind="stable")[:ACTIONS]

    def blocks(name: str) -> Iterator[Residuals]:
        for part, estimate in halves:
            counts = estimate.counts
            signal = Sides.of_budgets(spec, [Budget(name, 1, 0)], counts.signals)
            to_go = estimate.to_go(signal, estimate.typical(signal))
            returns = np.hstack((signal.of(counts.signals), counts.discount * counts.at_next_state(to_go)))
            means = np.vstack((counts.averaging @ returns, [0, 0]))
            noise = counts.noise[:, signal.signal] * [1, 0]
            variances = np.vstack((counts.averaging @ ((returns - means[counts.pair]) ** 2 + noise), [0, 0]))
            known, weight = np.append(counts.rows > 0, False), np.append(estimate.weight, 0) * share / 2
            to_go = np.append(to_go, [0, 0])
            for start in range(0, min(len(part), most), BLOCK_ROWS):
                tick()
                rows = part[start : min(start + BLOCK_ROWS, most)]
                pair, next_state = pair_of_row[rows], outcomes.next_state[outcomes.outcome_of_row[rows]]
                values = log.signals[name][rows]
                parts = np.column_stack((values, counts.discount * to_go[next_state])) - means[pair]
                # Whether a record is cut off can depend on whether its episode went on.
                parts[next_state > counts.states, 1] = _censored(counts, means)[
                    pair[next_state > counts.states]
                ]
                parts *= known[pair, None] & (np.abs(parts) > FLOAT_NOISE * np.abs(means[pair]))
                if outcomes.weights is not None:
                    parts *= (outcomes.weights[rows] / _mean_by(pair, outcomes.weights[rows]))[:, None]
                yield Residuals(
                    step=step[rows],
                    parts=parts,
                    variances=variances[pair],
                    weight=weight[pair],
                    series={name: values, "the state": to_go[log.state[rows]]},
                    actions={log.actions[at]: (log.action[rows] == at) * 1.0 for at in common},
                    centre=partial(_less_earlier_mean, pair),
                )

    found = {name: find_departure(blocks(name), len(names)) for name in names}
    return {name: departure for name, departure in found.items() if departure}


def _censored(counts: Counts, means: Floats) -> Floats:
    """(K + 1,) The residual of γV(s′) for a row that is known only to have gone on."""
    going_on = np.append(1 - counts.ending, 1)
    return means[:, 1] * (1 / np.where(going_on > 0, going_on, 1) - 1)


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
