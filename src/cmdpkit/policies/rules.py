"""A policy as rules over features, which a person can read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cmdpkit.common.arrays import Codes, Floats, Offsets
from cmdpkit.common.labels import Labels
from cmdpkit.data.digests import digest_of, label_hashes, row_hashes
from cmdpkit.data.features import FLAG, as_codes, as_numbers
from cmdpkit.data.space import Space
from cmdpkit.errors import InputError
from cmdpkit.policies.conditions import Condition, in_words, simplified
from cmdpkit.policies.protocol import AnyPolicy, CaseColumns, Cases, column_of, probability_bins, spread
from cmdpkit.policies.table import Policy

NO_RULE = -1
Columns = Mapping[str, tuple[Floats, Labels | None]]
"""Each feature's values, with its categories if it has any."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RulePolicy(AnyPolicy):
    """The first rule whose conditions all hold decides. Of a tree's leaves, only one does."""

    kind = "rules"
    conditions: tuple[tuple[Condition, ...], ...]
    """For each of R rules. A learned rule lists them from the tree's root down."""
    chances: Floats
    """(R, actions)"""
    share: Floats | None = None
    """(R,) An estimate of the share of the policy's decisions that each rule makes."""
    logged: Floats | None = None
    """(R, actions) How often the log took each action in each rule's cases."""

    def __post_init__(self) -> None:
        # Stored as JSON, a condition comes back as lists.
        rules = tuple(
            tuple(
                Condition(name, test, tuple(value) if isinstance(value, list) else value, missing)
                for name, test, value, missing in rule
            )
            for rule in self.conditions
        )
        object.__setattr__(self, "conditions", rules)

    def __len__(self) -> int:
        return len(self._rows[0])

    def __repr__(self) -> str:
        return f"<RulePolicy: {len(self.conditions):,} rules over {', '.join(self.features) or 'no feature'}>"

    def __str__(self) -> str:
        return "\n".join(map(self._sentence, range(len(self.conditions))))

    @cached_property
    def features(self) -> dict[str, Labels | None]:
        """Those that it reads, each with the categories that it names."""
        named: dict[str, dict[str, None] | None] = {}
        for each in (each for rule in self.conditions for each in rule):
            if isinstance(each.value, tuple):
                named[each.feature] = (named.get(each.feature) or {}) | dict.fromkeys(each.value)
            elif each.value is not None or each.feature not in named:
                named[each.feature] = None if each.value is not None else {}
        return {
            name: None if labels is None else FLAG if labels and labels.keys() <= {*FLAG} else tuple(labels)
            for name, labels in named.items()
        }

    def locate(self, rows: Cases) -> tuple[Offsets, Offsets]:
        rule = self.rule_of(self.columns_of(rows), len(rows))
        return np.searchsorted(self._rows[0], rule), np.searchsorted(self._rows[0], rule, "right")

    def entries(self) -> tuple[Offsets, Floats]:
        return self._rows[1], self.chances[self._rows]

    def lacking(self, rows: Cases, row: int) -> InputError:
        empty = [name for name, (values, _) in self.columns_of(rows).items() if np.isnan(values[row])]
        cause = f": {empty[0]!r} is missing, which it never was in the log" if empty else ""
        return InputError(f"the policy has no rule for row {row + 1}{cause}", field="rows", row=row + 1)

    def predict_proba(self, rows: Cases) -> Floats:
        rule = self.rule_of(self.columns_of(rows), len(rows))
        if (unmatched := rule == NO_RULE).any():
            raise self.lacking(rows, int(unmatched.argmax()))
        return self.chances[rule]

    def columns_of(self, rows: Cases) -> Columns:
        columns = {}
        for name, categories in self.features.items():
            if (cells := column_of(rows, name)) is None:
                raise InputError(f"this policy needs {name!r} in every row", field="rows", column=name)
            columns[name] = (
                as_numbers(cells, name) if categories is None else as_codes(cells, categories),
                categories,
            )
        return columns

    def rule_of(self, columns: Columns, count: int) -> Codes:
        """(count,) NO_RULE where none holds."""
        found = np.full(count, NO_RULE, np.int32)
        for start in range(0, count, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            holds = {
                each: each.holds(columns[each.feature][0][rows], columns[each.feature][1])
                for each in self._distinct
            }
            for at, rule in reversed(list(enumerate(self._simplified))):
                np.copyto(found[rows], at, where=np.logical_and.reduce([holds[each] for each in rule]))
        return found

    def choices(self, rows: slice | Offsets = slice(None)) -> dict[str, list[Any]]:
        rule, action = (each[rows] for each in self._rows)
        columns = {
            "rule": (rule + 1).tolist(),
            "when": [self.texts[at] for at in rule],
            "action": [self.actions[at] for at in action],
            "probability": self.chances[rule, action].tolist(),
        }
        if self.share is not None and self.logged is not None:
            columns |= {"share": self.share[rule].tolist(), "logged": self.logged[rule, action].tolist()}
        return columns

    def rows(self, rows: slice | Offsets = slice(None)) -> Iterator[dict[str, Any]]:
        columns = self.columns(rows)
        columns["conditions"] = [
            [each._asdict() for each in self.conditions[at - 1]] for at in columns["rule"]
        ]
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def situations(self) -> Offsets:
        return self._rows[0]

    def matching(self, text: str, step: int | None) -> Offsets:
        return np.flatnonzero(
            np.array([text.casefold() in each.casefold() for each in self.texts])[self._rows[0]]
        )

    def on_pairs(self, space: Space, horizon: int | None, fallback: str | None = None) -> Floats:
        """Only rules over `state` and `step` can serve labelled states."""
        if others := [name for name in self.features if name not in ("state", "step")]:
            raise InputError(
                f"these rules read {others[0]!r}, so they need a log with that feature", field="policy"
            )
        step, state = (each.ravel() for each in np.indices((horizon or 1, len(space.states)), np.int32))
        step, state = step[space.has_actions[state]], state[space.has_actions[state]]
        cases = CaseColumns({"state": [space.states[each] for each in state], "step": step}, len(step))
        (case, own), (action, probability) = spread(*self.locate(cases)), self.entries()
        table = Policy(
            states=space.states,
            actions=self.actions,
            state=state[case],
            action=action[own].astype(np.int32),
            probability=probability[own],
            step=step[case] if horizon else None,
        )
        return table.on_pairs(space, horizon, fallback)

    def digest(self) -> str:
        rule, action = self._rows
        bins = probability_bins(self.chances[rule, action])
        return digest_of(
            [
                row_hashes(label_hashes(self.texts)[rule], label_hashes(self.actions)[action], bins).sum(
                    where=bins > 0
                )
            ]
        )

    @cached_property
    def texts(self) -> Labels:
        """Each rule's conditions in words."""
        return tuple(map(in_words, self.conditions))

    def _sentence(self, rule: int) -> str:
        chances, text = self.chances[rule], self.texts[rule]
        taken = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances)]
        choice = " or ".join(
            self.actions[at] + f" ({100 * chances[at]:.3g}%)" * (len(taken) > 1) for at in taken
        )
        often = "" if self.share is None else f" This is {self.share[rule]:.1%} of decisions."
        return f"{f'If {text}, choose' if self.conditions[rule] else 'Choose'} {choice}.{often}"

    @cached_property
    def _rows(self) -> tuple[Offsets, ...]:
        return np.nonzero(self.chances)

    @cached_property
    def _simplified(self) -> list[list[Condition]]:
        return list(map(simplified, self.conditions))

    @cached_property
    def _distinct(self) -> set[Condition]:
        return {each for rule in self._simplified for each in rule}


# A block's tests stay in the processor's cache.
_BLOCK_ROWS = 1 << 15
