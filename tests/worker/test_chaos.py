"""A small version of benchmarks/chaos.py."""

from functools import partial

import pytest

from tests.harness.services import Distributed, Embedded
from tests.worker.chaos import LEASE, run_chaos


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("start", "faults"), [(Embedded, 2), (partial(Distributed, workers=1), 4)], ids=["embedded", "celery"]
)
def test_no_job_is_lost_doubled_or_changed_by_kills_and_freezes(tmp_path, start, faults):
    with start(tmp_path, lease_seconds=LEASE) as service:
        counts = run_chaos(service, jobs=4 * faults, faults=faults, episodes=10_000)
    assert counts["jobs stored"] == 4 * faults
    assert counts["lost or failed"] == counts["committed twice"] == counts["unlike the undisturbed run"] == 0
