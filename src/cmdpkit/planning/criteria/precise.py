"""A step of policy iteration in as many digits as it needs, for a policy that floats cannot judge.

When a chain takes 10²⁰ steps to cross from one part to another, the values of its states are that far apart,
and a float cannot hold the small differences that say which action is better.
"""

from dataclasses import dataclass
from decimal import Decimal, getcontext
from functools import cached_property

import numpy as np

from cmdpkit.common.arrays import Codes, Flags, Floats
from cmdpkit.markov.chain import Tick
from cmdpkit.markov.elimination import (
    DIGITS,
    MOST_WORK,
    ZERO,
    Conversion,
    Elimination,
    Rise,
    Row,
    TooLargeError,
    decimals,
    floats,
    pair_rows,
    precision,
)
from cmdpkit.markov.recurrence import closed_classes, most_visited
from cmdpkit.planning.criteria.decisions import Decisions

# Floats lose as many digits as a chain's longest stay has, and past this too few are left.
LONGEST_STAY = 1e7
# An advantage below this share of the largest reward is rounding error. A stay may take up the spare digits.
NOISE, SPARE_DIGITS = Decimal("1e-50"), 19
# A stay with more digits than this would make the arithmetic too slow, so the bias is held in differences.
MOST_ADDED = 100
# Rounding may have spoilt this many of the last digits of a rise.
LOST_DIGITS = 6


@dataclass(frozen=True, eq=False)
class Improvement:
    choice: Codes
    """The next policy. The rest is of the one that was evaluated."""
    gain: float
    bias: float
    """From the start. Where every episode ends, the gain is zero and the bias is the expected sum."""
    keeps_gain: Flags
    advantage: Floats
    """(K,) How much each pair improves on the one that its state chose: in gain if any does, else in bias."""
    is_slow: bool
    """Whether its stays are too long for floats."""


class PreciseSolver:
    """Its methods raise TooLargeError when the work allowed is spent. After that, they always do."""

    def __init__(self, decisions: Decisions, discount: float, tick: Tick) -> None:
        self._decisions, self._discount, self._tick = decisions, discount, tick
        self._allowance: float = MOST_WORK
        self._references: set[int] = set()
        self._last: tuple[bytes, Elimination] | None = None

    def renew_allowance(self) -> None:
        if self._allowance:
            self._allowance = MOST_WORK

    def improve(self, choice: Codes, reward: Floats, usable: Flags) -> Improvement:
        with precision():
            solved = self._eliminate(choice)
            stay = solved.longest_stay()
            if solved.references and stay > LONGEST_STAY and self._move_references(choice, solved):
                solved = self._eliminate(choice)
                stay = solved.longest_stay()
        digits = DIGITS + stay.adjusted() if SPARE_DIGITS <= stay.adjusted() <= MOST_ADDED else DIGITS
        with precision(digits):
            if digits > DIGITS:
                solved = self._eliminate(choice)
            rewards = decimals(reward)
            earned = [rewards[pair] for pair in choice.tolist()]
            if stay.adjusted() > MOST_ADDED:
                gain, bias, rise = solved.gain_and_rises(earned)
            else:
                gain, bias = solved.gain_and_bias(earned)
                rise = _rises_of(bias)
            noise, initial = NOISE * max(map(abs, rewards)), decimals(self._decisions.initial)
            advantage = np.where(usable, 0.0, -np.inf)
            if any(gain):
                advantage += self._advantage([ZERO] * len(reward), _rises_of(gain), choice, noise)
            keeps_gain = advantage == 0
            if advantage.max() <= 0 and usable[choice].all():
                advantage = np.where(keeps_gain, self._advantage(rewards, rise, choice, noise), -np.inf)
            mean, total = (float(sum(map(Decimal.__mul__, initial, each))) for each in (gain, bias))
        best = self._decisions.best_pairs(advantage)
        choice = np.where((advantage[best] > 0) | ~usable[choice], best, choice)
        return Improvement(choice, mean, total, keeps_gain, advantage, is_slow=stay > LONGEST_STAY)

    def occupancy(self, choice: Codes, convert: Conversion = floats) -> tuple[Floats, Floats]:
        """(S,) each: the long-run shares, and the visits until the chain ends or comes to a reference."""
        initial = self._decisions.initial
        with precision():
            if self._last and self._last[0] == choice.tobytes():
                solved = self._last[1]
            else:
                solved = Elimination(
                    [self._rows[pair] for pair in choice.tolist()], self._tick, self._references
                )
            return solved.long_run(initial, convert), solved.visits(initial, convert)

    def stationary(self, choice: Codes) -> Floats:
        """(S,) The long-run share of each state within its class."""
        with precision():
            return self._eliminate(choice).stationary()

    @cached_property
    def _rows(self) -> list[Row]:
        return pair_rows(self._decisions.successors, self._decisions.ending, self._discount)

    def _eliminate(self, choice: Codes) -> Elimination:
        allowance, self._allowance = self._allowance, 0
        if not allowance:
            raise TooLargeError
        rows, self._last = [self._rows[pair] for pair in choice.tolist()], None
        solved = Elimination(rows, self._tick, self._references, allowance)
        self._allowance = max(allowance - solved.work - self._decisions.successors.nnz, 0)
        self._last = choice.tobytes(), solved
        return solved

    def _move_references(self, choice: Codes, solved: Elimination) -> bool:
        """To the most visited state of each class, for short stays. False if that gains little."""
        label = closed_classes(self._decisions.successors[choice], self._decisions.can_end[choice])
        shares = solved.stationary()
        self._references = set(most_visited(label, shares).tolist())
        return bool(shares[solved.references].min() * LONGEST_STAY < 1)

    def _advantage(self, now: list[Decimal], rise: Rise, choice: Codes, noise: Decimal) -> Floats:
        """Rises are summed, so that it does not matter if a row's chances miss 1 by rounding."""
        rows, states, chosen = self._rows, self._decisions.pair_state.tolist(), choice.tolist()
        leads = [ZERO] * len(rows)
        for pair, (row, state) in enumerate(zip(rows, states, strict=True)):
            if (own := chosen[state]) != pair:
                shifts = ((to, row.get(to, ZERO) - rows[own].get(to, ZERO)) for to in row.keys() | rows[own])
                terms = [shift * rise(state, to) for to, shift in shifts if shift]
                lead = sum(terms, now[pair] - now[own])
                lost = sum(map(abs, terms), ZERO).scaleb(LOST_DIGITS - getcontext().prec)
                leads[pair] = lead if abs(lead) > max(noise, lost) else ZERO
        return np.nan_to_num(floats(leads))


def _rises_of(levels: list[Decimal]) -> Rise:
    return lambda start, to: levels[to] - levels[start]
