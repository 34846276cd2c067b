"""The policy to return when none is certified: a cautious one, learned from all of the log.

No rows are left to judge it. So the same recipe is first tried on the training rows, where the held-out rows
show how far its own estimates flatter it. The final policy and its estimates allow for that.
"""

from dataclasses import dataclass, replace

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.bounds.comparison import Values, every_signal
from cmdpkit.offline.bounds.evidence import Evidence
from cmdpkit.offline.bounds.large_sample import Spread
from cmdpkit.offline.counts.plug_in import Estimate
from cmdpkit.offline.training.search import Candidate
from cmdpkit.offline.training.trainer import Trainer

# A smaller gap between the two estimates, in standard errors of each, is put down to chance.
CHANCE = 1.0
# Twice the rows leave this share of the optimism, which shrinks as a standard error does.
OPTIMISM_LEFT = 0.5**0.5


@dataclass(frozen=True, eq=False, repr=False)
class Fallback:
    policy: Floats
    values: Values
    pilot: Estimate
    """The pilot's policy, on the held-out rows."""


def fall_back(training: Trainer, pilot: Candidate, found: Estimate) -> Fallback:
    """`pilot` is the cautious policy of the training rows, and `found` is its held-out estimate."""
    sides = training.evidence.sides
    optimism = _optimism(training.evidence, found)
    trainer = replace(training, part=np.ones(len(training.part), np.bool_))
    search = trainer.for_caution(trainer.part, sides.of(optimism).clip(min=0))
    policy = search.settle(pilot.psi, pilot.fit).fit.policy
    estimate = trainer.evidence.estimate(policy)
    signals = every_signal(trainer.evidence.spec, estimate)
    own, held_out = estimate.value(signals), found.value(signals)
    # The pilot may have flattered itself far more, so its optimism goes no further than its own fair value.
    values = (own + optimism).clip(np.minimum(own, held_out), np.maximum(own, held_out))
    return Fallback(
        policy, Values.without_intervals(values if estimate.informative else values * np.nan), found
    )


def _optimism(training: Evidence, found: Estimate) -> Floats:
    """(J,) What to add to each signal's estimate, where the held-out rows put it on the unwelcome side."""
    claimed = training.estimate(found.policy)
    signals = every_signal(training.spec, found)
    if not (claimed.informative and found.informative):
        return np.zeros(len(signals))
    gap = found.value(signals) - claimed.value(signals)
    error = Spread(found, signals, found.typical(signals)).error
    unwelcome = np.zeros(len(signals), np.bool_)
    for sides in (training.loss, training.sides):
        unwelcome[sides.signal[sides.of(gap) > 0]] = True
    return unwelcome * np.sign(gap) * OPTIMISM_LEFT * (np.abs(gap) - CHANCE * error).clip(min=0)
