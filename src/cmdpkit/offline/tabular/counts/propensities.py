"""Weights for a log whose behaviour saw more than the state.

Where the propensity varies within a state and action, the rows of that action are not a fair sample of the
state. Weighing each by 1/propensity makes them one, if the action was possible in every case.
"""

import numpy as np

from cmdpkit.common.arrays import Flags, Floats, Offsets
from cmdpkit.data.transitions import Log
from cmdpkit.tables.logs.joining import PROPENSITY_ROUNDING

# An action is taken to have been impossible in some of a state's cases when its weights fall short of the
# state's rows by this share, and by this many standard errors more.
SHORTFALL, STANDARD_ERRORS = 0.02, 4.0


def inverse_weights(log: Log, group: Offsets) -> Floats | None:
    """(n,) With a least weight of 1 in each group of rows. None if the propensity varies in none."""
    if log.propensity is None:
        return None
    greatest = np.zeros(group.max() + 1)
    np.maximum.at(greatest, group, log.propensity)
    weights = greatest[group] / log.propensity
    return weights if weights.max() > 1 + PROPENSITY_ROUNDING else None


def states_by_file(log: Log) -> Offsets:
    """(n,) Numbers each file's states apart, since each file may come from another behaviour."""
    file = np.repeat(np.arange(len(log.batch_rows)), [rows.stop - rows.start for rows in log.batch_rows])
    return np.unique(file * len(log.states) + log.state, return_inverse=True)[1]


def lacks_overlap(log: Log, state: Offsets, group: Offsets) -> Flags:
    """(n,) The rows of each state and action that the behaviour ruled out in some of the state's cases.

    With overlap, 1/propensity summed over an action's rows is on average the number of the state's rows.
    """
    if log.propensity is None:
        return np.zeros(len(log), np.bool_)
    weights, cases = 1 / log.propensity, np.bincount(state)[state]
    covered = np.bincount(group, weights)[group]
    # The variance if every case had been covered, with weights like those seen.
    error = np.sqrt(np.bincount(group, weights * (weights - 1))[group] * np.maximum(cases / covered, 1))
    return covered < (1 - SHORTFALL) * cases - STANDARD_ERRORS * error
