"""200 jobs through 20 kills and freezes, embedded and on PostgreSQL, Redis and two Celery workers."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import print_table
from tests.harness.services import Distributed, Embedded
from tests.worker.chaos import LEASE, run_chaos

# The embedded service takes 30 faults, so that 20 of them are kills of its whole process group.
HOSTS = {"embedded": (Embedded, 30), "Celery": (partial(Distributed, hosts=2, workers=1), 20)}


def study(host):
    start, faults = HOSTS[host]
    with tempfile.TemporaryDirectory() as folder, start(Path(folder), lease_seconds=LEASE) as service:
        return {"host": host} | run_chaos(service, jobs=200, faults=faults, episodes=10_000)


def main():
    print_table("Jobs under kills and freezes", map(study, HOSTS))


if __name__ == "__main__":
    main()
