"""A job's inputs, checked against each other and indexed alike: what a solver is given."""

from dataclasses import dataclass, replace

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.common.labels import preview
from cmdpkit.data.misspellings import refuse_misspellings
from cmdpkit.data.model import Model
from cmdpkit.data.problem import Problem
from cmdpkit.data.space import Space
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.policies.protocol import AnyPolicy

# With fewer, the variance of an estimated initial distribution is itself too uncertain.
MIN_EPISODES_FOR_INITIAL = 30


@dataclass(frozen=True, eq=False, repr=False)
class Instance:
    spec: Spec
    space: Space
    initial: Floats
    """(S,) An estimate from all of the log's episodes when `spec.initial` is None."""
    model: Model | None = None
    log: Log | None = None
    """In the space's labels, with the spec's signals. Rows with an action that is not allowed remain.
    Its notes say only what the problem made of it."""
    policy: Floats | None = None
    """The policy to evaluate: (K,), or (H, K) under a finite horizon."""
    rules: AnyPolicy | None = None
    """The same for a log with features, whose space has one state."""


def build_instance(problem: Problem, log: Log | None = None, policy: AnyPolicy | None = None) -> Instance:
    spec = problem.spec
    if log is not None and log.features is not None:
        return _with_features(problem, log, policy)
    tables = [table for table in (log, policy) if table is not None]
    if log is not None and problem.model is None:
        refuse_misspellings(spec, log.states, log.actions)
    space = problem.space(
        tuple(label for table in tables for label in table.states),
        tuple(label for table in tables for label in table.actions),
    )
    _check_fallback(spec, space)
    if log is not None:
        log = log.aligned(spec, space.states, space.actions, space.terminal, field="dataset")
        log = replace(log, notes=())
        log = log if spec.horizon is None else _within_horizon(log, spec.horizon)
        if (stranded := ~log.terminated & ~log.censored & ~space.has_actions[log.next_state]).any():
            raise InputError(
                f"the log goes on in state {space.states[log.next_state[stranded.argmax()]]!r}, which has "
                "no allowed action; list it under terminal if episodes end there",
                field="dataset",
            )
    return Instance(
        spec=spec,
        space=space,
        initial=problem.initial(space) if spec.initial or log is None else _estimate_initial(log),
        model=problem.model,
        log=log,
        policy=None if policy is None else policy.on_pairs(space, spec.horizon, spec.fallback),
    )


def _with_features(problem: Problem, log: Log, policy: AnyPolicy | None) -> Instance:
    spec = problem.spec
    named = [
        field for field in ("states", "initial", "terminal", "allowed") if getattr(spec, field) is not None
    ]
    for field in [*named, *["transitions"] * (problem.model is not None)]:
        raise InputError(f"the problem has {field}, which a log with features has no use for", field=field)
    space = problem.space(("any",), (*log.actions, *(policy.actions if policy is not None else ())))
    _check_fallback(spec, space)
    log = replace(log.aligned(spec, (), space.actions, space.terminal[:0], field="dataset"), notes=())
    log = log if spec.horizon is None else _within_horizon(log, spec.horizon)
    if log.episodes < MIN_EPISODES_FOR_INITIAL:
        raise InputError(
            f"a log with features needs {MIN_EPISODES_FOR_INITIAL} episodes or more, to show how they "
            f"start, and this one has {log.episodes}. Cut a long record into episodes at the times when the "
            "policy might take over or, if each row stands alone, use the criterion finite_horizon with a "
            "horizon of 1",
            field="dataset",
        )
    return Instance(spec=spec, space=space, initial=np.ones(1), log=log, rules=policy)


def _check_fallback(spec: Spec, space: Space) -> None:
    """A bound allows for the worst that the problem's own actions can cost, and for no other action."""
    if spec.fallback is not None and spec.fallback not in space.actions:
        raise InputError(
            f"the fallback {spec.fallback!r} is not one of the problem's actions ({preview(space.actions)}). "
            "Correct it or, if the log never takes it, list all the actions under actions",
            field="fallback",
        )


def _within_horizon(log: Log, horizon: int) -> Log:
    """Each episode ends at the horizon, whatever the log shows after it."""
    if log.episode_first is None:
        if horizon > 1:
            raise InputError(
                f"a horizon of {horizon} needs the step of each row, and this log's rows have no order: add "
                "episode and step columns",
                field="dataset",
            )
        log = replace(log, episode_first=np.arange(len(log) + 1))
    if (late := log.steps >= horizon).any():
        note = f"Rows past the horizon were not used ({late.sum():,})."
        log = replace(log.without_last_rows(late), notes=(note,))
    return replace(log, terminated=log.terminated | (log.steps == horizon - 1))


def _estimate_initial(log: Log) -> Floats:
    if log.episodes < MIN_EPISODES_FOR_INITIAL:
        raise InputError(
            f"the problem needs initial: it can be estimated from {MIN_EPISODES_FOR_INITIAL} episodes or "
            f"more, and the log has {log.episodes}",
            field="initial",
        )
    return np.bincount(log.first_states, minlength=len(log.states)) / log.episodes
