"""The problem that some counts pose to an engine, with a price on what they leave unknown."""

from dataclasses import dataclass, replace

import numpy as np

from cmdpkit.common.arrays import Codes, Floats, shares_of
from cmdpkit.offline.engines.deviation import Flow, Payoffs
from cmdpkit.offline.study.sides import Sides
from cmdpkit.offline.tabular.counts.plug_in import estimate_policy, loop_rows
from cmdpkit.offline.tabular.counts.sufficient import Counts

# This much of the flow starts wherever the log has been, so that the engine chooses an action in each state.
EVERYWHERE = 1e-3
# An action with a smaller share of its state's occupancy is an engine's rounding.
NEGLIGIBLE_SHARE = 1e-6
# In a state with no rows, the other actions keep this share, so that no one choice can loop for ever.
EXPLORATION = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class EmpiricalProblem:
    counts: Counts
    flow: Flow
    payoffs: Payoffs
    lost: Floats
    """(K,) The discounted chance of going on in a state with no rows, whose costs the payoffs leave out."""
    elsewhere: Floats
    """(K,) In proportion to the probability of each action, in a state that an occupancy does not reach."""

    def policy_of(self, occupancy: Floats) -> Floats:
        """(K,)"""
        grouping, pair_state = self.counts.grouping, self.counts.pair_state
        total = (grouping @ occupancy)[pair_state]
        weight = np.where(total > 0, occupancy * (occupancy > NEGLIGIBLE_SHARE * total), self.elsewhere)
        return weight / (grouping @ weight)[pair_state]


def empirical_problem(counts: Counts, pair_action: Codes, loss: Sides, sides: Sides) -> EmpiricalProblem:
    """A state with no rows, or from which the rows show no way to end, is priced at the worst."""
    # Where no action at all leads on, an engine could not balance the flow.
    stuck = loop_rows(counts, counts.logged_policy) > 0
    counts = counts.without(stuck[counts.pair_state])
    flow = flow_of(counts)
    visited = counts.grouping @ flow.reference
    flow = replace(flow, initial=(1 - EVERYWHERE) * counts.initial + EVERYWHERE * visited)
    if counts.discount == 1:
        steps = estimate_policy(counts, counts.logged_policy).chain.values(np.ones(counts.states))
        flow = replace(flow, longest=float(steps.max()))
    payoffs = Payoffs.on(flow, -loss.of(counts.means)[:, 0], sides.of(counts.means).T, sides.limit)
    choices = np.bincount(counts.pair_state, minlength=counts.states)
    lost = counts.discount * (counts.successors @ ((choices > 0) & ~flow.live))
    payoffs = replace(payoffs, reward=payoffs.reward - lost * loss.worst_sum(counts.horizon))
    exploration = 0 if counts.is_priced[sides.signal].any() else EXPLORATION
    unlogged = _cheapest_actions(counts, pair_action, sides) + exploration / choices[counts.pair_state]
    elsewhere = np.where(flow.live[counts.pair_state], counts.rows, unlogged)
    return EmpiricalProblem(counts, flow, payoffs, lost, elsewhere)


def flow_of(counts: Counts) -> Flow:
    return Flow(
        pair_state=counts.pair_state,
        successors=counts.successors,
        discount=counts.discount,
        initial=counts.initial,
        reference=counts.rows / max(counts.rows.sum(), 1),
        horizon=counts.horizon,
    )


def _cheapest_actions(counts: Counts, pair_action: Codes, sides: Sides) -> Floats:
    """(K,) 1 for each state's actions that cost least on average over all the states that have rows."""
    cost = (sides.of(counts.means) / np.where(sides.worst > sides.best, sides.worst - sides.best, 1)).sum(
        axis=1
    )
    total, rows = (np.bincount(pair_action, counts.rows * each).astype(float) for each in (cost, 1))
    mean = cost if counts.is_priced[sides.signal].all() else shares_of(total, rows, np.inf)[pair_action]
    least = np.full(counts.states, np.inf)
    np.minimum.at(least, counts.pair_state, mean)
    return (mean == least[counts.pair_state]) * 1.0
