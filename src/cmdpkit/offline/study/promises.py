"""The user's promises about prices and the rest of an episode, checked against the log."""

import numpy as np

from cmdpkit.common.arrays import FLOAT_NOISE, Floats
from cmdpkit.common.labels import preview
from cmdpkit.data.episodes import Episodes
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Log
from cmdpkit.errors import InputError
from cmdpkit.tasks.instance import Instance

# The chance that a true promise about a mean is taken for a false one.
FALSE_ALARM = 1e-3
# A logged value may differ from its price by this share of the largest, as 32-bit numbers do.
PRICE_ROUNDING = 1e-6
# A mean of fewer episodes than this is not close to normal.
LEAST_EPISODES, STANDARD_ERRORS = 30, 4.5


def check_promises(instance: Instance, max_length: int | None, max_mean_remaining: float | None) -> None:
    """Raises InputError if the log's own episodes break one."""
    log = instance.log
    assert log is not None
    episodes = log.order
    if max_length and episodes.lengths.max() > max_length:
        raise InputError(
            f"max_episode_length is {max_length:,}, but an episode of the log has "
            f"{episodes.lengths.max():,} steps",
            field="options.max_episode_length",
        )
    if max_mean_remaining:
        _check_mean_remaining(log, episodes, max_mean_remaining)
    _check_episode_ranges(instance, log, episodes)
    for signal, prices in zip(instance.spec.signals, price_table(instance).T, strict=True):
        if (
            wrong := np.abs(log.signals[signal] - prices[log.action]) > PRICE_ROUNDING * np.abs(prices).max()
        ).any():
            row = int(wrong.argmax())
            raise InputError(
                f"the log has {signal} = {log.signals[signal][row]:g} at {log.describe(row)}, but that "
                f"action's price is {prices[log.action[row]]:g}",
                field=f"prices.{signal}",
            )


def price_table(instance: Instance) -> Floats:
    """(A, J) Each signal's price under each action, and NaN for a signal that has none."""
    spec, actions = instance.spec, instance.space.actions
    table = np.full((len(actions), len(spec.signals)), np.nan)
    for signal in spec.prices or ():
        if signal not in spec.signals:
            raise InputError(
                f"prices names {signal!r}, but the problem uses {preview(spec.signals)}",
                field=f"prices.{signal}",
            )
        table[:, spec.signals.index(signal)] = spec.prices_of(signal, actions)
    return table


def _check_mean_remaining(log: Log, episodes: Episodes, promised: float) -> None:
    def refuse(evidence: str) -> InputError:
        return InputError(
            f"max_mean_remaining_steps is {promised:g}, but {evidence}",
            field="options.max_mean_remaining_steps",
        )

    # By Markov's inequality, each further e·promised steps are survived with a chance of at most 1/e.
    longest = episodes.lengths.max()
    if longest > np.e * promised * np.ceil(np.log(len(episodes.lengths) / FALSE_ALARM)):
        raise refuse(f"an episode of the log has {longest:,} steps")
    # Only first visits are independent of each other. A log with features has no state to visit twice.
    episode = np.repeat(np.arange(len(episodes.lengths)), episodes.lengths)
    visits = (
        np.unique(episode * len(log.states) + log.state, return_index=True)[1] if log.states else episode[:0]
    )
    rows = np.concatenate((visits, episodes.first[:-1]))
    group = np.concatenate((log.state[visits], np.full(len(episodes.lengths), len(log.states))))
    left, count = episodes.remaining[rows], np.bincount(group).clip(min=1)
    mean = np.bincount(group, left) / count
    error = np.sqrt(np.bincount(group, (left - mean[group]) ** 2)) / count
    if (broken := (count >= LEAST_EPISODES) & (mean - STANDARD_ERRORS * error > promised)).any():
        at = int(np.where(broken, mean, 0).argmax())
        origin = f"state {log.states[at]!r}" if at < len(log.states) else "their start"
        raise refuse(f"the log's episodes go on for {mean[at]:.3g} steps on average from {origin}")


def _check_episode_ranges(instance: Instance, log: Log, episodes: Episodes) -> None:
    spec = instance.spec
    ended = np.repeat(log.terminated[episodes.first[1:] - 1], episodes.lengths)
    for signal, (least, greatest) in (spec.episode_ranges or {}).items():
        if signal not in log.signals:
            continue
        sums = episodes.sums_to_go(log.signals[signal], spec.discount)
        # What follows a record that was cut off may still bring its sum back within the range.
        rest = ~ended * spec.discount**episodes.remaining
        step_least, step_greatest = (spec.ranges or {}).get(signal, (-np.inf, np.inf))
        low = sums + rest * (0 if step_least >= 0 else min(least, 0))
        high = sums + rest * (0 if step_greatest <= 0 else max(greatest, 0))
        slack = FLOAT_NOISE * max(abs(least), abs(greatest))
        if (outside := (low > greatest + slack) | (high < least - slack)).any():
            row = int(outside.argmax())
            raise InputError(
                f"{signal} sums to {sums[row]:g} over the rest of an episode, from {log.describe(row)}, "
                f"outside its declared episode range of {least:g} to {greatest:g}",
                field=f"episode_ranges.{signal}",
            )


def describe_lengths(log: Log, spec: Spec) -> str:
    """What the log suggests for each promise."""
    ended = int(log.terminated.sum())
    if log.episode_first is None:
        return f"The log has one ending in {len(log) / ended:.3g} rows."
    episodes, signal = log.order, spec.budgets[0].signal
    sums = episodes.sums_to_go(log.signals[signal], spec.discount)
    return (
        f"In the log, episodes last {len(log) / ended:.3g} steps on average, the longest record has "
        f"{episodes.lengths.max():,}, and the rest of an episode gave {signal} from {sums.min():.4g} to "
        f"{sums.max():.4g}. Promise what you know of the system, which may be more."
    )
