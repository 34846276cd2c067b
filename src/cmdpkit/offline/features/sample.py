"""One part of a log with features, as the arrays that its estimators and its trainer share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cmdpkit.common.arrays import Codes, Flags, Floats, Offsets, shares_of
from cmdpkit.common.labels import Labels
from cmdpkit.data.episodes import Episodes
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Log

NOWHERE = -1
# With fewer episodes than this, errors are summed over stretches of this many rows instead.
LEAST_CLUSTERS, STRETCH = 100, 50


@dataclass(frozen=True, eq=False, repr=False)
class Column:
    """One feature of all of a log's situations."""

    name: str
    values: Floats
    categories: Labels | None


def columns_of(log: Log, spec: Spec) -> list[Column]:
    """Under a finite horizon, the step is a feature too."""
    assert log.features is not None
    columns = list(map(Column, log.features.names, log.features.values, log.features.categories))
    if (spec.horizon or 1) == 1:
        return columns
    step, goes_on = np.zeros(log.features.values.shape[1]), ~log.terminated & ~log.censored
    step[log.next_state[goes_on]] = log.steps[goes_on] + 1
    step[log.state] = log.steps
    return [*columns, Column("step", step, None)]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sample:
    """n rows in order, and m situations, of which the first n are the rows' own."""

    situations: Offsets
    """(m,) Their positions in the log."""
    after: Offsets
    """(n,) The position of each row's next situation among these, or NOWHERE."""
    action: Codes
    actions: int
    signals: Floats
    """(n, J)"""
    propensity: Floats | None
    file: Offsets
    """(n,) Which of the log's files each row is from."""
    kept: Floats
    """(n,) Undoes censoring: 0 on a censored row, and on an ending the share of rows that were followed."""
    episodes: Episodes
    step: Offsets
    starts: Offsets
    """The situations in which episodes start."""
    discount: float

    @classmethod
    def of(cls, log: Log, spec: Spec, part: Flags) -> Self:
        rows = np.flatnonzero(part)
        ended, censored, step = log.terminated[rows], log.censored[rows], log.steps[rows]
        following = np.where(ended | censored, NOWHERE, log.next_state[rows])
        # A part with none of the starts, as the later half of a trajectory is, takes the log's.
        starts = rows[step == 0] if (step == 0).any() else log.order.first[:-1]
        others = np.union1d(following[following != NOWHERE], starts)
        situations = np.concatenate((rows, np.setdiff1d(others, rows, assume_unique=True)))
        position = np.full(situations.max() + 2, NOWHERE)
        position[situations] = np.arange(len(situations))
        shown, due = (np.bincount(step, each).astype(float) for each in (following != NOWHERE, ~ended))
        followed = shares_of(shown, due, 1.0)
        opens = (step == 0) | (np.diff(rows, prepend=-2) > 1)
        return cls(
            situations=situations,
            after=position[following],
            action=log.action[rows],
            actions=len(log.actions),
            signals=np.column_stack([log.signals[name][rows] for name in spec.signals]),
            propensity=None if log.propensity is None else log.propensity[rows],
            file=np.searchsorted([each.stop for each in log.batch_rows], rows, "right"),
            kept=np.where(ended, followed[step], ~censored),
            episodes=Episodes(np.append(np.flatnonzero(opens), len(rows))),
            step=step,
            starts=position[starts],
            discount=spec.discount,
        )

    def __len__(self) -> int:
        return len(self.action)

    @cached_property
    def goes_on(self) -> Floats:
        """(n,) The discount where a row's episode goes on, and otherwise 0."""
        return self.discount * (self.after != NOWHERE)

    @cached_property
    def is_sequential(self) -> bool:
        return bool(self.goes_on.any())

    @cached_property
    def by_action(self) -> list[Offsets]:
        return [np.flatnonzero((self.action == at) & (self.kept > 0)) for at in range(self.actions)]

    @cached_property
    def clusters(self) -> Offsets:
        """The first rows of the groups whose errors are taken to be independent."""
        first = self.episodes.first[:-1]
        return first if len(first) >= LEAST_CLUSTERS else np.flatnonzero(self.episodes.step % STRETCH == 0)
