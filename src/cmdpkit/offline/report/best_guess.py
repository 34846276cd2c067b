"""Whether a bolder policy is clearly better than the one that is returned, and so worth showing."""

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.judging.comparison import Values, possible_values, values_of
from cmdpkit.offline.judging.evidence import Evidence
from cmdpkit.offline.report.advice import rows_needed
from cmdpkit.offline.report.result import unbounded_reports
from cmdpkit.offline.study.protocols import Estimate, P
from cmdpkit.results.result import BestGuess

# It must beat the returned policy by this share of what it gains over the logged behaviour, and by this many
# standard errors of the difference.
WORTHWHILE, CLEAR = 0.08, 1.5


def guess_beside_certified(
    held_out: Evidence[P], guess: Estimate, returned: Estimate, rows: int
) -> BestGuess | None:
    """The held-out rows must show the gain."""
    signals = held_out.signals
    covariance = -guess.covariance(returned, signals)
    error = guess.moments(signals).plus(np.ones(len(signals)), returned.moments(signals), covariance).error[0]
    if not _is_better(held_out, guess, returned, CLEAR * error):
        return None
    return _report(held_out, guess, values_of(held_out, guess), rows)


def guess_beside_fallback(
    every_row: Evidence[P], guess: Estimate, returned: Estimate, values: Floats, rows: int
) -> BestGuess | None:
    """Both were learned from these rows, so it takes the returned policy's allowance for optimism."""
    if not _is_better(every_row, guess, returned, 0):
        return None
    values = values + guess.value(every_row.signals) - returned.value(every_row.signals)
    return _report(every_row, guess, Values.without_intervals(values.clip(*possible_values(every_row))), rows)


def _is_better(evidence: Evidence[P], guess: Estimate, returned: Estimate, least_gain: float) -> bool:
    bold, safe, logged = (
        each.value(evidence.signals)[0] for each in (guess, returned, evidence.estimator.logged)
    )
    return guess.informative and evidence.spec.objective_sign * (bold - safe) > max(
        least_gain, WORTHWHILE * abs(bold - logged)
    )


def _report(evidence: Evidence[P], guess: Estimate, values: Values, rows: int) -> BestGuess:
    slack = guess.wary_error(evidence.sides)
    return BestGuess(
        objective=values.objective(evidence.spec),
        constraints=unbounded_reports(evidence, values.value),
        estimated_rows_needed=rows_needed(evidence, guess, rows, is_learned=True, least_slack=slack),
    )
