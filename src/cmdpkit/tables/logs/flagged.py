"""Episodes that only their flags tell apart, as d3rlpy and D4RL store them."""

import re

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.common.labels import preview
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.contents import Contents

_ID_NAME = re.compile(r"(?i:(?:^|[\s_.-])(?:id|no|nr|key))$|[a-z]I[dD]$")


def split_at_flags(contents: Contents, *, may_be_many: bool) -> Flags:
    """Which rows start an episode. `may_be_many` says that some other column could be the episode's id."""
    stops = contents.stops()
    starts = np.append(True, stops[:-1])
    if stops.all():
        contents.notes.append("Every row is marked as a last one, so each is an episode of its own.")
        return starts
    if not stops.any():
        raise _needs_episode("no row is marked as a last one", contents)
    if stops[0] and not stops[-1] and not (stops & starts)[1:].any():
        raise _needs_episode(
            "the first row ends an episode and the last does not, as if newest first", contents
        )
    if may_be_many and (name := _likely_id(contents, starts)):
        raise InputError(
            f"there is no episode column, but {name!r} could be one. If it tells the episodes apart, map it "
            'to episode in columns. If each episode ends at its flag, say so with {"episode": null}',
            field="columns.episode",
            column=name,
        )
    contents.notes.append("There is no episode or step column, so each episode ends at a row with a flag.")
    return starts


def _likely_id(contents: Contents, starts: Flags) -> str | None:
    """Records that stop with no flag would be joined to the next, and only their ids could show it."""
    times = {clock.name for clock in contents.clocks}
    texts = [name for name in contents.defects if name not in times]
    numbers = (name for name, values in contents.signals.items() if _cuts_episodes(name, values, starts))
    return next(numbers, texts[0] if texts else None)


def _cuts_episodes(name: str, values: Floats, starts: Flags) -> bool:
    changes = np.append(True, values[1:] != values[:-1])
    if (values % 1).any() or not (changes & ~starts).any():
        return False
    is_in_runs = changes[starts].all() and not changes.all() and changes.sum() == len(np.unique(values)) > 2
    return bool(is_in_runs or (_ID_NAME.search(name) and len(np.unique(values)) < len(values)))


def _needs_episode(doubt: str, contents: Contents) -> InputError:
    return InputError(
        f"the log needs episode, step or next_state to say which row follows which, since {doubt}. It has "
        f"{preview(contents.header, 20)}. Add one of the three, or map it in columns",
        field="columns.episode",
    )
