"""What the service adds to the time of a job: a small one, a long one, and the first of each algorithm."""

import statistics
import time
from functools import partial

from benchmarks.measure import print_table, timed
from benchmarks.service.services import HOSTS, episodic_problem, started, submit_and_wait
from cmdpkit.algorithms import prepare
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.markov.sampling import sample_log
from tests.harness.inputs import store_inputs

SMALL_JOBS = 100
LONG_EPISODES = 5_000_000
MS = 1000


def in_library(algorithm, problem, log=None, options=None):
    return prepare(algorithm, problem, log=log, options=options).run()


def first_jobs(service):
    """Just after /readyz first says ready. A job that waited for the compiler would take seconds."""
    problem = random_cmdp(12, 3, seed=5)
    log = sample_log(problem, episodes=300, max_steps=30)
    for algorithm, inputs, options in [
        ("plan", [problem], {}),
        ("frontier", [problem], {}),
        ("dpdl", [problem, log], {}),
        ("adaptive-dpdl", [problem, log], {}),
        ("uopt-rpgpd", [episodic_problem()], {"episodes": 1000}),
        ("opt-primal-dual", [episodic_problem()], {"episodes": 1000}),
    ]:
        ids = store_inputs(service, *inputs)
        run = partial(submit_and_wait, service, algorithm=algorithm, options=options, **ids)
        yield {"job": algorithm, "first, ms": MS * timed(run)[0], "later, ms": MS * timed(run, 3)[0]}


def small_job(service):
    """Each on a new problem, and after a pause, as a user's job finds the service."""
    library, served = [], []
    for seed in range(SMALL_JOBS):
        problem = random_cmdp(20, 4, seed=seed)
        ids = store_inputs(service, problem)
        library.append(timed(partial(in_library, "plan", problem))[0])
        time.sleep(0.02)
        served.append(timed(partial(submit_and_wait, service, algorithm="plan", **ids))[0])
    return {
        "library, ms": MS * statistics.median(library),
        "submit to result, median ms": MS * statistics.median(served),
        "95th percentile, ms": MS * statistics.quantiles(served, n=20)[-1],
    }


def long_job(service):
    problem, options = episodic_problem(), {"episodes": LONG_EPISODES}
    ids = store_inputs(service, problem)
    in_library("uopt-rpgpd", problem, options={"episodes": 10})
    direct = partial(in_library, "uopt-rpgpd", problem, options=options)
    remote = partial(submit_and_wait, service, algorithm="uopt-rpgpd", options=options, **ids)
    pairs = [(timed(direct)[0], timed(remote)[0]) for _ in range(3)]
    library, served = map(statistics.median, zip(*pairs, strict=True))
    return {"library, s": library, "service, s": served, "longer by": f"{served / library - 1:.1%}"}


def main():
    first, small, long = [], [], []
    for host in HOSTS:
        with started(host, warm_up=True) as service:
            first += [{"host": host} | row for row in first_jobs(service)]
            small.append({"host": host} | small_job(service))
            long.append({"host": host} | long_job(service))
    print_table("A plan job of 20 states", small)
    print_table(f"A UOpt-RPGPD job of {LONG_EPISODES:,} episodes", long)
    print_table("The first job once the service is ready", first)


if __name__ == "__main__":
    main()
