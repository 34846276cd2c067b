"""A finite horizon as a problem without one: each step has its own copy of the states."""

from dataclasses import replace

import numpy as np

from cmdpkit.data.space import Space
from cmdpkit.data.transitions import NO_STATE
from cmdpkit.tasks.instance import Instance


def unrolled(instance: Instance) -> Instance:
    """No step borrows rows from another. Pair k at step h is h·K + k."""
    space, log, horizon = instance.space, instance.log, instance.spec.horizon
    assert log is not None
    if horizon is None or horizon == 1:
        return instance
    states = len(space.states)
    offset = (states * log.steps).astype(np.int32)
    labels = tuple(f"{label} at step {step}" for step in range(horizon) for label in space.states)
    pair_state = (space.pair_state + states * np.arange(horizon, dtype=np.int32)[:, None]).ravel()
    next_state = np.where(log.terminated | log.censored, np.int32(NO_STATE), log.next_state + offset + states)
    return replace(
        instance,
        space=Space(
            labels,
            space.actions,
            np.tile(space.terminal, horizon),
            pair_state,
            np.tile(space.pair_action, horizon),
        ),
        initial=np.pad(instance.initial, (0, states * (horizon - 1))),
        log=replace(log, states=labels, state=log.state + offset, next_state=next_state),
    )
