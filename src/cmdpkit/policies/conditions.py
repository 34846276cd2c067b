"""A rule's conditions, and the text that saves them, such as: wear > 0.4 and site in ["a", "b"]."""

import json
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.common.labels import Labels
from cmdpkit.errors import InputError

Test = Literal["<=", ">", "in", "not in", "is missing", "is known"]

ALWAYS = "always"
_TEXT = r'"(?:[^"\\]|\\.)*"'
_PLAIN_NAME = r"[^\W\d]\w*"
_CONDITION = re.compile(
    rf"\s*\(?\s*(?P<name>{_PLAIN_NAME}|{_TEXT})\s*"
    rf"(?:(?P<order><=|>)\s*(?P<number>[-+]?[\d.]+(?:[eE][-+]?\d+)?)"
    rf"|(?P<member>in|not in)\s*(?P<labels>\[\s*(?:{_TEXT}\s*,?\s*)*\])"
    r"|(?P<presence>is missing|is known))"
    r"(?P<or_missing>\s+or missing)?\s*\)?\s*(?:and\b|$)"
)


class Condition(NamedTuple):
    feature: str
    test: Test
    value: float | Labels | None = None
    or_missing: bool = False
    """A missing value passes too."""

    def __str__(self) -> str:
        name = (
            self.feature
            if re.fullmatch(_PLAIN_NAME, self.feature)
            else json.dumps(self.feature, ensure_ascii=False)
        )
        value = (
            "" if self.value is None else " " + json.dumps(self.value, ensure_ascii=False).removesuffix(".0")
        )
        return f"({name} {self.test}{value} or missing)" if self.or_missing else f"{name} {self.test}{value}"

    def holds(self, values: Floats, categories: Labels | None) -> Flags:
        """`values` are numbers or, for `in` and `not in`, positions among the categories. NaN is missing."""
        if self.test in ("is missing", "is known"):
            return np.isnan(values) == (self.test == "is missing")
        if isinstance(self.value, tuple):
            listed = np.array([label in self.value for label in categories or ()] + [False])
            passes = np.append(listed == (self.test == "in"), self.or_missing)
            return passes[np.nan_to_num(values, nan=-1).astype(np.intp)]
        assert self.value is not None
        if self.or_missing:
            return ~(values > self.value if self.test == "<=" else values <= self.value)
        return values <= self.value if self.test == "<=" else values > self.value


def in_words(conditions: Iterable[Condition]) -> str:
    return " and ".join(map(str, simplified(conditions))) or ALWAYS


def simplified(conditions: Iterable[Condition]) -> list[Condition]:
    """The same cases in fewer conditions: one for each side of a number, and one for a category."""
    kept: dict[tuple[str, str], Condition] = {}
    for new in conditions:
        key = new.feature, "in" if isinstance(new.value, tuple) else new.test
        kept[key] = _both(kept[key], new) if key in kept else new
    names = list(dict.fromkeys(feature for feature, _ in kept))
    return sorted(kept.values(), key=lambda each: (names.index(each.feature), each.test != ">"))


def _both(one: Condition, other: Condition) -> Condition:
    joint = one._replace(or_missing=one.or_missing and other.or_missing)
    if isinstance(one.value, tuple) and isinstance(other.value, tuple):
        if one.test == other.test == "not in":
            return joint._replace(value=tuple(dict.fromkeys(one.value + other.value)))
        listing, other = (one, other) if one.test == "in" else (other, one)
        assert isinstance(listing.value, tuple) and isinstance(other.value, tuple)
        return joint._replace(
            test="in",
            value=tuple(each for each in listing.value if (each in other.value) == (other.test == "in")),
        )
    if isinstance(one.value, float) and isinstance(other.value, float):
        return joint._replace(value=(min if one.test == "<=" else max)(one.value, other.value))
    return joint


def parse(text: str) -> tuple[Condition, ...]:
    """The reverse of `in_words`."""
    conditions, at = [], len(text) if text.strip().casefold() in (ALWAYS, "otherwise") else 0
    while at < len(text):
        try:
            if not (found := _CONDITION.match(text, at)):
                raise ValueError
            name = json.loads(found["name"]) if found["name"].startswith('"') else found["name"]
            value = (
                float(found["number"])
                if found["order"]
                else found["labels"] and tuple(json.loads(found["labels"]))
            )
        except ValueError:
            raise InputError(
                f"the rule {text[:200]!r} cannot be read from {text[at : at + 30]!r} on. Write conditions "
                "such as "
                'wear > 0.4, wear <= 2, site in ["a", "b"] or age is missing, joined by and',
                field="policy",
                column="when",
            ) from None
        test: Test = found["order"] or found["member"] or found["presence"]  # type: ignore[assignment]
        conditions.append(Condition(name, test, value, bool(found["or_missing"])))  # type: ignore[arg-type]
        at = found.end()
    return tuple(conditions)
