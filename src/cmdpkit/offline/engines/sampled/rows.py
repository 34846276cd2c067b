"""The log's rows, and the stream of samples that Algorithm 1 draws from them."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from cmdpkit.common.arrays import Codes, Floats
from cmdpkit.offline.engines.deviation import Flow
from cmdpkit.offline.engines.sampled.descent import ENDED, Samples

# A shorter log is repeated up to this length, to hold enough initial states and make batches worth a call.
MIN_CYCLE = 1 << 19


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rows:
    """The rows behind a `Flow`. Those of a pair that is not usable are passed over."""

    pair: Codes
    next_state: Codes
    """−1 where the episode ends."""
    noise: Floats
    """(n, 1 + I) The row's reward and costs less its pair's means, in the goal's signs and units."""
    in_order: bool
    """Replay the rows as they were logged, as for one trajectory. Otherwise they are shuffled."""


class Stream:
    """Passes through the rows again and again, each with an initial state drawn for it."""

    def __init__(self, flow: Flow, rows: Rows, rng: np.random.Generator, steps: int) -> None:
        order = np.flatnonzero(flow.usable[rows.pair])
        if not rows.in_order:
            rng.shuffle(order)
        order = np.tile(order, ceil(min(steps, MIN_CYCLE) / max(len(order), 1)))
        # Evenly spaced draws, so that reusing them adds next to no error to the initial distribution.
        draws = (np.arange(len(order)) + rng.random()) / len(order)
        cumulative = np.cumsum(flow.initial)
        start = rng.permutation(np.searchsorted(cumulative, draws * cumulative[-1]))
        live_state = np.full(len(flow.live) + 1, ENDED, np.int32)
        live_state[:-1][flow.live] = np.flatnonzero(flow.live)
        self._cycle = Samples(
            live_state[start],
            (np.cumsum(flow.usable) - 1).astype(np.int32)[rows.pair[order]],
            live_state[rows.next_state[order]],
            rows.noise.take(order, axis=0).astype(np.float64, order="C", copy=False),
        )
        self._position = 0

    def peek(self, most: int) -> Samples:
        """The next samples, up to the end of a pass."""
        start, pair, next_state, noise = self._cycle
        batch = slice(self._position, self._position + most)
        return Samples(start[batch], pair[batch], next_state[batch], noise[batch])

    def skip(self, count: int) -> None:
        self._position = (self._position + count) % len(self._cycle.pair)
