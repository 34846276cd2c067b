"""The candidates that the held-out rows will test, in order from the safest to the boldest."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.tabular.training.search import Candidate, CandidateSearch, Fit

# Risk is how many of the best candidate's margins a forecast is past its budget.
LOOSENINGS = (-3.0, -1.5, 0.0, 0.75)
# A path starts this far inside the budgets if it can, and goes no further than this past them.
SAFE_RISK, MOST_RISK = -2.0, 1.0
# The risk between two tests: near the budgets, where the tests are expected to stop, and elsewhere.
FINE_STEP, COARSE_STEP, NEAR = 0.08, 0.4, -1.0
FORECAST_OUTCOMES = 100_000
# Policies whose occupancies differ by less than this share are one.
SAME_OCCUPANCY = 1e-4


def corners_around(search: CandidateSearch, best: Candidate, most_psi: float) -> list[Fit]:
    """A smaller ψ leans less on thin data, but may leave the policy no room to be safe."""
    fits = [search.solve(best.psi, best.fit, loosening).fit for loosening in LOOSENINGS]
    for factor in (0.5, 2, 0.25):
        if min(risk_of(fit, best.fit) for fit in fits) > SAFE_RISK and 1 <= factor * best.psi <= most_psi:
            fits.append(search.solve(factor * best.psi, best.fit, LOOSENINGS[0]).fit)
    if best.solution.binds and 2 * best.psi <= most_psi:
        fits.append(search.solve(2 * best.psi, best.fit).fit)
    return [*fits, best.fit, search.logged, *search.tried]


def risk_of(fit: Fit, best: Fit) -> float:
    unit = np.where(best.margin > 0, best.margin, np.abs(best.costs) + 1e-300)
    return float((fit.excess / unit).max().clip(max=1e6))


def in_order(fits: Iterable[Fit], best: Fit) -> list[Fit]:
    """By risk, without any that pays no more than a safer one."""
    ordered: list[Fit] = []
    for fit in sorted(fits, key=lambda fit: risk_of(fit, best)):
        if not ordered or (fit.merit > ordered[-1].merit and risk_of(ordered[-1], best) < MOST_RISK):
            ordered = [fit] if risk_of(fit, best) <= SAFE_RISK else [*ordered, fit]
    return ordered


def path_through(search: CandidateSearch, fits: Iterable[Fit], best: Fit) -> Iterable[Floats]:
    """A mixture's risk need not lie between its corners', so each is forecast too where that is cheap."""
    corners = in_order(fits, best)
    hull = _upper_hull(corners, best)
    if len(search.estimator.counts.pair) > FORECAST_OUTCOMES:
        return chain([hull[0].policy], mixtures(search, pairwise(hull), best))
    between = mixtures(search, dict.fromkeys([*pairwise(hull), *pairwise(corners)]), best)
    ordered = in_order([*corners, *map(search.fit, between)], best)
    # Of those that are all but equally risky, the last pays most.
    steps = np.floor(np.array([risk_of(fit, best) for fit in ordered]) / (FINE_STEP / 2))
    return [
        fit.policy for fit, kept in zip(ordered, np.append(np.diff(steps) != 0, True), strict=True) if kept
    ]


def mixtures(search: CandidateSearch, segments: Iterable[tuple[Fit, Fit]], best: Fit) -> Iterator[Floats]:
    """A mixture of two occupancies is again an occupancy."""
    for start, end in segments:
        here, there = start.occupancy, end.occupancy
        if np.abs(there - here).sum() > SAME_OCCUPANCY * here.sum():
            for share in _shares_between(risk_of(start, best), risk_of(end, best)):
                yield search.problem.policy_of((1 - share) * here + share * there)


def _upper_hull(corners: list[Fit], best: Fit) -> list[Fit]:
    """Leaves out each corner that a mixture of its neighbours would beat."""
    hull: list[tuple[float, Fit]] = []
    for fit in corners:
        risk = risk_of(fit, best)
        while len(hull) > 1:
            (first_risk, first), (last_risk, last) = hull[-2:]
            if (last.merit - first.merit) * (risk - first_risk) > (fit.merit - first.merit) * (
                last_risk - first_risk
            ):
                break
            hull.pop()
        hull.append((risk, fit))
    return [fit for _, fit in hull]


def _shares_between(start: float, end: float) -> Floats:
    if not np.isfinite(end - start) or end <= start:
        return np.ones(1)
    risks = np.concatenate((np.arange(SAFE_RISK, NEAR, COARSE_STEP), np.arange(NEAR, MOST_RISK, FINE_STEP)))
    return np.append((risks[(risks > start) & (risks < end)] - start) / (end - start), 1)
