"""What the loop of Algorithm 1 is given."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmdpkit.common.arrays import Codes, Floats


class Steps(NamedTuple):
    """η/α for each of the three updates."""

    values: float
    multipliers: float
    occupancy: float


class Lagrangian(NamedTuple):
    """On the paper's scale, over the usable pairs."""

    pair_state: Codes
    inverse_reference: Floats
    signals: Floats
    """(K, 1 + I) The mean reward, and then the utilities."""
    noise_scales: Floats
    """(1 + I,) Brings a sample's noise to the sign and scale of `signals`."""
    discount: float
    value_bound: float
    multiplier_bound: float


class Samples(NamedTuple):
    """One ζ for each step. A state may be ENDED."""

    start: Codes
    pair: Codes
    next_state: Codes
    noise: Floats
    """(n, 1 + I) What the row adds to its pair's signals."""


class Duals(NamedTuple):
    values: NDArray[np.void]
    """(S + 1,) of VALUE. The last stands for the end of the episode, and stays 0."""
    multipliers: Floats
    multipliers_summed: Floats
