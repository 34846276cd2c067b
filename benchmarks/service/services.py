"""What the benchmarks of jobs share: a service in a temporary folder, and a job of any length."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from cmdpkit.examples.random_cmdp import random_cmdp
from tests.harness.services import Distributed, Embedded

HOSTS = {"embedded": Embedded, "Celery": Distributed}


@contextmanager
def started(host, **settings):
    with tempfile.TemporaryDirectory() as folder, HOSTS[host](Path(folder), **settings) as service:
        yield service


def episodic_problem():
    """For UOpt-RPGPD, whose `episodes` set the length of the job."""
    return random_cmdp(30, 4, criterion={"type": "finite_horizon", "horizon": 10}, seed=3)


def submit_and_wait(service, **request):
    """In one round trip, as a client that sends `Prefer: wait` does."""
    job = service.http.post("/v1/jobs", json=request, headers={"Prefer": "wait=60"}).raise_for_status().json()
    if job["state"] != "succeeded":
        raise RuntimeError(f"the job is {job['state']}: {job['error']}")
    return job
