"""Choose the policy: test a path of candidates on the held-out rows, from the safest to the boldest.

Each is tested at the full δ, and the first failure ends the tests. The path is fixed before a held-out row is
read, so an unsafe policy is returned only if the first unsafe one on it passes, whose chance is at most δ.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.bounds.evidence import Evidence
from cmdpkit.offline.bounds.judgement import Judgement, judge
from cmdpkit.offline.training.search import Candidate, CandidateSearch

# The path's corners, in margins by which the budgets are loosened, each with the tests that lead up to it.
# It starts far inside the budgets, and is dense where it is expected to stop.
START = -3.0
CORNERS = ((-1.5, 6), (0.0, 15), (0.75, 7))
# A start whose forecast is this many margins inside every budget is safe enough.
SAFE_START = 2.0
# Corners whose occupancies differ by less than this share are one.
SAME_OCCUPANCY = 1e-4


def path(search: CandidateSearch, best: Candidate, most_psi: float) -> Iterator[Floats]:
    """Policies from the safest to the boldest. A mixture of two occupancies is again an occupancy."""
    corners = [(_start(search, best, most_psi), 1)]
    corners += [(search.solve(best.psi, best.fit, loosening), tests) for loosening, tests in CORNERS]
    corners = corners[np.argmin([_risk(search, corner, best) for corner, _ in corners]) :]
    yield corners[0][0].fit.policy
    for (start, _), (end, tests) in pairwise(corners):
        here, there = start.solution.occupancy, end.solution.occupancy
        if np.abs(there - here).sum() > SAME_OCCUPANCY * here.sum():
            for share in np.arange(1, tests + 1) / tests:
                yield search.problem.policy_of((1 - share) * here + share * there)


def _start(search: CandidateSearch, best: Candidate, most_psi: float) -> Candidate:
    """If it fails, nothing is certified. A smaller ψ leans less on thin data, but may leave it no room."""
    tried = []
    for psi in np.unique(np.clip(best.psi * np.array([0.5, 1, 2]), 1, most_psi)).tolist():
        tried.append(search.solve(psi, best.fit, START))
        if _risk(search, tried[-1], best) <= -SAFE_START:
            break
    return min(tried, key=lambda candidate: _risk(search, candidate, best))


def _risk(search: CandidateSearch, candidate: Candidate, best: Candidate) -> float:
    """How many of the best round's margins the forecast is past a budget, where that is most."""
    margin = best.fit.margin
    return float(
        (candidate.fit.excess / np.where(margin > 0, margin, search.problem.payoffs.cost_units)).max()
    )


def last_certified(policies: Iterable[Floats], evidence: Evidence) -> Judgement:
    """The last policy before the first failure, or the very first if that one fails."""
    passed = None
    for policy in policies:
        judgement = judge(evidence, policy, tests_violation=False)
        if not judgement.kept.all():
            return passed or judgement
        passed = judgement
    assert passed is not None, "a path is never empty"
    return passed
