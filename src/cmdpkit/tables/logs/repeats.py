"""Rows that two files of a log share, which would count twice and so fake confidence.

Equal rows also arise by chance, most of all among a few states. But then the twin of a row is as likely to be
in its own file as in any other. So files overlap if, of the rows or episodes that occur just twice, far more
lie across them than their sizes explain.
"""

from collections import Counter
from collections.abc import Sequence
from math import log as ln

import numpy as np

from cmdpkit.common.arrays import Codes, Offsets
from cmdpkit.data.digests import Hashes, label_hashes, number_hashes, row_hashes, state_hashes
from cmdpkit.data.episodes import Episodes
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError

FALSE_ALARM = 1e-8
# Fewer shared rows change no verdict, and in a very small file could pass the test by accident.
LEAST_SHARED = 5
RUN_ROWS = 24


def refuse_repeats(log: Log, starts: Offsets, names: Sequence[str]) -> None:
    """File f is rows starts[f] to starts[f + 1]."""
    states = np.append(state_hashes(log), np.uint64(0))  # NO_STATE indexes the 0
    situation = states[log.state]
    choice = row_hashes(situation, label_hashes(log.actions)[log.action])
    # A row's next features are left out, since a later export may know them where an earlier one did not.
    row = choice if log.features else row_hashes(choice, states[log.next_state])
    for values in log.signals.values():
        row = row_hashes(row, number_hashes(values))
    batches = [rows.start for rows in log.batch_rows]
    seen: dict[int, int] = {}
    origins = (np.searchsorted(starts, batches, "right") - 1).tolist()
    for at, total in zip(origins, np.add.reduceat(row, batches).tolist(), strict=True):
        if seen.setdefault(total, at) != at:
            raise _error(f"{names[at]} holds the same rows as {names[seen[total]]}")
    file = np.repeat(np.arange(len(names), dtype=np.int32), np.diff(starts))
    levels: list[tuple[str, Hashes, Codes, tuple[Hashes, ...]]] = [("rows", row, file, (situation, choice))]
    if log.episode_first is not None and log.episodes < len(log):
        first = log.episode_first[:-1]
        episode = np.add.reduceat(row_hashes(row, log.steps.astype(np.uint64), row), first)
        levels.append(("episodes", episode, file[first], (situation[first],)))
    levels.append(("runs of rows", *_runs(row, choice, file)))
    for units, content, origin, contexts in levels:
        for (one, other), count in _overlaps(content, origin).items():
            # The same people may come back. Then some of them also meet another action or outcome.
            differs = ~np.isin(content, np.intersect1d(content[origin == one], content[origin == other]))
            if not any((one, other) in _overlaps(each[differs], origin[differs]) for each in contexts):
                raise _error(f"{names[other]} repeats at least {count:,} {units} of {names[one]}")


def _runs(row: Hashes, choice: Hashes, file: Codes) -> tuple[Hashes, Codes, tuple[Hashes, ...]]:
    """Among few states every row recurs, but a run of them does not. Equal rows are cut into equal runs."""
    latest = row_hashes(*(np.roll(choice, back) for back in range(4)))
    first = np.flatnonzero((latest % np.uint64(RUN_ROWS) == 0) | np.r_[True, np.diff(file) != 0])
    place = Episodes(np.append(first, len(row))).step.astype(np.uint64)
    # In a sorted file, a run of a few different rows can match another file's by chance, and never its own.
    varied = np.add.reduceat(choice != np.roll(choice, 1), first) >= RUN_ROWS // 2
    content, context = (
        np.add.reduceat(row_hashes(each, place, each), first)[varied] for each in (row, choice)
    )
    return content, file[first[varied]], (context,)


def _overlaps(hashes: Hashes, file: Codes) -> dict[tuple[int, int], int]:
    """The pairs of files that share more twins than chance allows, and how many."""
    order = np.argsort(hashes)
    runs = np.flatnonzero(np.r_[True, np.diff(hashes[order]) != 0, True])
    twins = runs[:-1][np.diff(runs) == 2]
    ends = np.sort(file[order[twins[:, None] + [0, 1]]])
    pairs, counts = np.unique(ends[:, 0] * 2**16 + ends[:, 1], return_counts=True)
    shared = Counter(
        {divmod(int(pair), 2**16): int(count) for pair, count in zip(pairs, counts, strict=True)}
    )
    sizes, found = np.bincount(file), {}
    for (one, other), across in shared.items():
        if one != other and across >= LEAST_SHARED:
            chance = 2 * sizes[one] * sizes[other] / (sizes[one] + sizes[other]) ** 2
            if _surprise(across, shared[one, one] + shared[other, other], chance) > -ln(FALSE_ALARM):
                found[one, other] = across
    return found


def _surprise(across: int, within: int, chance: float) -> float:
    """Minus the logarithm of Chernoff's bound on so many across, if each lies across with this chance."""
    share = across / (across + within)
    if share <= chance:
        return 0
    return across * ln(share / chance) + (within * ln((1 - share) / (1 - chance)) if within else 0)


def _error(finding: str) -> InputError:
    return InputError(
        f"{finding}. Rows that count twice would make a certificate look surer than it is: give each once",
        field="file",
    )
