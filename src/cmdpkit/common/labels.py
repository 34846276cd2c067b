"""Labels of states and actions. They are text: 3, "3" and 3.0 are one label, but 07 and 7 are two."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from cmdpkit.common.arrays import Codes
from cmdpkit.errors import InputError

Labels = tuple[str, ...]

# It is quicker to search for this many labels than to index all the known ones.
FEW_LABELS = 4
# Only a single zero is dropped: codes such as 250.0 and 250.00 name different things.
_WHOLE_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)\.0")


def to_label(value: object) -> str:
    if isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim):
        # Printed directly, (1, 2) and (np.int64(1), 2) would be two labels.
        return f"({', '.join(map(to_label, value))})"
    text = unicodedata.normalize("NFC", str(value).strip())
    if text.endswith(".0") and _WHOLE_FLOAT.fullmatch(text):
        return "0" if text == "-0.0" else text[:-2]
    return text


def look_of(label: str) -> str:
    """What two labels share when one is probably a mistyping of the other."""
    return unicodedata.normalize("NFKC", label).casefold().lstrip("0").removesuffix(".")


def numbered(count: int) -> Labels:
    return tuple(map(str, range(count)))


def in_natural_order(labels: Iterable[str]) -> Labels:
    """Distinct labels, whole numbers first and by value, so that the order of rows changes no result."""
    distinct = set(labels)
    numbers = sorted(filter(str.isdecimal, distinct))
    numbers.sort(key=len)
    return (*numbers, *sorted(distinct.difference(numbers)))


def positions(labels: Sequence[str], known: Labels, kind: str, *, field: str) -> Codes:
    """The position of each label in `known`. Raises for one that is not there."""
    if labels == known:
        return np.arange(len(known), dtype=np.int32)
    if len(labels) <= FEW_LABELS:
        index = {label: known.index(label) for label in labels if label in known}
    else:
        index = {label: position for position, label in enumerate(known)}
    try:
        return np.fromiter(map(index.__getitem__, labels), np.int32, len(labels))
    except KeyError as error:
        raise InputError(
            f"{field} has the {kind} {error.args[0]!r}, which is not one of the problem's {kind}s "
            f"({preview(known)})",
            field=field,
        ) from None


def preview(names: Sequence[str], most: int = 8) -> str:
    """The first few names, for a message."""
    shown = ", ".join(map(repr, names[:most])) or "none"
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
