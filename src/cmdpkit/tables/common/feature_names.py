"""Which columns of a log are features, which hold them after the step, and which could leak the outcome."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from cmdpkit import limits
from cmdpkit.common.labels import preview
from cmdpkit.data.transitions import column_key
from cmdpkit.errors import InputError
from cmdpkit.tables.common.roles import LOG, ColumnMapping, candidates, find_mapped, is_done, role_of
from cmdpkit.tables.common.table import Table

IsVector = Callable[[str], bool]
"""Whether a column of this name, if its cells are lists or structures, is wanted as its parts."""

_NEXT = re.compile(r"^next[\s_.-]+|^(?-i:[Nn]ext(?=[A-Z]))|[\s_.-]+next$", re.IGNORECASE)
_LEAKS = {
    "action": "is the action",
    "propensity": "is the propensity, which gives the action away",
    "terminated": "marks endings, which come after the action",
    "truncated": "marks time-outs, which come after the action",
    "episode": "is the episode's id, which no later episode shares",
}


@dataclass(frozen=True)
class FeaturePlace:
    """Positions among a table's columns."""

    own: int
    following: int | None = None
    """Of the same feature after the step."""

    @property
    def columns(self) -> list[int]:
        return [self.own] if self.following is None else [self.own, self.following]


def checked_features(features: object) -> tuple[str, ...]:
    if features is None:
        return ()
    is_list = isinstance(features, Iterable) and not isinstance(features, str | bytes | Mapping)
    names = list(features) if is_list and isinstance(features, Iterable) else [None]
    if not all(isinstance(name, str | int) and str(name).strip() for name in names):
        raise InputError("features must be a list of the names of columns", field="features")
    limits.check_limit("features", len(names), limits.MAX_FEATURES, field="features")
    return tuple(unicodedata.normalize("NFC", str(name)).strip() for name in names)


def vectors_among(features: Sequence[str], mapping: ColumnMapping) -> IsVector:
    """For a log with these features."""
    stems = {stem for name in features for stem, _ in _stems(name)}
    stems |= {column_key(mapping[key] or "") for key in mapping if _NEXT.search(key) and features}
    states = ("state", "next_state") if "state" in map(role_of, stems) else ()

    def is_vector(name: str) -> bool:
        is_named = column_key(name) in stems or column_key(_NEXT.sub("", name)) in stems
        return role_of(name) in states or (is_named and may_be_vector(name, mapping))

    return is_vector


def may_be_vector(name: str, mapping: ColumnMapping) -> bool:
    """An action or an id that is a tuple is one label."""
    mapped = [column_key(mapping.get(role) or "") for role in _LEAKS]
    return role_of(name) not in _LEAKS and not is_done(name) and column_key(name) not in mapped


def find_features(table: Table, features: Sequence[str], mapping: ColumnMapping) -> dict[str, FeaturePlace]:
    """By the file's name for each. The name of a vector stands for all of its parts."""
    names = table.names
    own = [at for feature in features for at in _columns_called(feature, table)]
    limits.check_limit("features", len(own), limits.MAX_FEATURES, field="features")
    name, count = Counter(names[at] for at in own).most_common(1)[0]
    if count > 1:
        raise InputError(f"features names the column {name!r} twice", field="features", column=name)
    following = following_columns(names, mapping)
    return {names[at]: FeaturePlace(at, following(names[at])) for at in own}


def leaks(table: Table, roles: Mapping[str, int], mapping: ColumnMapping) -> dict[int, str]:
    """Why each column that cannot be a feature cannot."""
    names = table.names
    states = {_rest_after("state", name) for name in names} - {None}
    found = {}
    for at, name in enumerate(names):
        is_next_state = "next_state" not in mapping and _rest_after("next_state", name) in states
        if _NEXT.search(name) or is_next_state or name in table.outcomes:
            found[at] = "holds what came after the action"
        elif is_done(name) and "terminated" not in mapping:
            found[at] = _LEAKS["terminated"]
    for ours, at in find_mapped(names, mapping).items():
        if _NEXT.search(ours):
            found[at] = "holds what came after the action"
        elif ours not in LOG.roles:
            found[at] = f"is mapped to the signal {ours!r}, which comes after the action"
    return found | {at: _LEAKS[role] for role, at in roles.items() if role in _LEAKS}


def leak_error(name: str, leak: str) -> InputError:
    return InputError(
        f"{name!r} cannot be a feature: it {leak}. A feature must be known before the action. If this one "
        "is, rename it",
        field="features",
        column=name,
    )


def unused_states(names: Sequence[str], mapping: ColumnMapping, taken: Iterable[int]) -> list[int]:
    """The columns that would be the state and the next state, were there no features."""
    mapped = find_mapped(names, mapping)
    found = set()
    for role in ("state", "next_state"):
        found.update([mapped[role]] if role in mapped else [] if role in mapping else candidates(names, role))
    return sorted(found.difference(taken))


def _columns_called(feature: str, table: Table) -> list[int]:
    names, key = table.names, column_key(feature)
    found = [at for at, name in enumerate(names) if name == feature]
    found = found or [at for at, name in enumerate(names) if column_key(name) == key]
    if len(found) == 1:
        return found
    parts = [
        at
        for at, name in enumerate(names)
        if any(stem == key and (name in table.parts or rest.isdecimal()) for stem, rest in _stems(name))
    ]
    if parts and not found:
        return parts
    # Minari and DSRL call the array by the plural.
    if key == "observations" and not found and any(name.startswith("observation") for name in names):
        return _columns_called("observation", table)
    raise InputError(
        f"features names {feature!r}, but the table has {len(found) or 'no'} columns of that name: it has "
        f"{preview(names, 20)}",
        field="features",
        column=feature,
    )


def following_columns(names: Sequence[str], mapping: ColumnMapping) -> Callable[[str], int | None]:
    """Gives a function from a feature's name to the position of its column after the step."""
    mapped = find_mapped(names, mapping)
    by_feature: dict[str, list[int]] = defaultdict(list)
    by_rest: dict[str | None, list[int]] = defaultdict(list)
    for at, name in enumerate(names):
        if _NEXT.search(name):
            by_feature[column_key(_NEXT.sub("", name))].append(at)
        if (rest := _rest_after("next_state", name)) is not None and "next_state" not in mapping:
            by_rest[rest].append(at)

    def following(feature: str) -> int | None:
        key = "next_state" if role_of(feature) == "state" and "next_state" in mapping else f"next_{feature}"
        if key in mapping:
            return mapped.get(key)
        found = by_feature[column_key(feature)] or by_rest[_rest_after("state", feature)]
        if len(exact := [at for at in found if names[at] == key] or found) > 1:
            raise InputError(
                f"the columns {preview([names[at] for at in exact])} could each be {feature!r} after the "
                "step: remove or rename the others",
                field=f"columns.{key}",
                column=names[exact[0]],
            )
        return exact[0] if exact else None

    return following


def _stems(name: str) -> list[tuple[str, str]]:
    """Each way to cut a name at an underscore or at its end, as the keys of both pieces."""
    cuts = [at for at, character in enumerate(name) if character == "_"][:8]
    return [(column_key(name[:cut]), column_key(name[cut:])) for cut in (len(name), *reversed(cuts))]


def _rest_after(role: str, name: str) -> str | None:
    """For `obs_3` and `new_obs_3`, the 3 that follows a usual name of the state or the next state."""
    found = ((role_of(stem), rest) for stem, rest in _stems(name) if role_of(stem))
    own_role, rest = next(found, (None, None))
    return rest if own_role == role else None
