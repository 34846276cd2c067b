"""A model as an environment: its outcomes laid out for drawing episodes."""

from typing import NamedTuple, Self

import numpy as np

from cmdpkit.common.arrays import Codes, Floats, Offsets
from cmdpkit.data.model import Model
from cmdpkit.online.learners.experience import ENDED, Setting


class Simulator(NamedTuple):
    """The outcomes of pair k in layer l are rows first[l, k] to first[l, k + 1]."""

    initial_sums: Floats
    """(S + 1,) Running sums of the initial distribution, from 0."""
    first: Offsets
    sums: Floats
    """(rows + 1,) Running sums of the outcomes' probabilities, from 0."""
    next_state: Codes
    utility: Floats
    """(rows, J)"""

    @classmethod
    def of(cls, model: Model, initial: Floats, setting: Setting) -> Self:
        steps = model.steps
        rows_before = np.cumsum([0, *(len(each.probability) for each in steps[:-1])])
        signals = [np.concatenate([each.signals[name] for each in steps]) for name in setting.signals]
        return cls(
            initial_sums=np.cumulative_sum(initial, include_initial=True),
            first=np.array([each.pair_first for each in steps]) + rows_before[:, None],
            sums=np.cumulative_sum(
                np.concatenate([each.probability for each in steps]), include_initial=True
            ),
            next_state=np.concatenate([np.where(each.ends, ENDED, each.next_state) for each in steps]),
            utility=np.column_stack(signals) * setting.signs,
        )


def draw_chances(rng: np.random.Generator, episodes: int, horizon: int) -> Floats:
    """The randomness of each episode: for its first state, then for each action and each outcome."""
    return rng.random((episodes, 1 + 2 * horizon))
