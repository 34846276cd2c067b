"""With no discount: the loops from which some counts show no way to end an episode."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from cmdpkit.common.arrays import Floats
from cmdpkit.markov.recurrence import policy_matrix, reachable
from cmdpkit.offline.counts.sufficient import Counts


def loop_rows(counts: Counts, policy: Floats) -> Floats:
    """(S,) The policy's rows in the endless loop that each state is caught in, and 0 where it can get out."""
    found = np.zeros(counts.states)
    if counts.discount < 1:
        return found
    average = policy_matrix(counts.pair_state, policy, counts.states)
    links = average @ counts.successors
    stops = (average @ ((counts.ending > 0) | (counts.rows == 0)) > 0) | (np.diff(average.indptr) == 0)
    if (endless := ~reachable(links.T.tocsr(), stops)).any():
        _, loop = connected_components(links[endless][:, endless], directed=False)
        found[endless] = np.bincount(loop, (counts.grouping @ (counts.rows * (policy > 0)))[endless])[loop]
    return found
