"""What every kind of policy can do: rows in, probabilities out."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias, runtime_checkable

import numpy as np

from cmdpkit.common.arrays import Codes, Floats, Offsets
from cmdpkit.common.labels import Labels
from cmdpkit.data.digests import Hashes
from cmdpkit.data.space import Space
from cmdpkit.data.transitions import column_key
from cmdpkit.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# Probabilities are compared to one part in this many, since an upload renormalises them. The offset keeps
# round numbers away from the edges of the bins.
_PROBABILITY_BINS = 10_000
_BIN_OFFSET = 1 / np.pi


@dataclass(frozen=True, eq=False)
class CaseColumns:
    """Cases by column, for a caller with no DataFrame."""

    columns: Mapping[str, Any]
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]


Cases: TypeAlias = "pd.DataFrame | Sequence[Mapping[str, Any]] | CaseColumns"
"""Situations to decide, one to a row."""


class Chooser(Protocol):
    """As much of a policy as a decision needs."""

    @property
    def actions(self) -> Labels: ...

    def locate(self, rows: Cases) -> tuple[Offsets, Offsets]:
        """For each case, where its rows of the policy's table start and stop. An unknown case has none."""

    def entries(self) -> tuple[Codes | Offsets, Floats]:
        """The action and the probability in each row of its table."""

    def lacking(self, rows: Cases, row: int) -> InputError:
        """The error for a case that it does not know."""


@runtime_checkable
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AnyPolicy(Protocol):
    """A frozen dataclass of arrays and plain values, which is how the service stores it."""

    kind: ClassVar[str]
    actions: Labels
    """In the order of `predict_proba`'s columns."""
    states: Labels = ()
    """The labels that it knows, if it has any."""
    notes: tuple[str, ...] = ()
    learned_from: tuple[str, ...] = ()
    """The digests of the logs that it was learned from, which cannot judge it fairly."""

    def __len__(self) -> int:
        """The rows of its table."""

    def locate(self, rows: Cases) -> tuple[Offsets, Offsets]:
        """See `Chooser`, as for the next two."""

    def entries(self) -> tuple[Codes | Offsets, Floats]: ...

    def lacking(self, rows: Cases, row: int) -> InputError: ...

    def predict_proba(self, rows: Cases) -> Floats:
        """(n, actions) For a DataFrame or a list of dicts. Columns that it does not use are ignored."""

    def choices(self, rows: slice | Offsets = slice(None)) -> dict[str, list[Any]]:
        """Its table, or some rows of it, by column. A row is one action's probability in one situation."""

    def situations(self) -> Offsets:
        """For each row of its table, a number that the rows of one situation share."""

    def matching(self, text: str, step: int | None) -> Offsets:
        """The rows of its table whose situation holds this text, in any letter case, at this step."""

    def on_pairs(self, space: Space, horizon: int | None, fallback: str | None = None) -> Floats:
        """(K,), or (H, K) under a finite horizon. Raises unless it takes an allowed action everywhere.

        It takes the `fallback` in the states that it does not know.
        """

    def digest(self) -> str:
        """By which it is known again after a download, a shuffle or a spreadsheet's rounding."""

    def probabilities(self, state: object, step: int | None = None) -> dict[str, float]:
        """The probability of each action that it may take in a state, or given a dict of features."""
        case = dict(state) if isinstance(state, Mapping) else {"state": state}
        chances = self.predict_proba([case if step is None else case | {"step": step}])[0]
        return {self.actions[at]: float(chances[at]) for at in np.flatnonzero(chances)}

    def act(self, state: object, step: int | None = None, *, rng: np.random.Generator | None = None) -> str:
        """Draw the label of an action."""
        chances = self.probabilities(state, step)
        return list(chances)[np.random.default_rng(rng).choice(len(chances), p=list(chances.values()))]

    def columns(self, rows: slice | Offsets = slice(None)) -> dict[str, list[Any]]:
        """Its table as it is saved."""
        columns, origins = self.choices(rows), [f"log-{each}" for each in self.learned_from]
        cells = [" ".join(origins)] + origins[:1] * len(columns["action"])
        return columns | ({"learned_from": cells[: len(columns["action"])]} if origins else {})

    def rows(self, rows: slice | Offsets = slice(None)) -> Iterator[dict[str, Any]]:
        columns = self.choices(rows)
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def to_frame(self) -> "pd.DataFrame":
        """Its table as a DataFrame. Needs pandas."""
        import pandas as pd

        return pd.DataFrame(self.columns())


def probability_bins(probability: Floats) -> Hashes:
    """For a digest."""
    return (probability * _PROBABILITY_BINS + _BIN_OFFSET).astype(np.uint64)


def spread(first: Offsets, stop: Offsets) -> tuple[Offsets, Offsets]:
    """Each row of the table that `locate` found, after the case that it belongs to."""
    case = np.repeat(np.arange(len(first)), stop - first)
    return case, np.arange(len(case)) + (stop - np.cumsum(stop - first))[case]


def column_of(rows: Cases, name: str) -> Any:
    """The cells of a column, or None if some row lacks it."""
    if isinstance(rows, Sequence):
        name = spelled_as(name, rows[0] if rows else ())
        return [row[name] for row in rows] if all(name in row for row in rows) else None
    name = spelled_as(name, rows.columns)
    return rows[name] if name in rows.columns else None


def spelled_as(name: str, names: Collection[Any]) -> str:
    """As in a file's header, letter case and spaces do not matter where only one name fits."""
    alike = [] if name in names else [each for each in names if column_key(str(each)) == column_key(name)]
    return alike[0] if len(alike) == 1 else name
