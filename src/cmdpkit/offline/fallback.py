"""What to return when nothing is certified: policies learned from all of the log.

No rows are left to judge them. So a pilot is first learned in the same way from the training rows, and the
held-out rows show how far its own estimates flatter it. The final policies and their estimates allow for
that.
"""

from typing import Generic

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.judging.aims import WithCaution
from cmdpkit.offline.judging.comparison import possible_values, values_of
from cmdpkit.offline.judging.evidence import Evidence
from cmdpkit.offline.judging.judgement import Judgement
from cmdpkit.offline.study.protocols import Estimate, P, Study

# A smaller gap between the pilot's two estimates, in standard errors, is put down to chance.
CHANCE = 1.0


class Fallback(Generic[P]):
    def __init__(self, study: Study[P], pilot: Judgement[P], claimed: Estimate) -> None:
        """`claimed` is what the training rows say of the pilot."""
        self._pilot, held_out = pilot, pilot.evidence
        # Optimism shrinks as a standard error does.
        self._optimism = _optimism(held_out, claimed, pilot.estimate) * study.split.training_share**0.5
        self._trainer = study.trainer(np.ones(len(study.log), np.bool_))
        self.evidence = Evidence(held_out.spec, held_out.options, self._trainer.estimator)

    def policy(self, standard_errors: float) -> tuple[P, Estimate]:
        sides = self.evidence.sides
        policy = self._trainer.policy(
            WithCaution(sides, standard_errors, sides.of(self._optimism).clip(min=0))
        )
        return policy, self._trainer.estimator.estimate(policy)

    def values(self, estimate: Estimate) -> Floats:
        """(J,) Of the cautious policy. The pilot may have flattered itself far more, so it sets a limit."""
        pilot, held_out = self._pilot.estimate, self._pilot.evidence
        if not estimate.informative:
            return np.full(len(held_out.signals), np.nan)
        own, fair = estimate.value(held_out.signals), pilot.value(held_out.signals)
        # Choosing does not make the objective worse than the logged one, so only clear evidence puts it
        # there.
        logged = self.evidence.estimator.logged.value(held_out.signals)[0]
        low, high = values_of(held_out, pilot).interval(0) or (logged, logged)
        if low <= logged <= high:
            fair[0] = np.median([own[0], fair[0], logged])
        values = (own + self._optimism).clip(np.minimum(own, fair), np.maximum(own, fair))
        return values.clip(*possible_values(held_out))


def _optimism(held_out: Evidence[P], claimed: Estimate, found: Estimate) -> Floats:
    """(J,) What to add to each signal's estimate, where the held-out rows put it on the unwelcome side."""
    signals, sides = held_out.signals, held_out.sides
    if not (claimed.informative and found.informative):
        return np.zeros(len(signals))
    gap = found.value(signals) - claimed.value(signals)
    unwelcome = np.arange(len(signals)) == (0 if held_out.spec.objective_sign * gap[0] < 0 else -1)
    unwelcome[sides.signal[sides.of(gap) > 0]] = True
    return unwelcome * np.sign(gap) * (np.abs(gap) - CHANCE * found.moments(signals).error).clip(min=0)
