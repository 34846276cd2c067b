"""Whether each row of a log begins in the next_state of the row before it.

Rows chain backwards if the newest comes first, and also if state and next_state are the wrong way round.
Only the direction of time tells these apart: a step, a date, or the end at which the endings stand.
"""

import math

import numpy as np

from cmdpkit.common.arrays import Flags
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.contents import Contents
from cmdpkit.tables.cells.label_column import EMPTY
from cmdpkit.tables.logs.clocks import direction_of_time

# A departure of so many standard errors is not chance.
CHANCE = 5
# Where nothing but the chain marks out episodes, fewer endings may stand first by chance.
CONVINCING_ENDINGS = 5
NEWEST_FIRST = "The rows come newest first, and were read from the last to the first."


def chain_breaks(contents: Contents, starts: Flags) -> Flags:
    """The rows that do not begin in the state where the row before, in their episode, arrived."""
    state, arrived = contents.codes["state"][1:], contents.codes["next_state"][:-1]
    return np.append(False, state != arrived) & ~starts


def orient_forwards(contents: Contents, starts: Flags | None, *, is_ordered: bool) -> None:
    """Turn episodes that are newest first, and refuse states that are the wrong way round."""
    state, arrived = contents.codes["state"], contents.codes["next_state"]
    links = {
        1: (state[1:] == arrived[:-1]) & (state[1:] != EMPTY),
        -1: (state[:-1] == arrived[1:]) & (state[:-1] != EMPTY),
    }
    stops = contents.stops()
    pairs = ~stops[:-1] if "episode" not in contents.names else np.ones(len(contents) - 1, np.bool_)
    if starts is not None:
        pairs &= ~starts[1:]
    chain = _direction_of_chain(links[1][pairs], links[-1][pairs], least=1 if is_ordered else 2)
    if is_ordered:
        time = 1
    elif starts is not None:
        time = _direction_of_endings(stops, starts, least=1) or direction_of_time(contents, starts)
    elif chain:
        runs = np.append(True, ~links[chain])
        least = CONVINCING_ENDINGS if chain > 0 else 1
        time = _direction_of_endings(stops, runs, least=least) or direction_of_time(contents, runs)
    else:
        return
    if chain * time < 0 or (chain < 0 and not time):
        row = int(contents.rows[1 + (pairs & links[chain] & ~links[-chain]).argmax()])
        raise _swap_error(contents, row, is_sure=bool(time))
    if time < 0:
        episode = np.zeros(len(contents), np.int32) if starts is None else np.cumsum(starts, dtype=np.int32)
        contents.keep(np.argsort(-episode, kind="stable")[::-1])
        contents.notes.append(NEWEST_FIRST)


def _direction_of_chain(forwards: Flags, backwards: Flags, *, least: int) -> int:
    """1 if the rows chain down the table, -1 if they chain up it, and 0 if both or neither."""
    # Unrelated rows chain as often one way as the other.
    for direction, this, other in ((1, forwards, backwards), (-1, backwards, forwards)):
        only_this, only_other = np.count_nonzero(this & ~other), np.count_nonzero(other & ~this)
        beyond_chance = only_this - only_other > CHANCE * math.sqrt(only_this + only_other)
        if (this.all() and only_this >= least) or (beyond_chance and only_this > 2 * only_other):
            return direction
    return 0


def _direction_of_endings(stops: Flags, starts: Flags, *, least: int) -> int:
    """1 if the rows that stop an episode come last in it, and -1 if they come first."""
    ends = np.append(starts[1:], True)
    telling = stops & ~(starts & ends)
    last, first = int((telling & ends).sum()), int((telling & starts).sum())
    needed = max(least, 10 * min(last, first), int(telling.sum()) // 4)
    return int(np.sign(last - first)) if max(last, first) >= needed else 0


def _swap_error(contents: Contents, row: int, *, is_sure: bool) -> InputError:
    state, arrived = contents.names["state"], contents.names["next_state"]
    swap = f'swap them in columns: {{"state": "{arrived}", "next_state": "{state}"}}'
    if contents.features:
        swap = "swap the names of the features and their next_ columns"
    if is_sure:
        cause = (
            f"state and next_state look swapped, as each row's {arrived!r} is the {state!r} of the step "
            f"before it. Check that the steps rise with time, and {swap}"
        )
    else:
        cause = (
            "either state and next_state are swapped, or the newest row comes first. If they are swapped, "
            f"{swap}. Otherwise add a step column, or sort the rows oldest first"
        )
    return InputError(
        f"the rows chain backwards, as at row {row}: {cause}",
        field="features" if contents.features else "columns.state",
        row=row,
        column=state,
    )
