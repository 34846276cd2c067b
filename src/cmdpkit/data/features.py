"""The columns that describe a situation, for a log that has no one labelled state."""

from dataclasses import dataclass

from cmdpkit.common.arrays import Floats
from cmdpkit.common.labels import Labels

FLAG = ("false", "true")
"""The categories of a column of true and false."""


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """F features of m situations."""

    names: tuple[str, ...]
    categories: tuple[Labels | None, ...]
    """The labels of each feature that is text or a flag, in natural order, and None for a number."""
    values: Floats
    """(F, m) A finite number, or the position of a category. NaN is missing."""
