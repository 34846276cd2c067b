"""Choose the policy: test a path of candidates on the held-out rows, from the safest to the boldest.

Each is tested at the full δ, and the first failure ends the tests. The path is fixed before a held-out row is
read, so an unsafe policy is returned only if the first unsafe one on it passes, whose chance is at most δ.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from cmdpkit.arrays import Floats
from cmdpkit.offline.evidence import Evidence
from cmdpkit.offline.judgement import Judgement, judge
from cmdpkit.offline.search import Candidate, Search

# The path's corners: a share of ψ, how many margins to loosen the budgets by, and the tests that lead there.
# It starts far inside the budgets and near the logged behaviour, and is dense where it is expected to stop.
CORNERS = ((0.5, -3.0, 1), (1.0, -1.0, 4), (1.0, 0.0, 10), (1.0, 0.75, 8))
# Corners whose occupancies differ by less than this share are one.
SAME_OCCUPANCY = 1e-4


def path(search: Search, best: Candidate) -> Iterator[Floats]:
    """Policies from the safest to the boldest. A mixture of two occupancies is again an occupancy."""
    corners = [
        (search.solve(max(share * best.psi, 1), best.outlook, loosening), tests)
        for share, loosening, tests in CORNERS
    ]
    corners = corners[np.argmin([search.overshoot(corner.outlook) for corner, _ in corners]) :]
    yield corners[0][0].outlook.policy
    for (start, _), (end, tests) in pairwise(corners):
        here, there = start.solution.occupancy, end.solution.occupancy
        if np.abs(there - here).sum() > SAME_OCCUPANCY * here.sum():
            for share in np.arange(1, tests + 1) / tests:
                yield search.problem.policy_of((1 - share) * here + share * there)


def last_certified(policies: Iterable[Floats], evidence: Evidence) -> Judgement:
    """The last policy before the first failure, or the very first if that one fails."""
    passed = None
    for policy in policies:
        judgement = judge(evidence, policy)
        if not judgement.kept.all():
            return passed or judgement
        passed = judgement
    assert passed is not None, "a path is never empty"
    return passed
