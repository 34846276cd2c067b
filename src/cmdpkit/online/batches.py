"""A user's episodes, checked against the problem and put in a learner's form."""

from collections.abc import Sequence

import numpy as np

from cmdpkit.common.labels import positions
from cmdpkit.data.space import NO_PAIR
from cmdpkit.errors import InputError
from cmdpkit.online.learners.experience import ENDED, EpisodeBatch, Setting
from cmdpkit.online.live_records import Episode
from cmdpkit.online.trials import bets
from cmdpkit.online.trials.played import Conduct

# The chance that a batch which did follow the policy is refused for seeming not to.
FALSE_REFUSAL = 1e-9


def read_episodes(setting: Setting, given: Sequence[Episode], *, as_evidence: bool = False) -> EpisodeBatch:
    """Evidence must be whole episodes. No reading bars it, since that would select episodes by outcome."""
    spec, space = setting.spec, setting.space
    for index, episode in enumerate(given):
        if len(episode.actions) > setting.horizon:
            raise _error(index, f"has {len(episode.actions)} steps, past the horizon of {setting.horizon}")
        if missing := [signal for signal in spec.signals if signal not in episode.signals]:
            raise _error(index, f"lacks the signal {missing[0]!r}")

    lengths = np.array([len(each.actions) for each in given])
    first = np.cumulative_sum(lengths, include_initial=True)
    owner = np.repeat(np.arange(len(given)), lengths)
    visited = positions(
        [label for each in given for label in each.states], space.states, "state", field="episodes"
    )
    action = positions(
        [label for each in given for label in each.actions], space.actions, "action", field="episodes"
    )
    # Each episode has one more state than it has steps.
    before, opening = np.arange(len(owner)) + owner, first[:-1] + np.arange(len(given))
    pair = space.find(visited[before], action)
    if (forbidden := pair == NO_PAIR).any():
        row = forbidden.argmax()
        where = f"action {space.actions[action[row]]!r} in state {space.states[visited[before[row]]]!r}"
        raise _error(owner[row], f"takes {where}, where it is not allowed")

    ended = space.terminal[visited[opening + lengths]] | [
        each.terminated and bool(each.actions) for each in given
    ]
    if (cut_off := ~ended & (lengths < (setting.horizon if as_evidence else 1))).any():
        index = cut_off.argmax()
        raise _error(index, f"stops after {lengths[index]} of {setting.horizon} steps and is not terminated")
    next_state = visited[before + 1]
    next_state[first[1:][ended & (lengths > 0)] - 1] = ENDED

    values = {name: np.concatenate([each.signals[name] for each in given]) for name in spec.signals}
    if not as_evidence and (outside := spec.first_outside_range(values)):
        signal, row, fault = outside
        raise _error(owner[row], f"has {signal} = {values[signal][row]:g}, {fault}")
    utility = np.column_stack([values[name] for name in setting.signals]) * setting.signs
    return EpisodeBatch(first, visited[opening], pair, next_state, utility)


def check_follows(conduct: Conduct) -> None:
    """A learner hands out two policies, and the episodes of the wrong one would spoil a trial for good."""
    if conduct.departs.any() or bets.refutes(bets.against_policy(conduct), FALSE_REFUSAL):
        raise InputError(
            "these episodes do not take their actions as the frozen policy does; play the policy that "
            "was frozen, with its randomness, and not the one that the learner explores with",
            field="episodes",
        )


def _error(index: int | np.integer, fault: str) -> InputError:
    return InputError(f"episode {index} {fault}", field=f"episodes.{index}")
