"""One log from several. Each keeps its rows together and in order, and its episodes to itself."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from cmdpkit import limits
from cmdpkit.common.arrays import Codes, Floats, Offsets
from cmdpkit.common.labels import Labels, in_natural_order, positions, preview
from cmdpkit.data.features import FLAG, Features, kind_of
from cmdpkit.data.transitions import NO_STATE, Defect, Log, column_key
from cmdpkit.errors import InputError
from cmdpkit.tables.cells.label_column import look_alike_notes
from cmdpkit.tables.common.roles import role_of
from cmdpkit.tables.logs.endings import pair_of_rows
from cmdpkit.tables.logs.repeats import refuse_repeats

Named = Sequence[tuple[str, Log]]
"""Each log with what a message calls it."""

# Propensities that differ by less than this share were only rounded differently.
PROPENSITY_ROUNDING = 1e-3
_KINDS = {"number": "numbers", "flag": "true and false", "category": "categories"}


def join_logs(named: Named) -> Log:
    logs = [log for _, log in named]
    if len(logs) == 1:
        return logs[0]
    _check_alike(named)
    starts = np.cumsum([0, *map(len, logs)])
    limits.check_limit("rows", int(starts[-1]), limits.MAX_ROWS)
    states, actions = _merged(log.states for log in logs), _merged(log.actions for log in logs)
    limits.check_limit("states", len(states), limits.MAX_STATES)
    limits.check_limit("actions", len(actions), limits.MAX_ACTIONS)
    if logs[0].features:
        places = _situation_places(logs, starts)
    else:
        places = [positions(log.states, states, "state", field="file") for log in logs]
    signals, defects = _signals(named)
    features = _features(named, places) if logs[0].features else None
    batches = [[rows.start for rows in log.batch_rows] for log in logs]
    limits.check_limit("files", sum(map(len, batches)), limits.MAX_FILES)
    firsts = [log.episode_first[:-1] for log in logs if log.episode_first is not None]
    chances = [log.propensity for log in logs if log.propensity is not None]
    notes = [
        *_unused_propensities(named),
        *chain(*(log.notes for log in logs)),
        *look_alike_notes(states, "states"),
        *look_alike_notes(actions, "actions"),
    ]
    for name, categories in zip(features.names, features.categories, strict=True) if features else ():
        notes += look_alike_notes(categories or (), f"categories of {name!r}")
    joined = Log(
        states=states,
        actions=actions,
        state=np.concatenate([at[log.state] for log, at in zip(logs, places, strict=True)]),
        action=np.concatenate(
            [positions(log.actions, actions, "action", field="file")[log.action] for log in logs]
        ),
        next_state=np.concatenate(
            [np.append(at, np.int32(NO_STATE))[log.next_state] for log, at in zip(logs, places, strict=True)]
        ),
        terminated=np.concatenate([log.terminated for log in logs]),
        signals=signals,
        defects=defects,
        notes=tuple(dict.fromkeys(notes)),
        episode_first=_offsets(firsts, starts) if firsts else None,
        propensity=np.concatenate(chances) if len(chances) == len(logs) else None,
        features=features,
        batch_first=_offsets(list(map(np.array, batches)), starts),
        flaw=next((log.flaw for log in logs if log.flaw), None),
    )
    refuse_repeats(joined, starts, [name for name, _ in named])
    return joined


def with_origin(log: Log, name: str) -> Log:
    """Its notes and defects, which speak of rows, say of which file."""
    return replace(
        log,
        notes=tuple(f"In {name}: {note}" for note in log.notes),
        defects={
            key: replace(each, message=f"in {name}: {each.message}") for key, each in log.defects.items()
        },
    )


def _merged(labels: Iterable[Labels]) -> Labels:
    return in_natural_order(chain(*labels))


def _offsets(parts: Sequence[Offsets], starts: Offsets) -> Offsets:
    return np.concatenate([*(part + start for part, start in zip(parts, starts, strict=False)), starts[-1:]])


def _check_alike(named: Named) -> None:
    def traits(log: Log) -> list[tuple[object, str]]:
        names = log.features.names if log.features else ()
        order = (
            "episodes"
            if log.episodes
            else "single decisions"
            if log.is_single_decisions
            else "rows in no known order"
        )
        return [
            (sorted(map(column_key, names)), f"the features {preview(names, 20)}" if names else "states"),
            (order, order),
        ]

    (first_name, first), *others = named
    expected = traits(first)
    for name, log in others:
        for (wanted, said), (found, said_here) in zip(expected, traits(log), strict=True):
            if wanted != found:
                raise _mismatch(f"{first_name} has {said}, but {name} has {said_here}")


def _unused_propensities(named: Named) -> list[str]:
    """Propensities serve only if every row has one. Leaving them out must not hide what they show."""
    lacking = [name for name, log in named if log.propensity is None]
    if not 0 < len(lacking) < len(named):
        return []
    for name, log in named:
        if not log.features and any(map(_saw_more_than_the_state, log.batches())):
            raise InputError(
                f"{lacking[0]} has no propensities, and those of {name} cannot be left out: they vary within "
                "a state and action, so the behaviour saw more than the state. If that is only because "
                "several policies were played, give each one's rows as a file of its own",
                field="file",
            )
    return [f"Propensities were not used, since {lacking[0]} has none."]


def _saw_more_than_the_state(log: Log) -> bool:
    """A policy may change with the step, so only rows at the same one are compared."""
    if log.propensity is None:
        return False
    pair = pair_of_rows(log.state, log.action)
    group = np.unique(pair * (log.steps.max() + 1) + log.steps, return_inverse=True)[1]
    greatest = np.zeros(group.max() + 1)
    np.maximum.at(greatest, group, log.propensity)
    return bool((greatest[group] > (1 + PROPENSITY_ROUNDING) * log.propensity).any())


def _mismatch(difference: str, column: str | None = None) -> InputError:
    return InputError(
        f"{difference}. The files of one log need the same columns, with the same kind of value in each",
        field="file",
        column=column,
    )


def _signals(named: Named) -> tuple[dict[str, Floats], dict[str, Defect]]:
    """A column that some file has a fault in is a signal in none."""
    spellings: dict[str, str] = {}
    columns = [_by_spelling(log, spellings) for _, log in named]
    signals, defects = {}, {}
    for column in dict.fromkeys(chain(*columns)):
        found = [each.get(column) for each in columns]
        values = [each for each in found if isinstance(each, np.ndarray)]
        if defect := next((each for each in found if isinstance(each, Defect)), None):
            defects[column] = defect
        elif len(values) == len(named):
            signals[column] = np.concatenate(values)
        # Release 0.1.0 stored propensities among the signals.
        elif role_of(column) != "propensity":
            has = {each is not None: name for each, (name, _) in zip(found, named, strict=True)}
            raise _mismatch(f"{has[True]} has the column {column!r}, but {has[False]} does not", column)
    return signals, defects


def _by_spelling(log: Log, spellings: dict[str, str]) -> Mapping[str, Floats | Defect]:
    """Its columns as the first file spells them, unless two of its own would then be one."""
    columns: dict[str, Floats | Defect] = {**log.signals, **log.defects}
    respelled = {spellings.setdefault(column_key(name), name): each for name, each in columns.items()}
    return respelled if len(respelled) == len(columns) else columns


def _situation_places(logs: Sequence[Log], starts: Offsets) -> list[Codes]:
    """Where each log's situations go: those of all the rows first, and then the other successors."""
    places, stop = [], int(starts[-1])
    for log, start in zip(logs, starts, strict=False):
        assert log.features
        others = log.features.values.shape[1] - len(log)
        places.append(np.r_[start : start + len(log), stop : stop + others].astype(np.int32))
        stop += others
    return places


def _features(named: Named, places: list[Codes]) -> Features:
    parts = [log.features for _, log in named if log.features]
    names = parts[0].names
    order = [
        {column_key(name): at for at, name in enumerate(each.names)}
        | {name: at for at, name in enumerate(each.names)}
        for each in parts
    ]
    values, merged = np.empty((len(names), sum(map(len, places)))), []
    for name, row in zip(names, values, strict=True):
        found = [index.get(name, index[column_key(name)]) for index in order]
        columns = [(each.categories[at], each.values[at]) for each, at in zip(parts, found, strict=True)]
        merged.append(categories := _categories(name, columns, [file for file, _ in named]))
        for (own, cells), at in zip(columns, places, strict=True):
            if own and categories and own != categories and not np.isnan(cells).all():
                codes = np.append(positions(own, categories, "category", field="file"), np.nan)
                cells = codes[np.nan_to_num(cells, nan=-1).astype(np.intp)]
            row[at] = cells
    return Features(names, tuple(merged), values)


def _categories(name: str, columns: list[tuple[Labels | None, Floats]], files: list[str]) -> Labels | None:
    """A file in which the feature is always missing fits any kind, and one of 0 and 1 fits a flag."""
    has_flags = any(own == FLAG for own, _ in columns)
    kinds = {}
    for (own, cells), file in zip(columns, files, strict=True):
        known = cells[~np.isnan(cells)]
        if len(known):
            kinds["flag" if has_flags and own is None and np.isin(known, (0, 1)).all() else kind_of(own)] = (
                file
            )
    if len(kinds) > 1:
        (one, here), (other, there), *_ = kinds.items()
        raise _mismatch(
            f"the feature {name!r} holds {_KINDS[one]} in {here}, but {_KINDS[other]} in {there}", name
        )
    if kinds.keys() <= {"number"}:
        return None
    categories = (
        _merged(own or () for own, cells in columns if not np.isnan(cells).all())
        if "category" in kinds
        else FLAG
    )
    limits.check_limit(f"categories of {name!r}", len(categories), limits.MAX_CATEGORIES, field="features")
    return categories
