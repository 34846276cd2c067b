"""The situations of a log with features.

While the rows are put in order, `state` and `next_state` are codes that are equal where the features are, so
the checks of a log with labels serve here too. Only then are the values gathered, once.
"""

import numpy as np
import pyarrow as pa

from cmdpkit.common.arrays import Codes, Flags, Floats
from cmdpkit.common.labels import preview
from cmdpkit.data.digests import blocks, number_hashes, row_hashes
from cmdpkit.data.features import Features
from cmdpkit.data.transitions import NO_STATE
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.cells.label_column import EMPTY


def code_situations(contents: Contents) -> None:
    """By the features that have a column after the step. One that has none of them filled is EMPTY."""
    paired = {name: cells for name, cells in contents.features.items() if cells.following is not None}
    if not paired:
        contents.codes["state"] = np.zeros(len(contents), np.int32)
        return
    contents.codes["state"] = _codes([cells.own for cells in paired.values()])
    contents.codes["next_state"] = _codes(
        [cells.following for cells in paired.values() if cells.following is not None]
    )


def situation_codes(contents: Contents) -> Codes:
    """By all the features."""
    return _codes([cells.own for cells in contents.features.values()])[contents.places]


def admit_missing(contents: Contents, stops: Flags) -> None:
    """Where rows lack those features too, empty cells after a step are missing values, not a missing state.

    `stops` are the rows after which the record may have stopped.
    """
    state, next_state = contents.codes["state"], contents.codes.get("next_state")
    if next_state is not None and (state == EMPTY).any():
        missing = max(state.max(), next_state.max()) + 1
        state[state == EMPTY] = missing
        next_state[(next_state == EMPTY) & ~stops] = missing


def gather_situations(contents: Contents, starts: Flags | None, ended: Flags, keep: Flags) -> Features:
    """The features of the rows to `keep` and of their other successors. It leaves the codes as positions."""
    state, arrival = contents.codes["state"], contents.codes["next_state"]
    has_next_row = np.zeros(len(contents), np.bool_) if starts is None else np.append(~starts[1:], False)
    known = keep & (arrival != EMPTY)
    known &= ~_partly_unknown(contents, known & ~has_next_row, ended, is_ordered=starts is not None)
    follows = has_next_row & (arrival == np.roll(state, -1))
    others = np.flatnonzero(known & ~(follows & np.roll(keep, -1)))
    rows = np.flatnonzero(keep)

    position = np.cumsum(keep, dtype=np.int32) - 1
    successor = np.where(known, position + 1, np.int32(NO_STATE))
    successor[others] = len(rows) + np.arange(len(others))
    contents.codes["state"], contents.codes["next_state"] = position, successor

    own, after, next_row = (
        contents.places[rows],
        contents.places[others],
        np.roll(contents.places, -1)[others],
    )
    names = tuple(contents.features)
    categories = tuple(cells.categories for cells in contents.features.values())
    values = np.empty((len(names), len(rows) + len(others)))
    for name, row in zip(names, values, strict=True):
        cells = contents.features.pop(name)
        cells.own.take(own, out=row[: len(rows)], mode="clip")  # the other modes write through a buffer
        row[len(rows) :] = cells.own[next_row]
        if cells.following is not None:
            np.copyto(row[len(rows) :], cells.following[after], where=~follows[others])
        del cells
        pa.default_memory_pool().release_unused()
    return Features(names, categories, values)


def _partly_unknown(contents: Contents, last: Flags, ended: Flags, *, is_ordered: bool) -> Flags:
    """Of the rows with no next row, those after which only some of the features are given."""
    lacking = [name for name, cells in contents.features.items() if cells.following is None]
    if not lacking or not (cut_off := last & ~ended).any():
        return last & bool(lacking)
    if not is_ordered:
        raise InputError(
            f"the features {preview(lacking)} have no column such as {'next_' + lacking[0]!r}, and the rows "
            "are in no known order. Add those columns, or episode and step",
            field=f"columns.next_{lacking[0]}",
            column=lacking[0],
        )
    contents.notes.append(
        f"The features {preview(lacking)} have no next_ column, so last rows that were cut off count as "
        f"steps whose next state is unknown ({cut_off.sum():,})."
    )
    return last


def _codes(columns: list[Floats]) -> Codes:
    """Hashes, or EMPTY. Rows are compared only with their neighbours, so 30 bits tell them apart."""
    codes = np.empty(len(columns[0]), np.int32)
    empty = row_hashes(*(number_hashes(np.full(1, np.nan)) for _ in columns))
    for rows in blocks(len(codes)):
        hashes = row_hashes(*(number_hashes(values[rows]) for values in columns))
        codes[rows] = np.where(hashes == empty, EMPTY, (hashes >> np.uint64(34)).astype(np.int32))
    return codes
