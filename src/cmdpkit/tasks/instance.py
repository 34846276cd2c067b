"""A job's inputs, checked against each other and indexed alike: what a solver is given."""

from dataclasses import dataclass

import numpy as np

from cmdpkit.common.arrays import Floats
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
    """In the space's labels, with the spec's signals. Rows with an action that is not allowed remain."""
    policy: Floats | None = None
    """The policy to evaluate: (K,), or (H, K) under a finite horizon."""


def build_instance(problem: Problem, log: Log | None = None, policy: AnyPolicy | None = None) -> Instance:
    spec = problem.spec
    tables = [table for table in (log, policy) if table is not None]
    if log is not None and problem.model is None:
        refuse_misspellings(spec, log.states, log.actions)
    space = problem.space(
        tuple(label for table in tables for label in table.states),
        tuple(label for table in tables for label in table.actions),
    )
    if log is not None:
        log = log.aligned(spec, space.states, space.actions, space.terminal, field="dataset")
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
        policy=None if policy is None else policy.on_pairs(space, spec.horizon),
    )


def _estimate_initial(log: Log) -> Floats:
    if log.episodes < MIN_EPISODES_FOR_INITIAL:
        raise InputError(
            f"the problem needs initial: it can be estimated from {MIN_EPISODES_FOR_INITIAL} episodes or "
            f"more, and the log has {log.episodes}",
            field="initial",
        )
    return np.bincount(log.first_states, minlength=len(log.states)) / log.episodes
