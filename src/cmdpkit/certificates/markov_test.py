"""A test of the Markov assumption: does an episode's past predict what its state and action do not?

A row's residual is its cost + γV(s′) less the mean of that for its state and action. If the states are
Markov, the residuals are martingale differences, so their products with anything known before the row have
mean zero. The test takes such products with summaries of the past, and standardises their sums.

Weighted by the policy's occupancy, the same sum is the size of the departure: how far the policy's value
would move if its episodes had a past one standard deviation from the log's.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from cmdpkit.common.arrays import Codes, Floats, Offsets, shares_of

# The test takes at most this share of Markov logs for something else.
FALSE_ALARM = 0.02
BLOCK_ROWS = 2**16
# Past this many rows, over all the signals, the test sees departures that are far below any budget.
MOST_ROWS = 2**21
# The use of this many of the commonest actions is tested.
ACTIONS = 3
# The past is summarised by its means between these numbers of steps back.
WINDOWS = {"a step before": (1, 1), "two steps before": (2, 2)} | {
    f"in the last {steps} steps": (1, steps) for steps in (4, 16, 64)
}
# A departure is negligible up to this share of its budget.
NEGLIGIBLE_SHARE = 0.05
# The bound allows for a negligible departure, with a past this many standard deviations from the log's.
SHIFT = 2.0


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Residuals:
    """Of one signal, on n rows in the order in which they happened."""

    step: Offsets
    """The rows before each one in its episode."""
    parts: Floats
    """(n, 2) The residual of the signal itself, and one that follows the next state."""
    whole: Floats
    """The residual of cost + γV(s′)."""
    variances: Floats
    """(n, 2) What the state and action alone say of those."""
    weight: Floats
    """The occupancy of the policy that each row stands for."""
    series: Mapping[str, Floats]
    """What to summarise, by the words for it. The signal itself comes first."""
    actions: Mapping[str, Floats]
    """For each of a few actions, 1 on its rows."""
    centre: Callable[[Floats], Floats]
    """Takes from (F, n) summaries what the present state and action say of them."""


@dataclass(frozen=True)
class Departure:
    """Of a log from the Markov assumption, as one signal shows it."""

    evidence: float
    """In standard errors."""
    cause: str
    """What in the past predicts the residuals."""
    size: float
    """In the signal's units."""
    size_error: float

    def is_negligible(self, budget: float) -> bool:
        return self.size + self.size_error <= NEGLIGIBLE_SHARE * abs(budget)


def commonest_actions(labels: Sequence[str], action: Codes) -> dict[str, int]:
    return {labels[at]: at for at in np.argsort(-np.bincount(action), kind="stable")[:ACTIONS].tolist()}


def find_departure(blocks: Iterable[Residuals], signals: int) -> Departure | None:
    """None if the residuals are as Markov states would leave them. The signals share the false alarms."""
    causes: list[str] = []
    totals = []
    for block in blocks:
        summaries = dict(_summaries(block))
        causes, past = list(summaries), block.centre(np.array(list(summaries.values())))
        # Effects can cancel between actions, so each action is also tested alone.
        focus = np.column_stack((block.weight, np.ones(len(block.weight)), *block.actions.values()))
        residual = (focus[:, :, None] * block.parts[:, None]).reshape(len(focus), -1)
        expected = (focus[:, :, None] ** 2 * block.variances[:, None]).reshape(len(focus), -1)
        valued = block.weight * block.whole
        squares = past**2
        tests = [past @ residual, squares @ residual**2, squares @ expected]
        sizes = [
            past @ valued,
            squares @ valued**2,
            squares @ block.weight,
            np.full(len(past), block.weight.sum()),
        ]
        totals.append((np.array(tests), np.array(sizes)))
    if not totals:
        return None
    sums, seen, expected = np.sum([each[0] for each in totals], axis=0)
    valued, variance, square, mass = np.sum([each[1] for each in totals], axis=0)
    # With rare outcomes either variance alone can be far too small.
    score = shares_of(np.abs(sums), np.sqrt(np.maximum(seen, expected))).max(axis=1)
    refuting = score > -ndtri(FALSE_ALARM / (2 * sums.size * signals))
    if not refuting.any():
        return None
    spread = np.sqrt(shares_of(square, mass))
    size, size_error = shares_of(np.abs(valued), spread), shares_of(np.sqrt(variance), spread)
    largest = int(np.where(refuting, size + size_error, -1).argmax())
    return Departure(float(score.max()), causes[score.argmax()], size[largest], size_error[largest])


def _summaries(block: Residuals) -> Iterator[tuple[str, Floats]]:
    rows = np.arange(len(block.step))
    step = np.minimum(block.step, rows)
    yield "how long the episode has lasted", np.log1p(block.step)
    # Wear often builds up from the last repair or failure, and either may be what set it back.
    signal = next(iter(block.series))
    high = block.series[signal] > block.series[signal].mean()
    events = {f"{action!r} was used": used > 0 for action, used in block.actions.items()}
    events |= {f"{event} or {signal} was high": flags | high for event, flags in events.items()}
    for event, flags in events.items():
        since = np.maximum.accumulate(np.where(np.roll(flags, 1) | (step == 0), rows, 0))
        yield f"the time since {event}", np.sqrt(rows - since)
    uses = {f"the use of {action!r}": used for action, used in block.actions.items()}
    for name, values in {**block.series, **uses}.items():
        running = np.concatenate(([0], np.cumsum(values - values.mean())))
        for when, (nearest, furthest) in WINDOWS.items():
            near, far = np.minimum(step, nearest - 1), np.minimum(step, furthest)
            yield f"{name} {when}", (running[rows - near] - running[rows - far]) / np.maximum(far - near, 1)
