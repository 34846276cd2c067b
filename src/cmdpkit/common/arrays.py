"""Array types, and the few operations on grouped rows that the data types share."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cmdpkit.errors import InputError

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.int32]
"""Positions in a tuple of labels."""
Offsets = NDArray[np.int64]
"""Positions in an array of rows."""

# Admits thirds typed as 0.333, and refuses a forgotten outcome of 0.002.
ROUNDING_TOLERANCE = 1.001e-3
# A smaller error comes from floating point, and is not worth a note.
FLOAT_NOISE = 1e-9


def finite(number: float) -> float | None:
    """A number as JSON can hold it. Adding zero turns −0 into 0."""
    return float(number) + 0.0 if math.isfinite(number) else None


def shares_of(amounts: Floats, totals: Floats, otherwise: Floats | float = 0.0) -> Floats:
    """Each amount over its total, and `otherwise` where that is not above zero."""
    return np.divide(amounts, totals, out=np.full(np.shape(totals), otherwise, np.float64), where=totals > 0)


def group_offsets(group: NDArray[np.integer], groups: int) -> Offsets:
    """Where each group starts once rows are sorted by group; the last entry is the number of rows."""
    return np.concatenate(([0], np.cumsum(np.bincount(group, minlength=groups))))


def normalise(
    probability: Floats, group: NDArray[np.integer], describe: Callable[[int], str], *, field: str
) -> tuple[Floats, tuple[str, ...]]:
    """Scale each group's probabilities to sum to 1, with a note if they were rounded.

    Raises if a sum is too far from 1 to be rounding. `describe` names the group of a row.
    """
    total = np.bincount(group, weights=probability)[group]
    error = np.abs(total - 1)
    wrong = ~(error <= ROUNDING_TOLERANCE)
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(f"{describe(row)}: probabilities sum to {total[row]:.6g}, expected 1", field=field)
    notes: tuple[str, ...] = ()
    if error.max(initial=0) > FLOAT_NOISE:
        row = int(error.argmax())
        notes = (
            f"Rounded probabilities were renormalised. The furthest from 1 summed to {total[row]:.10g} "
            f"({describe(row)}).",
        )
    return probability / total, notes
