"""A batch of episodes that were played, from JSON or from a log, beside what the policy would have done."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cmdpkit.common.arrays import Flags, Floats, Offsets
from cmdpkit.common.labels import Labels, positions
from cmdpkit.data.digests import batch_digests, feature_digests
from cmdpkit.data.episodes import Episodes
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.online.live_records import Episode, PlayedEpisode
from cmdpkit.policies.cases import cases_of, columns_read
from cmdpkit.policies.chances import Chances
from cmdpkit.policies.protocol import AnyPolicy, CaseColumns, Chooser
from cmdpkit.tables.logs.episodes import LATE_STARTS, MISSING_STEPS

AnyEpisode = Episode | PlayedEpisode

# A reading may differ from its price by this share of the largest, as 32-bit numbers do.
PRICE_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Played:
    """E episodes of n steps in all. An episode that starts in a terminal state has none."""

    episodes: Episodes
    ended: Flags
    """(E,) It came to an end, or reached the horizon."""
    starts: Sequence[object]
    """(E,) The first states, if they are labels."""
    cases: CaseColumns
    actions: Labels
    action: Offsets
    signals: Mapping[str, Floats]

    @classmethod
    def from_json(cls, spec: Spec, columns: Sequence[str], given: Sequence[AnyEpisode]) -> Self:
        """`columns` are those that the policy reads."""
        terminal = set(spec.terminal or ())
        lengths, ended = np.zeros(len(given), np.int64), np.zeros(len(given), np.bool_)
        for at, each in enumerate(given):
            ends = (
                step for step, state in enumerate(each.states) if isinstance(state, str) and state in terminal
            )
            end = min(next(ends, np.inf) if terminal else np.inf, spec.horizon or np.inf)
            lengths[at] = min(end, len(each.actions))
            ended[at] = end <= len(each.actions) or (each.terminated and bool(each.actions))
        episodes = Episodes(np.cumulative_sum(lengths, include_initial=True))
        kept = list(zip(given, lengths.tolist(), strict=True))
        labels = [label for each, steps in kept for label in each.actions[:steps]]
        actions = tuple(dict.fromkeys(labels))
        action = positions(labels, actions, "action", field="episodes").astype(np.int64)
        signals = {
            name: np.concatenate([_readings(spec, name, at, *each) for at, each in enumerate(kept)])
            for name in spec.signals
        }
        cells = {
            name: [cell for at, each in enumerate(kept) for cell in _cells(name, at, *each)]
            for name in columns
        }
        starts = [each.states[0] for each in given]
        return cls(
            episodes, ended, starts, CaseColumns(cells, len(labels)), actions, action, signals
        )._priced(spec)

    @classmethod
    def from_log(cls, spec: Spec, columns: Sequence[str], log: Log) -> Self:
        for fault in (MISSING_STEPS, LATE_STARTS):
            if any(fault in note for note in log.notes):
                raise InputError(
                    f"{fault}, so some totals would lack a part. Post each episode whole and in one batch, "
                    "with its steps numbered from 0",
                    field="file",
                    column="step",
                )
        # A reading outside its range is counted, since refusing it would select episodes by their outcome.
        unlimited, nowhere = spec.model_copy(update={"ranges": None}), np.zeros(len(log.states), np.bool_)
        log = log.aligned(unlimited, log.states, log.actions, nowhere, field="file")
        named, order = set(spec.terminal or ()), log.order
        is_over, is_last = (
            log.steps >= (spec.horizon or np.inf),
            log.terminated | (log.steps + 1 == spec.horizon),
        )
        if named and not log.features:
            terminal = np.array([*(label in named for label in log.states), False])
            is_over |= order.accumulate(np.maximum, terminal[log.state] * 1.0) > 0
            is_last |= terminal[log.next_state]
        ended = np.logical_or.reduceat(is_over | is_last, order.first[:-1])
        if log.episode_first is None and not ended.all():
            raise InputError(
                "a trial needs whole episodes, and these rows have no order: add episode and step columns",
                field="file",
            )
        rows = np.flatnonzero(~is_over)
        starts = [] if log.features else [log.states[state] for state in log.state[order.first[:-1]].tolist()]
        return cls(
            Episodes(np.searchsorted(rows, order.first)),
            ended,
            starts,
            cases_of(log, rows, columns),
            log.actions,
            log.action[rows].astype(np.int64),
            {name: values[rows] for name, values in log.signals.items()},
        )._priced(spec)

    def __len__(self) -> int:
        return len(self.ended)

    def totals(self, signal: str, discount: float, steps: Offsets) -> Floats:
        """(E,) The discounted sum over so many steps of each episode."""
        step, owner = self.episodes.step, self._owner
        weighted = self.signals[signal] * discount ** step.astype(np.float64) * (step < steps[owner])
        return np.bincount(owner, weighted, len(self)).astype(np.float64)

    def steps_before(self, marked: Flags) -> Offsets:
        """(E,) The steps of each episode before its first marked one."""
        steps = self.episodes.lengths.copy()
        np.minimum.at(steps, self._owner[marked], self.episodes.step[marked])
        return steps

    def conduct(self, policy: Chooser, fallback: str | None) -> "Conduct":
        chances = Chances.of(policy, self.cases, fallback)
        place = {label: at for at, label in enumerate(chances.actions)}
        column = np.array([place.get(label, -1) for label in self.actions], np.int64)[self.action]
        matrix = chances.matrix
        case = np.repeat(np.arange(len(column)), np.diff(matrix.indptr))
        return Conduct(chances, column, case, matrix.indices == column[case])

    @cached_property
    def _owner(self) -> Offsets:
        return np.repeat(np.arange(len(self)), self.episodes.lengths)

    def _priced(self, spec: Spec) -> Self:
        """A reading that is its price but for rounding becomes that price."""
        signals = dict(self.signals)
        for name in signals.keys() & (spec.prices or ()):
            known = (spec.prices or {})[name]
            prices = np.array([known.get(label, np.nan) for label in self.actions])[self.action]
            is_price = np.abs(signals[name] - prices) <= PRICE_ROUNDING * max(
                map(abs, known.values()), default=0
            )
            signals[name] = np.where(is_price, prices, signals[name])
        return replace(self, signals=signals)


@dataclass(frozen=True, eq=False, repr=False)
class Conduct:
    """The actions that were taken, among the m entries of the policy's chances."""

    chances: Chances
    action: Offsets
    """(n,) A position among the policy's actions, or −1."""
    case: Offsets
    """(m,) The step of each entry."""
    taken: Flags
    """(m,)"""

    @cached_property
    def departs(self) -> Flags:
        """(n,) The policy never takes this action here."""
        return np.bincount(self.case[self.taken], minlength=len(self.action)) == 0


def refuse_own_log(policy: AnyPolicy, log: Log) -> None:
    if set(policy.learned_from).intersection(
        [*batch_digests(log), *feature_digests(log, columns_read(policy))]
    ):
        raise InputError(
            "the policy was learned from these rows, so they cannot judge it: a trial takes only episodes "
            "that were played with the policy",
            field="file",
        )


def _readings(spec: Spec, signal: str, index: int, episode: AnyEpisode, steps: int) -> list[float]:
    if signal in episode.signals:
        return episode.signals[signal][:steps]
    if signal in (spec.prices or ()):
        return spec.prices_of(signal, episode.actions[:steps])
    raise InputError(f"episode {index} lacks the signal {signal!r}", field=f"episodes.{index}")


def _cells(column: str, index: int, episode: AnyEpisode, steps: int) -> list[Any]:
    cells: list[Any] = []
    for step, state in enumerate(episode.states[:steps]):
        case = {"state": state} if isinstance(state, str) else state
        if column not in case and column != "step":
            raise InputError(
                f"the policy reads {column!r}, which episode {index} lacks at step {step}",
                field=f"episodes.{index}.states.{step}",
            )
        cells.append(case.get(column, step))
    return cells
