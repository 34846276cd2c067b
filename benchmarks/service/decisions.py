"""The time of a decision over HTTP, beside that of reading a job."""

import argparse
import json
import statistics

import numpy as np
import pandas as pd

import cmdpkit
from benchmarks.measure import print_table, timed
from benchmarks.service.services import HOSTS, started
from cmdpkit.examples.catalog import logged_pump
from cmdpkit.examples.pump import Pump
from tests.api.costly import job_with, large_policy

BATCH, SINGLES, BATCHES = 10_000, 400, 15
JSON = {"Content-Type": "application/json"}


def policies(service, rng):
    """Each job, with a way to draw rows for it."""
    for states in (100, 1_000_000):

        def rows(count, states=states):
            return [{"state": f"state {at}"} for at in rng.integers(states, size=count)]

        yield f"{states:,} states", job_with(service, large_policy(states, 0)), rows
    with cmdpkit.Client(service.url, service.key) as client:
        problem, log = logged_pump()
        job = client.submit("policy-tree", client.upload_problem(problem).id, client.upload_dataset(log).id)
        client.wait(job.id)
    yield (
        "Rules",
        job.id,
        lambda count: pd.DataFrame(Pump().shown(Pump().start(count, rng))).to_dict("records"),
    )


def measured(http, job_id, rows):
    """Reads and decisions alternate, so that other work on the machine slows both alike."""

    def decide(count):
        body = json.dumps({"rows": rows(count)})
        path = f"/v1/jobs/{job_id}/decisions"
        return timed(lambda: http.post(path, content=body, headers=JSON).raise_for_status())[0]

    def singles():
        pairs = [(timed(lambda: http.get(f"/v1/jobs/{job_id}"))[0], decide(1)) for _ in range(SINGLES)]
        return np.median(pairs, axis=0)

    (read, single), first = singles(), decide(BATCH)
    batch, later = statistics.median(decide(BATCH) for _ in range(BATCHES)), singles()
    return {
        "Reading the job, ms": 1000 * read,
        "One decision, in reads": single / read,
        "The same after a batch": later[1] / later[0],
        "First 10,000, ms": 1000 * first,
        "Later 10,000, ms": 1000 * batch,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", choices=HOSTS, action="append")
    for host in parser.parse_args().host or HOSTS:
        with started(host, workers=1) as service:
            jobs = policies(service, np.random.default_rng(0))
            print_table(host, ({"Policy": name} | measured(service.http, *job) for name, *job in jobs))


if __name__ == "__main__":
    main()
